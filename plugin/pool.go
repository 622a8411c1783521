package idplugin

import (
	"context"
	"database/sql"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// conn is an engine session as a gorm.ConnPool.
type conn struct {
	session *engine.Session
	options engine.Options
}

func (c *conn) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return c.session.Prepare(ctx, query)
}

func (c *conn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return c.session.Exec(ctx, c.options, query, args)
}

func (c *conn) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return c.session.Query(ctx, c.options, query, args)
}

func (c *conn) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return c.session.QueryRow(ctx, c.options, query, args)
}

func (c *conn) GetDBConn() (*sql.DB, error) { return c.session.Engine().DB(), nil }

// rootPool is a conn outside any transaction. GORM takes whatever has a Commit
// for a transaction, so the two must be different types.
type rootPool struct{ conn }

func (r *rootPool) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	return r.begin(ctx, options)
}

func (c conn) begin(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	t := &txPool{}
	if err := c.session.BeginIn(ctx, &t.tx, options); err != nil {
		// GORM keeps the pool even so, and a nil *sql.Tx is what it expects.
		return (*sql.Tx)(nil), err
	}
	t.conn = conn{&t.tx.Session, c.options}
	return t, nil
}

func (r *rootPool) Ping() error { return r.session.Engine().DB().Ping() }

type txPool struct {
	conn
	tx engine.Tx
}

func (t *txPool) Commit() error   { return t.tx.Commit() }
func (t *txPool) Rollback() error { return t.tx.Rollback() }

func (t *txPool) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	return t.tx.Stmt(ctx, stmt)
}

// unwrap finds the session that a pool stands for, if any. It looks through
// GORM's statement cache, which prepares before the shard is known, and it
// recognises the unrouted pool that handles derived before db.Use still have.
func (p *Plugin) unwrap(pool gorm.ConnPool) (c conn) {
	switch pool := pool.(type) {
	case *rootPool:
		return pool.conn
	case *txPool:
		return pool.conn
	case *gorm.PreparedStmtDB:
		c = p.unwrap(pool.ConnPool)
		c.options.Prepared = true
	case *gorm.PreparedStmtTX:
		c = p.unwrap(pool.Tx)
		c.options.Prepared = true
	case *sql.Conn:
		c.session = p.engine.SessionOfConn(pool)
	case *sql.DB:
		if pool == p.databases[0].Pool || p.engine.Owns(pool) {
			c.session = &p.engine.Session
		}
	case *sql.Tx:
		if owner := poolOf(pool); owner == p.databases[0].Pool {
			c.session = p.engine.Adopt(pool)
		} else if p.engine.Owns(owner) {
			c.session = p.engine.SessionOfTx(pool)
		}
	}
	return c
}

func poolOf(pool gorm.ConnPool) *sql.DB {
	db, _ := (&gorm.DB{Config: &gorm.Config{ConnPool: pool}}).DB()
	return db
}

// routed returns the pool on which to run a statement that GORM meant for pool.
func (p *Plugin) routed(pool gorm.ConnPool) gorm.ConnPool {
	switch pool.(type) {
	case *rootPool, *txPool:
		return pool
	}
	switch c := p.unwrap(pool); {
	case c == p.prepared.conn:
		return p.prepared
	case c.session != nil:
		return new(c)
	}
	if p.engine.Owns(poolOf(pool)) {
		return pool // someone's wrapper around the router
	}
	return checkedPool{pool, func(query string) error {
		table, err := p.engine.Sharded(query)
		if table != nil {
			return fault.Unrouted(table.Name())
		}
		return err
	}}
}

// checkedPool runs only the statements that pass a check.
type checkedPool struct {
	gorm.ConnPool
	check func(query string) error
}

func (c checkedPool) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := c.check(query); err != nil {
		return nil, err
	}
	return c.ConnPool.ExecContext(ctx, query, args...)
}

func (c checkedPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := c.check(query); err != nil {
		return nil, err
	}
	return c.ConnPool.QueryContext(ctx, query, args...)
}

func (c checkedPool) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if err := c.check(query); err != nil {
		return sqlpool.FailedRow(err)
	}
	return c.ConnPool.QueryRowContext(ctx, query, args...)
}
