package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/twophase"
)

// branch is a transaction's part on one database.
type branch struct {
	// Querier is tx, or else an *xaConn. It is nil until the branch has begun.
	Querier
	tx *sql.Tx
	// lease is empty when tx came straight from the pool.
	lease lease
	// interrupt, if set, ends the context that tx began with.
	interrupt context.CancelFunc
	// rows is the latest result that a program may have left open.
	rows *sql.Rows
	// used is set once a statement other than a savepoint has run.
	used bool
	// bounded is when the latest statement began, once waits for locks are limited.
	bounded time.Time
}

func (b *branch) begun() bool { return b.Querier != nil }

func (b *branch) isXA() bool { return b.begun() && b.tx == nil }

// xaConn is a connection inside an XA transaction, which no *sql.Tx can stand for.
type xaConn struct {
	*sql.Conn
	branch *branch
}

func (c *xaConn) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	rows, err := c.Conn.QueryContext(ctx, text, args...)
	if err == nil {
		c.branch.rows = rows
	}
	return rows, err
}

// closeRows must precede the statements that end the transaction.
func (b *branch) closeRows() {
	if b.rows != nil {
		_ = b.rows.Close()
	}
}

// enter returns the branch for a statement.
func (t *Tx) enter(ctx context.Context, database int) (Querier, error) {
	b, err := t.join(ctx, database)
	if err != nil {
		return nil, err
	}
	b.used = true
	// No server sees a deadlock that spans databases. Every such cycle has a
	// transaction that waits in one database while it is in a later one, so
	// limiting those waits alone ends it.
	if t.joined == 1 || !t.holdsAfter(database) || t.engine.config.Topology.Mock {
		return b.Querier, nil
	}
	if bound := t.engine.Dialect().LockWait; b.bounded.IsZero() && bound.Bound != "" {
		if _, err := b.ExecContext(ctx, bound.For(t.engine.config.LockWait)); err != nil {
			return nil, t.blame(database, err)
		}
	}
	b.bounded = time.Now()
	return b.Querier, nil
}

// rolledBackTo must follow a rollback to a savepoint, which may undo the bound.
func (t *Tx) rolledBackTo(database int) {
	if t.engine.Dialect().LockWait.Restore == "" {
		t.branches[database].bounded = time.Time{}
	}
}

// join begins the transaction on a database, with the savepoints it has so far.
func (t *Tx) join(ctx context.Context, database int) (*branch, error) {
	b := &t.branches[database]
	switch {
	case t.done:
		return nil, sql.ErrTxDone
	case b.begun():
		return b, nil
	case t.ctx == nil:
		return nil, fault.New(fault.ErrCrossDatabase, "", "begin it on a *gorm.DB derived after db.Use",
			"the transaction began outside the router, and cannot reach database %d", database)
	case t.joined == 0:
		t.id = twophase.ID{Decider: database}
	}

	var err error
	if config := &t.engine.config; t.pinned == nil && (len(t.branches) == 1 || config.Topology.Mock) {
		if b.tx, err = config.Databases[database].Pool.BeginTx(t.ctx, t.options); err == nil {
			b.Querier = b.tx
		}
	} else {
		err = t.beginOnConn(ctx, database)
	}
	if err != nil {
		return nil, t.blame(database, err)
	}
	t.joined++
	for _, savepoint := range t.savepoints {
		if _, err := b.ExecContext(ctx, savepoint.text); err != nil {
			_ = t.end(database, false)
			return nil, t.blame(database, err)
		}
	}
	return b, nil
}

// beginOnConn begins a branch on a connection that stays ours after its end.
func (t *Tx) beginOnConn(ctx context.Context, database int) (err error) {
	if t.unwatch == nil && t.ctx.Done() != nil {
		t.unwatch = context.AfterFunc(t.ctx, func() { _ = t.Rollback() })
	}
	b := &t.branches[database]
	// Like a pool, pass over the connections that died while idle.
	for tries := t.engine.config.Databases[database].Pool.Stats().Idle; ; tries-- {
		if b.lease, err = t.take(ctx, database); err != nil {
			return err
		}
		if tp := t.engine.Dialect().TwoPhase; t.mode == Atomic && tp.Start != "" && database != t.id.Decider {
			err = t.beginXA(ctx, database, tp)
		} else {
			err = t.beginPlain(ctx, b)
		}
		if err == nil {
			return nil
		}
		if t.vacate(database); tries <= 0 || t.pinned != nil || !dialect.Lost(err) {
			return err
		}
	}
}

// beginPlain keeps the end of the transaction's context from database/sql, which
// would roll this branch back even when another has just committed.
func (t *Tx) beginPlain(ctx context.Context, b *branch) error {
	life := t.ctx
	if ctx.Done() != nil || life.Done() != nil {
		life, b.interrupt = context.WithCancel(context.WithoutCancel(life))
	}
	return b.interruptibly(ctx, func() (err error) {
		if b.tx, err = b.lease.BeginTx(life, t.options); err == nil {
			b.Querier = b.tx
		}
		return err
	})
}

// interruptibly runs a BEGIN or COMMIT that the end of ctx may break off.
func (b *branch) interruptibly(ctx context.Context, run func() error) error {
	if b.interrupt == nil {
		return run()
	}
	defer context.AfterFunc(ctx, b.interrupt)()
	err := run()
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

var isolationLevels = []sql.IsolationLevel{sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}

func (t *Tx) beginXA(ctx context.Context, database int, tp *dialect.TwoPhase) error {
	// A part whose connection was lost keeps its name until the server notices,
	// which may take hours. So the name is new, unless another part bears it.
	if !slices.ContainsFunc(t.branches, func(b branch) bool { return b.isXA() }) {
		t.id = twophase.NewID(t.id.Decider)
	}
	b, statements := &t.branches[database], []string{tp.Start}
	// The first branch's driver has refused any other level.
	if t.options != nil && slices.Contains(isolationLevels, t.options.Isolation) {
		statements = []string{tp.Isolation + t.options.Isolation.String(), tp.Start}
	}
	if err := t.send(ctx, database, b.lease, statements...); err != nil {
		if b.lease.discard(); dialect.Says(err, tp.Taken) {
			return fault.In(database, fault.ErrUnavailable, "roll back and retry", fmt.Errorf("the connection was lost as the transaction began there: %w", err))
		}
		return err
	}
	b.Querier = &xaConn{b.lease.Conn, b}
	return nil
}

// send runs statements of the dialect's TwoPhase.
func (t *Tx) send(ctx context.Context, database int, on runner, statements ...string) error {
	for _, statement := range statements {
		if _, err := on.ExecContext(ctx, t.engine.config.Cluster.SQL(statement, t.id, database)); err != nil {
			return err
		}
	}
	return nil
}

// end commits or rolls back one branch, if it has begun, and frees its connection.
func (t *Tx) end(database int, commit bool) error {
	if !t.branches[database].begun() {
		return nil
	}
	err := t.conclude(database, commit)
	t.leave(database)
	return err
}

// conclude commits or rolls back a branch that is not prepared. Several
// branches may conclude at once.
func (t *Tx) conclude(database int, commit bool) error {
	b := &t.branches[database]
	switch {
	case b.tx != nil && commit:
		return b.tx.Commit()
	case b.tx != nil:
		return b.tx.Rollback()
	}
	b.closeRows()
	tp := t.engine.Dialect().TwoPhase
	ctx, statements := context.WithoutCancel(t.ctx), tp.OnePhase
	if !commit {
		var cancel context.CancelFunc
		ctx, cancel = t.afterwards()
		defer cancel()
		statements = tp.Abort
	}
	err := t.send(ctx, database, b.lease, statements...)
	if err != nil {
		// Back in the pool, it would take the next caller's rows into this transaction.
		b.lease.discard()
	}
	if !commit {
		return nil // the server rolls back when the connection goes
	}
	return err
}

// leave forgets a branch that has ended.
func (t *Tx) leave(database int) {
	if b := &t.branches[database]; !b.bounded.IsZero() {
		ctx, cancel := t.afterwards()
		if t.unbind(ctx, database) != nil {
			b.lease.discard()
		}
		cancel()
	}
	t.joined--
	t.vacate(database)
}

// unbind gives a branch's connection its own limit on waits for locks back.
func (t *Tx) unbind(ctx context.Context, database int) error {
	b, restore := &t.branches[database], t.engine.Dialect().LockWait.Restore
	if restore == "" || b.bounded.IsZero() {
		return nil
	}
	_, err := b.lease.ExecContext(ctx, restore)
	if err == nil {
		b.bounded = time.Time{}
	}
	return err
}

func (t *Tx) vacate(database int) {
	b := t.branches[database]
	if t.branches[database] = (branch{}); b.interrupt != nil {
		defer b.interrupt()
	}
	if t.pinned == nil {
		t.release(b.lease)
	}
}

// settleWait bounds what a transaction does once its outcome no longer depends
// on the caller. Recovery takes over from there.
var settleWait = 3 * time.Second

func (t *Tx) afterwards() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(t.ctx), settleWait)
}

// discard closes the real connection, in place of returning it to its pool.
func (l lease) discard() {
	_ = l.Raw(func(any) error { return driver.ErrBadConn })
}
