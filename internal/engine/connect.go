package engine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/fault"
)

// Sessions that hold one database's connection and wait for another's could wait
// for each other for ever. Every such cycle has a session that waits for an
// earlier database than one it holds. That session may instead take one of a
// few tickets, with which it can have a spare connection to any database, and
// so never waits for a pool again.

// Spares is the number of tickets, and so of spare connections to a database.
const Spares = 4

// ticketAfter is how long a session waits for its pool before it asks for a ticket.
const ticketAfter = 2 * time.Millisecond

// lease is a connection that a session holds.
type lease struct {
	*sql.Conn
	spare bool
}

// take returns the session's pinned connection, or one that it must release.
func (s *Session) take(ctx context.Context, database int) (l lease, err error) {
	if s.pinned == nil {
		return s.connect(ctx, database)
	}
	if s.pinned[database].Conn == nil {
		s.pinned[database], err = s.connect(ctx, database)
	}
	return s.pinned[database], err
}

// release frees a connection that the session no longer lists as its own.
func (s *Session) release(l lease) {
	if l.Conn == nil {
		return
	}
	_ = l.Close()
	if l.spare && !s.hasTicket() {
		<-s.engine.tickets
	}
}

func (s *Session) hasTicket() bool {
	return slices.ContainsFunc(s.pinned, func(l lease) bool { return l.spare }) ||
		s.tx != nil && slices.ContainsFunc(s.tx.branches, func(b branch) bool { return b.lease.spare })
}

// holdsAfter reports whether the session has a connection to a later database.
func (s *Session) holdsAfter(database int) bool {
	for later := database + 1; later < s.engine.Databases(); later++ {
		if s.pinned != nil && s.pinned[later].Conn != nil || s.tx != nil && s.tx.branches[later].begun() {
			return true
		}
	}
	return false
}

func (s *Session) connect(ctx context.Context, database int) (l lease, err error) {
	d := &s.engine.config.Databases[database]
	switch {
	case s.hasTicket():
		l.Conn, err = d.Spare.Conn(ctx)
		l.spare = err == nil
	case !s.holdsAfter(database) || d.Pool.Stats().MaxOpenConnections == 0:
		l.Conn, err = d.Pool.Conn(ctx)
	default:
		wait := s.engine.config.LockWait
		bounded, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		if l, err = s.engine.connectOrSpare(bounded, d); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			err = fault.In(database, fault.ErrPoolBusy, "roll back and retry, or allow more open connections",
				fmt.Errorf("waited %s while holding a connection to another", wait))
		}
	}
	return l, s.blame(database, err)
}

// connectOrSpare waits for the pool and, while that is full, for a ticket.
func (e *Engine) connectOrSpare(ctx context.Context, d *Database) (lease, error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	ticket := make(chan bool, 1)
	asking := time.AfterFunc(ticketAfter, func() {
		if ticket <- d.Spare != nil && e.awaitTicket(waiting, d.Pool); d.Spare != nil {
			stop()
		}
	})
	conn, err := d.Pool.Conn(waiting)
	if stop(); asking.Stop() || !<-ticket {
		return lease{Conn: conn}, err
	}
	if err != nil {
		if conn, err = d.Spare.Conn(ctx); err == nil {
			return lease{conn, true}, nil
		}
	}
	<-e.tickets
	return lease{Conn: conn}, err
}

// awaitTicket reports whether it got a ticket before the context ended.
func (e *Engine) awaitTicket(ctx context.Context, pool *sql.DB) bool {
	for {
		var tickets chan struct{}
		var again <-chan time.Time
		if stats := pool.Stats(); stats.InUse >= stats.MaxOpenConnections {
			tickets = e.tickets
		} else { // the pool is only slow to dial
			again = time.After(10 * ticketAfter)
		}
		select {
		case tickets <- struct{}{}:
			return true
		case <-ctx.Done():
			return false
		case <-again:
		}
	}
}
