package idplugin

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// quietStore renews a lease in a SQLite file between the program's
// transactions. SQLite fails one that reads and then writes if another
// connection writes in between, which a program with one goroutine never expects.
type quietStore struct {
	// LeaseStore is on the program's pool, and apart on a connection of its own.
	idgen.LeaseStore
	apart idgen.LeaseStore
	pool  *sql.DB
	// started is set once db.Use, during which the program is idle, has its lease.
	started atomic.Bool

	// passed counts statements. They wait while writing is set.
	passed  atomic.Int64
	writing atomic.Pointer[chan struct{}]
	// stalled is set when a statement has given up waiting. Its transaction
	// began by taking the write lock, and such a one is not at risk.
	stalled atomic.Bool

	mu                   sync.Mutex // held during a write
	lastWrite, rudeUntil time.Time
}

const (
	// gateWait is the longest that a statement waits for a renewal.
	gateWait = 500 * time.Millisecond
	// politeness is how long renewals are put off for a program that is never idle.
	politeness = 10 * time.Minute
)

// gate runs before every statement.
func (q *quietStore) gate(*gorm.DB) {
	q.passed.Add(1)
	if done := q.writing.Load(); done != nil {
		select {
		case <-*done:
		case <-time.After(gateWait):
			q.stalled.Store(true)
		}
	}
}

func (q *quietStore) install(db *gorm.DB) error {
	const name = "snowshard:wait_for_renewal"
	c := db.Callback()
	return errors.Join(
		c.Create().Before("*").Register(name, q.gate), c.Query().Before("*").Register(name, q.gate),
		c.Update().Before("*").Register(name, q.gate), c.Delete().Before("*").Register(name, q.gate),
		c.Row().Before("*").Register(name, q.gate), c.Raw().Before("*").Register(name, q.gate),
	)
}

// store returns the program's pool when that has one connection, and so takes
// turns by itself. Otherwise a second connection in it would be handed to the
// program, without the PRAGMAs that it has set on the first. Once the program
// has closed its pool, the file is not to be opened again.
func (q *quietStore) store() idgen.LeaseStore {
	if !q.started.Load() || q.pool.Stats().MaxOpenConnections == 1 || sqlpool.Closed(q.pool) != nil {
		return q.LeaseStore
	}
	return q.apart
}

// quietly runs a write while the program has no transaction that has read anything.
func (q *quietStore) quietly(ctx context.Context, write func(idgen.LeaseStore) error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	store, start := q.store(), time.Now()
	if q.stalled.Swap(false) {
		q.rudeUntil = start.Add(politeness)
	}
	defer q.open()
	for polite := store == q.apart && start.After(q.rudeUntil) && start.Sub(q.lastWrite) < politeness; polite; {
		passed, inUse := q.passed.Load(), q.pool.Stats().InUse
		if inUse > 1 { // a program that runs several at once already meets this
			break
		}
		if inUse == 0 {
			if q.writing.Store(new(make(chan struct{}))); q.passed.Load() == passed {
				break
			}
			q.open()
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// A busy loop is idle for only microseconds, so a tenth of the wait is spent watching.
		if runtime.Gosched(); time.Since(start)%(100*time.Millisecond) > 10*time.Millisecond {
			time.Sleep(time.Millisecond)
		}
	}
	q.lastWrite = time.Now()
	return write(store)
}

func (q *quietStore) open() {
	if done := q.writing.Swap(nil); done != nil {
		close(*done)
	}
}

func (q *quietStore) Bind(ctx context.Context, layout string) (idgen.Binding, error) {
	return q.store().Bind(ctx, layout)
}

func (q *quietStore) Slots(ctx context.Context) (idgen.Survey, error) { return q.store().Slots(ctx) }

func (q *quietStore) Acquire(ctx context.Context, seen, want idgen.Slot) (grant idgen.Grant, err error) {
	err = q.quietly(ctx, func(store idgen.LeaseStore) error {
		grant, err = store.Acquire(ctx, seen, want)
		return err
	})
	return grant, err
}

func (q *quietStore) Renew(ctx context.Context, want idgen.Slot) (until int64, err error) {
	err = q.quietly(ctx, func(store idgen.LeaseStore) error {
		until, err = store.Renew(ctx, want)
		return err
	})
	return until, err
}

func (q *quietStore) Release(ctx context.Context, last idgen.Slot) error {
	return q.store().Release(ctx, last)
}
