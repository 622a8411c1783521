package zkstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/snowshard/snowshard/idgen"
)

const (
	optimisticTries = 3
	lockPrefix      = "@lock-"
	// lockPatience is how long a lock's holder may stand still before it is
	// thrown out. Writes are versioned with or without the lock, so that is safe.
	lockPatience = time.Second
)

// Atomic returns counters that keep a 64-bit count in the node's data. A writer
// that loses three races, backing off after each, queues for a lock.
// idgen.ErrOverflow comes after about 2^31 calls, of any size.
func (s *Store) Atomic() idgen.Counter { return &counter{s, "atomic", addAtomically} }

func addAtomically(ctx context.Context, c *counter, r record, n int64) (taken, got int64, err error) {
	for try := 1; ; try++ {
		if _, err := r.series.Block(r.count, n); err != nil {
			return 0, 0, err
		}
		// The version counts writes. Past 2^31 it would come round to -1, with
		// which a write succeeds whatever has happened since the read.
		if err := fits32(r, int64(r.stat.Version), 1); err != nil {
			return 0, 0, err
		}
		if err := c.store.replace(r.node, c.format(r.series, r.count+n)); !errors.Is(err, errRaced) {
			return r.count, n, err
		}
		if try < optimisticTries {
			time.Sleep(rand.N(time.Millisecond << try))
		} else if try == optimisticTries {
			ticket, err := c.store.conn.Create(r.path+"/"+lockPrefix, nil, zk.FlagEphemeralSequential, c.store.acl)
			if err != nil {
				return 0, 0, err
			}
			defer c.store.dropTicket(ticket)
			if err := c.store.awaitTurn(ctx, r.path, ticket); err != nil {
				return 0, 0, err
			}
		}
		if r, err = c.read(ctx, r.series); err != nil {
			return 0, 0, err
		}
	}
}

// awaitTurn returns when no ticket is ahead of this one. The client's own lock
// is no use here: it cannot be cancelled, and an error can leave it held for
// as long as the session lives.
func (s *Store) awaitTurn(ctx context.Context, parent, ticket string) error {
	for stuck := ""; ; {
		queue, err := s.children(parent, lockPrefix)
		if err != nil {
			return err
		}
		slices.Sort(queue)
		place := slices.Index(queue, ticket)
		if place <= 0 {
			return nil
		}
		if queue[0] == stuck {
			s.dropTicket(stuck)
			stuck = ""
			continue
		}
		_, _, gone, err := s.conn.GetW(queue[place-1])
		if errors.Is(err, zk.ErrNoNode) {
			continue
		} else if err != nil {
			return err
		}
		select {
		case <-gone:
		case <-time.After(lockPatience):
			stuck = queue[0]
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// dropTicket may fail: the next in the queue then throws the ticket out.
func (s *Store) dropTicket(ticket string) { _ = s.conn.Delete(ticket, -1) }
