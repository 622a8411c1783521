package engine

import (
	"context"
	"database/sql"
	"sync"

	"github.com/maypok86/otter/v2"
)

// maxPrepared bounds the statements kept prepared for one database. A server
// counts each once per connection, and MySQL allows 16,382 in all.
const maxPrepared = 256

// statementCache holds one database's prepared statements by physical text.
type statementCache struct {
	entries *otter.Cache[string, *prepared]
}

// prepared runs one text, as a prepared statement for as long as it is cached.
type prepared struct {
	pool *sql.DB

	mu   sync.RWMutex
	stmt *sql.Stmt // nil once evicted
}

func newStatementCache() *statementCache {
	return &statementCache{otter.Must(&otter.Options[string, *prepared]{
		MaximumSize: maxPrepared,
		OnDeletion:  func(e otter.DeletionEvent[string, *prepared]) { e.Value.close() },
	})}
}

// runner returns what runs text on q. Nothing is prepared on the pool for a
// transaction, which could wait for the connection that it holds itself.
func (c *statementCache) runner(ctx context.Context, q Querier, text string, mock bool) (runner, error) {
	p, cached := c.entries.GetIfPresent(text)
	switch q := q.(type) {
	case *sql.DB:
		if cached && p.pool != nil {
			return p, nil
		}
		return c.prepare(ctx, q, q, text)
	case *sql.Tx:
		if !cached && mock { // a mock expects the Prepare that GORM would send
			var err error
			if p, err = c.prepare(ctx, q, nil, text); err != nil {
				return nil, err
			}
		}
		if p != nil {
			return p.in(ctx, q), nil
		}
	}
	return q, nil
}

func (c *statementCache) prepare(ctx context.Context, q Querier, pool *sql.DB, text string) (*prepared, error) {
	stmt, err := q.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	p := &prepared{pool: pool, stmt: stmt}
	c.entries.Set(text, p)
	return p, nil
}

func (p *prepared) close() {
	p.mu.Lock()
	stmt := p.stmt
	p.stmt = nil
	p.mu.Unlock()
	if stmt != nil {
		_ = stmt.Close()
	}
}

// in returns the statement for use in tx.
func (p *prepared) in(ctx context.Context, tx *sql.Tx) runner {
	// A waiting eviction must not hold up a transaction: the callers that it
	// waits for may need this transaction's connection.
	if !p.mu.TryRLock() {
		return tx
	}
	defer p.mu.RUnlock()
	if p.stmt == nil {
		return tx
	}
	return statement{tx.StmtContext(ctx, p.stmt)}
}

// current must be called with mu held for reading.
func (p *prepared) current() runner {
	if p.stmt == nil {
		return p.pool
	}
	return statement{p.stmt}
}

func (p *prepared) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.current().ExecContext(ctx, text, args...)
}

func (p *prepared) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.current().QueryContext(ctx, text, args...)
}

func (p *prepared) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.current().QueryRowContext(ctx, text, args...)
}

// statement makes a Stmt a runner of its own text.
type statement struct{ stmt *sql.Stmt }

func (s statement) ExecContext(ctx context.Context, _ string, args ...any) (sql.Result, error) {
	return s.stmt.ExecContext(ctx, args...)
}

func (s statement) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return s.stmt.QueryContext(ctx, args...)
}

func (s statement) QueryRowContext(ctx context.Context, _ string, args ...any) *sql.Row {
	return s.stmt.QueryRowContext(ctx, args...)
}
