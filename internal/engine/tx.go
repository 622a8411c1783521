package engine

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlpool"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/internal/twophase"
)

// CommitMode is what a transaction may do on several databases.
type CommitMode uint8

// The modes. Package idplugin documents them.
const (
	Atomic CommitMode = iota
	OneDatabase
	BestEffort
)

// Tx is a transaction. It begins on each database when first used there.
//
// The methods that only note or check something accept a nil receiver, which
// stands for a session outside any transaction.
type Tx struct {
	Session
	ctx     context.Context
	options *sql.TxOptions

	mu       sync.Mutex
	mode     CommitMode
	branches []branch
	inline   [1]branch
	joined   int
	// id has its Decider from the first branch, and its Token once one is needed.
	id twophase.ID
	// writers are the databases that may hold changes, in the order of their first.
	writers    []int
	oneWriter  [1]int
	savepoints []savepoint
	// aborted makes every statement fail until a ROLLBACK TO; broken does so for good.
	aborted, broken error
	done            bool
	// unwatch stops the rollback that the end of ctx brings.
	unwatch func() bool
	// ownForgotten backs Session.forgotten, unless the connections are pinned.
	ownForgotten atomic.Uint32
	// deleted is set once a DELETE has run.
	deleted bool
	// copied lists the broadcast tables that may have changed.
	copied []*plan.Table
	// carried is the carrier's transaction, which the Stmts of this one belong to.
	carried *sql.Tx
}

// Begin starts a transaction. It sends nothing yet, except to a single mock.
func (s *Session) Begin(ctx context.Context, options *sql.TxOptions) (*Tx, error) {
	t := &Tx{}
	return t, s.BeginIn(ctx, t, options)
}

// BeginIn is Begin into a zero Tx that the caller has allocated.
func (s *Session) BeginIn(ctx context.Context, t *Tx, options *sql.TxOptions) error {
	config := &s.engine.config
	if err := sqlpool.Closed(config.Databases[0].Pool); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return fault.New(fault.ErrInterrupted, "", "", "%w", err)
	}
	t.Session, t.ctx, t.options, t.mode, t.writers = *s, ctx, options, config.Mode, t.oneWriter[:0]
	if t.tx, t.locked = t, false; t.pinned == nil {
		t.forgotten = &t.ownForgotten
	}
	if t.mode == Atomic && (config.Cluster == nil || options != nil && options.ReadOnly) {
		t.mode = BestEffort // one database, a mock, or nothing to commit
	}
	if n := len(config.Databases); n <= len(t.inline) {
		t.branches = t.inline[:n]
	} else {
		t.branches = make([]branch, n)
	}
	if len(t.branches) == 1 && config.Topology.Mock { // the mock may fail this BEGIN
		_, err := t.join(ctx, 0)
		return err
	}
	return nil
}

// Adopt returns a session for one statement in a transaction that began on
// database 0's own pool. It cannot reach the other databases.
func (e *Engine) Adopt(tx *sql.Tx) *Session {
	t := &Tx{Session: e.Session, mode: OneDatabase, joined: 1, branches: make([]branch, e.Databases())}
	t.tx, t.branches[0] = t, branch{Querier: tx, tx: tx, used: true}
	return &t.Session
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

// spans reports whether the transaction is on another database than this one.
func (t *Tx) spans(database int) bool {
	return t != nil && (t.joined > 1 || t.joined == 1 && !t.branches[database].begun())
}

// mayWrite refuses a change to a second database, if only one may change.
func (t *Tx) mayWrite(database int) error {
	if t == nil || t.mode != OneDatabase || len(t.writers) == 0 || t.writers[0] == database {
		return nil
	}
	return t.engine.crossDatabase(t.writers[0], database)
}

func (e *Engine) crossDatabase(a, b int) error {
	remedy := "write each database's rows in a statement and a transaction of their own"
	if e.config.Mode != OneDatabase {
		remedy = "run DDL outside transactions, since this server commits it at once"
	}
	return fault.New(fault.ErrCrossDatabase, "", remedy, "changes to databases %d and %d cannot be committed as one", a, b)
}

// mayDefine is mayWrite for DDL. Where that commits its branch, the transaction
// must not change another database, before or after.
func (t *Tx) mayDefine(database int) error {
	if t == nil || t.engine.Dialect().Own.TransactionalDDL || t.engine.config.Topology.Mock {
		return t.mayWrite(database)
	}
	if other := slices.IndexFunc(t.writers, func(w int) bool { return w != database }); other >= 0 {
		return t.engine.crossDatabase(t.writers[other], database)
	}
	if t.branches[database].isXA() {
		return t.engine.crossDatabase(t.id.Decider, database)
	}
	t.mode = OneDatabase
	return nil
}

// wrote notes that a database has changed.
func (t *Tx) wrote(database int) {
	if t != nil && !slices.Contains(t.writers, database) {
		t.writers = append(t.writers, database)
	}
}

// mayHaveWritten notes a statement that reported no change, though a trigger or
// a function may have made one. Counting it can only make an atomic commit slower.
func (t *Tx) mayHaveWritten(database int) {
	if t != nil && t.mode == Atomic {
		t.wrote(database)
	}
}
