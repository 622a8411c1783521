package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
)

// This file is a database/sql driver over the engine. Only a driver can make
// the *sql.DB, *sql.Stmt and *sql.Rows that GORM's interfaces call for.

type connector struct{ engine *Engine }

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.Open("") }
func (c connector) Driver() driver.Driver                        { return c }

func (c connector) Open(string) (driver.Conn, error) {
	conn := &conn{own: Session{engine: c.engine, pinned: make([]lease, c.engine.Databases()), forgotten: new(atomic.Uint32)}}
	conn.session = &conn.own
	return conn, nil
}

// conn pins one real connection per database for as long as it is out of its pool.
type conn struct {
	own Session
	// session is own, or a transaction's.
	session *Session
}

// IsValid is called when the connection returns to its pool.
func (c *conn) IsValid() bool { return c.Close() == nil }

func (c *conn) Close() error {
	for i, pinned := range c.own.pinned {
		c.own.pinned[i] = lease{}
		c.own.release(pinned)
	}
	return nil
}

func (c *conn) Ping(ctx context.Context) error {
	c.own.engine.followLimits()
	for database := range c.own.pinned {
		pinned, err := c.own.take(ctx, database)
		if err == nil {
			err = pinned.PingContext(ctx)
		}
		if err != nil {
			return c.own.blame(database, err)
		}
	}
	return nil
}

// CheckNamedValue leaves arguments for the real driver to convert.
func (c *conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func arguments(named []driver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		if args[i] = arg.Value; arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}

func (c *conn) ExecContext(ctx context.Context, text string, named []driver.NamedValue) (driver.Result, error) {
	if text == "" && len(named) == 1 {
		if wanted, ok := named[0].Value.(**Session); ok { // see SessionOfTx
			*wanted = c.session
			return result{}, nil
		}
	}
	return c.session.Exec(ctx, Options{}, text, arguments(named))
}

func (c *conn) QueryContext(ctx context.Context, text string, named []driver.NamedValue) (driver.Rows, error) {
	if text == "" && len(named) == 1 {
		if carried, ok := named[0].Value.(driver.Rows); ok {
			return carried, nil
		}
	}
	rows, err := c.session.Query(ctx, Options{}, text, arguments(named))
	if err != nil {
		return nil, err
	}
	return c.session.streamOf(rows)
}

// Prepare makes a virtual statement: its shard is unknown until it has arguments.
func (c *conn) Prepare(text string) (driver.Stmt, error) { return virtual{c, text}, nil }

type virtual struct {
	conn *conn
	text string
}

var errNoContext = errors.New("snowshard: the driver needs a context")

func (virtual) Close() error                               { return nil }
func (virtual) NumInput() int                              { return -1 }
func (virtual) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }
func (virtual) Query([]driver.Value) (driver.Rows, error)  { return nil, errNoContext }

func (v virtual) ExecContext(ctx context.Context, named []driver.NamedValue) (driver.Result, error) {
	return v.conn.ExecContext(ctx, v.text, named)
}

func (v virtual) QueryContext(ctx context.Context, named []driver.NamedValue) (driver.Rows, error) {
	return v.conn.QueryContext(ctx, v.text, named)
}

func (c *conn) Begin() (driver.Tx, error) { return nil, errNoContext }

// existingTx is the context key that makes BeginTx stand for a Tx that has begun.
type existingTx struct{}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if tx, ok := ctx.Value(existingTx{}).(*Tx); ok {
		c.session = &tx.Session
		return driverTx{conn: c}, nil
	}
	tx, err := c.own.Begin(ctx, &sql.TxOptions{Isolation: sql.IsolationLevel(options.Isolation), ReadOnly: options.ReadOnly})
	if err != nil {
		return nil, err
	}
	c.session = &tx.Session
	return driverTx{c, tx}, nil
}

type driverTx struct {
	conn *conn
	tx   *Tx // nil when the transaction is someone else's to end
}

func (d driverTx) Commit() error   { return d.finish(true) }
func (d driverTx) Rollback() error { return d.finish(false) }

func (d driverTx) finish(commit bool) error {
	if d.conn.session = &d.conn.own; d.tx == nil {
		return nil
	}
	return d.tx.finish(commit)
}

// Prepare returns a virtual statement that runs in this session.
func (s *Session) Prepare(ctx context.Context, text string) (*sql.Stmt, error) {
	if s.tx == nil {
		return s.engine.carrier.PrepareContext(ctx, text)
	}
	return s.tx.carry().PrepareContext(ctx, text)
}

// Stmt returns a statement from Prepare for use in the transaction.
func (t *Tx) Stmt(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	return t.carry().StmtContext(ctx, stmt)
}

func (t *Tx) carry() *sql.Tx {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.carried == nil {
		var err error
		t.carried, err = t.engine.carrier.BeginTx(context.WithValue(t.ctx, existingTx{}, t), nil)
		if err != nil {
			return endedTx()
		}
		if t.done {
			_ = t.carried.Rollback()
		}
	}
	return t.carried
}

// endedTx returns a transaction whose every method gives sql.ErrTxDone.
func endedTx() *sql.Tx {
	db := sql.OpenDB(connector{&Engine{}})
	defer db.Close()
	tx, _ := db.BeginTx(context.WithValue(context.Background(), existingTx{}, &Tx{}), nil)
	_ = tx.Rollback()
	return tx
}
