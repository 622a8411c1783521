package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/internal/twophase"
)

// This file commits a transaction that has changed several databases, by the
// protocol that package twophase describes.

// chooseDecider makes the database that will hold the decision one of the writers.
func (t *Tx) chooseDecider() error {
	// Where any branch can be prepared, database 0 should not be: it is the one
	// with temporary tables and notifications, which PostgreSQL will not prepare.
	if t.engine.Dialect().TwoPhase.Start == "" {
		t.id = twophase.NewID(slices.Min(t.writers))
	}
	_, err := t.join(t.ctx, t.id.Decider)
	t.wrote(t.id.Decider)
	return err
}

func (t *Tx) commitAtomically() error {
	decider, since := t.id.Decider, time.Now()
	others := slices.DeleteFunc(slices.Clone(t.writers), func(database int) bool { return database == decider })
	if err := t.propose(others); err != nil {
		return err
	}
	for i, err := range t.each(others, t.prepare) {
		if err != nil {
			_ = t.end(decider, false)
			_ = t.settle(others, false) // recovery finds no decision either
			return t.blame(others[i], err)
		}
	}

	committed, err := true, t.commitFirst(decider)
	t.leave(decider)
	if err != nil {
		var unknown error
		if committed, unknown = t.learn(err, since); unknown != nil {
			for _, database := range others {
				t.branches[database].lease.discard() // MariaDB lets no one else settle it until then
				t.leave(database)
			}
			return &fault.CommitError{Kind: fault.ErrInDoubt, Failed: []int{decider}, Transaction: t.id.String(), Since: since, Cause: err}
		}
	}
	errs := t.settle(others, committed)
	if !committed {
		return t.blame(decider, err)
	}
	if errs == nil {
		return nil
	}
	late := &fault.CommitError{Kind: fault.ErrCommitted, Committed: []int{decider}, Transaction: t.id.String(), Since: since, Cause: errors.Join(errs...)}
	for i, database := range others {
		if errs[i] == nil {
			late.Committed = append(late.Committed, database)
		} else {
			late.Failed = append(late.Failed, database)
		}
	}
	return late
}

// propose inserts the decision, and meanwhile ends the statements of the parts that are to be prepared.
func (t *Tx) propose(others []int) error {
	d, databases := t.engine.Dialect(), []int{t.id.Decider}
	if d.TwoPhase.End != "" {
		databases = slices.Concat(others, databases)
	}
	for i, err := range t.each(databases, func(database int) error {
		if database != t.id.Decider {
			if err := t.unbind(t.ctx, database); err != nil { // it will wait for no more rows
				return err
			}
			return t.send(t.ctx, database, t.branches[database], d.TwoPhase.End)
		}
		return topology.Store{Querier: t.branches[database], Dialect: d}.ProposeCommit(t.ctx, t.id.Token, others)
	}) {
		if err != nil {
			return t.blame(databases[i], err)
		}
	}
	return nil
}

// prepare leaves the branch's connection outside any transaction, or closed.
func (t *Tx) prepare(database int) error {
	b := &t.branches[database]
	err := t.send(t.ctx, database, b, t.engine.Dialect().TwoPhase.Prepare)
	if b.tx != nil {
		err = cmp.Or(err, b.interruptibly(t.ctx, b.tx.Rollback))
	}
	if err != nil {
		b.lease.discard()
	}
	return err
}

// learn finds out whether a COMMIT that failed took effect.
func (t *Tx) learn(failure error, since time.Time) (committed bool, err error) {
	ctx, cancel := t.afterwards()
	defer cancel()
	committed, err = t.engine.Resolve(ctx, t.id, since)
	if err != nil && !dialect.Unanswered(failure) {
		return false, nil
	}
	return committed, err
}

// Resolve returns whether a transaction committed whose decision was proposed at since.
func (e *Engine) Resolve(ctx context.Context, id twophase.ID, since time.Time) (committed bool, err error) {
	err = twophase.Persist(ctx, func() (err error) {
		committed, err = e.config.Cluster.Decide(ctx, id)
		return err
	})
	// The margin is for the server's clock, which counts whole seconds.
	if err == nil && !committed && time.Since(since) > twophase.Retention-10*time.Second {
		err = errors.New("its decision may have been cleared by now")
	}
	return committed, err
}

// settle commits or rolls back the prepared branches, and leaves them.
func (t *Tx) settle(databases []int, commit bool) []error {
	ctx, cancel := t.afterwards()
	defer cancel()
	cluster := t.engine.config.Cluster
	errs := t.each(databases, func(database int) error {
		own := t.branches[database].lease
		if _, err := own.ExecContext(ctx, cluster.Finish(t.id, database, commit)); err == nil {
			return nil
		}
		own.discard()
		if !commit { // the caller has nothing to wait for
			return cluster.Settle(ctx, t.id, database, false)
		}
		return twophase.Persist(ctx, func() error { return cluster.Settle(ctx, t.id, database, true) })
	})
	for _, database := range databases {
		t.leave(database)
	}
	return errs
}
