package engine

import (
	"context"
	"database/sql"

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
	// insertID is what LastInsertId gives, if not what the server says.
	insertID int64
	// defined is set when the statement was DDL on shards, and has run.
	defined bool
}

// listOnlyStep makes a job of one step run the way that jobs of several do.
func (j *job) listOnlyStep() {
	j.Steps, j.Limit = []plan.Step{j.Only}, plan.NoLimit
}

// Exec runs a statement that gives no rows.
func (s *Session) Exec(ctx context.Context, options Options, text string, args []any) (sql.Result, error) {
	s.lock()
	defer s.unlock()
	res, err := s.exec(ctx, options, text, args)
	if err != nil && s.outdated(ctx, text, err) {
		res, err = s.exec(ctx, options, text, args)
	}
	return res, s.explain(text, err)
}

func (s *Session) exec(ctx context.Context, options Options, text string, args []any) (sql.Result, error) {
	var j job
	if err := s.route(ctx, &j, options, text, args); err != nil {
		return nil, err
	}
	switch {
	case j.defined:
		return result{}, nil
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

	r, err := s.runner(ctx, &j)
	if err != nil {
		return nil, err
	}
	res, err := r.ExecContext(ctx, j.Only.SQL, j.Only.Args...)
	if s.tx.failed(err); err != nil {
		return nil, err
	}
	if !j.plan.Writes() || j.insertID == 0 && (s.tx == nil || len(s.tx.branches) == 1) {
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
func (s *Session) Query(ctx context.Context, options Options, text string, args []any) (rows *sql.Rows, err error) {
	err = s.read(ctx, options, text, args, func(r runner, text string, args []any) error {
		rows, err = r.QueryContext(ctx, text, args...)
		return err
	})
	return rows, err
}

// QueryRow runs a statement that gives at most one row.
func (s *Session) QueryRow(ctx context.Context, options Options, text string, args []any) (row *sql.Row) {
	err := s.read(ctx, options, text, args, func(r runner, text string, args []any) error {
		row = r.QueryRowContext(ctx, text, args...)
		return row.Err()
	})
	if err != nil {
		return sqlpool.FailedRow(err)
	}
	return row
}

func (s *Session) read(ctx context.Context, options Options, text string, args []any, open func(runner, string, []any) error) error {
	s.lock()
	defer s.unlock()
	for retried := false; ; retried = true {
		r, physical, physicalArgs, err := s.source(ctx, options, text, args)
		if err == nil {
			err = open(r, physical, physicalArgs)
			s.tx.failed(err)
		}
		if err == nil || retried || !s.outdated(ctx, text, err) {
			return s.explain(text, err)
		}
	}
}

// source returns the query that gives a statement's rows: one shard's own, or
// the carrier's over a cursor.
func (s *Session) source(ctx context.Context, options Options, text string, args []any) (runner, string, []any, error) {
	var j job
	if err := s.route(ctx, &j, options, text, args); err != nil {
		return nil, "", nil, err
	}
	if j.defined {
		return s.engine.carrier, "", []any{&buffer{}}, nil
	}
	if j.plan.Savepoint != "" && s.tx != nil {
		return s.engine.carrier, "", []any{&buffer{}}, s.tx.savepoint(ctx, j.plan, text)
	}
	// A stream sees an error that arrives among the rows. Outside the writer's
	// database, the transaction must learn of it.
	if j.Steps == nil && !j.plan.Writes() && s.tx != nil && s.tx.mayWrite(j.Only.Database) != nil {
		j.listOnlyStep()
	}
	if j.Steps == nil {
		r, err := s.runner(ctx, &j)
		if err == nil && j.plan.Writes() && !j.Empty {
			s.tx.wrote(j.Only.Database)
		}
		return r, j.Only.SQL, j.Only.Args, err
	}
	if j.plan.Writes() {
		returned := &buffer{}
		_, err := s.spread(ctx, &j, returned)
		return s.engine.carrier, "", []any{returned}, err
	}
	rows, err := s.stream(ctx, j.Steps, j.Limit)
	return s.engine.carrier, "", []any{rows}, err
}

// runner returns what runs a whole statement's only step.
func (s *Session) runner(ctx context.Context, j *job) (runner, error) {
	step := &j.Only
	if j.plan.Writes() && !j.Empty {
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
