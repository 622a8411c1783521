package idplugin_test

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func TestReads(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		t.Run("conditions", s.conditions)
		t.Run("key types", s.keyTypes)
		t.Run("one shard", s.oneShard)
		t.Run("by ID", s.byID)
		t.Run("interfaces", s.interfaces)
		t.Run("refusals", s.readRefusals)
	})
}

// findOrders requires a query to find the same n orders on both sides.
func (s *shop) findOrders(t *testing.T, n int, query func(db *gorm.DB) *gorm.DB) {
	t.Helper()
	result := s.Same(t, func(db *gorm.DB) Result { return difftest.Find[Order](query(db)) })
	require.EqualValues(t, n, result.Affected)
}

func (s *shop) conditions(t *testing.T) {
	for _, c := range []struct {
		rows  int
		where string
		args  []any
	}{
		{24, "1 = 1", nil},
		{2, "user_id = ?", []any{3}},
		{2, "USER_ID = 3", nil},
		{4, "user_id = ? OR user_id = ?", []any{1, 2}},
		{6, "user_id = ? OR status = ?", []any{1, "sent"}},
		{22, "NOT (user_id = ?)", []any{1}},
		{22, "user_id <> ?", []any{1}},
		{20, "user_id NOT IN ?", []any{[]int{1, 2}}},
		{10, "user_id IN ?", []any{[]int{1, 2, 3, 4, 5, 5, 99}}},
		{0, "user_id IN ?", []any{[]int{}}},
		{0, "user_id = 1 AND user_id = 2", nil},
		{6, "user_id IN (1, 2, NULL) OR user_id = 7", nil},
		{3, "amount BETWEEN 0 AND 2 AND user_id IN (1, 2, 3)", nil},
		{4, "(user_id, amount) IN ((1, 0), (2, 1), (3, 2), (4, 15))", nil},
		{24, "CASE WHEN amount > 1 AND user_id = 1 AND amount < 99 THEN 1 ELSE 1 END = 1", nil},
		{2, "user_id = amount - 11 AND amount < 14", nil},
	} {
		t.Run(c.where, func(t *testing.T) {
			s.findOrders(t, c.rows, func(db *gorm.DB) *gorm.DB { return db.Where(c.where, c.args...) })
		})
	}
	s.findOrders(t, 4, func(db *gorm.DB) *gorm.DB { return db.Where(&Order{UserID: 1}).Or(map[string]any{"user_id": 2}) })
	s.findOrders(t, 22, func(db *gorm.DB) *gorm.DB { return db.Not(&Order{UserID: 1}) })
}

func (s *shop) keyTypes(t *testing.T) {
	type userID int16
	for _, key := range []any{int32(7), uint64(7), new(int64(7)), userID(7), sql.NullInt64{Int64: 7, Valid: true}, "7", 7.0} {
		s.findOrders(t, 2, func(db *gorm.DB) *gorm.DB { return db.Where("user_id = ?", key) })
	}
	// Whatever the server makes of these, the answer is its own.
	for _, key := range []any{"07", " 7", "7abc", "7.0", 7.5, true, nil} {
		_, refused := s.Try(t, func(db *gorm.DB) Result { return difftest.Find[Order](db.Where("user_id = ?", key)) })
		require.False(t, refused)
	}
}

func (s *shop) oneShard(t *testing.T) {
	queries := []string{
		"SELECT * FROM orders WHERE user_id = 1 ORDER BY amount DESC LIMIT 1 OFFSET 1",
		"SELECT /*+ NO_ICP(orders) */ orders.* FROM orders WHERE orders.user_id = 1 ORDER BY id -- orders",
		"SELECT o.amount FROM orders o WHERE o.user_id = 1 ORDER BY 1;",
		"select amount from ORDERS as o where O.USER_ID = 1 order by 1",
		"SELECT count(*) AS orders, max(amount) AS top FROM orders WHERE user_id = 1 GROUP BY user_id",
		"SELECT 'orders' AS orders FROM users",
	}
	if s.IsMySQL() {
		queries[3] = "select amount from orders as o use index (idx_orders_user_id) where o.USER_ID = 1 order by 1"
	}
	if s.Kind != testserver.Postgres {
		queries = append(queries, "SELECT * FROM orders WHERE user_id = 1 ORDER BY id LIMIT 1, 2")
	}
	for _, query := range queries {
		t.Run(query, func(t *testing.T) {
			s.Same(t, func(db *gorm.DB) Result {
				var rows []map[string]any
				return of(db.Raw(query).Scan(&rows), &rows)
			})
		})
	}

	skipLocked := clause.Locking{Strength: "UPDATE", Options: "SKIP LOCKED"}
	s.findOrders(t, 1, func(db *gorm.DB) *gorm.DB { return db.Clauses(skipLocked).Where("user_id = 2").Order("id").Limit(1) })
	s.findOrders(t, 24, func(db *gorm.DB) *gorm.DB { return db.Clauses(skipLocked) })
	for user := 1; user <= 12; user++ {
		s.findOrders(t, 2, func(db *gorm.DB) *gorm.DB {
			schema := "public"
			if s.Kind != testserver.Postgres {
				schema = db.Migrator().CurrentDatabase()
			}
			return db.Table(schema+".orders").Where("user_id = ?", user)
		})
	}
}

func (s *shop) byID(t *testing.T) {
	for _, i := range []int{0, 1, 2, 3, 10} {
		order, event := s.orders[i], s.events[i]
		for _, lock := range [][]clause.Expression{nil, {clause.Locking{Strength: "UPDATE"}}} {
			s.Same(t, func(db *gorm.DB) Result {
				var o Order
				return of(db.Clauses(lock...).First(&o, order.ID), &o)
			})
		}
		s.Same(t, func(db *gorm.DB) Result {
			e := Event{ID: event.ID}
			return of(db.Last(&e), &e)
		})
		counted := s.Same(t, func(db *gorm.DB) Result {
			var n int64
			return of(db.Model(&Order{}).Where("id = ?", order.ID).Count(&n), &n)
		})
		require.EqualValues(t, 1, *counted.Value.(*int64))
	}
	require.ErrorIs(t, s.Fails(t, func(db *gorm.DB) Result { return of(db.First(&Order{}, 5), nil) }), gorm.ErrRecordNotFound)
	s.findOrders(t, 0, func(db *gorm.DB) *gorm.DB { return db.Where("id = ?", s.orders[3].ID).Limit(1).Offset(1) })
	s.Same(t, func(db *gorm.DB) Result {
		return difftest.Find[Event](db.Where([]any{s.events[0].ID, s.events[5].ID, s.events[9].ID, s.events[20].ID}))
	})
	// Which rows an unordered LIMIT gives is open; how many is not.
	for _, limit := range []int{0, 1, 7, 100} {
		s.Same(t, func(db *gorm.DB) Result { return of(db.Limit(limit).Find(&[]Order{}), nil) })
	}
}

func (s *shop) interfaces(t *testing.T) {
	ctx := t.Context()
	s.Same(t, func(db *gorm.DB) Result {
		orders, err := gorm.G[Order](db).Where("user_id IN ?", []int{1, 2, 3}).Find(ctx)
		return Result{Value: difftest.Unordered(orders), Err: err}
	})
	s.Same(t, func(db *gorm.DB) Result {
		event, err := gorm.G[Event](db).Where("id = ?", s.events[4].ID).First(ctx)
		return Result{Value: event, Err: err}
	})
	s.Same(t, func(db *gorm.DB) Result {
		var amounts []int64
		tx := db.Model(&Order{}).Pluck("amount", &amounts)
		return of(tx, difftest.Unordered(amounts))
	})
	s.Same(t, func(db *gorm.DB) Result {
		return difftest.Find[map[string]any](db.Raw("SELECT upper(status) AS s, amount + @n AS a FROM orders WHERE amount > @n", sql.Named("n", 3)))
	})
	for _, where := range []string{"user_id = 5 AND amount = 4", "amount = 4", "amount = 400"} {
		s.Same(t, func(db *gorm.DB) Result {
			var user int64
			err := db.Table("orders").Select("user_id").Where(where).Row().Scan(&user)
			return Result{Value: fmt.Sprint(user, err)}
		})
	}
	for _, session := range []*gorm.Session{{}, {PrepareStmt: true}, {QueryFields: true}} {
		s.Same(t, func(db *gorm.DB) Result {
			rows, err := db.Session(session).Model(&Order{}).Rows()
			require.NoError(t, err)
			defer rows.Close()
			var orders []Order
			for rows.Next() {
				var o Order
				require.NoError(t, db.ScanRows(rows, &o))
				orders = append(orders, o)
			}
			return Result{Value: difftest.Unordered(orders), Err: rows.Err()}
		})
	}
	_ = s.Fails(t, func(db *gorm.DB) Result { return difftest.Find[Order](db.Where("no_such_column = 1")) })
}

func (s *shop) readRefusals(t *testing.T) {
	for _, query := range []string{
		"SELECT * FROM orders; SELECT 1",
		"EXPLAIN SELECT * FROM orders",
	} {
		s.Refuses(t, idplugin.ErrUnsupported, func(db *gorm.DB) Result { return difftest.Find[Order](db.Raw(query)) })
		s.Refuses(t, idplugin.ErrUnsupported, func(db *gorm.DB) Result { return Result{Err: db.Raw(query).Row().Scan(new(any))} })
	}
}

func TestStringKeys(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		s := newShop(t, mode)
		for _, email := range []string{"Bob@x.io", "Zoë@x.io", "Привет@x.io", "42", "042", "abc"} {
			s.Same(t, func(db *gorm.DB) Result { return of(db.Create(&Account{Email: email}), nil) })
		}
		for _, email := range []any{"bob@x.io", "BOB@X.IO  ", "zoe@x.io", "ПРИВЕТ@x.io", "42", 42, 0, "𝐁ob@x.io"} {
			result, refused := s.Try(t, func(db *gorm.DB) Result { return difftest.Find[Account](db.Where("email = ?", email)) })
			require.False(t, refused)
			if email == "bob@x.io" && s.IsMySQL() {
				require.EqualValues(t, 1, result.Affected)
			}
		}
		result, _ := s.Try(t, func(db *gorm.DB) Result { return of(db.Create(&Account{Email: "BOB@x.io"}), nil) })
		require.Equal(t, s.IsMySQL(), result.Err != nil)
		s.Refuses(t, idplugin.ErrShardKey, func(db *gorm.DB) Result { return of(db.Create(&Account{Email: "𝐁ob@x.io"}), nil) })
	})
}

// A UNION and the merged cursor must not change what the driver reports.
func TestColumnsKeepTheirTypes(t *testing.T) {
	type Wide struct {
		ID      int64
		Tenant  uuid.UUID `gorm:"type:char(36)"`
		Flag    bool
		Small   int8
		Big     uint64
		Ratio   float32
		Price   float64 `gorm:"precision:10;scale:2"`
		Note    *string
		Payload []byte
		At      time.Time
		Tags    []string `gorm:"serializer:json"`
	}
	difftest.EachMode(t, func(t *testing.T, mode Mode) {
		p := difftest.NewPair(t, mode, []any{&Wide{}}, idplugin.Shard(&Wide{}, router.ByKey("tenant", 6)))
		for i := range 4 {
			w := Wide{Tenant: uuid.UUID{byte(i)}, Flag: i%2 == 0, Small: -3, Big: 1 << 62, Ratio: 0.1, Price: 12.34,
				Payload: []byte{0, 255, byte(i)}, At: difftest.Now, Tags: []string{"a"}}
			p.Same(t, func(db *gorm.DB) Result { return of(db.Create(new(w)), nil) })
			found := p.Same(t, func(db *gorm.DB) Result { return difftest.Find[Wide](db.Where("tenant = ?", w.Tenant)) })
			require.EqualValues(t, 1, found.Affected)
		}
		p.Same(t, func(db *gorm.DB) Result { return difftest.Find[Wide](db) })
		p.Same(t, func(db *gorm.DB) Result {
			var rows []map[string]any
			tx := db.Table("wides").Where("small < ?", 0).Find(&rows)
			var described []string
			for _, row := range rows {
				for name, v := range row {
					described = append(described, fmt.Sprintf("%s %T %v", name, v, v))
				}
			}
			return of(tx, difftest.Unordered(described))
		})
	})
}
