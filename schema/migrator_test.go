package schema_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

type (
	Customer struct {
		ID     int64
		Orders []Order
	}
	Order struct {
		ID         int64
		CustomerID int64  `gorm:"index"`
		Status     string `gorm:"size:10;index:by_status;index:a_name_of_sixty_three_bytes_that_has_no_room_left_for_a_suffix1"`
		Total      int64  `gorm:"check:not_negative,total >= 0"`
		Items      []Item `gorm:"constraint:OnDelete:CASCADE"`
		Tags       []Tag  `gorm:"many2many:order_tags"`
	}
	Item struct {
		ID      int64
		OrderID int64 `gorm:"unique"`
		Count   int64 `gorm:"check:count > 0"`
	}
	Tag    struct{ ID int64 }
	Refund struct {
		ID         int64
		OrderID    int64
		Order      Order
		CustomerID int64
		Customer   Customer
	}
)

var rules = []idplugin.Option{idplugin.Shard(&Order{}, router.ByID(4)), idplugin.Shard(&Item{}, router.ByKey("order_id", 4))}

// recorder keeps the DDL and the warnings of a session.
type recorder struct {
	logger.Interface
	mu            sync.Mutex
	ddl, warnings []string
}

func record(db *gorm.DB) (*gorm.DB, *recorder) {
	r := &recorder{Interface: logger.Discard}
	return db.Session(&gorm.Session{Logger: r}), r
}

func (r *recorder) Warn(_ context.Context, format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *recorder) Trace(_ context.Context, _ time.Time, trace func() (string, int64), _ error) {
	if sql, _ := trace(); !strings.HasPrefix(strings.TrimSpace(sql), "SELECT") && !strings.HasPrefix(sql, "PRAGMA") {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ddl = append(r.ddl, sql)
	}
}

func TestAutoMigrate(t *testing.T) {
	difftest.EachMode(t, func(t *testing.T, mode difftest.Mode) {
		db, p := mode.Use(t, rules...)
		first, log := record(db)
		require.False(t, db.Migrator().HasTable(&Order{}))
		// Orders are created because refunds depend on them.
		require.NoError(t, first.AutoMigrate(&Refund{}, &Item{}))
		require.NoError(t, db.AutoMigrate(&Order{}, &Tag{}))
		require.Contains(t, strings.Join(log.warnings, "\n"), "fk_refunds_order of refunds is left out")

		again, log := record(db)
		require.NoError(t, again.AutoMigrate(&Customer{}, &Order{}, &Item{}, &Refund{}))
		require.Empty(t, log.ddl)

		d, _ := dialect.Named(db.Name())
		for _, at := range p.Rule("orders").Locations() {
			tables, err := catalog.Read(t.Context(), p.Pools()[at.Database], d, "", at.Table, "orders", "items")
			require.NoError(t, err)
			require.Len(t, tables, 1, "no table has a logical name")
			require.False(t, tables[at.Table].Column("id").Generated && !d.Embedded)
		}
		m := db.Migrator()
		for _, index := range []string{"CustomerID", "idx_orders_customer_id", "by_status", "a_name_of_sixty_three_bytes_that_has_no_room_left_for_a_suffix1"} {
			require.True(t, m.HasIndex(&Order{}, index), index)
		}
		require.False(t, m.HasIndex(&Order{}, "no_such_index"))
		require.True(t, m.HasConstraint(&Order{}, "not_negative"))
		require.True(t, m.HasConstraint("items", "uni_items_order_id"))

		customer := Customer{}
		require.NoError(t, db.Create(&customer).Error)
		for id := int64(1); id <= 12; id++ {
			require.Error(t, db.Create(&Order{ID: id, CustomerID: customer.ID, Total: -1}).Error)
			require.ErrorIs(t, db.Create(&Item{OrderID: id, Count: 1}).Error, gorm.ErrForeignKeyViolated)
			require.NoError(t, db.Create(&Order{ID: id, CustomerID: customer.ID, Items: []Item{{Count: 1}}}).Error)
			require.ErrorIs(t, db.Create(&Item{OrderID: id, Count: 1}).Error, gorm.ErrDuplicatedKey)
		}
		require.NoError(t, db.Delete(&Order{}, 1).Error)
		require.EqualValues(t, 11, db.Find(&[]Item{}).RowsAffected, "the delete cascades within the shard")
		require.NoError(t, db.Create(&Refund{OrderID: 2, CustomerID: customer.ID}).Error)
		require.ErrorIs(t, db.Create(&Refund{OrderID: 2, CustomerID: 1}).Error, gorm.ErrForeignKeyViolated)
		// A key to an unsharded table holds only while every shard is beside it.
		require.Equal(t, mode.Databases == 1, db.Create(&Order{CustomerID: 1}).Error != nil)

		require.NoError(t, m.DropTable(&Item{}, "orders"))
		require.False(t, m.HasTable("items"))
		require.ErrorIs(t, db.Find(&[]Order{}).Error, idplugin.ErrNotMigrated)
	})
}

type (
	Note      struct{ ID, A, C int64 }
	WiderNote struct {
		ID, A int64
		B     int64 `gorm:"index"`
		C     int64
	}
)

func (WiderNote) TableName() string { return "notes" }

// A migration stops halfway, and a later version of the model finishes it. The
// shards then have their columns in different orders.
func TestShardsOfTwoVersions(t *testing.T) {
	difftest.EachMode(t, func(t *testing.T, mode difftest.Mode) {
		db, p := mode.Use(t, idplugin.Shard("notes", router.ByTail(4)))
		require.NoError(t, db.AutoMigrate(&Note{}))
		require.NoError(t, db.Create(&Note{ID: 4}).Error)
		require.NoError(t, db.First(&Note{}, 4).Error)
		_, err := p.Pools()[0].Exec("DROP TABLE notes_2")
		require.NoError(t, err)
		require.False(t, db.Migrator().HasTable("notes"))
		require.Error(t, db.Find(&[]Note{}).Error, "never part of an answer")

		require.NoError(t, db.AutoMigrate(&WiderNote{}))
		require.True(t, db.Migrator().HasColumn(&WiderNote{}, "B"))
		require.NoError(t, db.Delete(&Note{}, 4).Error)
		var want, got []WiderNote
		for id := int64(1); id <= 4; id++ {
			want = append(want, WiderNote{id, 10, 20, 30})
			require.NoError(t, db.Create(&want[id-1]).Error)
		}
		require.NoError(t, db.Find(&got).Error)
		require.ElementsMatch(t, want, got)
	})
}

func TestMigratorCalls(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		db, _ := difftest.Mode{Kind: kind, Databases: 2}.Use(t, idplugin.Shard("notes", router.ByID(3)))
		m := db.Migrator()
		require.NoError(t, m.CreateTable(&Note{}, &Tag{}))
		require.NoError(t, m.AddColumn(&WiderNote{}, "B"))
		require.NoError(t, m.CreateIndex(&WiderNote{}, "B"))
		require.True(t, m.HasIndex("notes", "idx_notes_b"))
		require.NoError(t, m.DropIndex(&WiderNote{}, "idx_notes_b"))
		require.False(t, m.HasIndex(&WiderNote{}, "B"))
		types, err := m.ColumnTypes(&Note{})
		require.NoError(t, err)
		require.Len(t, types, 4)
		tables, err := m.GetTables()
		require.NoError(t, err)
		require.Subset(t, tables, []string{"notes", "tags"})
		require.NotContains(t, tables, "notes_0")

		require.ErrorIs(t, m.RenameTable("tags", "notes"), idplugin.ErrUnsupported)
		require.ErrorIs(t, m.CreateView("v", gorm.ViewOption{Query: db.Model(&Note{})}), idplugin.ErrUnsupported)
		require.ErrorIs(t, m.DropColumn(&Note{}, "ID"), idplugin.ErrKeyChange)
		require.ErrorIs(t, m.RenameColumn("notes", "id", "code"), idplugin.ErrKeyChange)

		require.NoError(t, m.RenameTable("tags", "labels"))
		require.NoError(t, m.DropTable("labels"))
		require.False(t, m.HasTable("labels"))
		err = db.Transaction(func(tx *gorm.DB) error { return tx.AutoMigrate(&Tag{}, &Note{}) })
		if commitsDDL := db.Name() == "mysql"; commitsDDL {
			require.ErrorIs(t, err, idplugin.ErrCrossDatabase)
		} else {
			require.NoError(t, err)
		}
		require.Equal(t, err == nil, m.HasTable(&Tag{}), "a refusal has written nothing")
	})
}

func TestMigrationRollsBackWithItsTransaction(t *testing.T) {
	db, _ := difftest.Mode{Kind: testserver.SQLite, Databases: 1}.Use(t, idplugin.Shard(&Note{}, router.ByID(3)))
	tx := db.Begin()
	require.NoError(t, tx.AutoMigrate(&Note{}))
	require.NoError(t, tx.Create(&Note{}).Error)
	require.NoError(t, tx.Rollback().Error)
	require.False(t, db.Migrator().HasTable("notes_0"))
}

func TestSecondAutoIncrementIsRefused(t *testing.T) {
	type Counted struct {
		ID int64
		N  int64 `gorm:"autoIncrement"`
	}
	db, _ := difftest.Mode{Kind: testserver.SQLite, Databases: 1}.Use(t, idplugin.Shard(&Counted{}, router.ByID(3)))
	require.ErrorIs(t, db.AutoMigrate(&Counted{}), idplugin.ErrConfig)
}
