package engine

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Commit makes the changes durable.
func (t *Tx) Commit() error { return t.finish(true) }

// Rollback discards the changes.
func (t *Tx) Rollback() error { return t.finish(false) }

func (t *Tx) finish(commit bool) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if commit && t.ctx.Err() != nil && (!t.done || t.unwatch != nil) {
		err = fault.New(fault.ErrInterrupted, "", "", "%w", t.ctx.Err())
	}
	if t.done {
		return cmp.Or(err, sql.ErrTxDone)
	}
	if t.unwatch != nil && t.unwatch() {
		t.unwatch = nil
	}
	if t.joined == 0 && err == nil && t.engine.config.Topology.Mock {
		_, err = t.join(t.ctx, 0) // a mock expects BEGIN even when nothing follows
	}
	changed := len(t.writers) // the rest will hold only copies
	if commit && err == nil {
		err = t.ready()
	}
	t.done = true
	if t.carried != nil {
		_ = t.carried.Rollback()
	}

	switch {
	case !commit || err != nil:
		return cmp.Or(err, t.endAll(false))
	case len(t.writers) == 0:
		return t.endAll(true)
	case len(t.writers) > 1 && t.mode == Atomic:
		err = t.commitAtomically()
	default:
		err = t.commitInTurn(changed)
	}
	// The others held their locks until now. They changed nothing.
	_ = t.endAll(err == nil)
	return err
}

// ready does all that may still refuse a commit.
func (t *Tx) ready() error {
	if err := t.usable(sqlscan.Other); err != nil {
		return err
	}
	if t.joined < 2 && t.copied == nil || len(t.writers) == 0 || t.engine.config.Topology.Mock {
		return nil
	}
	for database := range t.branches {
		t.branches[database].closeRows()
	}
	if err := t.updateCopies(t.ctx); err != nil {
		return err
	}
	if len(t.writers) > 1 && t.mode == Atomic {
		if err := t.chooseDecider(); err != nil {
			return err
		}
	}
	// A branch that has been aborted or cut off has lost the locks that the
	// writes relied on. Preparing or committing first shows that by itself.
	for database := range t.branches {
		b, at := &t.branches[database], slices.Index(t.writers, database)
		if b.begun() && (at < 0 || at > 0 && t.mode != Atomic) {
			if _, err := b.ExecContext(t.ctx, "SELECT 1"); err != nil {
				return t.blame(database, err)
			}
		}
	}
	return nil
}

// commitFirst commits the branch whose COMMIT is the first. Until it has, the
// caller may still give up.
func (t *Tx) commitFirst(database int) error {
	err := t.branches[database].interruptibly(t.ctx, func() error { return t.conclude(database, true) })
	if err != nil && t.branches[database].lease.Conn != nil && dialect.Unanswered(err) {
		t.branches[database].lease.discard()
	}
	return err
}

// commitInTurn commits the writers one after another. Those from changed on
// hold only broadcast copies.
func (t *Tx) commitInTurn(changed int) error {
	first := t.writers[0]
	err := t.commitFirst(first)
	if t.leave(first); err != nil {
		return t.blameWrite(first, err)
	}
	if len(t.writers) == 1 {
		return nil
	}
	failure := &fault.CommitError{Kind: fault.ErrStaleCopy, Committed: []int{first}}
	for i := 1; i < len(t.writers); i++ {
		database := t.writers[i]
		if err := t.end(database, true); err == nil {
			failure.Committed = append(failure.Committed, database)
		} else if failure.Failed, failure.Cause = append(failure.Failed, database), errors.Join(failure.Cause, err); i < changed {
			failure.Kind = fault.ErrPartialCommit
		}
	}
	if failure.Failed == nil {
		return nil
	}
	return failure
}

// endAll ends the branches that are left, side by side, so that a database
// which hangs does not keep the others' locks.
func (t *Tx) endAll(commit bool) (err error) {
	if t.joined == 0 {
		return nil
	}
	var buf [4]int
	left := buf[:0]
	for database := range t.branches {
		if t.branches[database].begun() {
			left = append(left, database)
		}
	}
	errs := t.each(left, func(database int) error { return t.conclude(database, commit) })
	for i, database := range left {
		// A server rolls back when the connection goes, and GORM would put this
		// error in the place of the one that caused the rollback.
		if t.leave(database); errs != nil && errs[i] != nil && (commit || !t.engine.cutOff(errs[i])) {
			err = cmp.Or(err, t.blame(database, errs[i]))
		}
	}
	return err
}

// cutOff reports that a real connection has gone, or has been given up.
func (e *Engine) cutOff(err error) bool {
	return !e.config.Topology.Mock && (dialect.Lost(err) || errors.Is(err, context.Canceled) || errors.Is(err, sql.ErrTxDone))
}

// each visits databases side by side, or under a mock in turn. It returns their
// errors in the same order, or nil if there is none.
func (s *Session) each(databases []int, visit func(database int) error) []error {
	if len(databases) == 1 {
		if err := visit(databases[0]); err != nil {
			return []error{err}
		}
		return nil
	}
	errs := make([]error, len(databases))
	var others sync.WaitGroup
	for i, database := range databases {
		if s.engine.config.Topology.Mock || i == len(databases)-1 {
			errs[i] = visit(database)
		} else {
			others.Go(func() { errs[i] = visit(database) })
		}
	}
	if others.Wait(); errors.Join(errs...) == nil {
		return nil
	}
	return errs
}
