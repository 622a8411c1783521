package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlpool"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Options go with one statement.
type Options struct {
	plan.Hints
	// Prepared asks for a cached prepared statement.
	Prepared bool
	// Primary keeps a read away from the replicas.
	Primary bool
	// side sends a read to the side pools.
	side bool
}

// job is one statement, planned and routed.
type job struct {
	plan *plan.Plan
	plan.Route
	args []any
	way
	// insertID is what LastInsertId gives, if not what the server says.
	insertID int64
	// defined is set when the statement was DDL on shards, and has run.
	defined bool
	// whole is set when Steps holds the route's Only step, which is atomic by itself.
	whole bool
	// cursor is set when the carrier gives the rows.
	cursor driver.Rows
}

// way is how a statement's steps reach their databases.
type way struct {
	// prepared is PrepareStmt. cached allows a statement to be kept prepared if it repeats.
	prepared, cached bool
	replica, side    bool
	lanes            int
}

// indirect reports whether the statement has yet to read what decides its steps.
func (j *job) indirect() bool { return j.Stage != nil || j.Feeds != nil }

// listOnlyStep makes a job of one step run the way that jobs of several do.
func (j *job) listOnlyStep() {
	j.Steps, j.Limit, j.whole = []plan.Step{j.Only}, plan.NoLimit, true
}

// Exec runs a statement that gives no rows.
func (s *Session) Exec(ctx context.Context, options Options, text string, args []any) (res sql.Result, err error) {
	if s.engine.unwatched(ctx) {
		ctx, w := s.engine.watch(ctx, text)
		res, err = s.Exec(ctx, options, text, args)
		return res, w.end(ctx, err)
	}
	s.lock()
	defer s.unlock()
	res, err = s.exec(ctx, options, text, args)
	if err != nil && s.outdated(ctx, text, err) {
		res, err = s.exec(ctx, options, text, args)
	}
	return res, s.explainTable(ctx, text, err)
}

func (s *Session) exec(ctx context.Context, options Options, text string, args []any) (sql.Result, error) {
	var j job
	if err := s.route(ctx, &j, options, text, args); err != nil {
		return nil, err
	}
	s.engine.routed(ctx, &j)
	switch {
	case j.defined:
		return result{}, nil
	case j.plan.Verb == sqlscan.Setting:
		return s.everywhere(ctx, text, args)
	case j.plan.Savepoint != "" && s.tx != nil:
		return result{}, s.tx.savepoint(ctx, j.plan, text)
	case j.plan.Verb == sqlscan.Read && (j.Steps != nil || j.Stage != nil):
		return s.discard(ctx, &j, options)
	case j.indirect():
		return s.indirect(ctx, &j, options, plan.Logical{Text: text, Args: args}, nil)
	case j.Steps != nil:
		affected, err := s.spread(ctx, &j, nil)
		if err != nil {
			return nil, err
		}
		return result{affected, j.insertID}, nil
	}

	j.replica = false
	if e := s.engine; e.config.Coalesces && options.AllFresh && s.tx == nil && s.pinned == nil && j.plan.ChangesShards() {
		if c := e.convoyOf(&j); c != nil {
			return c.insert(ctx, j.Only.Args, func() (sql.Result, error) { return s.execOnly(ctx, &j) })
		}
	}
	return s.execOnly(ctx, &j)
}

func (s *Session) execOnly(ctx context.Context, j *job) (sql.Result, error) {
	r, err := s.only(ctx, j)
	if err != nil {
		return nil, err
	}
	res, err := r.ExecContext(ctx, j.Only.SQL, j.Only.Args...)
	if err != nil {
		return nil, s.failure(j, err)
	}
	if !j.plan.Writes() || j.insertID == 0 && s.tx == nil {
		return res, nil
	}
	affected, err := res.RowsAffected()
	if affected > 0 || err != nil || j.plan.Verb == sqlscan.Other || j.plan.Verb == sqlscan.Define || s.engine.Databases() == 1 {
		s.tx.wrote(j.Only.Database)
	} else if !j.Empty {
		s.tx.mayHaveWritten(j.Only.Database)
	}
	if j.insertID != 0 {
		return result{affected, j.insertID}, nil
	}
	return res, nil
}

// discard runs a read for its locks, and counts its rows as a server would.
func (s *Session) discard(ctx context.Context, j *job, options Options) (sql.Result, error) {
	r, err := s.inner().open(ctx, j, options, plan.Logical{})
	if err != nil {
		return nil, err
	}
	rows, err := r.QueryContext(ctx, j.Only.SQL, j.Only.Args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var res result
	for rows.Next() {
		if s.engine.Dialect().CountsSelected {
			res.affected++
		}
	}
	return res, rows.Err()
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
	if s.engine.unwatched(ctx) {
		ctx, w := s.engine.watch(ctx, text)
		return w.end(ctx, s.read(ctx, options, text, args, open))
	}
	s.lock()
	defer s.unlock()
	for retried := false; ; retried = true {
		var j job
		r, err := s.source(ctx, &j, options, text, args)
		if err == nil {
			if err = open(r, j.Only.SQL, j.Only.Args); err != nil && j.cursor == nil {
				err = s.failure(&j, err)
			} else if err != nil {
				_ = j.cursor.Close()
			}
		}
		if err == nil || retried || !s.outdated(ctx, text, err) {
			return s.explainTable(ctx, text, err)
		}
	}
}

// failure explains and notes the error of a job's only step.
func (s *Session) failure(j *job, err error) error {
	if s.tx == nil && j.plan.Writes() {
		return s.blameWrite(j.Only.Database, err)
	}
	err = s.blame(j.Only.Database, err)
	s.tx.failed(err)
	return err
}

// source returns what gives a statement's rows when it runs j.Only: one shard's
// own database, or the carrier with a cursor.
func (s *Session) source(ctx context.Context, j *job, options Options, text string, args []any) (runner, error) {
	if err := s.route(ctx, j, options, text, args); err != nil {
		return nil, err
	}
	s.engine.routed(ctx, j)
	return s.open(ctx, j, options, plan.Logical{Text: text, Args: args})
}

func (s *Session) open(ctx context.Context, j *job, options Options, statement plan.Logical) (r runner, err error) {
	if j.Stage != nil && !j.plan.Writes() {
		statements, options, err := s.stages(ctx, j, options)
		if err != nil {
			return nil, err
		}
		*j = job{}
		return s.source(ctx, j, options, statements[0].Text, statements[0].Args)
	}
	// A transaction on several databases must learn of an error that arrives
	// among the rows, and must be able to close them before it commits.
	if j.Steps == nil && !j.indirect() && s.tx != nil && j.plan.Verb != sqlscan.Other &&
		(s.tx.spans(j.Only.Database) || len(s.tx.branches) > 1 && !j.plan.Writes()) {
		j.listOnlyStep()
	}
	var types *typing
	if j.Kind != plan.Single && j.plan.Retypes(j.Kind) {
		if types = s.typing(ctx, j); j.Steps == nil {
			j.listOnlyStep()
		}
	}
	var cursor driver.Rows
	switch {
	case j.defined:
		cursor = &buffer{}
	case j.plan.Savepoint != "" && s.tx != nil:
		cursor, err = &buffer{}, s.tx.savepoint(ctx, j.plan, statement.Text)
	case j.indirect():
		returned := &buffer{}
		_, err = s.indirect(ctx, j, options, statement, returned)
		cursor = returned
	case j.Steps == nil:
		if r, err = s.only(ctx, j); err == nil && j.plan.Writes() && !j.Empty {
			s.tx.wrote(j.Only.Database)
		}
		return r, err
	case j.plan.Writes():
		returned := &buffer{}
		_, err = s.spread(ctx, j, returned)
		cursor = returned
	case j.Merging != nil:
		m, err := s.merge(ctx, j)
		if err != nil {
			return nil, err
		}
		types.apply(&m.header, j.plan.Memo)
		cursor = m
	default:
		c, err := s.stream(ctx, j)
		if err != nil {
			return nil, err
		}
		types.apply(&c.header, j.plan.Memo)
		cursor = c
	}
	j.Only, j.cursor = plan.Step{Args: []any{cursor}}, cursor
	return s.engine.carrier, err
}

// only returns what runs a whole statement's only step.
func (s *Session) only(ctx context.Context, j *job) (r runner, err error) {
	switch database := j.Only.Database; {
	case s.tx == nil:
	case j.plan.Effects.Commits:
		err = s.tx.mayDefine(database)
	case j.plan.Writes() && !j.Empty:
		err = s.tx.mayWrite(database)
	}
	if err != nil {
		return nil, err
	}
	if r, err = s.runner(ctx, j.way, &j.Only); err == nil && j.plan.Effects.Calls && !j.plan.Writes() {
		s.tx.mayHaveWritten(j.Only.Database)
	}
	return r, err
}

// runner returns what runs a step.
func (s *Session) runner(ctx context.Context, w way, step *plan.Step) (runner, error) {
	r, err := s.bareRunner(ctx, w, step)
	if err == nil && s.engine.config.Observe != nil {
		of, _ := ctx.Value(watchKey{}).(*watch)
		r = watched{r, s.engine, of, step.Database}
	}
	return r, err
}

func (s *Session) bareRunner(ctx context.Context, w way, step *plan.Step) (runner, error) {
	d := &s.engine.config.Databases[step.Database]
	if w.side {
		return d.Side, nil
	}
	q, err := s.querier(ctx, step.Database)
	if err != nil {
		return nil, err
	}
	w.cached = w.cached && len(step.Args) > 0 && step.Temporaries == nil
	if w.replica && d.Replicas != nil && ctx.Value(primaryKey{}) == nil {
		if r := d.replica(); r != nil {
			return replicated{q, r, w}, nil
		}
	}
	// A spare connection is not of the pool that holds the statements.
	if !w.prepared && (!w.cached || !d.Abilities.Prepares) || s.tx != nil && s.tx.branches[step.Database].lease.spare {
		return q, nil
	}
	r, err := d.statements.runner(ctx, q, step.SQL, step.Args, w.prepared, s.engine.config.Topology.Mock)
	err = s.blame(step.Database, err)
	s.tx.failed(err)
	return r, err
}

// everywhere runs a setting on each database, since it must hold for whichever
// the next statement needs.
func (s *Session) everywhere(ctx context.Context, text string, args []any) (res sql.Result, err error) {
	for database := range s.engine.Databases() {
		q, err := s.querier(ctx, database)
		if err != nil {
			return nil, err
		}
		res, err = q.ExecContext(ctx, text, args...)
		if s.tx.failed(err); err != nil {
			return nil, s.blame(database, err)
		}
	}
	return res, nil
}

// result is the outcome of a statement that no single server can report.
type result struct{ affected, insertID int64 }

func (r result) RowsAffected() (int64, error) { return r.affected, nil }
func (r result) LastInsertId() (int64, error) { return r.insertID, nil }
