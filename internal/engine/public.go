package engine

import (
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/sqlpool"
)

// publicDB is the *sql.DB that programs get.
type publicDB struct {
	db *sql.DB
	// limits are its settings as last copied to the real pools.
	limits atomic.Pointer[sqlpool.Limits]
}

// DB returns a *sql.DB whose statements are routed. Its Ping, Close and pool
// settings reach every database.
func (e *Engine) DB() *sql.DB {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.public.Load() == nil {
		public := &publicDB{db: sql.OpenDB(closingConnector{connector{e}})}
		sqlpool.LimitsOf(e.config.Databases[0].Pool).Apply(public.db, sqlpool.Limits{})
		public.limits.Store(new(sqlpool.LimitsOf(public.db)))
		e.public.Store(public)
	}
	return e.public.Load().db
}

// Owns reports whether db is the result of DB.
func (e *Engine) Owns(db *sql.DB) bool {
	public := e.public.Load()
	return public != nil && public.db == db
}

// followLimits copies to the real pools what the program has set on DB.
func (e *Engine) followLimits() {
	public := e.public.Load()
	if public == nil {
		return
	}
	old, limits := public.limits.Load(), sqlpool.LimitsOf(public.db)
	if limits == *old {
		return
	}
	// Other statements wait here, or they would open connections past the new limit.
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, pool := range e.pools() {
		limits.Apply(pool, *old)
	}
	public.limits.Store(new(limits))
}

// pools returns the pools that the program's statements run on.
func (e *Engine) pools() (pools []*sql.DB) {
	for i := range e.config.Databases {
		pools = append(pools, e.config.Databases[i].Pool)
		for _, r := range e.config.Databases[i].Replicas {
			pools = append(pools, r.Pool)
		}
	}
	return pools
}

// closingConnector closes every database when the program closes DB.
type closingConnector struct{ connector }

func (c closingConnector) Close() error {
	err := c.engine.config.OnClose()
	for _, pool := range c.engine.pools() {
		err = errors.Join(err, pool.Close())
	}
	return err
}

// SessionOfConn returns the session behind a connection of DB, or nil if it is
// some other pool's.
func (e *Engine) SessionOfConn(c *sql.Conn) (session *Session) {
	_ = c.Raw(func(raw any) error {
		if own, ok := raw.(*conn); ok && own.own.engine == e {
			session = own.session
		}
		return nil
	})
	return session
}

// SessionOfTx returns the session behind a transaction that began on DB, or
// nil if it has ended.
func (e *Engine) SessionOfTx(tx *sql.Tx) (session *Session) {
	_, _ = tx.Exec("", &session)
	return session
}

// InTransaction reports whether the session is a transaction's.
func (s *Session) InTransaction() bool { return s.tx != nil }
