package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/snowshard/snowshard/internal/plan"
)

// inner returns the session for the statements that stand for one of its own,
// whose lock is held.
func (s *Session) inner() *Session {
	inner := *s
	inner.locked = true
	return &inner
}

// stages runs a Staged route's queries, and returns the statements that they
// lead to, with the options for those.
func (s *Session) stages(ctx context.Context, j *job, options Options) ([]plan.Logical, Options, error) {
	options.Prepared, options.Primary = false, options.Primary || !j.replica
	options.Hints = plan.Hints{On: options.On, Shard: options.Shard, AllShards: options.AllShards, Narrowed: options.Narrowed + 1}
	next := plan.Next{Stage: j.Stage}
	for next.Stage != nil {
		stage, on, own := next.Stage, s.inner(), options
		if stage.Latest {
			on, own.side = &s.engine.Session, true
		}
		var l plan.Load
		rows, err := on.Query(ctx, own, stage.Text, stage.Args)
		if err == nil {
			l, err = load(rows, s.engine.newBudget(j.plan.Table.Name(), maxHeldBytes))
		}
		switch _, tooMany := errors.AsType[errTooMany](err); {
		case tooMany && stage.Otherwise != nil:
			next, err = *stage.Otherwise, nil
		case err == nil:
			next, err = stage.Then(l)
		case !stage.Latest:
			s.tx.failed(err)
		}
		if err != nil {
			return nil, options, err
		}
	}
	options.Settled = next.Settled
	return next.Statements, options, nil
}

// indirect runs a write that must first read, as all or nothing. What it
// returns goes to returned, if not nil.
func (s *Session) indirect(ctx context.Context, j *job, options Options, statement plan.Logical, returned *buffer) (result, error) {
	if s.tx != nil {
		statements, options, err := s.stages(ctx, j, options)
		if err != nil {
			return result{}, err
		}
		return s.inner().all(ctx, options, statements, returned)
	}
	tx, err := s.Begin(ctx, nil)
	if err != nil {
		return result{}, err
	}
	defer func() { _ = tx.Rollback() }()
	res, err := tx.all(ctx, options, []plan.Logical{statement}, returned)
	if err != nil {
		return result{}, err
	}
	return res, tx.Commit()
}

// all runs statements in a transaction, and undoes them all if one fails.
func (s *Session) all(ctx context.Context, options Options, statements []plan.Logical, returned *buffer) (total result, err error) {
	if len(statements) > 1 {
		const name = "SAVEPOINT snowshard_statements"
		if _, err := s.Exec(ctx, options, name, nil); err != nil {
			return total, err
		}
		defer func() {
			ctx := context.WithoutCancel(ctx)
			if err != nil {
				_, _ = s.Exec(ctx, options, "ROLLBACK TO "+name, nil) // its failure breaks the transaction
			}
			_, releaseErr := s.Exec(ctx, options, "RELEASE "+name, nil)
			s.tx.failed(err)
			err = cmp.Or(err, releaseErr)
		}()
	}
	for _, statement := range statements {
		var affected, id int64
		if returned != nil {
			rows, err := s.Query(ctx, options, statement.Text, statement.Args)
			if err == nil {
				affected, err = returned.add(rows, nil, &plan.Step{})
			}
			if s.tx.failed(err); err != nil {
				return total, err
			}
		} else {
			res, err := s.Exec(ctx, options, statement.Text, statement.Args)
			if err != nil {
				return total, err
			}
			affected, _ = res.RowsAffected()
			id, _ = res.LastInsertId()
		}
		if total.affected += affected; total.insertID == 0 || s.engine.Dialect().ReportsLastRow {
			total.insertID = id
		}
	}
	return total, nil
}
