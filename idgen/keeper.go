package idgen

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

// Spans of timestamps, in milliseconds.
const (
	// A reservation doubles with each renewal. It starts short, so that a
	// crash loop cannot tie up the slots, and grows to ride out an outage.
	firstWindow, fullWindow = 5_000, 60_000
	// maxSkew is how far the host's clock may be from the store's.
	maxSkew = 10_000
)

// keeper takes, renews and releases a Snowflake's lease. Clocks decide only
// which slot it tries and how much it asks for; what may be issued is decided
// by the store's answers alone.
type keeper struct {
	g             *Snowflake
	store         LeaseStore
	refresher     refresher
	window, drift int64 // used by one maintain at a time

	// mu is held while a lease is stopped, so that whoever meets a stopped
	// lease can wait for its successor. No remote call is made under it.
	mu     sync.Mutex
	isDone bool
}

func (k *keeper) run(ctx context.Context) (time.Duration, error) {
	before := k.g.lease.Load().limit.Load()
	err := k.maintain(ctx)
	if errors.Is(err, ErrClosed) {
		// The program closed the store's client and forgot the generator.
		k.refresher.cancel()
	}
	if err == nil && k.g.lease.Load().limit.Load() == before {
		// The store has no more to give yet. Waiting callers would ask in a tight loop.
		time.Sleep(5 * time.Millisecond)
	}
	k.report(ctx, err)
	return k.interval(), err
}

func (k *keeper) report(ctx context.Context, err error) {
	if k.g.health == nil || ctx.Err() != nil {
		return
	}
	l, drift := k.g.lease.Load(), k.g.clock.drift()
	h := Health{Slot: l.slot, Remaining: time.Duration(max(l.limit.Load()-k.g.clock.now(), 0)) * time.Millisecond, Err: err}
	if step := time.Duration(drift-k.drift) * time.Millisecond; step.Abs() >= 250*time.Millisecond {
		h.ClockStep = step
	}
	k.drift = drift
	k.g.health(h)
}

// interval returns the time until the next renewal: a third of what is left.
func (k *keeper) interval() time.Duration {
	l := k.g.lease.Load()
	left := min(l.limit.Load()-max(k.g.clock.now(), k.reached(l))-k.reserve(), k.window)
	return time.Duration(max(left/3, 100)) * time.Millisecond
}

// maintain extends the lease, or takes a slot if there is none or it was lost.
func (k *keeper) maintain(ctx context.Context) error {
	l := k.g.lease.Load()
	from, storeNow, err := k.checkStore(ctx, l == nil)
	if err != nil {
		return err
	}
	until := k.g.layout.Epoch + max(from, k.reached(l)) + k.window + k.reserve()
	if l == nil {
		return k.take(ctx, storeNow, until)
	}
	granted, err := deadline.Do(ctx, func(ctx context.Context) (int64, error) {
		return k.store.Renew(ctx, Slot{l.slot, l.owner, until})
	})
	if errors.Is(err, ErrNotOwner) {
		return k.take(ctx, storeNow, until)
	}
	if err != nil {
		return fmt.Errorf("renew worker slot %d: %w", l.slot, err)
	}
	l.limit.Store(max(l.limit.Load(), k.timestamp(granted)))
	k.window = min(2*k.window, fullWindow)
	return nil
}

// checkStore compares layouts and clocks. It returns the timestamp to reserve
// from and the store's Unix time.
func (k *keeper) checkStore(ctx context.Context, starting bool) (from, storeNow int64, err error) {
	layout := k.g.layout
	before := k.g.clock.now()
	bound, err := deadline.Do(ctx, func(ctx context.Context) (Binding, error) { return k.store.Bind(ctx, layout.String()) })
	if err != nil {
		return 0, 0, fmt.Errorf("read the ID layout: %w", err)
	}
	if bound.Layout != layout.String() {
		return 0, 0, fmt.Errorf("%w: the layout is %q, but the store has %q", ErrMismatch, layout, bound.Layout)
	}
	// A clock that runs ahead would put the slot out of use for as long. One
	// that falls behind harms nobody, so it does not stop a running generator.
	there := bound.Now.UnixMilli() - layout.Epoch
	if before > there+maxSkew || starting && k.g.clock.now() < there-maxSkew {
		return 0, 0, fmt.Errorf("%w: it reads %s and the store's reads %s; they may differ by %d s",
			ErrClock, layout.time(before), layout.time(there), maxSkew/1000)
	}
	return max(before, min(there, before+maxSkew)), bound.Now.UnixMilli(), nil
}

// take leases a free slot and makes it the generator's.
func (k *keeper) take(ctx context.Context, storeNow, until int64) error {
	survey, err := deadline.Do(ctx, k.store.Slots)
	if err != nil {
		return fmt.Errorf("list worker slots: %w", err)
	}
	free := k.freeSlots(survey, storeNow)
	for spread := int64(1); len(free) > 0; spread *= 2 {
		// Processes that start together scatter further after each collision.
		spread = min(spread, int64(len(free)))
		i := int(k.g.random(spread))
		seen, want := free[i], Slot{free[i].Number, rand.Text(), until}
		grant, err := deadline.Do(ctx, func(ctx context.Context) (Grant, error) { return k.store.Acquire(ctx, seen, want) })
		if err == nil {
			k.install(want, grant)
			return nil
		}
		if !errors.Is(err, ErrNotOwner) {
			return fmt.Errorf("take worker slot %d: %w", want.Number, err)
		}
		free = slices.Delete(free, i, i+1)
	}
	return fmt.Errorf("%w: every permitted slot is leased; that of a dead process is free within %d s",
		ErrNoFreeWorker, (fullWindow+maxSkew)/1000)
}

// freeSlots lists the slots worth trying, best first. One that was released
// with timestamps still to come is a last resort: its IDs would run ahead.
func (k *keeper) freeSlots(survey Survey, storeNow int64) []Slot {
	records := make(map[int]Slot, len(survey.Slots))
	for _, s := range survey.Slots {
		records[s.Number] = s
	}
	var lapsed, released []Slot
	count := 1 << k.g.layout.slotBits()
	for i := range count {
		number := (survey.First + i) & (count - 1)
		s := records[number]
		s.Number = number
		switch {
		case !k.g.permits(number):
		case s.ReservedUntil < storeNow:
			lapsed = append(lapsed, s)
		case s.Owner == "":
			released = append(released, s)
		}
	}
	return append(lapsed, released...)
}

// install replaces the generator's lease. The new one starts above the old
// one's last timestamp too, which keeps IDs increasing.
func (k *keeper) install(s Slot, grant Grant) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.isDone {
		return
	}
	floor := k.timestamp(grant.After)
	if old := k.g.lease.Load(); old != nil {
		floor = max(floor, k.stop(old))
	}
	k.g.lease.Store(k.g.newLease(s, floor, k.timestamp(grant.Until)))
}

func (k *keeper) close() error {
	k.mu.Lock()
	if k.isDone {
		k.mu.Unlock()
		return nil
	}
	k.isDone = true
	l := k.g.lease.Load()
	// The release lowers the record, so issuing has to end first.
	last := Slot{l.slot, l.owner, k.g.layout.Epoch + k.stop(l)}
	k.mu.Unlock()

	k.refresher.stop()
	err := deadline.Run(context.Background(), func(ctx context.Context) error { return k.store.Release(ctx, last) })
	if err != nil && !errors.Is(err, ErrNotOwner) {
		return fmt.Errorf("release worker slot %d: %w", l.slot, err)
	}
	return nil
}

func (k *keeper) closed() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.isDone
}

// stop ends issuing from a lease and returns the last timestamp it can have used.
func (k *keeper) stop(l *lease) int64 {
	return min(l.word.Swap(stopped)>>k.g.layout.SequenceBits, l.limit.Load())
}

// reached returns the timestamp that a lease has got to.
func (k *keeper) reached(l *lease) int64 {
	if l == nil {
		return 0
	}
	return l.word.Load() >> k.g.layout.SequenceBits
}

func (k *keeper) reserve() int64 {
	if k.g.lag {
		return lagReserve
	}
	return 0
}

// timestamp converts a store's Unix time to the nearest timestamp in the layout.
func (k *keeper) timestamp(unix int64) int64 {
	return min(max(unix-k.g.layout.Epoch, 0), mask(k.g.layout.TimestampBits))
}
