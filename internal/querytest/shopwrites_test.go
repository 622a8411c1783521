package querytest

import (
	"context"
	"errors"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

func shopWrites() []operation {
	return []operation{
		change("create", func(db *gorm.DB) *gorm.DB { return db.Create(&Order{UserID: 5, Status: "new", PlacedAt: opened}) }),
		change("create with children", func(db *gorm.DB) *gorm.DB {
			return db.Create(&Order{UserID: 5, PlacedAt: opened, Items: []Item{{SKU: "a"}, {SKU: "b"}}, Payments: []Payment{{Cents: 1}}, Tags: []Tag{{Name: "fresh"}}})
		}),
		change("create with a parent", func(db *gorm.DB) *gorm.DB { return db.Create(&Order{PlacedAt: opened, User: &User{Name: "new"}}) }),
		change("create a batch", func(db *gorm.DB) *gorm.DB {
			return db.Create(&[]Item{{OrderID: 10}, {OrderID: 20}, {OrderID: 21}, {OrderID: 30}})
		}),
		change("create in batches", func(db *gorm.DB) *gorm.DB {
			return db.CreateInBatches([]Payment{{Cents: 1}, {Cents: 2}, {Cents: 3}, {Cents: 4}, {Cents: 5}}, 2)
		}),
		change("create from a map", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Payment{}).Create(map[string]any{"Method": "gift", "Cents": 9})
		}),
		change("first or create, found", func(db *gorm.DB) *gorm.DB { return db.FirstOrCreate(&Item{}, Item{SKU: "sku3"}) }),
		change("first or create, missing", func(db *gorm.DB) *gorm.DB { return db.FirstOrCreate(&Item{}, Item{OrderID: 22, SKU: "rare"}) }),
		change("first or create with assign", func(db *gorm.DB) *gorm.DB {
			return db.Where(Payment{Method: "cash"}).Assign(Payment{Cents: 77}).FirstOrCreate(&Payment{})
		}),
		change("upsert", func(db *gorm.DB) *gorm.DB {
			return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&[]Payment{{ID: 100, Method: "wire"}, {ID: 7, Method: "wire"}})
		}),
		change("save", func(db *gorm.DB) *gorm.DB {
			return db.Save(&Order{ID: 20, UserID: 2, Status: "sent", Total: 1, PlacedAt: opened})
		}),
		change("update one", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{ID: 21}).Update("status", "lost") }),
		change("update many", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Where("status = ?", "new").Updates(map[string]any{"rush": true, "total": gorm.Expr("total + ?", 1)})
		}),
		change("update by IDs", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Item{}).Where("id IN ?", []int{100, 101, 310, 311}).UpdateColumn("quantity", 9)
		}),
		change("update by a subquery", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Where("user_id IN (?)", db.Model(&User{}).Select("id").Where("city = ?", "Oslo")).Update("status", "held")
		}),
		change("update from items", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Where("rush = ?", true).Update("total", db.Model(&Item{}).Select("coalesce(sum(quantity), 0)").Where("items.order_id = orders.id"))
		}),
		change("update users from orders", func(db *gorm.DB) *gorm.DB {
			return db.Model(&User{}).Where("id < ?", 9).Update("credit", db.Model(&Order{}).Select("count(*)").Where("orders.user_id = users.id"))
		}),
		change("update everything", func(db *gorm.DB) *gorm.DB {
			return db.Session(&gorm.Session{AllowGlobalUpdate: true}).Model(&Payment{}).Update("cents", gorm.Expr("cents * 2"))
		}),
		change("soft delete many", func(db *gorm.DB) *gorm.DB { return db.Where("total < ?", 3).Delete(&Order{}) }),
		change("restore", func(db *gorm.DB) *gorm.DB {
			return db.Unscoped().Model(&Order{}).Where("deleted_at IS NOT NULL").Update("deleted_at", nil)
		}),
		change("delete by a subquery", func(db *gorm.DB) *gorm.DB {
			return db.Where("order_id IN (?)", db.Model(&Order{}).Select("id").Where("status = ?", "lost")).Delete(&Item{})
		}),
		change("delete with associations", func(db *gorm.DB) *gorm.DB {
			return db.Select("Items", "Tags", "Notes").Delete(&Order{ID: 91, UserID: 9})
		}),
		change("delete orphans", func(db *gorm.DB) *gorm.DB {
			return db.Where("order_id IS NULL OR order_id NOT IN (?)", db.Model(&Order{}).Select("id")).Delete(&Payment{})
		}),
		change("copy items", func(db *gorm.DB) *gorm.DB {
			return db.Exec("INSERT INTO items (id, order_id, sku, quantity, price) SELECT id + 5000, order_id + 1, sku, quantity, price FROM items WHERE id < 400")
		}),
		doing("append to has many", func(db *gorm.DB) error {
			return db.Model(&User{ID: 6}).Association("Orders").Append(&Order{PlacedAt: opened}, &Order{PlacedAt: opened})
		}),
		doing("append to many to many", func(db *gorm.DB) error {
			return db.Model(&Order{ID: 10, UserID: 1}).Association("Tags").Append(&Tag{ID: 4, Name: "unused"}, &Tag{Name: "odd"})
		}),
		doing("append to polymorphic", func(db *gorm.DB) error {
			return db.Model(&User{ID: 3}).Association("Notes").Append(&Note{Text: "more"})
		}),
		doing("replace many to many", func(db *gorm.DB) error {
			return db.Model(&Order{ID: 30, UserID: 3}).Association("Tags").Replace([]Tag{{ID: 2, Name: "bulk"}, {ID: 4, Name: "unused"}})
		}),
		doing("replace has many", func(db *gorm.DB) error {
			return db.Model(&Order{ID: 41, UserID: 4}).Association("Payments").Replace(&Payment{Method: "new"})
		}),
		doing("replace and delete the rest", func(db *gorm.DB) error {
			return db.Model(&Order{ID: 31, UserID: 3}).Association("Items").Unscoped().Replace(&Item{SKU: "only"})
		}),
		doing("replace has one", func(db *gorm.DB) error {
			return db.Model(&User{ID: 1}).Association("Profile").Replace(&Profile{Bio: "anew"})
		}),
		doing("replace belongs to", func(db *gorm.DB) error {
			return db.Model(&Payment{ID: 200}).Association("Order").Replace(&Order{ID: 32, UserID: 3, PlacedAt: opened})
		}),
		doing("delete from many to many", func(db *gorm.DB) error {
			return db.Model(&Tag{ID: 3}).Association("Orders").Delete(&Order{ID: 40}, &Order{ID: 42})
		}),
		doing("delete from has many", func(db *gorm.DB) error {
			return db.Model(&Order{ID: 32, UserID: 3}).Association("Payments").Delete(&Payment{ID: 320})
		}),
		doing("clear many to many", func(db *gorm.DB) error { return db.Model(&Tag{ID: 1}).Association("Orders").Clear() }),
		doing("clear polymorphic", func(db *gorm.DB) error { return db.Model(&Order{ID: 40, UserID: 4}).Association("Notes").Clear() }),
		doing("clear for several", func(db *gorm.DB) error {
			return db.Model(&[]Order{{ID: 80, UserID: 8}, {ID: 71, UserID: 7}}).Association("Payments").Clear()
		}),
		doing("check out", func(db *gorm.DB) error {
			return db.Transaction(func(tx *gorm.DB) error {
				var order Order
				if err := tx.Clauses(clause.Locking{Strength: "UPDATE"}).Where("status = ?", "sent").Order("total DESC").First(&order).Error; err != nil {
					return err
				}
				return errors.Join(tx.Create(&Payment{OrderID: &order.ID, Cents: order.Total}).Error, tx.Model(&order).Update("status", "done").Error,
					tx.Model(&User{ID: order.UserID}).Update("credit", gorm.Expr("credit - ?", order.Total)).Error)
			})
		}),
		doing("change each batch", func(db *gorm.DB) error {
			var batch []Item
			return db.FindInBatches(&batch, 9, func(tx *gorm.DB, n int) error {
				for i := range batch {
					batch[i].Quantity = int64(n)
				}
				return tx.Save(&batch).Error
			}).Error
		}),
		doing("generic update and delete", func(db *gorm.DB) error {
			_, updateErr := gorm.G[Item](db).Where("price > ?", 3).Update(context.Background(), "sku", "dear")
			_, err := gorm.G[Note](db).Where("owner_id IS NULL").Delete(context.Background())
			return errors.Join(updateErr, err)
		}),
	}
}
