package engine

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
)

// prepared runs one text, as a prepared statement for as long as it is cached.
type prepared struct {
	cache *statementCache
	// idle counts the cache's rounds since it was last used.
	idle atomic.Int32
	// inTx is set for a mock's, which belongs to a transaction that has ended.
	inTx bool

	mu   sync.RWMutex
	stmt *sql.Stmt // nil once evicted
}

// close waits for those who are running the statement.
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
		return p.cache.pool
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

// madeRoom reports that a statement failed because a server had no room to
// prepare it, and can run again now that this process has given its own back.
func (s *Session) madeRoom(failure error) bool {
	if !dialect.Says(failure, s.engine.Dialect().NoRoom) {
		return false
	}
	for cache := range s.engine.caches() {
		for _, p := range cache.retreat() {
			// In a transaction, the wait could be for a caller who needs its connection.
			switch {
			case s.tx == nil && s.pinned == nil:
				p.close()
			case p.mu.TryLock():
				p.mu.Unlock()
				p.close()
			default:
				go p.close()
			}
		}
	}
	time.Sleep(50 * time.Millisecond) // a server does not say when it has closed a statement
	return true
}
