// Package orders is a small data layer. Its test shows how to use go-sqlmock
// with sharded tables.
package orders

import (
	"gorm.io/gorm"

	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// Order is sharded by user.
type Order struct {
	ID     int64
	UserID int64
	Cents  int64
}

// Sharding is the rule that both the program and its tests use.
func Sharding() idplugin.Option { return idplugin.Shard(&Order{}, router.ByKey("user_id", 16)) }

// Place stores an order and returns its ID.
func Place(db *gorm.DB, user, cents int64) (int64, error) {
	order := Order{UserID: user, Cents: cents}
	err := db.Create(&order).Error
	return order.ID, err
}

// Latest returns a user's newest order.
func Latest(db *gorm.DB, user int64) (order Order, err error) {
	err = db.Where("user_id = ?", user).Last(&order).Error
	return order, err
}
