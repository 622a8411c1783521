package idplugin_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

var errUndo = errors.New("undo")

func TestTransactions(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		t.Run("explicit", s.explicit)
		t.Run("nested", s.nested)
		t.Run("a failed statement", s.failedStatement)
		t.Run("two databases", s.twoDatabases)
		t.Run("ended", s.ended)
		t.Run("database/sql", s.throughSQLDB)
		for _, pool := range s.Plugin.Pools() {
			require.Eventually(t, func() bool { return pool.Stats().InUse == 0 }, 5*time.Second, time.Millisecond)
		}
	})
}

// inTransaction makes an Op of a transaction's body.
func inTransaction(body func(tx *gorm.DB) Result) difftest.Op {
	return func(db *gorm.DB) (result Result) {
		result.Err = db.Transaction(func(tx *gorm.DB) error {
			result = body(tx)
			return result.Err
		})
		return result
	}
}

func (s *shop) explicit(t *testing.T) {
	for _, end := range []error{errUndo, nil} {
		result, _ := s.Try(t, inTransaction(func(tx *gorm.DB) Result {
			require.NoError(t, tx.Create(&Order{UserID: s.userIn(t, 1, 1), Amount: 70}).Error)
			require.NoError(t, tx.Session(&gorm.Session{PrepareStmt: true}).Create(&Order{UserID: s.userIn(t, 3, 1), Amount: 71}).Error)
			seen := difftest.Find[Order](tx.Where("amount >= 70"))
			require.EqualValues(t, 2, seen.Affected)
			return Result{Value: seen.Value, Err: end}
		}))
		require.Equal(t, end, result.Err)
	}
}

func (s *shop) nested(t *testing.T) {
	s.Same(t, inTransaction(func(tx *gorm.DB) Result {
		// The savepoint is set before any database has been used, and the write
		// that it undoes is on another database than those that stay.
		require.ErrorIs(t, tx.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Create(&Order{UserID: s.userIn(t, 0, 1), Amount: 80}).Error)
			return errUndo
		}), errUndo)
		require.NoError(t, tx.Create(&Order{UserID: s.userIn(t, 1, 1), Amount: 81}).Error)
		require.NoError(t, tx.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Create(&Order{UserID: s.userIn(t, 3, 1), Amount: 82}).Error)
			require.Error(t, tx.Transaction(func(tx *gorm.DB) error {
				return tx.Create(&Order{UserID: s.userIn(t, 3, 1), Amount: -1}).Error
			}))
			return nil
		}))
		seen := difftest.Find[Order](tx.Where("amount >= 80"))
		require.EqualValues(t, 2, seen.Affected)
		return seen
	}))
}

// A statement on two shards fails on the second, and the program commits anyway.
func (s *shop) failedStatement(t *testing.T) {
	for _, first := range []bool{true, false} {
		result, _ := s.Try(t, func(db *gorm.DB) Result {
			tx := db.Begin()
			if !first {
				require.NoError(t, tx.Create(&Order{UserID: s.userIn(t, 0, 1), Amount: 90}).Error)
			}
			require.Error(t, tx.Create(new(s.inOneDatabase(t, -1, 91))).Error)
			later := tx.Create(&Order{UserID: s.userIn(t, 2, 1), Amount: 92}).Error
			return Result{Value: []bool{later == nil, tx.Commit().Error == nil}}
		})
		goesOn := s.Kind != testserver.Postgres
		require.Equal(t, []bool{goesOn, goesOn}, result.Value)
	}
}

func (s *shop) twoDatabases(t *testing.T) {
	s.Same(t, inTransaction(func(tx *gorm.DB) Result {
		require.NoError(t, tx.Create(&User{Name: "first"}).Error)
		return of(tx.Create(&Order{UserID: s.userIn(t, 1, 1)}), nil)
	}))
	// The first database is only read, and the last statement fails in the second.
	result, _ := s.Try(t, inTransaction(func(tx *gorm.DB) Result {
		require.NoError(t, tx.Find(&[]Order{}, "user_id = ?", s.userIn(t, 1, 1)).Error)
		require.NoError(t, tx.Create(&Order{UserID: s.userIn(t, 0, 1)}).Error)
		require.NoError(t, tx.Exec("UPDATE orders SET amount = amount + 1").Error)
		require.Error(t, tx.Transaction(func(tx *gorm.DB) error {
			return tx.Create(&[]Order{{UserID: s.userIn(t, 0, 1)}, {UserID: s.userIn(t, 1, 1), Amount: -1}}).Error
		}))
		return difftest.Find[Order](tx)
	}))
	require.NoError(t, result.Err)
}

func (s *shop) ended(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	tx := s.Sharded.WithContext(ctx).Begin()
	require.NoError(t, tx.Find(&[]Order{}).Error)
	require.NoError(t, tx.Create(&Order{UserID: 1, Amount: 666}).Error)
	cancel()
	require.Error(t, tx.Commit().Error)
	require.ErrorIs(t, s.Sharded.WithContext(ctx).Begin().Error, context.Canceled)
	require.ErrorContains(t, s.Sharded.WithContext(ctx).Begin().Rollback().Error, "context canceled")
	s.findOrders(t, 0, func(db *gorm.DB) *gorm.DB { return db.Where("amount = 666") })

	tx = s.Sharded.Begin()
	require.NoError(t, tx.Commit().Error)
	require.ErrorIs(t, tx.Create(&Order{UserID: 1}).Error, sql.ErrTxDone)
	require.ErrorIs(t, s.Sharded.Exec("BEGIN").Error, idplugin.ErrUnsupported)
}

func (s *shop) throughSQLDB(t *testing.T) {
	update := "UPDATE orders SET amount = amount + 1 WHERE user_id = ?"
	if s.Kind == testserver.Postgres {
		update = "UPDATE orders SET amount = amount + 1 WHERE user_id = $1"
	}
	s.Same(t, func(db *gorm.DB) Result {
		pool, err := db.DB()
		require.NoError(t, err)
		require.NoError(t, pool.Ping())
		stmt, err := pool.Prepare(update)
		require.NoError(t, err)
		defer stmt.Close()
		for user := range 6 {
			_, err = stmt.Exec(user)
			require.NoError(t, err)
		}
		tx, err := pool.Begin()
		require.NoError(t, err)
		_, err = tx.Stmt(stmt).Exec(7)
		require.NoError(t, err)
		require.NoError(t, tx.Rollback())
		var user int64
		return Result{Err: pool.QueryRow("SELECT user_id FROM orders WHERE amount = 23").Scan(&user), Value: &user}
	})

	// GORM's own statement cache, used without its callbacks.
	s.Same(t, inTransaction(func(tx *gorm.DB) Result {
		result, err := tx.Session(&gorm.Session{PrepareStmt: true}).Statement.ConnPool.ExecContext(t.Context(), update, 8)
		require.NoError(t, err)
		n, err := result.RowsAffected()
		return Result{Affected: n, Err: err}
	}))

	s.Same(t, func(db *gorm.DB) (result Result) {
		result.Err = db.Connection(func(conn *gorm.DB) error {
			conn = conn.Session(&gorm.Session{})
			require.NoError(t, conn.Exec("CREATE TEMPORARY TABLE scratch (n int)").Error)
			require.NoError(t, conn.Create(new(s.inOneDatabase(t, 1, 2))).Error)
			require.ErrorIs(t, conn.Transaction(func(tx *gorm.DB) error {
				require.NoError(t, tx.Create(&Order{UserID: 4}).Error)
				return errUndo
			}), errUndo)
			result = difftest.Find[Order](conn)
			return conn.Exec("DROP TABLE scratch").Error
		})
		return result
	})
}

func TestLastIDAfterAShardedInsertIsRefused(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db, _ := mode.Use(t, idplugin.Shard(&Event{}, router.ByID(2)))
		require.NoError(t, db.AutoMigrate(&Event{}, &User{}))
		query := map[string]string{"mysql": "SELECT LAST_INSERT_ID()", "postgres": "SELECT lastval()", "sqlite": "SELECT last_insert_rowid()"}[db.Name()]
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			var id int64
			require.NoError(t, tx.Exec("INSERT INTO events (n) VALUES (1)").Error)
			require.ErrorIs(t, tx.Raw(query).Scan(&id).Error, idplugin.ErrUnsupported)
			require.NoError(t, tx.Exec("INSERT INTO users (name) VALUES ('a')").Error)
			require.NoError(t, tx.Raw(query).Scan(&id).Error)
			return tx.First(&User{}, id).Error
		}))
	})
}

func TestDefaultTransactionTimeout(t *testing.T) {
	db, _ := onSQLite.Use(t, idplugin.Shard(&Order{}, router.ByKey("user_id", 2)))
	require.NoError(t, db.AutoMigrate(&Order{}))
	db.DefaultTransactionTimeout = time.Minute
	require.ErrorIs(t, db.Create(&Order{Status: "hook fails"}).Error, errHook)
	require.NoError(t, db.Create(&Order{}).Error)
	db.DefaultTransactionTimeout = time.Nanosecond
	require.ErrorIs(t, db.Create(&Order{}).Error, context.DeadlineExceeded)
	require.EqualValues(t, 1, db.Find(&[]Order{}).RowsAffected)
}
