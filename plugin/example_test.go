package idplugin_test

import (
	"errors"
	"fmt"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	type Purchase struct {
		ID     idgen.ID
		UserID int64
	}
	db, err := gorm.Open(sqlite.Open(":memory:"), &gorm.Config{Logger: logger.Discard})
	must(err)
	p := idplugin.New(idplugin.Shard(&Purchase{}, router.ByKey("user_id", 16), router.KeyInID()))
	must(db.Use(p))
	defer p.Close()
	must(db.AutoMigrate(&Purchase{}))

	purchase := Purchase{UserID: 42}
	must(db.Create(&purchase).Error)
	at, err := p.Rule("purchases").Locate(purchase.UserID)
	must(err)
	fmt.Println(at.Table, purchase.ID%16)

	var all []Purchase
	fmt.Println(db.Order("id").Find(&all).RowsAffected)
	err = db.Model(&purchase).Update("user_id", 43).Error
	fmt.Println(errors.Is(err, idplugin.ErrKeyChange))
	// Output:
	// purchases_9 9
	// 1
	// true
}
