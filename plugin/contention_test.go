package idplugin_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func eachMySQL(t *testing.T, databases int, test func(t *testing.T, mode Mode)) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB} {
		t.Run(string(kind), func(t *testing.T) { test(t, Mode{Kind: kind, Databases: databases}) })
	}
}

// payments has user u's rows in shard u mod 4.
func payments(t *testing.T, mode Mode, options ...idplugin.Option) *gorm.DB {
	db, _ := mode.Use(t, append(options, idplugin.Shard(&Payment{}, router.ByKeyMod("user_id", 4)))...)
	require.NoError(t, db.AutoMigrate(&Payment{}))
	return db
}

// The server rolls back only the branch that deadlocked. The others must follow.
func TestDeadlockInOneDatabaseEndsTheWholeTransaction(t *testing.T) {
	eachMySQL(t, 2, func(t *testing.T, mode Mode) {
		db := payments(t, mode)
		rows := make([]Payment, 20)
		require.NoError(t, db.Create(&rows).Error)
		lock := func(tx *gorm.DB, row Payment) error {
			return tx.Clauses(clause.Locking{Strength: "UPDATE"}).Find(&[]Payment{}, "user_id = 0 AND id = ?", row.ID).Error
		}

		victim, rival := db.Begin(), db.Begin()
		require.NoError(t, victim.Create(&Payment{UserID: 1}).Error)
		require.NoError(t, lock(victim, rows[0]))
		for _, row := range rows[1:] { // the server spares the transaction that has done more
			require.NoError(t, rival.Exec("UPDATE payments SET cents = 1 WHERE user_id = 0 AND id = ?", row.ID).Error)
		}
		rivalErr := make(chan error)
		go func() { rivalErr <- errors.Join(lock(rival, rows[0]), rival.Commit().Error) }()
		require.ErrorContains(t, lock(victim, rows[1]), "Deadlock")
		require.NoError(t, <-rivalErr)

		require.ErrorIs(t, victim.Commit().Error, idplugin.ErrTxAborted)
		require.Zero(t, db.Find(&[]Payment{}, "user_id = 1").RowsAffected)
	})
}

func TestErrorAmongTheRowsAbortsEveryBranch(t *testing.T) {
	db := payments(t, Mode{Kind: testserver.Postgres, Databases: 2})
	require.NoError(t, db.Create(&[]Payment{{UserID: 1, Cents: 1}, {UserID: 1}}).Error)
	for _, readFirst := range []bool{false, true} {
		tx := db.Begin()
		read := func() {
			require.Error(t, tx.Table("payments").Where("user_id = 1").Pluck("10 / cents", &[]int{}).Error)
		}
		if readFirst {
			read()
		}
		_ = tx.Create(&Payment{UserID: 0})
		if !readFirst {
			read()
		}
		require.Error(t, tx.Commit().Error)
		require.Zero(t, db.Find(&[]Payment{}, "user_id = 0").RowsAffected)
	}
}

func TestClaimsOnDifferentIDsDoNotMeet(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		db := payments(t, mode)
		var writers sync.WaitGroup
		errs := make([]error, 6)
		for w := range int64(len(errs)) {
			writers.Go(func() {
				for round := int64(0); round < 25 && errs[w] == nil; round++ {
					id := w<<20 + round*4 + 1
					errs[w] = db.CreateInBatches([]Payment{{ID: id, UserID: w}, {ID: id + 1, UserID: w}, {ID: id + 2, UserID: w}, {ID: id + 3, UserID: w}}, 3).Error
				}
			})
		}
		writers.Wait()
		require.NoError(t, errors.Join(errs...))
	})
}

func TestUpdateThatChangesNothingLocksOneShard(t *testing.T) {
	eachMySQL(t, 2, func(t *testing.T, mode Mode) {
		db := payments(t, mode)
		payment := roundTrip(t, db, Payment{UserID: 3, Cents: 5})
		tx := db.Begin()
		defer tx.Rollback()
		require.NoError(t, tx.Model(&payment).Update("cents", 5).Error)
		require.NoError(t, tx.Save(&payment).Error)

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		for user := range int64(4) {
			require.NoError(t, db.WithContext(ctx).Create(&Payment{UserID: user}).Error)
		}
	})
}

func TestPeriodNewerThanTheSnapshot(t *testing.T) {
	eachMySQL(t, 1, func(t *testing.T, mode Mode) {
		c := newCalendar(t, mode, time.Date(2026, 3, 10, 0, 0, 0, 0, time.UTC))
		db, _ := c.program(t, router.ByMonthOf("created_at", time.UTC))
		require.NoError(t, db.AutoMigrate(&Log{}))
		tx := db.Begin()
		defer tx.Rollback()
		require.NoError(t, tx.Find(&[]Log{}).Error)
		require.NoError(t, db.Create(&Log{CreatedAt: c.now().AddDate(0, -2, 0)}).Error)
		require.ErrorIs(t, tx.Find(&[]Log{}).Error, idplugin.ErrPeriod)
	})
}
