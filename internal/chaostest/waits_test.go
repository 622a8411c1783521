package chaostest

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

func endDeadlock(t *testing.T, b *bank) {
	db, p := b.start(t, impatient)
	setting := "SELECT CONCAT(@@innodb_lock_wait_timeout, '/', @@lock_wait_timeout)"
	if b.kind == testserver.Postgres {
		setting = "SHOW lock_timeout"
	}
	before := column[string](t, p.Pools()[0], setting)

	up, down := db.Begin(), db.Begin()
	require.NoError(t, move(up, 1, 2, -5))
	require.NoError(t, move(down, 2, 1, -5))
	// A rollback to a savepoint must not take the limit away.
	require.ErrorIs(t, down.Transaction(func(tx *gorm.DB) error { return errors.Join(move(tx, 2, 4, 1), gorm.ErrInvalidData) }), gorm.ErrInvalidData)
	survivor := make(chan error)
	go func() { survivor <- errors.Join(move(up, 1, 1, 5), up.Commit().Error) }()
	err := move(down, 2, 2, 5)
	require.ErrorIs(t, err, idplugin.ErrDeadlock)
	require.True(t, idplugin.Retryable(err))
	err = down.Commit().Error
	require.ErrorIs(t, err, idplugin.ErrTxAborted)
	require.True(t, idplugin.Retryable(err))
	require.NoError(t, <-survivor)
	require.Equal(t, map[int64]bool{1: true}, b.audit(t))

	for range 2 { // holds each pooled connection in turn
		conn, err := p.Pools()[0].Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		var after string
		require.NoError(t, conn.QueryRowContext(t.Context(), setting).Scan(&after))
		require.Equal(t, before[0], after)
	}
}

// Transactions cross in both directions, on rows of their own, beside statements on every shard.
func shareSmallPools(t *testing.T, b *bank) {
	db, p := b.start(t)
	pool, err := db.DB()
	require.NoError(t, err)
	pool.SetMaxOpenConns(1)
	var workers sync.WaitGroup
	errs := make([]error, 32)
	for w := range int64(len(errs)) {
		workers.Go(func() {
			for round := int64(0); round < 10 && errs[w] == nil; round++ {
				from, to := 2*w+1+(w+round)%2, 2*w+2-(w+round)%2
				errs[w] = errors.Join(transfer(db, w*100+round, from, to, 1), db.Find(&[]Account{}).Error)
			}
		})
	}
	workers.Wait()
	require.NoError(t, errors.Join(errs...))
	require.Len(t, b.audit(t), 320)
	for _, pool := range p.Pools() {
		require.Equal(t, 1, pool.Stats().MaxOpenConnections)
	}
}

func cancelAnywhere(t *testing.T, b *bank) {
	db, p := b.start(t)
	start := time.Now()
	for range 10 {
		require.NoError(t, transfer(db, b.next(), 1, 2, 1))
	}
	usual := time.Since(start) / 10

	random, outcomes := rand.New(rand.NewPCG(*seed, 0)), map[int64]idplugin.Outcome{}
	for i := range int64(150) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(2*usual))))
		number, from := b.next(), i+1
		err := transfer(db.WithContext(ctx), number, from, from+1, 1)
		cancel()
		outcomes[number], err = p.Resolve(t.Context(), err)
		require.NoError(t, err)
	}
	b.recoverNow(t, p)
	stored := b.audit(t)
	for number, outcome := range outcomes {
		require.Equal(t, stored[number], outcome == idplugin.Committed, "transfer %d was %s", number, outcome)
	}

	// Nobody calls Rollback, and a result is still open.
	ctx, cancel := context.WithCancel(t.Context())
	tx := db.WithContext(ctx).Begin()
	require.NoError(t, errors.Join(move(tx, 0, 2, 5), move(tx, 0, 1, 5)))
	rows, err := tx.WithContext(t.Context()).Model(&Account{}).Where("id = 1").Rows()
	require.NoError(t, err)
	defer rows.Close()
	cancel()
	require.NoError(t, transfer(db, b.next(), 2, 1, 1))
	require.ErrorIs(t, tx.Commit().Error, context.Canceled)
	requireIdle(t, p)
	b.audit(t)
}

func requireIdle(t *testing.T, p *idplugin.Plugin) {
	t.Helper()
	for _, pool := range p.Pools() {
		require.Eventually(t, func() bool { return pool.Stats().InUse == 0 }, 5*time.Second, time.Millisecond)
	}
}

func surviveOneDown(t *testing.T, b *bank) {
	db, p := b.start(t)
	for down, server := range b.servers {
		dead, alive := int64(2+down), int64(3-down)
		require.NoError(t, transfer(db, b.next(), dead, alive, 1))
		server.Kill()

		require.NoError(t, db.First(&Account{}, alive).Error)
		require.NoError(t, transfer(db, b.next(), alive, alive+2, 1))
		for _, err := range []error{
			db.First(&Account{}, dead).Error, db.Find(&[]Account{}).Error,
			db.Exec("UPDATE accounts SET balance = 0").Error, transfer(db, b.next(), alive, dead, 1),
		} {
			require.ErrorIs(t, err, idplugin.ErrUnavailable)
			failure, _ := errors.AsType[*idplugin.Error](err)
			require.Equal(t, []int{down}, failure.Databases)
			require.True(t, idplugin.Retryable(err))
		}

		server.Restart(t)
		require.NoError(t, transfer(db, b.next(), dead, alive, 1))
	}

	thaw := b.servers[1].Freeze(t)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err := transfer(db.WithContext(ctx), b.next(), 2, 1, 1)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, err, idplugin.ErrInterrupted)
	require.ErrorContains(t, err, "database 1")
	require.NoError(t, transfer(db, b.next(), 2, 4, 1))
	thaw()
	requireIdle(t, p)
	b.direct = []*sql.DB{b.databases[0].Open(t), b.databases[1].Open(t)}
	require.Len(t, b.audit(t), 7)
}
