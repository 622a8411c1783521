package idgen

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Snowflake issues IDs made of a timestamp, a leased worker number and a
// sequence number. The IDs of one Snowflake always increase.
type Snowflake struct {
	config
	clock clock
	// lease is replaced whole, so that one slot's number is never combined
	// with another's timestamps.
	lease  atomic.Pointer[lease]
	keeper *keeper // nil for Local
}

// NewSnowflake leases a worker number from the store and renews it in the
// background until Close. Generators that share a store never issue the same
// ID. The context bounds start-up only.
func NewSnowflake(ctx context.Context, store LeaseStore, opts ...Option) (*Snowflake, error) {
	g, err := leased(ctx, store, opts)
	if err != nil {
		return nil, err
	}
	g.keeper.refresher.start(g.keeper.interval(), g.keeper.run)
	return g, nil
}

// leased returns a generator that holds a slot but does not yet renew it.
func leased(ctx context.Context, store LeaseStore, opts []Option) (*Snowflake, error) {
	if store == nil {
		return nil, fmt.Errorf("%w: the lease store is nil", ErrConfig)
	}
	g, err := newSnowflake(opts)
	if err != nil {
		return nil, err
	}
	g.keeper = &keeper{g: g, store: store, window: firstWindow}
	if g.health != nil {
		g.keeper.drift = g.clock.drift()
	}
	if err := g.keeper.maintain(ctx); err != nil {
		return nil, unavailable(err)
	}
	return g, nil
}

func newSnowflake(opts []Option) (*Snowflake, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	g := &Snowflake{config: c, clock: clock{epoch: c.layout.Epoch, injected: c.now, start: time.Now()}}
	return g, c.layout.covers(g.clock.now())
}

var locals sync.Map // Layout to *Snowflake

// Local returns this process's one generator for a layout. It has no store and
// always is worker 0, so its IDs are unique only within the process: use it
// for data that ends with the process. Its Close does nothing.
func Local(layout Layout) (*Snowflake, error) {
	g, err := newSnowflake([]Option{WithLayout(layout)})
	if err != nil {
		return nil, err
	}
	g.lease.Store(g.newLease(Slot{}, 0, mask(layout.TimestampBits)))
	shared, _ := locals.LoadOrStore(layout, g)
	return shared.(*Snowflake), nil
}

// Layout returns the layout of the generator's IDs.
func (g *Snowflake) Layout() Layout { return g.layout }

// Next returns a new ID. It waits for the store only when the reservation has
// run out, and then fails with ErrUnavailable if the store does not renew it.
func (g *Snowflake) Next() (ID, error) {
	l, now := g.lease.Load(), g.clock.now()
	// The usual case under load, kept apart because it is nearly all clock: a
	// reserved millisecond that is under way, with nothing to skip.
	old := l.word.Load()
	if old>>(uint(g.layout.SequenceBits)&63) == now && now < l.limit.Load() && uint64(old+1)%gapEvery != 0 && !g.layout.TimestampTail && old != stopped {
		if l.word.CompareAndSwap(old, old+1) {
			return ID(g.compose(l, old+1)), nil
		}
		g.standBack()
	}
	word, err := g.claimAt(l, now, 1)
	if err != nil {
		if l, word, err = g.claimSlowly(1, err); err != nil {
			return 0, err
		}
	}
	return ID(g.compose(l, word)), nil
}

// Fill gives every element a new ID, in increasing order, at the cost of about
// one Next for the whole slice.
func (g *Snowflake) Fill(ids []ID) error {
	perMilli := 1 << g.layout.SequenceBits
	most := perMilli * (maxBorrow / 16)
	if g.layout.TimestampTail {
		most = 1
	}
	for len(ids) > 0 {
		n := min(len(ids), most)
		l, word, err := g.claim(int64(n))
		if err != nil {
			if l, word, err = g.claimSlowly(int64(n), err); err != nil {
				return err
			}
		}
		for n > 0 {
			run := min(n, perMilli-int(word&int64(perMilli-1)))
			progression(ids[:run], g.compose(l, word), 1)
			ids, n, word = ids[run:], n-run, word+int64(run)
		}
	}
	return nil
}

// Close stops the generator and returns its worker number to the store. If
// that fails, the number becomes free when the reservation ends.
func (g *Snowflake) Close() error {
	if g.keeper == nil {
		return nil
	}
	return g.keeper.close()
}

// claimSlowly waits out what stopped a claim, for a bounded time.
func (g *Snowflake) claimSlowly(n int64, err error) (*lease, int64, error) {
	giveUp, progress := time.Now().Add(patience), g.clock.now()
	for {
		switch {
		case errors.Is(err, errAhead):
			// Other goroutines may win each millisecond, so only a clock that
			// stands still is a reason to give up.
			if now := g.clock.now(); now != progress {
				giveUp, progress = time.Now().Add(patience), now
			} else if time.Now().After(giveUp) {
				return nil, 0, fmt.Errorf("%w: it has stood still for %s", ErrClock, patience)
			}
			time.Sleep(time.Millisecond / 2)
		case errors.Is(err, errStopped):
			if g.keeper.closed() {
				return nil, 0, ErrClosed
			}
		case errors.Is(err, errUnreserved):
			if err := g.keeper.refresher.await(giveUp); err != nil {
				return nil, 0, err
			}
		default:
			return nil, 0, err
		}
		var l *lease
		var word int64
		if l, word, err = g.claim(n); err == nil {
			return l, word, nil
		}
	}
}
