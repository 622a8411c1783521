package idplugin_test

import (
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/plugin/dbresolver"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func TestChoiceIsDemandedWhereCommitsCannotBeAtomic(t *testing.T) {
	demands := func(t *testing.T, cause string, first, second testserver.Database) {
		use := func(options ...idplugin.Option) error {
			p := idplugin.New(append(options, idplugin.WithDatabases(second.Dialector()), idplugin.Shard(&Event{}, router.ByID(2)))...)
			defer p.Close()
			return Mode{}.Open(t, first).Use(p)
		}
		err := use()
		require.ErrorIs(t, err, idplugin.ErrConfig)
		require.ErrorContains(t, err, cause)
		require.ErrorContains(t, err, "WithCommitMode")
		require.NoError(t, use(idplugin.WithCommitMode(idplugin.OneDatabase)))
		require.NoError(t, use(idplugin.WithCommitMode(idplugin.BestEffort)))
		require.ErrorIs(t, use(idplugin.WithCommitMode(9)), idplugin.ErrConfig)
		require.ErrorContains(t, use(idplugin.WithLockWait(time.Millisecond)), "WithLockWait")
	}
	t.Run("sqlite", func(t *testing.T) {
		demands(t, "no two-phase commit", testserver.NewDatabase(t, testserver.SQLite), testserver.NewDatabase(t, testserver.SQLite))
	})
	t.Run("postgres", func(t *testing.T) {
		off := testserver.Start(t, testserver.Postgres, "-c", "max_prepared_transactions=0")
		demands(t, "database 1: a transaction on several databases cannot be atomic, because its max_prepared_transactions is 0",
			testserver.NewDatabase(t, testserver.Postgres), off.NewDatabase(t))
	})
	t.Run("mysql", func(t *testing.T) {
		first, second := testserver.NewDatabase(t, testserver.MySQL), testserver.NewDatabase(t, testserver.MySQL)
		for _, statement := range []string{"CREATE USER no_xa IDENTIFIED BY 'secret'", "GRANT ALL ON " + second.Name + ".* TO no_xa"} {
			_, err := first.Open(t).Exec(statement)
			require.NoError(t, err)
		}
		demands(t, "XA_RECOVER_ADMIN", first, testserver.Shared(t, testserver.MySQL).As("no_xa", "secret", second.Name))

		attached := testserver.NewDatabase(t, testserver.MySQL)
		attached.DSN += "&xa_detach_on_prepare=OFF"
		demands(t, "xa_detach_on_prepare=ON", testserver.NewDatabase(t, testserver.MySQL), attached)
	})
}

func TestOneDatabaseRefusesASecondAndGoesOn(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		db := payments(t, mode, idplugin.WithCommitMode(idplugin.OneDatabase))
		require.ErrorIs(t, db.Create(&[]Payment{{UserID: 0}, {UserID: 1}}).Error, idplugin.ErrCrossDatabase)
		require.NoError(t, db.Create(&Payment{UserID: 1}).Error)
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Find(&[]Payment{}).Error)
			require.NoError(t, tx.Create(&Payment{UserID: 0}).Error)
			require.ErrorIs(t, tx.Create(&Payment{UserID: 1}).Error, idplugin.ErrCrossDatabase)
			require.ErrorIs(t, tx.Exec("UPDATE payments SET cents = 9").Error, idplugin.ErrCrossDatabase)
			return errors.Join(tx.Where("user_id IN ?", []int{}).Delete(&Payment{}).Error, tx.Create(&Payment{UserID: 2}).Error)
		}))
		require.EqualValues(t, 3, db.Find(&[]Payment{}, "cents = 0").RowsAffected)
	})
}

func eachRealServer(t *testing.T, test func(t *testing.T, mode Mode)) {
	eachMySQL(t, 2, test)
	t.Run("postgres", func(t *testing.T) { test(t, Mode{Kind: testserver.Postgres, Databases: 2}) })
}

func TestOptionsAndLocksReachEveryDatabase(t *testing.T) {
	eachRealServer(t, func(t *testing.T, mode Mode) {
		db := payments(t, mode)
		count := func(tx *gorm.DB) int64 { return tx.Find(&[]Payment{}).RowsAffected }
		for level, sees := range map[sql.IsolationLevel]int64{sql.LevelReadCommitted: 2, sql.LevelRepeatableRead: 0} {
			require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
				before := count(tx)
				require.NoError(t, db.Create(&[]Payment{{UserID: 0}, {UserID: 1}}).Error)
				require.Equal(t, before+sees, count(tx))
				return tx.Create(&[]Payment{{UserID: 2}, {UserID: 3}}).Error
			}, &sql.TxOptions{Isolation: level}))
		}
		for user := range int64(2) {
			require.Error(t, db.Transaction(func(tx *gorm.DB) error {
				require.EqualValues(t, 8, count(tx))
				return tx.Create(&Payment{UserID: user}).Error
			}, &sql.TxOptions{ReadOnly: true}))
		}

		holder := db.Begin()
		require.EqualValues(t, 8, count(holder.Clauses(clause.Locking{Strength: "UPDATE"})))
		require.Zero(t, count(db.Clauses(clause.Locking{Strength: "UPDATE", Options: "SKIP LOCKED"})))
		// NOWAIT is no deadlock: its error is the server's, and the transaction goes on.
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Find(&[]Payment{}, "user_id = 1").Error)
			err := tx.Transaction(func(tx *gorm.DB) error {
				return tx.Clauses(clause.Locking{Strength: "UPDATE", Options: "NOWAIT"}).Find(&[]Payment{}, "user_id = 0").Error
			})
			require.Error(t, err)
			require.NotErrorIs(t, err, idplugin.ErrDeadlock)
			return nil
		}))
		require.NoError(t, holder.Commit().Error)
	})
}

func TestCommitClosesOpenRows(t *testing.T) {
	eachRealServer(t, func(t *testing.T, mode Mode) {
		db := payments(t, mode)
		for user := range 2 {
			tx := db.Begin()
			require.NoError(t, tx.Create(&[]Payment{{UserID: 0}, {UserID: 1}, {UserID: 0}, {UserID: 1}}).Error)
			rows, err := tx.Model(&Payment{}).Where("user_id = ?", user).Rows()
			require.NoError(t, err)
			require.True(t, rows.Next())
			require.NoError(t, tx.Commit().Error)
			require.False(t, rows.Next())
			require.Error(t, rows.Err(), "the rows must not seem complete")
		}
		require.EqualValues(t, 8, db.Find(&[]Payment{}).RowsAffected)
	})
}

// MySQL commits before DDL, which would commit one database's part alone.
func TestDDLDoesNotSplitATransaction(t *testing.T) {
	eachMySQL(t, 2, func(t *testing.T, mode Mode) {
		db := payments(t, mode)
		tx := db.Begin()
		require.NoError(t, tx.Create(&[]Payment{{UserID: 0}, {UserID: 1}}).Error)
		require.ErrorIs(t, tx.Exec("CREATE TABLE scratch (n int)").Error, idplugin.ErrCrossDatabase)
		require.NoError(t, tx.Rollback().Error)
		require.Zero(t, db.Find(&[]Payment{}).RowsAffected)

		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Exec("CREATE TABLE scratch (n int)").Error)
			require.ErrorIs(t, tx.Create(&Payment{UserID: 1}).Error, idplugin.ErrCrossDatabase)
			return nil
		}))
	})
}

// The replica has a table with the logical name, to catch what goes past the router.
func TestDBResolverIsRightOrRefused(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		for _, resolverFirst := range []bool{true, false} {
			for _, ownSource := range []bool{false, true} {
				c, other := newCluster(t, mode), testserver.NewDatabase(t, mode.Kind)
				require.NoError(t, mode.Open(t, other).AutoMigrate(&Payment{}, &Event{}))
				rule := idplugin.Shard(&Payment{}, router.ByKeyMod("user_id", 4))
				direct, _ := c.start(t, rule)
				require.NoError(t, direct.AutoMigrate(&Payment{}, &Event{}))

				config := dbresolver.Config{Replicas: []gorm.Dialector{other.Dialector()}}
				if ownSource {
					config.Sources = config.Replicas
				}
				db := mode.Open(t, c[0])
				if resolverFirst {
					require.NoError(t, db.Use(dbresolver.Register(config)))
				}
				_, err := c.use(t, db, rule)
				require.NoError(t, err)
				if !resolverFirst {
					require.NoError(t, db.Use(dbresolver.Register(config)))
				}

				var stored int64
				pair := func(db *gorm.DB) error { return db.Create(&[]Payment{{UserID: 0}, {UserID: 1}}).Error }
				for _, err := range []error{pair(db), db.Transaction(pair), pair(db.Session(&gorm.Session{SkipDefaultTransaction: true}))} {
					if err == nil {
						stored += 2
					} else {
						require.ErrorIs(t, err, idplugin.ErrUnsupported)
					}
				}
				require.True(t, stored == 6 || ownSource)
				require.Equal(t, stored, direct.Find(&[]Payment{}).RowsAffected)
				require.Zero(t, mode.Open(t, other).Find(&[]Payment{}).RowsAffected)

				for _, err := range []error{db.Find(&[]Payment{}).Error, db.Raw("SELECT * FROM payments").Scan(&[]Payment{}).Error} {
					require.ErrorIs(t, err, idplugin.ErrUnsupported)
					require.ErrorContains(t, err, "WithReplicas")
				}
				require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
					require.Equal(t, stored, tx.Find(&[]Payment{}).RowsAffected)
					return nil
				}))
				require.NoError(t, errors.Join(db.Create(&Event{}).Error, db.Find(&[]Event{}).Error), "other tables are dbresolver's")
			}
		}
	})
}

// SQLite has no spare connections.
func TestAWaitForAnEarlierDatabasesPoolEnds(t *testing.T) {
	db, p := Mode{Kind: testserver.SQLite, Databases: 2}.Use(t, idplugin.Shard(&Payment{}, router.ByKeyMod("user_id", 2)), idplugin.WithLockWait(time.Second))
	require.NoError(t, db.AutoMigrate(&Payment{}))
	p.Pools()[0].SetMaxOpenConns(1)
	first, second := db.Begin(), db.Begin()
	defer first.Rollback()
	defer second.Rollback()
	require.NoError(t, errors.Join(first.Find(&[]Payment{}, "user_id = 0").Error, second.Find(&[]Payment{}, "user_id = 1").Error))
	err := second.Find(&[]Payment{}, "user_id = 0").Error
	require.ErrorIs(t, err, idplugin.ErrPoolBusy)
	require.True(t, idplugin.Retryable(err))
}
