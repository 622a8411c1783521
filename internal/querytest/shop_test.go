package querytest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

type User struct {
	ID      int64
	Name    string `gorm:"size:40"`
	City    string `gorm:"size:40"`
	Credit  int64
	Profile *Profile
	Orders  []Order
	Notes   []Note `gorm:"polymorphic:Owner"`
}

type Profile struct {
	ID     int64
	UserID *int64
	Bio    string `gorm:"size:40"`
}

type Order struct {
	ID        int64
	UserID    int64  `gorm:"index"`
	Status    string `gorm:"size:20"`
	Total     int64
	Rush      bool
	PlacedAt  time.Time
	DeletedAt gorm.DeletedAt
	User      *User
	Items     []Item
	Payments  []Payment
	Tags      []Tag  `gorm:"many2many:order_tags"`
	Notes     []Note `gorm:"polymorphic:Owner"`
}

type Item struct {
	ID       int64
	OrderID  int64
	SKU      string `gorm:"size:20"`
	Quantity int64
	Price    float64 `gorm:"precision:10;scale:2"`
	Order    *Order
}

type Payment struct {
	ID      int64
	OrderID *int64
	Method  string `gorm:"size:20"`
	Cents   int64
	Order   *Order
}

type Tag struct {
	ID     int64
	Name   string  `gorm:"size:20"`
	Orders []Order `gorm:"many2many:order_tags"`
}

type Note struct {
	ID        int64
	OwnerID   *int64
	OwnerType string `gorm:"size:20"`
	Text      string `gorm:"size:40"`
}

// Between them, the layouts put each association's two sides in every mix.
var layouts = map[string]func() []idplugin.Option{
	"by user": func() []idplugin.Option {
		return []idplugin.Option{
			idplugin.Shard(&Order{}, router.ByKey("user_id", 4)), idplugin.Shard(&Item{}, router.ByKey("order_id", 3)),
			idplugin.Shard(&Payment{}, router.ByID(4)), idplugin.Shard(&Note{}, router.ByID(2)), idplugin.Shard(&Profile{}, router.ByID(2)),
			idplugin.Shard("order_tags", router.ByKey("order_id", 4)), idplugin.Broadcast(&Tag{}),
		}
	},
	"by ID": func() []idplugin.Option {
		return []idplugin.Option{
			idplugin.Shard(&User{}, router.ByID(3)), idplugin.Shard(&Order{}, router.ByID(4)),
			idplugin.Shard(&Item{}, router.ByKey("order_id", 4)), idplugin.Shard(&Tag{}, router.ByID(2)),
		}
	},
}

var opened = time.Date(2026, 1, 1, 9, 0, 0, 0, time.UTC)

func stock(db *gorm.DB) difftest.Result {
	tags := []Tag{{ID: 1, Name: "gift"}, {ID: 2, Name: "bulk"}, {ID: 3, Name: "late"}, {ID: 4, Name: "unused"}}
	err := db.Create(&tags).Error
	for u := int64(1); u <= 10; u++ {
		user := User{ID: u, Name: fmt.Sprint([]string{"user", "User"}[u%2], u), City: []string{"Oslo", "Lima", "Pune"}[u%3], Credit: u * 10}
		if u%3 != 0 {
			user.Profile, user.Notes = &Profile{Bio: fmt.Sprint("bio ", u)}, []Note{{Text: "on a user"}}
		}
		for n := range u % 5 {
			id := u*10 + n
			order := Order{ID: id, Status: []string{"new", "paid", "sent"}[id%3], Total: id * 37 % 101, Rush: id%4 == 0, PlacedAt: opened.Add(time.Duration(id*id%97) * 7 * time.Hour)}
			for i := range id % 4 {
				order.Items = append(order.Items, Item{ID: id*10 + i, SKU: fmt.Sprint("sku", (id+i)%5), Quantity: i + 1, Price: float64(id%7) + 0.25})
			}
			for i := range id % 3 {
				order.Payments = append(order.Payments, Payment{ID: id*10 + i, Method: []string{"card", "cash"}[i], Cents: id + i})
			}
			order.Tags, order.Notes = tags[id%3:3], []Note{{Text: fmt.Sprint("on order ", id)}}
			user.Orders = append(user.Orders, order)
		}
		err = errors.Join(err, db.Create(&user).Error)
	}
	return difftest.Result{Err: errors.Join(err, db.Delete(&Order{}, 43).Error)}
}

func TestShop(t *testing.T) {
	operations := slices.Concat(shopReads(), shopReports(), shopRelations(), shopWrites())
	require.GreaterOrEqual(t, len(operations), 150)
	t.Log(len(operations), "operations")
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		for i, name := range slices.Sorted(maps.Keys(layouts)) {
			for databases := 1; databases <= 2; databases++ {
				t.Run(fmt.Sprint(name, ",databases=", databases), func(t *testing.T) {
					mode := difftest.Mode{Kind: kind, Databases: databases, Prepare: (i+databases)%2 == 0}
					p := difftest.NewPair(t, mode, []any{&User{}, &Profile{}, &Order{}, &Item{}, &Payment{}, &Tag{}, &Note{}}, layouts[name]()...)
					p.Same(t, stock)
					for _, op := range operations {
						t.Run(op.name, func(t *testing.T) {
							if op.writes {
								p.Same(t, op.run)
							} else {
								p.SameRead(t, op.run)
							}
						})
					}
				})
			}
		}
	})
}

type operation struct {
	name   string
	run    difftest.Op
	writes bool
}

// into is an operation that fills a T.
func into[T any](name string, run func(db *gorm.DB, dest *T) *gorm.DB) operation {
	return operation{name: name, run: func(db *gorm.DB) difftest.Result {
		dest := new(T)
		return difftest.Of(run(db, dest), dest)
	}}
}

// find is an operation that ends a query with Find.
func find[T any](name string, query func(db *gorm.DB) *gorm.DB) operation {
	return into(name, func(db *gorm.DB, dest *[]T) *gorm.DB { return query(db).Find(dest) })
}

// report is an operation that scans a query into maps.
func report(name string, query func(db *gorm.DB) *gorm.DB) operation {
	return into(name, func(db *gorm.DB, dest *[]map[string]any) *gorm.DB { return query(db).Scan(dest) })
}

func count(name string, query func(db *gorm.DB) *gorm.DB) operation {
	return into(name, func(db *gorm.DB, n *int64) *gorm.DB { return query(db).Count(n) })
}

// giving is an operation that returns its own result.
func giving[T any](name string, run func(db *gorm.DB) (T, error)) operation {
	return operation{name: name, run: func(db *gorm.DB) difftest.Result {
		value, err := run(db)
		return difftest.Result{Value: value, Err: err}
	}}
}

func change(name string, run func(db *gorm.DB) *gorm.DB) operation {
	return operation{name, func(db *gorm.DB) difftest.Result {
		tx := run(db)
		if _, assignments := tx.Statement.Dest.(map[string]any); assignments {
			return difftest.Of(tx, nil)
		}
		return difftest.Of(tx, tx.Statement.Dest)
	}, true}
}

func doing(name string, run func(db *gorm.DB) error) operation {
	return operation{name, func(db *gorm.DB) difftest.Result { return difftest.Result{Err: run(db)} }, true}
}
