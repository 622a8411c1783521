package querytest

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/difftest"
)

func paid(db *gorm.DB) *gorm.DB { return db.Where("status = ?", "paid") }
func byID(db *gorm.DB) *gorm.DB { return db.Order("id") }

func page(n int) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.Order("id").Offset(3 * (n - 1)).Limit(3) }
}

func shopReads() []operation {
	ctx := context.Background()
	return []operation{
		into("first order", func(db *gorm.DB, d *Order) *gorm.DB { return db.First(d) }),
		into("last order", func(db *gorm.DB, d *Order) *gorm.DB { return db.Last(d) }),
		into("order by ID", func(db *gorm.DB, d *Order) *gorm.DB { return db.First(d, 42) }),
		into("take by status and total", func(db *gorm.DB, d *Order) *gorm.DB { return db.Take(d, "status = ? AND total = ?", "new", 42*37%101) }),
		into("first paid", func(db *gorm.DB, d *Order) *gorm.DB { return db.Where(&Order{Status: "paid"}).First(d) }),
		into("last of a user", func(db *gorm.DB, d *Order) *gorm.DB { return db.Where("user_id = ?", 4).Last(d) }),
		into("dearest", func(db *gorm.DB, d *Order) *gorm.DB { return db.Order("total DESC").First(d) }),
		into("first as a map", func(db *gorm.DB, d *map[string]any) *gorm.DB { return db.Model(&Order{}).First(d) }),
		into("first or init, found", func(db *gorm.DB, d *Order) *gorm.DB { return db.FirstOrInit(d, Order{Status: "sent"}) }),
		into("first or init, missing", func(db *gorm.DB, d *Order) *gorm.DB {
			return db.Attrs(Order{Total: 5}).FirstOrInit(d, Order{Status: "lost"})
		}),
		into("deleted one", func(db *gorm.DB, d *Order) *gorm.DB { return db.Unscoped().Where("deleted_at IS NOT NULL").First(d) }),
		into("user by name", func(db *gorm.DB, d *User) *gorm.DB { return db.First(d, "name = ?", "User3") }),
		find[Order]("all orders", func(db *gorm.DB) *gorm.DB { return db.Order("id") }),
		find[Order]("by IDs", func(db *gorm.DB) *gorm.DB { return db.Order("id").Where([]int64{10, 20, 21, 43, 999}) }),
		find[Order]("of some users", func(db *gorm.DB) *gorm.DB {
			return db.Where("user_id IN ?", []int{2, 3, 4}).Order("placed_at DESC, id")
		}),
		find[Order]("first page", func(db *gorm.DB) *gorm.DB { return db.Order("placed_at DESC, id").Limit(5) }),
		find[Order]("third page", func(db *gorm.DB) *gorm.DB { return db.Order("placed_at DESC, id").Limit(5).Offset(10) }),
		find[Order]("past the end", func(db *gorm.DB) *gorm.DB { return db.Order("id").Limit(5).Offset(100) }),
		find[Order]("offset alone", func(db *gorm.DB) *gorm.DB { return db.Order("id").Offset(15).Limit(1000) }),
		find[Order]("after a cursor", func(db *gorm.DB) *gorm.DB {
			return db.Where("(total, id) > (?, ?)", 40, 20).Order("total, id").Limit(6)
		}),
		find[Order]("in a week", func(db *gorm.DB) *gorm.DB {
			return db.Where("placed_at BETWEEN ? AND ?", opened, opened.AddDate(0, 0, 7)).Order("id")
		}),
		find[Order]("by a map", func(db *gorm.DB) *gorm.DB {
			return db.Where(map[string]any{"status": []string{"new", "sent"}, "rush": false}).Order("id")
		}),
		find[Order]("not", func(db *gorm.DB) *gorm.DB { return db.Not(map[string]any{"user_id": []int{3, 4}}).Order("id") }),
		find[Order]("or", func(db *gorm.DB) *gorm.DB { return db.Where("user_id = ?", 3).Or("total > ?", 80).Order("id") }),
		find[Order]("grouped conditions", func(db *gorm.DB) *gorm.DB {
			return db.Where(db.Where("rush = ?", true).Or("total < ?", 20)).Where("status <> ?", "sent").Order("id")
		}),
		find[Order]("named arguments", func(db *gorm.DB) *gorm.DB {
			return db.Where("total > @n OR user_id = @n", sql.Named("n", 9)).Order("id")
		}),
		find[Order]("some columns", func(db *gorm.DB) *gorm.DB { return db.Select("id", "total").Order("status, id DESC") }),
		find[Order]("omitted columns", func(db *gorm.DB) *gorm.DB { return db.Omit("placed_at").Order("total, id") }),
		find[Order]("rush first", func(db *gorm.DB) *gorm.DB { return db.Order("rush DESC").Order("id") }),
		find[Order]("order by a clause", func(db *gorm.DB) *gorm.DB {
			return db.Order(clause.OrderByColumn{Column: clause.Column{Name: "total"}, Desc: true}).Order("id")
		}),
		find[Order]("order by CASE", func(db *gorm.DB) *gorm.DB { return db.Order("CASE status WHEN 'paid' THEN 0 ELSE 1 END, id") }),
		find[Order]("order by an expression with a value", func(db *gorm.DB) *gorm.DB {
			return db.Clauses(clause.OrderBy{Expression: clause.Expr{SQL: "abs(total - ?), id", Vars: []any{50}}}).Limit(4)
		}),
		find[Order]("with the deleted", func(db *gorm.DB) *gorm.DB { return db.Unscoped().Order("deleted_at IS NULL, id").Limit(3) }),
		find[Order]("scopes", func(db *gorm.DB) *gorm.DB { return db.Scopes(paid, page(2)) }),
		find[Order]("every field named", func(db *gorm.DB) *gorm.DB {
			return db.Session(&gorm.Session{QueryFields: true}).Order("total, id").Limit(3)
		}),
		find[User]("users by name", func(db *gorm.DB) *gorm.DB { return db.Order("name, id") }),
		find[User]("users like", func(db *gorm.DB) *gorm.DB { return db.Where("name LIKE ?", "%1%").Order("id") }),
		find[Item]("items by price", func(db *gorm.DB) *gorm.DB { return db.Order("price DESC, id").Limit(7) }),
		find[Item]("items of an order", func(db *gorm.DB) *gorm.DB { return db.Where("order_id = ?", 31).Order("sku, id") }),
		find[Payment]("payments by order", func(db *gorm.DB) *gorm.DB { return db.Order("order_id, id") }),
		find[struct{ ID, Total int64 }]("into a smaller struct", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Order("total, id").Limit(4) }),
		find[Order]("a table with an alias", func(db *gorm.DB) *gorm.DB {
			return db.Table("orders AS o").Where("o.total > ?", 50).Order("o.id").Unscoped()
		}),
		find[Order]("raw", func(db *gorm.DB) *gorm.DB {
			return db.Raw("SELECT * FROM orders WHERE status = ? ORDER BY id DESC LIMIT 3", "new")
		}),
		into("pluck IDs", func(db *gorm.DB, d *[]int64) *gorm.DB { return db.Model(&Order{}).Order("total, id").Pluck("id", d) }),
		into("pluck distinct", func(db *gorm.DB, d *[]string) *gorm.DB {
			return db.Model(&Item{}).Distinct().Order("sku").Pluck("sku", d)
		}),
		into("pluck times", func(db *gorm.DB, d *[]time.Time) *gorm.DB {
			return db.Model(&Order{}).Order("placed_at").Limit(3).Pluck("placed_at", d)
		}),
		giving("not found", func(db *gorm.DB) (bool, error) {
			return errors.Is(db.First(&Order{}, "total < 0").Error, gorm.ErrRecordNotFound), nil
		}),
		giving("row", func(db *gorm.DB) (n [2]int64, err error) {
			err = db.Model(&Order{}).Select("count(*), max(total)").Row().Scan(&n[0], &n[1])
			return n, err
		}),
		giving("rows", func(db *gorm.DB) (orders []Order, err error) {
			rows, err := db.Model(&Order{}).Order("status, total DESC").Rows()
			for err == nil && rows.Next() {
				orders = append(orders, Order{})
				err = db.ScanRows(rows, &orders[len(orders)-1])
			}
			return orders, err
		}),
		giving("in batches", func(db *gorm.DB) (ids [][]int64, err error) {
			var batch []Item
			err = db.Where("quantity < 3").FindInBatches(&batch, 7, func(*gorm.DB, int) error {
				ids = append(ids, []int64{batch[0].ID, batch[len(batch)-1].ID})
				return nil
			}).Error
			return ids, err
		}),
		giving("a page and its total", func(db *gorm.DB) (r struct {
			Total  int64
			Orders []Order
		}, err error) {
			err = db.Model(&Order{}).Where("total > ?", 10).Count(&r.Total).Scopes(page(3)).Find(&r.Orders).Error
			return r, err
		}),
		giving("generic first", func(db *gorm.DB) (Order, error) { return gorm.G[Order](db).Where("status = ?", "sent").First(ctx) }),
		giving("generic last", func(db *gorm.DB) (Item, error) { return gorm.G[Item](db).Last(ctx) }),
		giving("generic page", func(db *gorm.DB) ([]Order, error) {
			return gorm.G[Order](db).Order("total, id").Offset(2).Limit(4).Find(ctx)
		}),
		giving("generic count", func(db *gorm.DB) (int64, error) {
			return gorm.G[Payment](db).Where("method = ?", "card").Count(ctx, "*")
		}),
		giving("generic joins", func(db *gorm.DB) ([]Order, error) {
			return gorm.G[Order](db).Joins(clause.LeftJoin.Association("User"), nil).Order("orders.id").Limit(5).Find(ctx)
		}),
		giving("generic preload of each one's first", func(db *gorm.DB) ([]User, error) {
			return gorm.G[User](db).Preload("Orders", func(b gorm.PreloadBuilder) error {
				b.Order("total DESC").LimitPerRecord(1)
				return nil
			}).Order("id").Find(ctx)
		}),
	}
}

func shopReports() []operation {
	return []operation{
		count("count orders", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}) }),
		count("count with the deleted", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Unscoped() }),
		count("count paid", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Scopes(paid) }),
		count("count of a user", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Where("user_id = ?", 4) }),
		count("count none", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Where("total < 0") }),
		count("count distinct buyers", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Distinct("user_id") }),
		count("count distinct statuses", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Distinct("status") }),
		count("count groups", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Group("status").Order("status") }),
		count("count joined to users", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Joins("JOIN users ON users.id = orders.user_id").Where("users.city = ?", "Oslo")
		}),
		count("count of a subquery", func(db *gorm.DB) *gorm.DB {
			return db.Table("(?) AS buyers", db.Model(&Order{}).Select("user_id").Group("user_id").Having("count(*) > ?", 1))
		}),
		count("count by table name", func(db *gorm.DB) *gorm.DB { return db.Table("items") }),
		into("revenue", func(db *gorm.DB, d *int64) *gorm.DB { return db.Model(&Order{}).Select("sum(total)").Scan(d) }),
		into("revenue of nothing", func(db *gorm.DB, d *int64) *gorm.DB {
			return db.Model(&Order{}).Where("total < 0").Select("coalesce(sum(total), 0)").Scan(d)
		}),
		into("mean price", func(db *gorm.DB, d *float64) *gorm.DB { return db.Model(&Item{}).Select("avg(price)").Scan(d) }),
		into("range", func(db *gorm.DB, d *struct{ Low, High int64 }) *gorm.DB {
			return db.Model(&Order{}).Select("min(total) AS low, max(total) AS high").Scan(d)
		}),
		into("any rush", func(db *gorm.DB, d *bool) *gorm.DB {
			return db.Raw("SELECT EXISTS (SELECT 1 FROM orders WHERE rush = ?)", true).Scan(d)
		}),
		report("by status", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("status, count(*) AS n, sum(total) AS total").Group("status").Order("status")
		}),
		report("best buyers", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("user_id, sum(total) AS spent").Group("user_id").Order("spent DESC, user_id").Limit(3)
		}),
		report("repeat buyers", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("user_id").Group("user_id").Having("count(*) >= ?", 3).Order("user_id")
		}),
		report("by day", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("date(placed_at) AS day, count(*) AS n").Group("date(placed_at)").Order("1")
		}),
		report("best sellers", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Item{}).Select("sku, sum(quantity * price) AS sales").Group("sku").Order("sales DESC, sku").Limit(3)
		}),
		report("orders per SKU", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Item{}).Select("sku, count(DISTINCT order_id) AS orders").Group("sku").Order("sku")
		}),
		report("rush share", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("sum(CASE WHEN rush THEN 1 ELSE 0 END) AS rushed, count(*) AS n")
		}),
		report("two keys", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("status, rush, max(total) AS top").Group("status, rush").Order("status, rush")
		}),
		report("distinct pairs", func(db *gorm.DB) *gorm.DB { return db.Model(&Order{}).Distinct("status", "rush").Order("status, rush") }),
		report("by method", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Payment{}).Select("method, avg(cents) AS mean").Group("method").Having("sum(cents) > ?", 10).Order("method")
		}),
		report("by city", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Joins("JOIN users u ON u.id = orders.user_id").Select("u.city, sum(total) AS total").Group("u.city").Order("u.city")
		}),
		report("orders per user", func(db *gorm.DB) *gorm.DB {
			return db.Model(&User{}).Joins("LEFT JOIN orders o ON o.user_id = users.id").Select("users.id, users.name, count(o.id) AS n").Group("users.id").Order("users.id")
		}),
		report("order values", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Joins("JOIN items i ON i.order_id = orders.id").Select("orders.id, sum(i.quantity) AS units").Group("orders.id").Order("units DESC, orders.id").Limit(5)
		}),
		report("sales by status", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Item{}).Joins("JOIN orders o ON o.id = items.order_id").Select("o.status, sum(items.price) AS sales").Group("o.status").Order("o.status")
		}),
		report("orders per tag", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Tag{}).Joins("LEFT JOIN order_tags ot ON ot.tag_id = tags.id").Select("tags.name, count(ot.order_id) AS n").Group("tags.name").Order("tags.name")
		}),
		report("three tables", func(db *gorm.DB) *gorm.DB {
			return db.Table("users u").Joins("JOIN orders o ON o.user_id = u.id").Joins("JOIN items i ON i.order_id = o.id").Where("i.sku = ?", "sku1").Select("u.name, i.quantity").Order("i.id")
		}),
		report("amount paid", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("id, (?) AS paid", db.Model(&Payment{}).Select("coalesce(sum(cents), 0)").Where("payments.order_id = orders.id")).Order("id")
		}),
		report("ranking", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Order{}).Select("id, rank() OVER (PARTITION BY status ORDER BY total DESC) AS place").Order("id")
		}),
		report("running total", func(db *gorm.DB) *gorm.DB {
			return db.Model(&Payment{}).Select("id, sum(cents) OVER (ORDER BY id) AS so_far").Order("id")
		}),
		report("latest per user", func(db *gorm.DB) *gorm.DB {
			return db.Raw("WITH r AS (SELECT id, user_id, row_number() OVER (PARTITION BY user_id ORDER BY placed_at DESC, id) AS n FROM orders) SELECT id, user_id FROM r WHERE n = 1 ORDER BY id")
		}),
		report("activity", func(db *gorm.DB) *gorm.DB {
			return db.Raw("? UNION ALL ? ORDER BY amount DESC, id LIMIT 8", db.Model(&Order{}).Select("id, total AS amount"), db.Model(&Payment{}).Select("id, cents"))
		}),
		find[Order]("above the mean", func(db *gorm.DB) *gorm.DB {
			return db.Where("total > (?)", db.Model(&Order{}).Select("avg(total)")).Order("id")
		}),
		find[Order]("of a city", func(db *gorm.DB) *gorm.DB {
			return db.Where("user_id IN (?)", db.Model(&User{}).Select("id").Where("city = ?", "Lima")).Order("id")
		}),
		find[Order]("holding a SKU", func(db *gorm.DB) *gorm.DB {
			return db.Where("id IN (?)", db.Model(&Item{}).Select("order_id").Where("sku = ?", "sku2")).Order("id")
		}),
		find[Order]("unpaid", func(db *gorm.DB) *gorm.DB {
			return db.Where("NOT EXISTS (?)", db.Model(&Payment{}).Select("1").Where("payments.order_id = orders.id")).Order("id")
		}),
		find[Order]("empty", func(db *gorm.DB) *gorm.DB {
			return db.Joins("LEFT JOIN items ON items.order_id = orders.id").Where("items.id IS NULL").Order("orders.id")
		}),
		find[User]("users with no order", func(db *gorm.DB) *gorm.DB {
			return db.Where("id NOT IN (?)", db.Model(&Order{}).Select("user_id")).Order("id")
		}),
		find[User]("buyers of rush orders", func(db *gorm.DB) *gorm.DB {
			return db.Distinct("users.*").Joins("JOIN orders ON orders.user_id = users.id AND orders.rush = ?", true).Order("users.id")
		}),
		find[Order]("joined to a subquery", func(db *gorm.DB) *gorm.DB {
			return db.Joins("JOIN (?) top ON top.user_id = orders.user_id AND top.total = orders.total", db.Model(&Order{}).Select("user_id, max(total) AS total").Group("user_id")).Order("orders.id")
		}),
	}
}

func associated[T any](name string, owner any, field string) operation {
	return giving(name, func(db *gorm.DB) ([]any, error) {
		var found []T
		err := db.Model(owner).Association(field).Find(&found)
		return []any{difftest.Unordered(found), db.Model(owner).Association(field).Count()}, err
	})
}

func shopRelations() []operation {
	return []operation{
		find[User]("preload has many", func(db *gorm.DB) *gorm.DB { return db.Preload("Orders", byID).Order("id") }),
		find[User]("preload has one", func(db *gorm.DB) *gorm.DB { return db.Preload("Profile").Order("id") }),
		find[Order]("preload belongs to", func(db *gorm.DB) *gorm.DB { return db.Preload("User").Order("id").Limit(6) }),
		find[User]("preload nested", func(db *gorm.DB) *gorm.DB {
			return db.Preload("Orders", byID).Preload("Orders.Items", byID).Order("id")
		}),
		find[Item]("preload upwards", func(db *gorm.DB) *gorm.DB { return db.Preload("Order.User.Profile").Order("id").Limit(9) }),
		find[Order]("preload many to many", func(db *gorm.DB) *gorm.DB { return db.Preload("Tags", byID).Order("id") }),
		find[Tag]("preload it backwards", func(db *gorm.DB) *gorm.DB { return db.Preload("Orders", byID).Order("id") }),
		find[Order]("preload polymorphic of orders", func(db *gorm.DB) *gorm.DB { return db.Preload("Notes", byID).Order("id") }),
		find[User]("preload polymorphic of users", func(db *gorm.DB) *gorm.DB { return db.Preload("Notes", byID).Order("id") }),
		find[User]("preload with a condition", func(db *gorm.DB) *gorm.DB {
			return db.Preload("Orders", func(db *gorm.DB) *gorm.DB { return db.Scopes(paid).Order("total DESC") }).Order("id")
		}),
		find[User]("preload the deleted", func(db *gorm.DB) *gorm.DB {
			return db.Preload("Orders", func(db *gorm.DB) *gorm.DB { return db.Unscoped().Order("id") }).Where("id = 4")
		}),
		find[User]("preload with a limit", func(db *gorm.DB) *gorm.DB {
			return db.Preload("Orders", func(db *gorm.DB) *gorm.DB { return db.Order("total, id").Limit(5) }).Order("id")
		}),
		into("preload everything", func(db *gorm.DB, d *Order) *gorm.DB {
			return db.Preload("Items", byID).Preload("Tags", byID).Preload(clause.Associations).First(d, 10)
		}),
		find[Order]("joins belongs to", func(db *gorm.DB) *gorm.DB { return db.Joins("User").Order("orders.id") }),
		into("joins and first", func(db *gorm.DB, d *Order) *gorm.DB { return db.Joins("User").First(d) }),
		into("joins by ID", func(db *gorm.DB, d *Item) *gorm.DB { return db.Joins("Order").First(d, 311) }),
		find[User]("joins has one", func(db *gorm.DB) *gorm.DB { return db.Joins("Profile").Order("users.id") }),
		find[Payment]("joins a page", func(db *gorm.DB) *gorm.DB {
			return db.Joins("Order").Order("payments.cents DESC, payments.id").Limit(4).Offset(2)
		}),
		find[Order]("inner joins with a condition", func(db *gorm.DB) *gorm.DB {
			return db.InnerJoins("User", db.Where(&User{City: "Pune"})).Order("orders.id")
		}),
		find[Item]("joins nested", func(db *gorm.DB) *gorm.DB { return db.Joins("Order").Joins("Order.User").Order("items.id") }),
		find[Item]("joins and preload", func(db *gorm.DB) *gorm.DB {
			return db.Joins("Order").Preload("Order.Tags", byID).Order("items.id").Limit(5)
		}),
		find[Order]("ordered by the joined", func(db *gorm.DB) *gorm.DB {
			return db.Joins("User").Order(clause.OrderByColumn{Column: clause.Column{Table: "User", Name: "name"}}).Order("orders.id").Limit(7)
		}),
		associated[Order]("a user's orders", &User{ID: 4}, "Orders"),
		associated[Order]("several users' orders", &[]User{{ID: 2}, {ID: 3}, {ID: 9}}, "Orders"),
		associated[Tag]("an order's tags", &Order{ID: 30}, "Tags"),
		associated[Order]("a tag's orders", &Tag{ID: 2}, "Orders"),
		associated[Note]("an order's notes", &Order{ID: 30}, "Notes"),
		associated[User]("an order's user", &Order{ID: 30, UserID: 3}, "User"),
	}
}
