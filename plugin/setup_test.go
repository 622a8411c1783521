package idplugin_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

var onSQLite = Mode{Kind: testserver.SQLite, Databases: 2}

func TestMistakesInOptions(t *testing.T) {
	type Small struct{ ID int32 }
	shard := idplugin.Shard
	for want, options := range map[string][]idplugin.Option{
		"shard count must be from 1": {shard(&Event{}, router.ByID(0))},
		"has no strategy":            {shard(&Event{}, nil)},
		"no column tenant":           {shard(&Event{}, router.ByKey("tenant", 2))},
		"column created_at of type":  {shard(&Order{}, router.ByKey("created_at", 2))},
		"cannot route by column id":  {shard(&Upload{}, router.ByTail(2))},
		"two rules":                  {shard(&Event{}, router.ByID(2)), shard("EVENTS", router.ByID(4))},
		"also a shard of events":     {shard(&Event{}, router.ByID(2)), shard("events_1", router.ByID(4))},
		"neither a model":            {shard(42, router.ByID(2))},
		"<nil> is neither":           {idplugin.Exclude(nil)},
		"IDs need 64 bits":           {shard(&Small{}, router.ByID(2))},
		"options disagree":           {idplugin.Exclude(&Event{}), idplugin.Only("events")},
		"WithGenerator was given":    {idplugin.WithGenerator(nil)},
		"database 1 is mysql":        {shard(&Event{}, router.ByID(2)), idplugin.WithDatabases(mysql.Open(""))},
	} {
		t.Run(want, func(t *testing.T) {
			db := onSQLite.Open(t, testserver.NewDatabase(t, testserver.SQLite))
			require.NoError(t, db.AutoMigrate(&Company{}))
			err := db.Use(idplugin.New(options...))
			require.ErrorContains(t, err, want)
			require.ErrorAs(t, err, new(*idplugin.Error))

			// A program that ignores the error gets it again from everything.
			for _, again := range []error{
				db.Create(&Company{}).Error, db.Find(&[]Company{}).Error, db.Exec("SELECT 1").Error, db.Delete(&Company{ID: 1}).Error,
				db.Model(&Company{ID: 1}).Update("id", 2).Error, db.Raw("SELECT 1").Row().Scan(new(int)), db.AutoMigrate(&Event{}),
			} {
				require.ErrorIs(t, again, err)
			}
		})
	}
}

func TestWrongPasswordIsNotShown(t *testing.T) {
	database := testserver.NewDatabase(t, testserver.MySQL)
	wrong := testserver.Shared(t, testserver.MySQL).As("root", "hunter2", database.Name)
	err := Mode{}.Open(t, database).Use(idplugin.New(idplugin.WithDatabases(wrong.Dialector()), idplugin.Shard(&Event{}, router.ByID(2))))
	require.ErrorContains(t, err, "database 1")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestMixedServersAreRefused(t *testing.T) {
	maria := testserver.NewDatabase(t, testserver.MariaDB).Dialector()
	db := Mode{}.Open(t, testserver.NewDatabase(t, testserver.MySQL))
	require.ErrorIs(t, db.Use(idplugin.New(idplugin.WithDatabases(maria), idplugin.Shard(&Event{}, router.ByID(2)))), idplugin.ErrConfig)
}

func TestWithoutRulesThePoolAndDialectorStay(t *testing.T) {
	db := onSQLite.Open(t, testserver.NewDatabase(t, testserver.SQLite))
	pool, dialector, p := db.ConnPool, db.Dialector, idplugin.New()
	require.NoError(t, db.Use(p))
	require.Same(t, pool, db.ConnPool)
	require.Same(t, dialector, db.Dialector)
	require.ErrorIs(t, onSQLite.Open(t, testserver.NewDatabase(t, testserver.SQLite)).Use(p), idplugin.ErrConfig)
}

func TestPluginInTheConfig(t *testing.T) {
	p := idplugin.New(idplugin.Shard(&Event{}, router.ByID(2)))
	db, err := gorm.Open(testserver.NewDatabase(t, testserver.SQLite).Dialector(),
		&gorm.Config{Logger: logger.Discard, Plugins: map[string]gorm.Plugin{p.Name(): p}})
	require.NoError(t, err)
	defer p.Pools()[0].Close()
	require.NoError(t, db.AutoMigrate(&Event{}))
	require.Greater(t, int64(roundTrip(t, db, Event{}).ID), smallest)
}

// A table with the logical name is there, to catch whatever goes past the router.
func TestHandlesFromBeforeUse(t *testing.T) {
	for _, prepare := range []bool{false, true} {
		db := Mode{Prepare: prepare}.Open(t, testserver.NewDatabase(t, testserver.SQLite))
		old := db.WithContext(t.Context())
		p := idplugin.New(idplugin.WithDatabases(testserver.NewDatabase(t, testserver.SQLite).Dialector()), idplugin.WithCommitMode(idplugin.OneDatabase),
			idplugin.Shard(&Event{}, router.ByTail(4)))
		require.NoError(t, db.Use(p))
		require.ErrorIs(t, old.Create(&Event{}).Error, idplugin.ErrNotMigrated)
		require.NoError(t, old.AutoMigrate(&Event{}), "its CREATE TABLE reaches every shard")
		require.NoError(t, db.AutoMigrate(&Event{}))
		_, err := p.Pools()[0].Exec("CREATE TABLE events (id integer, kind text, n integer)")
		require.NoError(t, err)

		require.NoError(t, old.Create(&Event{ID: 1}).Error)
		require.NoError(t, old.Transaction(func(tx *gorm.DB) error { return tx.Create(&[]Event{{ID: 2}, {ID: 4}}).Error }))
		stored := 3
		for _, err := range []error{
			old.Transaction(func(tx *gorm.DB) error { return tx.Create(&Event{ID: 3}).Error }),
			old.Connection(func(conn *gorm.DB) error { return conn.Exec("INSERT INTO events (id) VALUES (5)").Error }),
		} {
			if prepare { // the handle shares the statement cache, whose pool was replaced
				require.NoError(t, err)
				stored++
			} else {
				require.ErrorAs(t, err, new(*idplugin.Error))
			}
		}
		require.EqualValues(t, stored, old.Find(&[]Event{}).RowsAffected)
		var stray int
		require.NoError(t, p.Pools()[0].QueryRow("SELECT count(*) FROM events").Scan(&stray))
		require.Zero(t, stray)
	}
}

func TestUniquePerShard(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db, _ := mode.Use(t, idplugin.Shard(&Account{}, router.ByID(2)))
		require.ErrorIs(t, db.AutoMigrate(&Account{}), idplugin.ErrUniqueIndex)
		require.False(t, db.Migrator().HasTable("accounts_0"))

		database := testserver.NewDatabase(t, mode.Kind)
		db = mode.Open(t, database)
		require.NoError(t, db.Use(idplugin.New(idplugin.Shard(&Account{}, router.ByID(2), router.UniquePerShard("email")))))
		require.NoError(t, db.AutoMigrate(&Account{}))
		account := roundTrip(t, db, Account{Email: "a"})
		require.NoError(t, db.Save(&[]Account{account}).Error)
		onEmail := clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, UpdateAll: true}
		require.ErrorIs(t, db.Clauses(onEmail).Create(&Account{Email: "a"}).Error, idplugin.ErrUniqueIndex)

		// Another program does not accept the index.
		require.ErrorIs(t, mode.Open(t, database).Use(idplugin.New(idplugin.Shard("accounts", router.ByID(2)))), idplugin.ErrUniqueIndex)
	})
}

func TestMySQLModes(t *testing.T) {
	database := testserver.NewDatabase(t, testserver.MySQL)
	database.DSN += "&sql_mode='ANSI_QUOTES,NO_BACKSLASH_ESCAPES'"
	db := Mode{}.Open(t, database)
	require.NoError(t, db.Use(idplugin.New(idplugin.Shard(&Account{}, router.ByKey("email", 8)))))
	require.NoError(t, db.AutoMigrate(&Account{}))
	require.NoError(t, db.Exec(`INSERT INTO "accounts" ("email") VALUES ('back\')`).Error)
	require.NoError(t, db.Take(&Account{}, "email = ?", `back\`).Error)

	// Without a strict mode, the server would store a shorter key than was routed.
	require.ErrorIs(t, db.Create(&Account{Email: strings.Repeat("x", 61)}).Error, idplugin.ErrShardKey)

	db = Mode{}.Open(t, testserver.NewDatabase(t, testserver.MySQL))
	require.NoError(t, db.Use(idplugin.New(idplugin.Shard(&Account{}, router.ByKey("email", 2)))))
	require.ErrorIs(t, db.Set("gorm:table_options", "COLLATE utf8mb4_da_0900_ai_ci").AutoMigrate(&Account{}), idplugin.ErrConfig)
	require.ErrorIs(t, db.Create(&Account{}).Error, idplugin.ErrConfig)
}
