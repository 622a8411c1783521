package engine

import (
	"context"
	"database/sql"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlpool"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Options go with one statement.
type Options struct {
	plan.Hints
	// Prepared asks for a cached prepared statement.
	Prepared bool
}

// job is one statement, planned and routed.
type job struct {
	plan *plan.Plan
	plan.Route
	args     []any
	prepared bool
	// insertID is what LastInsertId gives, if the engine made the IDs.
	insertID int64
}

func (j *job) writes() bool {
	switch j.plan.Verb {
	case sqlscan.Insert, sqlscan.Update, sqlscan.Delete, sqlscan.Define, sqlscan.Other:
		return true
	}
	return false
}

// Exec runs a statement that gives no rows.
func (s *Session) Exec(ctx context.Context, options Options, text string, args []any) (sql.Result, error) {
	s.lock()
	defer s.unlock()
	var j job
	if err := s.route(ctx, &j, options, text, args); err != nil {
		return nil, err
	}
	switch {
	case j.plan.Verb == sqlscan.Setting:
		return s.everywhere(ctx, text, args)
	case j.plan.Savepoint != "" && s.tx != nil:
		return result{}, s.tx.savepoint(ctx, j.plan, text)
	case j.Steps != nil:
		affected, err := s.spread(ctx, &j, nil)
		if err != nil {
			return nil, err
		}
		return result{affected, j.insertID}, nil
	}

	r, err := s.runner(ctx, &j, &j.Only)
	if err != nil {
		return nil, err
	}
	res, err := r.ExecContext(ctx, j.Only.SQL, j.Only.Args...)
	if s.tx.failed(err); err != nil {
		return nil, err
	}
	if !j.writes() || j.insertID == 0 && (s.tx == nil || len(s.tx.branches) == 1) {
		return res, nil
	}
	affected, err := res.RowsAffected()
	if affected > 0 || err != nil || j.plan.Verb == sqlscan.Other || j.plan.Verb == sqlscan.Define {
		s.tx.wrote(j.Only.Database)
	}
	if j.insertID != 0 {
		return result{affected, j.insertID}, nil
	}
	return res, nil
}

// Query runs a statement that gives rows.
func (s *Session) Query(ctx context.Context, options Options, text string, args []any) (*sql.Rows, error) {
	s.lock()
	defer s.unlock()
	r, text, args, err := s.source(ctx, options, text, args)
	if err != nil {
		return nil, err
	}
	rows, err := r.QueryContext(ctx, text, args...)
	s.tx.failed(err)
	return rows, err
}

// QueryRow runs a statement that gives at most one row.
func (s *Session) QueryRow(ctx context.Context, options Options, text string, args []any) *sql.Row {
	s.lock()
	defer s.unlock()
	r, text, args, err := s.source(ctx, options, text, args)
	if err != nil {
		return sqlpool.FailedRow(err)
	}
	row := r.QueryRowContext(ctx, text, args...)
	s.tx.failed(row.Err())
	return row
}

// source returns the query that gives a statement's rows: one shard's own, or
// the carrier's over a cursor.
func (s *Session) source(ctx context.Context, options Options, text string, args []any) (runner, string, []any, error) {
	var j job
	if err := s.route(ctx, &j, options, text, args); err != nil {
		return nil, "", nil, err
	}
	if j.plan.Savepoint != "" && s.tx != nil {
		return s.engine.carrier, "", []any{&buffer{}}, s.tx.savepoint(ctx, j.plan, text)
	}
	if j.Steps == nil {
		r, err := s.runner(ctx, &j, &j.Only)
		if err == nil && j.writes() {
			s.tx.wrote(j.Only.Database)
		}
		return r, j.Only.SQL, j.Only.Args, err
	}
	if j.writes() {
		returned := &buffer{}
		_, err := s.spread(ctx, &j, returned)
		return s.engine.carrier, "", []any{returned}, err
	}
	rows, err := s.stream(ctx, j.Steps, j.Limit)
	return s.engine.carrier, "", []any{rows}, err
}

// route fills in j. It reads from the databases where the route asks for that,
// and writes nothing.
func (s *Session) route(ctx context.Context, j *job, options Options, text string, args []any) (err error) {
	s.engine.followLimits()
	if j.plan, err = s.plan(ctx, text); err != nil {
		return err
	}
	if err := s.tx.usable(j.plan.Verb); err != nil {
		return err
	}
	j.args, j.prepared = args, options.Prepared
	if j.plan.Table == nil {
		if j.plan.Verb == sqlscan.Define {
			j.prepared = false
			s.engine.forgetPrepared()
		}
		j.Only = plan.Step{SQL: text, Args: args}
		return nil
	}
	if s.engine.closed.Load() {
		return fault.New(fault.ErrClosed, j.plan.Table.Name(), "", "its databases are no longer open")
	}
	if !options.AllFresh {
		if rows := j.plan.WithoutID(args); rows != nil {
			if options.Hints, err = s.giveIDs(ctx, j, rows); err != nil {
				return err
			}
		}
	}
	if j.Route, err = j.plan.Route(j.args, options.Hints); err != nil {
		return err
	}
	if j.Locate != nil {
		return s.locate(ctx, j)
	}
	return s.checkClaims(ctx, j.plan.Table, j.Claims)
}

// giveIDs rewrites j's INSERT so that the given rows have new IDs.
func (s *Session) giveIDs(ctx context.Context, j *job, rows []int) (plan.Hints, error) {
	ids, err := s.engine.config.NewIDs(j.plan.Table.Name(), len(rows))
	if err != nil {
		return plan.Hints{}, err
	}
	reported := ids[0]
	if s.engine.Dialect().ReportsLastRow {
		reported = ids[len(ids)-1]
	}
	j.insertID, _ = reported.(int64)

	text, args, hints := j.plan.WithIDs(j.args, rows, ids)
	j.args = args
	j.plan, err = s.plan(ctx, text)
	return hints, err
}

// runner returns what runs a whole statement's only step.
func (s *Session) runner(ctx context.Context, j *job, step *plan.Step) (runner, error) {
	if j.writes() {
		if err := s.tx.mayWrite(step.Database); err != nil {
			return nil, err
		}
	}
	q, err := s.querier(ctx, step.Database)
	if err != nil || !j.prepared {
		return q, err
	}
	return s.engine.statements[step.Database].runner(ctx, q, step.SQL, s.engine.config.Topology.Mock)
}

// everywhere runs a setting on each database, since it must hold for whichever
// the next statement needs.
func (s *Session) everywhere(ctx context.Context, text string, args []any) (res sql.Result, err error) {
	for database := range s.engine.config.Pools {
		q, err := s.querier(ctx, database)
		if err != nil {
			return nil, err
		}
		res, err = q.ExecContext(ctx, text, args...)
		if s.tx.failed(err); err != nil {
			return nil, err
		}
	}
	return res, nil
}

// result is the outcome of a statement that no single server can report.
type result struct{ affected, insertID int64 }

func (r result) RowsAffected() (int64, error) { return r.affected, nil }
func (r result) LastInsertId() (int64, error) { return r.insertID, nil }
