package engine

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/topology"
)

// Querier is a pool, a connection or a transaction of one database.
type Querier interface {
	runner
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

type runner interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Session is where statements run: on the pools, on one pinned connection per
// database, or in a transaction.
type Session struct {
	engine *Engine
	// pinned is nil on the pools. Otherwise it has a slot for each database,
	// filled on first use.
	pinned []lease
	tx     *Tx
	// locked is set when the lock is held already.
	locked bool
	// forgotten is the sqlscan.Recall that a statement on shards has left wrong.
	forgotten *atomic.Uint32
}

// Engine returns the engine that the session belongs to.
func (s *Session) Engine() *Engine { return s.engine }

// lock serialises the statements of a transaction. The unexported methods of
// Session and Tx expect it to be held.
func (s *Session) lock() {
	if s.tx != nil && !s.locked {
		s.tx.mu.Lock()
	}
}

func (s *Session) unlock() {
	if s.tx != nil && !s.locked {
		s.tx.mu.Unlock()
	}
}

// querier returns the session's way into one database.
func (s *Session) querier(ctx context.Context, database int) (Querier, error) {
	switch {
	case s.tx != nil:
		return s.tx.enter(ctx, database)
	case s.pinned != nil:
		l, err := s.take(ctx, database)
		return l.Conn, err
	}
	return s.engine.config.Databases[database].Pool, nil
}

// peek runs a read of the engine's own. It uses the transaction where that has
// already begun, and begins it nowhere: the read must leave no lock behind.
func (s *Session) peek(ctx context.Context, database int, read func(Querier) error) error {
	if s.tx != nil && s.tx.branches[database].begun() {
		q, err := s.tx.enter(ctx, database)
		if err != nil {
			return err
		}
		return read(q)
	}
	l, err := s.take(ctx, database)
	if err != nil {
		return err
	}
	if s.pinned == nil {
		defer s.release(l)
	}
	return read(l.Conn)
}

// Direct returns the session's unrouted way into one database. With write set,
// it is for DDL, of which the transaction, if there is one, takes note.
func (s *Session) Direct(ctx context.Context, database int, write bool) (Querier, error) {
	s.engine.followLimits()
	s.lock()
	defer s.unlock()
	return s.direct(ctx, database, write)
}

func (s *Session) direct(ctx context.Context, database int, write bool) (Querier, error) {
	if write {
		if err := s.tx.mayDefine(database); err != nil {
			return nil, err
		}
		s.tx.wrote(database)
		s.engine.forgetOthers()
	}
	return s.querier(ctx, database)
}

// stores returns each database as the engine's own work sees it: on a
// connection apart from the program's, and so outside its transaction. An
// embedded database has no such connection. With inside set, the transaction is
// used wherever it has begun.
func (s *Session) stores(ctx context.Context, inside bool) ([]topology.Store, error) {
	e := s.engine
	stores := make([]topology.Store, e.Databases())
	for database := range stores {
		var q Querier = e.config.Databases[database].Side
		switch embedded := e.Dialect().Embedded; {
		case (inside || embedded) && s.tx != nil && s.tx.branches[database].begun():
			q = s.tx.branches[database].Querier
		case embedded && s.pinned != nil:
			l, err := s.take(ctx, database)
			if err != nil {
				return nil, err
			}
			q = l.Conn
		}
		stores[database] = topology.Store{Querier: q, Dialect: e.Dialect()}
	}
	return stores, nil
}
