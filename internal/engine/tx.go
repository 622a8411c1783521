package engine

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlpool"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Tx is a transaction. It begins on each database when first used there, and
// may read from all of them but change only one, so one COMMIT decides it.
//
// The methods that only note or check something accept a nil receiver, which
// stands for a session outside any transaction.
type Tx struct {
	Session
	ctx     context.Context
	options *sql.TxOptions

	mu       sync.Mutex
	branches []branch
	inline   [1]branch
	joined   int
	// writer is the database that holds changes, or nobody.
	writer     int
	savepoints []savepoint
	// aborted makes every statement fail until a ROLLBACK TO; broken does so for good.
	aborted, broken error
	done            bool
	ownForgotten    atomic.Uint32
	// deleted is set once a DELETE has run.
	deleted bool
	// copied lists the broadcast tables that may have changed.
	copied []*plan.Table
	// carried is the carrier's transaction, which the Stmts of this one belong to.
	carried *sql.Tx
}

const nobody = -1

// branch is the transaction's part on one database.
type branch struct {
	tx *sql.Tx
	// conn is set when the branch took a connection that it must give back.
	conn *sql.Conn
	stop func() bool
	// used is set once a statement other than a savepoint has run.
	used bool
}

// Begin starts a transaction. It sends nothing yet, except to a single mock.
func (s *Session) Begin(ctx context.Context, options *sql.TxOptions) (*Tx, error) {
	t := &Tx{}
	return t, s.BeginIn(ctx, t, options)
}

// BeginIn is Begin into a zero Tx that the caller has allocated.
func (s *Session) BeginIn(ctx context.Context, t *Tx, options *sql.TxOptions) error {
	if err := sqlpool.Closed(s.engine.config.Pools[0]); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	t.Session, t.ctx, t.options, t.writer = *s, ctx, options, nobody
	if t.tx = t; t.pinned == nil {
		t.forgotten = &t.ownForgotten
	}
	if n := len(s.engine.config.Pools); n <= len(t.inline) {
		t.branches = t.inline[:n]
	} else {
		t.branches = make([]branch, n)
	}
	if len(t.branches) == 1 && s.engine.config.Topology.Mock { // the mock may fail this BEGIN
		_, err := t.join(ctx, 0)
		return err
	}
	return nil
}

// Adopt returns a session for one statement in a transaction that began on
// database 0's own pool. It cannot reach the other databases.
func (e *Engine) Adopt(tx *sql.Tx) *Session {
	t := &Tx{Session: e.Session, joined: 1, branches: make([]branch, len(e.config.Pools))}
	t.tx, t.branches[0] = t, branch{tx: tx, used: true}
	return &t.Session
}

// join begins the transaction on a database, with the savepoints it has so far.
func (t *Tx) join(ctx context.Context, database int) (*branch, error) {
	b := &t.branches[database]
	switch {
	case t.done:
		return nil, sql.ErrTxDone
	case b.tx != nil:
		return b, nil
	case t.ctx == nil:
		return nil, fault.New(fault.ErrCrossDatabase, "", "begin it on a *gorm.DB derived after db.Use",
			"the transaction began outside the router, and cannot reach database %d", database)
	}

	var err error
	switch {
	case t.pinned != nil:
		var conn *sql.Conn
		if conn, err = t.pin(ctx, database); err == nil {
			b.tx, err = conn.BeginTx(t.ctx, t.options)
		}
	case t.joined == 0:
		b.tx, err = t.engine.config.Pools[database].BeginTx(t.ctx, t.options)
	default:
		if b.conn, err = t.connect(ctx, database); err == nil {
			b.tx, err = b.conn.BeginTx(t.ctx, t.options)
			b.releaseOnCancel(t.ctx)
		}
	}
	if b.tx != nil {
		t.joined++
	}
	for i := 0; err == nil && i < len(t.savepoints); i++ {
		_, err = b.tx.ExecContext(ctx, t.savepoints[i].text)
	}
	if err != nil {
		_ = t.end(database, false)
		return nil, err
	}
	return b, nil
}

// end commits or rolls back one branch, if it has begun.
func (t *Tx) end(database int, commit bool) (err error) {
	b := t.branches[database]
	t.branches[database] = branch{}
	if b.tx != nil {
		if t.joined--; commit {
			err = b.tx.Commit()
		} else {
			err = b.tx.Rollback()
		}
	}
	if b.conn != nil {
		b.stop()
		_ = b.conn.Close()
	}
	return err
}

// releaseOnCancel gives the connection back if the context ends the
// transaction and nobody calls Rollback, as a pool's own transaction does.
func (b *branch) releaseOnCancel(ctx context.Context) {
	conn := b.conn
	b.stop = context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// Commit makes the changes durable.
func (t *Tx) Commit() error { return t.finish(true) }

// Rollback discards the changes.
func (t *Tx) Rollback() error { return t.finish(false) }

func (t *Tx) finish(commit bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return sql.ErrTxDone
	}
	var err error
	if commit {
		if err = t.usable(sqlscan.Other); t.ctx.Err() != nil {
			err = t.ctx.Err()
		}
	}
	if t.joined == 0 && err == nil && t.engine.config.Topology.Mock {
		_, err = t.join(t.ctx, 0) // a mock expects BEGIN even when nothing follows
	}
	if commit && err == nil {
		err = t.checkReaders()
	}
	if commit && err == nil && t.copied != nil {
		err = t.updateCopies()
	}
	t.done = true
	if t.carried != nil {
		_ = t.carried.Rollback()
	}

	// The writer goes first, while the others still hold their locks. They
	// changed only copies, so once it is decided their errors cannot undo it.
	// The first error is kept unwrapped, since GORM translates by type.
	decided := t.writer != nobody
	if decided {
		err = cmp.Or(err, t.end(t.writer, commit && err == nil))
	}
	commit = commit && err == nil
	for database := range t.branches {
		switch endErr := t.end(database, commit); {
		case endErr == nil:
		case !decided:
			err = cmp.Or(err, endErr)
		case commit && t.copied != nil:
			err = errors.Join(err, staleCopy(database, endErr))
		}
	}
	return err
}

// usable refuses a statement that the transaction can no longer run.
func (t *Tx) usable(verb sqlscan.Verb) error {
	switch {
	case t == nil:
		return nil
	case t.done:
		return sql.ErrTxDone
	case t.broken != nil:
		return fault.New(fault.ErrTxAborted, "", "roll it back and retry", "part of it is lost: %w", t.broken)
	case t.aborted != nil && verb != sqlscan.RollbackTo:
		return fault.New(fault.ErrTxAborted, "", "roll it back", "an earlier statement failed: %v", t.aborted)
	}
	return nil
}

// failed notes a statement's error. Where that would abort a transaction on
// one server, it aborts every branch of this one.
func (t *Tx) failed(err error) {
	if t == nil || err == nil {
		return
	}
	var fromServer interface{ SQLState() string }
	switch d := t.engine.Dialect(); {
	case dialect.Says(err, d.RolledBack):
		t.broken = err
	case d.ErrorsAbort && errors.As(err, &fromServer):
		t.aborted = err
	}
}

// checkReaders fails if a branch other than the writer's has been aborted or
// has lost its connection, and with it the locks that the write relied on.
func (t *Tx) checkReaders() error {
	if t.joined < 2 || t.writer == nobody || t.engine.config.Topology.Mock {
		return nil
	}
	for database, b := range t.branches {
		if b.tx != nil && database != t.writer {
			if _, err := b.tx.ExecContext(t.ctx, "SELECT 1"); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayWrite refuses a change to a second database.
func (t *Tx) mayWrite(database int) error {
	if t == nil || t.writer == nobody || t.writer == database {
		return nil
	}
	return crossDatabase(t.writer, database)
}

func crossDatabase(a, b int) error {
	return fault.New(fault.ErrCrossDatabase, "", "write each database's rows in a statement and a transaction of their own",
		"changes to databases %d and %d cannot be committed as one", a, b)
}

func (t *Tx) wrote(database int) {
	if t != nil {
		t.writer = database
	}
}
