package idplugin_test

import (
	"cmp"
	"database/sql"
	"regexp"
	"testing"
	"time"

	"github.com/libtnb/sqlite"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

// The only connection is in a transaction for longer than the first reservation lasts.
func TestLeaseOutlastsATransactionOnTheOnlyConnection(t *testing.T) {
	t.Parallel()
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		t.Parallel()
		database := testserver.NewDatabase(t, mode.Kind)
		db := mode.Open(t, database)
		pool, err := db.DB()
		require.NoError(t, err)
		pool.SetMaxOpenConns(1)
		require.NoError(t, db.Use(idplugin.New()))
		require.NoError(t, db.AutoMigrate(&Company{}))

		var reserved int64
		require.NoError(t, db.Raw("SELECT max(reserved_until) FROM snowshard_id_workers").Scan(&reserved).Error)
		end := time.UnixMilli(reserved).Add(time.Second)
		require.WithinDuration(t, time.Now(), end, 30*time.Second)
		var last Company
		require.NoError(t, db.Transaction(func(tx *gorm.DB) (err error) {
			for ; err == nil && time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
				last = Company{}
				err = tx.Create(&last).Error
			}
			return err
		}))

		renewed := func(c Company) bool { return idgen.DefaultLayout().Decode(idgen.ID(c.ID)).Time.UnixMilli() > reserved }
		require.Equal(t, mode.Kind != testserver.SQLite, renewed(last))
		require.Eventually(t, func() bool {
			var c Company
			return db.Create(&c).Error == nil && renewed(c)
		}, 30*time.Second, 20*time.Millisecond)
	})
}

func TestInMemorySQLite(t *testing.T) {
	for _, options := range [][]idplugin.Option{nil, {idplugin.Shard(&Event{}, router.ByTail(4))}} {
		db, err := gorm.Open(sqlite.Open(":memory:"), &gorm.Config{Logger: logger.Discard})
		require.NoError(t, err)
		require.NoError(t, db.Use(idplugin.New(options...)))
		// Set after db.Use, the limit must still reach the real pool: each
		// further connection would be an empty database.
		pool, err := db.DB()
		require.NoError(t, err)
		pool.SetMaxOpenConns(1)
		require.NoError(t, db.AutoMigrate(&Event{}))

		errs := make(chan error)
		for range 8 {
			go func() { errs <- db.Create(&[]Event{{}, {}, {}}).Error }()
		}
		for range 8 {
			require.NoError(t, <-errs)
		}
		var events []Event
		require.NoError(t, db.Where("id > ?", smallest).Find(&events).Error)
		require.Len(t, events, 24)
		tables, err := db.Migrator().GetTables()
		require.NoError(t, err)
		require.NotContains(t, tables, "snowshard_id_workers", "the lease is not in the database")
		require.NoError(t, pool.Close())
	}
}

func TestAccountWithoutDDLRights(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB, testserver.Postgres} {
		t.Run(string(kind), func(t *testing.T) {
			database := testserver.NewDatabase(t, kind)
			admin, user := Mode{}.Open(t, database), "app_"+database.Name
			grants := []string{
				"CREATE USER " + user + "@localhost IDENTIFIED BY 'hunter2'",
				"GRANT SELECT, INSERT, UPDATE ON " + database.Name + ".* TO " + user + "@localhost",
			}
			if kind == testserver.Postgres {
				grants = []string{"CREATE USER " + user, "ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE ON TABLES TO " + user}
			}
			for _, grant := range grants {
				require.NoError(t, admin.Exec(grant).Error)
			}
			require.NoError(t, admin.AutoMigrate(&Company{}))

			db := Mode{}.Open(t, testserver.Shared(t, kind).As(user, "hunter2", database.Name))
			err := db.Use(idplugin.New())
			var setup *sqlstore.SetupError
			require.ErrorAs(t, err, &setup)
			require.NotContains(t, err.Error(), "hunter2")
			require.ErrorAs(t, db.Create(&Company{}).Error, &setup, "an ignored error comes back")

			for _, statement := range statementsIn(err.Error()) {
				require.NoError(t, admin.Exec(statement).Error)
			}
			require.NoError(t, db.Use(idplugin.New()))
			var c Company
			require.NoError(t, db.Create(&c).Error)
			require.Greater(t, c.ID, smallest)

			db, rule := Mode{}.Open(t, testserver.Shared(t, kind).As(user, "hunter2", database.Name)), idplugin.Shard(&Event{}, router.ByID(2))
			err = db.Use(idplugin.New(rule))
			require.ErrorIs(t, err, idplugin.ErrSetup)
			for _, statement := range statementsIn(err.Error()) {
				require.NoError(t, admin.Exec(statement).Error)
			}
			require.NoError(t, db.Use(idplugin.New(rule)))
			scripts, err := schema.DDL(db, &Event{})
			require.NoError(t, err)
			for _, statement := range scripts[0] {
				require.NoError(t, admin.Exec(statement).Error)
			}
			roundTrip(t, db, Event{})
		})
	}
}

func statementsIn(message string) []string {
	return regexp.MustCompile(`(?s)CREATE TABLE.*?;`).FindAllString(message, -1)
}

func TestClosingLeavesNothingRunning(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		first, second := testserver.NewDatabase(t, mode.Kind), testserver.NewDatabase(t, mode.Kind)
		borrowed := testserver.NewDatabase(t, mode.Kind).Open(t)
		before := goleak.IgnoreCurrent()

		for _, sharded := range []bool{false, true} {
			db := mode.Open(t, first)
			var options []idplugin.Option
			if sharded {
				options = append(options, difftest.Choice(mode.Kind), idplugin.WithDatabases(second.Dialector(), over(mode.Kind, borrowed)), idplugin.Shard(&Event{}, router.ByID(4)))
			}
			p := idplugin.New(options...)
			require.NoError(t, db.Use(p))
			require.NoError(t, db.AutoMigrate(&Event{}))
			require.NoError(t, db.Find(&[]Event{}).Error)
			pool, err := db.DB()
			require.NoError(t, err)
			if sharded {
				require.NoError(t, p.Close())
				require.NoError(t, p.Close())
				require.ErrorIs(t, db.Find(&[]Event{}).Error, idplugin.ErrClosed)
				require.NoError(t, p.Pools()[0].Ping())
				require.Error(t, p.Pools()[1].Ping())
				require.NoError(t, borrowed.Ping())
			} else {
				require.NoError(t, db.Migrator().DropTable(&Event{}))
			}
			require.NoError(t, pool.Close())
			require.Error(t, db.Begin().Error)
		}
		// The bare plugin needs a moment to see that its pool has closed.
		for start := time.Now(); goleak.Find(before) != nil && time.Since(start) < 10*time.Second; {
			continue
		}
		goleak.VerifyNone(t, before)
	})
}

func over(kind testserver.Kind, pool *sql.DB) gorm.Dialector {
	switch kind {
	case testserver.SQLite:
		return sqlite.New(sqlite.Config{Conn: pool})
	case testserver.Postgres:
		return postgres.New(postgres.Config{Conn: pool})
	}
	return mysql.New(mysql.Config{Conn: pool})
}

// SQLite fails a transaction that reads and then writes if another connection
// has written in between. A renewal must never be that other connection.
func TestRenewalsDoNotDisturbSQLite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options string
		pause   time.Duration
	}{
		"journal": {"", 0},
		"WAL":     {"&_pragma=journal_mode(wal)", 0},
		// These hold the write lock throughout, so a renewal needs a real gap.
		"immediate": {"&_txlock=immediate", 5 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := testserver.NewDatabase(t, testserver.SQLite)
			database.DSN += c.options
			readThenWriteUntilRenewed(t, Mode{}.Open(t, database), c.pause)
		})
	}
}

func readThenWriteUntilRenewed(t *testing.T, db *gorm.DB, pause time.Duration) {
	require.NoError(t, db.Use(idplugin.New()))
	require.NoError(t, db.AutoMigrate(&Company{}))

	first, latest := int64(0), int64(0)
	for deadline := time.Now().Add(time.Minute); latest == first; time.Sleep(pause) {
		require.True(t, time.Now().Before(deadline), "the lease was never renewed")
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Raw("SELECT max(reserved_until) FROM snowshard_id_workers").Scan(&latest).Error)
			first = cmp.Or(first, latest)
			time.Sleep(5 * time.Millisecond)
			return tx.Create(&Company{}).Error
		}))
	}
	pool, err := db.DB()
	require.NoError(t, err)
	require.Equal(t, 1, pool.Stats().OpenConnections, "the program keeps its one connection")
}
