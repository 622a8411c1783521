package engine

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"sync"

	"github.com/snowshard/snowshard/internal/plan"
)

// stream gives the rows of several steps, one step after another. Only one
// result is open at a time, as a transaction's connection demands.
type stream struct {
	header
	ctx     context.Context
	session *Session
	way     way
	steps   []plan.Step
	// left is the number of rows still wanted, or plan.NoLimit.
	left int64

	current *sql.Rows
	// database is that of current, or unknown.
	database int
	// cleanUp, if set, runs once the rows are closed.
	cleanUp func()
	// ready is set when current stands on a row that has not been given.
	ready bool
}

const unknown = -1

// stream runs steps until one has a row, so that early errors are the query's
// own and the column types come from a shard with data.
func (s *Session) stream(ctx context.Context, j *job) (*stream, error) {
	c := &stream{ctx: ctx, session: s, way: j.way, steps: j.Steps, left: j.Limit}
	c.way.prepared = j.prepared && j.whole
	if tables := j.Steps[0].Temporaries; tables != nil {
		if err := c.fill(j.Steps[0].Database, tables); err != nil {
			_ = c.Close()
			return nil, err
		}
	}
	for i := 0; j.plan.Effects.Calls && i < len(j.Steps); i++ {
		if _, err := s.querier(ctx, j.Steps[i].Database); err != nil {
			return nil, err
		}
		s.tx.mayHaveWritten(j.Steps[i].Database)
	}
	return c, c.advance(c.adopt)
}

// fill makes temporary tables, and keeps the stream on their connection.
func (c *stream) fill(database int, tables []plan.Temporary) error {
	s := c.session
	if c.way = (way{}); s.tx == nil && s.pinned == nil {
		c.session = &Session{engine: s.engine, pinned: make([]lease, s.engine.Databases())}
	}
	q, err := c.session.querier(c.ctx, database)
	if err != nil {
		return err
	}
	remove, err := s.engine.fill(c.ctx, q, tables)
	c.cleanUp = sync.OnceFunc(func() {
		if remove(); c.session != s {
			c.session.release(c.session.pinned[database])
		}
	})
	return err
}

// streamOf gives the rows of a result that is already open.
func (s *Session) streamOf(rows *sql.Rows) (*stream, error) {
	c := &stream{current: rows, left: plan.NoLimit, session: &s.engine.Session, database: unknown}
	if err := c.adopt(rows); err != nil {
		_ = rows.Close()
		return nil, err
	}
	return c, nil
}

// advance opens steps until one has a row or none is left.
func (c *stream) advance(describe func(*sql.Rows) error) error {
	for len(c.steps) > 0 && !c.ready {
		step := c.steps[0]
		c.steps = c.steps[1:]
		c.database = step.Database
		q, err := c.session.runner(c.ctx, c.way, &step)
		if err != nil {
			return err
		}
		if c.current, err = q.QueryContext(c.ctx, step.SQL, step.Args...); err == nil {
			if tx := c.session.tx; tx != nil {
				tx.branches[step.Database].rows = c.current
			}
			if err = describe(c.current); err == nil {
				c.ready = c.current.Next()
				err = c.current.Err()
			}
		}
		if err != nil {
			_ = c.Close()
			return c.failure(err)
		}
	}
	return nil
}

func (c *stream) failure(err error) error {
	if c.database != unknown {
		err = c.session.blame(c.database, err)
	}
	c.session.tx.failed(err)
	return err
}

func (c *stream) Next(row []driver.Value) error {
	if c.left == 0 {
		return io.EOF
	}
	if !c.ready && !c.current.Next() {
		c.session.lock()
		err := c.current.Err()
		switch tx := c.session.tx; {
		case err != nil:
			err = c.failure(err)
		case tx != nil && tx.done: // its end has closed the rows
			err = sql.ErrTxDone
		default:
			err = c.advance(c.align)
		}
		c.session.unlock()
		if !c.ready {
			return cmp.Or(err, io.EOF)
		}
	}
	if c.ready = false; c.left > 0 {
		c.left--
	}
	return c.scan(c.current, row)
}

func (c *stream) Close() error {
	if c.cleanUp != nil {
		defer c.cleanUp()
	}
	if c.current == nil {
		return nil
	}
	return c.current.Close()
}
