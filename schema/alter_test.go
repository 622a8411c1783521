package schema_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

func eachServer(t *testing.T, test func(t *testing.T, mode difftest.Mode)) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) { test(t, difftest.Mode{Kind: kind, Databases: 2}) })
}

func drift(t *testing.T, db *gorm.DB) (items []string) {
	differences, err := schema.Drift(db)
	require.NoError(t, err)
	for _, d := range differences {
		items = append(items, d.At.Table+" "+d.Item)
	}
	return items
}

type LongerOrder struct {
	ID     int64
	Status string `gorm:"size:30"`
	Sum    int64
}

func (LongerOrder) TableName() string { return "orders" }

func TestChangesReachEveryShard(t *testing.T) {
	eachServer(t, func(t *testing.T, mode difftest.Mode) {
		db, _ := mode.Use(t, rules...)
		require.NoError(t, db.AutoMigrate(&Order{}, &Item{}))
		m := db.Migrator()

		for _, c := range []struct {
			model any
			name  string
		}{{&Order{}, "not_negative"}, {&Order{}, "Items"}, {&Item{}, "chk_items_count"}, {&Item{}, "fk_orders_items"}} {
			require.True(t, m.HasConstraint(c.model, c.name), c.name)
			require.NoError(t, m.DropConstraint(c.model, c.name))
			require.False(t, m.HasConstraint(c.model, c.name), c.name)
			require.NoError(t, m.CreateConstraint(c.model, c.name))
			require.True(t, m.HasConstraint(c.model, c.name), c.name)
		}
		require.NoError(t, m.CreateConstraint(&Customer{}, "Orders"))
		require.False(t, m.HasConstraint(&Customer{}, "Orders"), "it cannot hold across databases")

		indexes, err := m.GetIndexes(&Order{})
		require.NoError(t, err)
		require.True(t, slices.ContainsFunc(indexes, func(i gorm.Index) bool { return i.Name() == "by_status" && i.Table() == "orders" }))
		require.NoError(t, m.RenameIndex(&Order{}, "by_status", "on_status"))
		require.True(t, m.HasIndex("orders", "on_status"))
		if tableType, err := m.TableType(&Order{}); mode.IsMySQL() {
			require.NoError(t, err)
			require.Equal(t, "orders", tableType.Name())
		}

		require.NoError(t, m.AlterColumn(&LongerOrder{}, "Status"))
		require.NoError(t, m.DropConstraint(&Order{}, "not_negative"))
		require.NoError(t, m.RenameColumn(&LongerOrder{}, "total", "sum"))
		for id := int64(1); id <= 12; id++ {
			require.NoError(t, db.Create(&LongerOrder{ID: id, Status: "longer than ten letters", Sum: id}).Error)
		}
		columns, err := m.ColumnTypes(&LongerOrder{})
		require.NoError(t, err)
		stmt := &gorm.Statement{DB: db}
		require.NoError(t, stmt.Parse(&LongerOrder{}))
		require.NoError(t, m.MigrateColumn(&LongerOrder{}, stmt.Schema.LookUpField("Status"), columns[2]))
		require.NoError(t, m.DropColumn(&LongerOrder{}, "Sum"))
		require.False(t, m.HasColumn("orders", "sum"))
		require.Empty(t, drift(t, db))
		require.EqualValues(t, 12, db.Find(&[]LongerOrder{}).RowsAffected)
	})
}

func TestManyToManyThroughAShardedJoinTable(t *testing.T) {
	eachServer(t, func(t *testing.T, mode difftest.Mode) {
		mode.Databases = 1
		db, _ := mode.Use(t, idplugin.Shard(&Order{}, router.ByID(3)), idplugin.Shard("order_tags", router.ByKey("order_id", 3)))
		for range 2 {
			require.NoError(t, db.AutoMigrate(&Customer{}, &Order{}))
		}
		require.True(t, db.Migrator().HasConstraint("order_tags", "fk_order_tags_order"))
		customer := Customer{Orders: []Order{{Tags: []Tag{{}, {}}}, {Tags: []Tag{{}}}}}
		require.NoError(t, db.Create(&customer).Error)
		var order Order
		require.NoError(t, db.Preload("Tags").First(&order, customer.Orders[0].ID).Error)
		require.ElementsMatch(t, customer.Orders[0].Tags, order.Tags)
	})
}

func TestRawDDL(t *testing.T) {
	eachServer(t, func(t *testing.T, mode difftest.Mode) {
		db, _ := mode.Use(t, idplugin.Shard("notes", router.ByKey("a", 4)))
		dropIndex, empty := "DROP INDEX by_c", "TRUNCATE TABLE notes"
		if mode.IsMySQL() {
			dropIndex += " ON notes"
		} else if mode.Kind == testserver.SQLite {
			empty = "DELETE FROM notes WHERE a = 1"
		}
		for _, statement := range []string{
			"CREATE TABLE notes (id bigint PRIMARY KEY, a bigint, c bigint, CONSTRAINT positive CHECK (c > 0))",
			"ALTER TABLE notes ADD b bigint", "CREATE INDEX by_c ON notes (c)", "CREATE UNIQUE INDEX by_ab ON notes (a, b)",
		} {
			require.NoError(t, db.Exec(statement).Error, statement)
		}
		m := db.Migrator()
		require.True(t, m.HasColumn("notes", "b") && m.HasIndex("notes", "by_c") && m.HasConstraint("notes", "positive"))
		require.NoError(t, db.Create(&WiderNote{A: 1, C: 1}).Error)
		require.ErrorIs(t, db.Create(&WiderNote{A: 1, C: 1}).Error, gorm.ErrDuplicatedKey)

		require.ErrorIs(t, db.Exec("CREATE UNIQUE INDEX by_b ON notes (b)").Error, idplugin.ErrUniqueIndex)
		require.ErrorIs(t, db.Exec("ALTER TABLE notes DROP COLUMN a").Error, idplugin.ErrKeyChange)
		require.NoError(t, db.Exec(dropIndex).Error)
		require.False(t, m.HasIndex("notes_0", "by_c") || m.HasIndex("notes_0", "by_c_0"))
		require.Empty(t, drift(t, db))

		require.NoError(t, db.Exec(empty).Error)
		require.Zero(t, db.Find(&[]Note{}).RowsAffected)
		require.NoError(t, db.Exec("DROP TABLE notes").Error)
		require.Len(t, drift(t, db), 4)
	})
}

func TestStoppedChangeSaysWhereAndCanBeFinished(t *testing.T) {
	eachServer(t, func(t *testing.T, mode difftest.Mode) {
		db, p := mode.Use(t, idplugin.Shard("notes", router.ByTail(6)))
		require.NoError(t, db.AutoMigrate(&Note{}))
		onShard := func(statement string) {
			_, err := p.Pools()[1].Exec(statement)
			require.NoError(t, err)
		}
		onShard("ALTER TABLE notes_3 ADD b varchar(5)")
		require.Equal(t, []string{"notes_3 column b"}, drift(t, db))

		for range 2 {
			err := db.Exec("ALTER TABLE notes ADD b bigint").Error
			require.ErrorIs(t, err, idplugin.ErrMigration)
			require.ErrorContains(t, err, "notes_3 in database 1")
		}
		require.Equal(t, []string{"notes_3 column b", "notes_5 column b"}, drift(t, db))
		onShard("ALTER TABLE notes_3 DROP COLUMN b")
		require.NoError(t, db.Exec("ALTER TABLE notes ADD b bigint").Error)
		require.Empty(t, drift(t, db))
		require.Error(t, db.Exec("ALTER TABLE notes ADD b bigint").Error, "a finished change is forgotten")

		// The program dies after a shard has changed, before that is noted.
		ctx, cancel := context.WithCancel(t.Context())
		dying := db.Session(&gorm.Session{Context: ctx, Logger: onStatement{db.Logger, "notes_2", cancel}})
		require.ErrorIs(t, dying.Migrator().DropColumn(&Note{}, "c"), context.Canceled)
		require.NotEmpty(t, drift(t, db))
		require.NoError(t, db.Migrator().DropColumn(&Note{}, "c"))
		require.Empty(t, drift(t, db))
	})
}

// onStatement calls a function once a table has been altered.
type onStatement struct {
	logger.Interface
	table string
	call  func()
}

func (o onStatement) Trace(_ context.Context, _ time.Time, trace func() (string, int64), _ error) {
	if sql, _ := trace(); strings.HasPrefix(sql, "ALTER") && strings.Contains(sql, o.table) {
		o.call()
	}
}

func TestDatabasesMigrateInParallel(t *testing.T) {
	eachServer(t, func(t *testing.T, mode difftest.Mode) {
		db, _ := mode.Use(t, idplugin.Shard("notes", router.ByTail(2)))
		require.NoError(t, db.AutoMigrate(&Note{}))
		// Each database's ALTER waits here for the other's.
		meet, errs := make(chan struct{}), make(chan error, 2)
		waiting := db.Session(&gorm.Session{Logger: onStatement{db.Logger, "notes_", func() {
			select {
			case meet <- struct{}{}:
			case <-meet:
			case <-time.After(30 * time.Second):
				errs <- errors.New("alone")
			}
		}}})
		require.NoError(t, waiting.Migrator().AddColumn(&WiderNote{}, "B"))
		require.Empty(t, errs)
	})
}

// An administrator runs the SQL, and the program never needs DDL.
func TestDDLAsSQL(t *testing.T) {
	eachServer(t, func(t *testing.T, mode difftest.Mode) {
		planner, _ := mode.Use(t, rules...)
		scripts, err := schema.DDL(planner, &Order{}, &Item{})
		require.NoError(t, err)
		require.False(t, planner.Migrator().HasTable("orders_0") || planner.Migrator().HasTable("tags"))

		databases := []testserver.Database{testserver.NewDatabase(t, mode.Kind), testserver.NewDatabase(t, mode.Kind)}
		for n, database := range databases {
			pool := database.Open(t)
			for _, statement := range scripts[n] {
				_, err := pool.Exec(statement)
				require.NoError(t, err, statement)
			}
		}
		db := mode.Open(t, databases[0])
		before, err := db.Migrator().GetTables()
		require.NoError(t, err)
		require.NoError(t, db.Use(idplugin.New(append(rules, difftest.Choice(mode.Kind), idplugin.WithDatabases(databases[1].Dialector()))...)))
		require.NoError(t, db.Create(&Order{Items: []Item{{Count: 1}}}).Error)
		again, log := record(db)
		require.NoError(t, again.AutoMigrate(&Order{}, &Item{}))
		require.Empty(t, log.ddl)
		after, err := mode.Open(t, databases[0]).Migrator().GetTables()
		require.NoError(t, err)
		require.ElementsMatch(t, before, after)
	})
}

func TestAThousandShards(t *testing.T) {
	eachServer(t, func(t *testing.T, mode difftest.Mode) {
		db, _ := mode.Use(t, idplugin.Shard(&Note{}, router.ByTail(1024)))
		require.NoError(t, db.AutoMigrate(&Note{}))
		for parity := range int64(2) {
			var notes []Note
			for id := 2 + parity; id < 1026; id += 2 {
				notes = append(notes, Note{ID: id, A: id % 2})
			}
			require.NoError(t, db.Create(&notes).Error)
		}
		require.NoError(t, db.First(&Note{}, 1025).Error)
		require.EqualValues(t, 512, db.Model(&Note{}).Where("a = 1").Update("c", 7).RowsAffected)
		require.EqualValues(t, 512, db.Find(&[]Note{}, "c = ?", 7).RowsAffected)
	})
}

func ExampleSetupSQL() {
	statements, err := schema.SetupSQL("sqlite", 1)
	fmt.Println(strings.Join(statements, ";\n"), err)
	// Output:
	// CREATE TABLE IF NOT EXISTS snowshard_topology (scope TEXT NOT NULL, name TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (scope, name));
	// CREATE TABLE IF NOT EXISTS snowshard_claims (id BIGINT NOT NULL PRIMARY KEY) <nil>
}
