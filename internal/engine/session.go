package engine

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/fault"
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
	pinned []*sql.Conn
	tx     *Tx
	// forgotten is the sqlscan.Recall that a statement on shards has left wrong.
	forgotten *atomic.Uint32
}

// Engine returns the engine that the session belongs to.
func (s *Session) Engine() *Engine { return s.engine }

// lock serialises the statements of a transaction. The unexported methods of
// Session and Tx expect it to be held.
func (s *Session) lock() {
	if s.tx != nil {
		s.tx.mu.Lock()
	}
}

func (s *Session) unlock() {
	if s.tx != nil {
		s.tx.mu.Unlock()
	}
}

// querier returns the session's way into one database.
func (s *Session) querier(ctx context.Context, database int) (Querier, error) {
	switch {
	case s.tx != nil:
		b, err := s.tx.join(ctx, database)
		if err != nil {
			return nil, err
		}
		b.used = true
		return b.tx, nil
	case s.pinned != nil:
		return s.pin(ctx, database)
	}
	return s.engine.config.Pools[database], nil
}

func (s *Session) pin(ctx context.Context, database int) (conn *sql.Conn, err error) {
	if s.pinned[database] == nil {
		s.pinned[database], err = s.connect(ctx, database)
	}
	return s.pinned[database], err
}

// holding reports whether the session has a connection to any database.
func (s *Session) holding() bool {
	for _, conn := range s.pinned {
		if conn != nil {
			return true
		}
	}
	return s.tx != nil && s.tx.joined > 0
}

// poolWait bounds the wait for one database's connection while holding
// another's. Two sessions that did so in opposite order would wait for ever.
var poolWait = 10 * time.Second

func (s *Session) connect(ctx context.Context, database int) (*sql.Conn, error) {
	pool := s.engine.config.Pools[database]
	if !s.holding() {
		return pool.Conn(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, poolWait)
	defer cancel()
	conn, err := pool.Conn(bounded)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, fault.New(fault.ErrPoolBusy, "", "roll back and retry, or allow more open connections",
			"waited %s for database %d while holding a connection to another", poolWait, database)
	}
	return conn, err
}

// peek runs a read of the engine's own. It uses the transaction where that has
// already begun, and begins it nowhere: the read must leave no lock behind.
func (s *Session) peek(ctx context.Context, database int, read func(Querier) error) error {
	if s.tx != nil && s.tx.branches[database].tx != nil {
		return read(s.tx.branches[database].tx)
	}
	if s.pinned != nil {
		conn, err := s.pin(ctx, database)
		if err != nil {
			return err
		}
		return read(conn)
	}
	conn, err := s.connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close()
	return read(conn)
}

// Direct returns the session's unrouted way into one database. With write set,
// it claims that database for the transaction, if there is one.
func (s *Session) Direct(ctx context.Context, database int, write bool) (Querier, error) {
	s.engine.followLimits()
	s.lock()
	defer s.unlock()
	return s.direct(ctx, database, write)
}

func (s *Session) direct(ctx context.Context, database int, write bool) (Querier, error) {
	if write {
		if err := s.tx.mayWrite(database); err != nil {
			return nil, err
		}
		s.tx.wrote(database)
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
		var q Querier = e.config.Side[database]
		switch embedded := e.Dialect().Embedded; {
		case (inside || embedded) && s.tx != nil && s.tx.branches[database].tx != nil:
			q = s.tx.branches[database].tx
		case embedded && s.pinned != nil:
			var err error
			if q, err = s.pin(ctx, database); err != nil {
				return nil, err
			}
		}
		stores[database] = topology.Store{Querier: q, Dialect: e.Dialect()}
	}
	return stores, nil
}
