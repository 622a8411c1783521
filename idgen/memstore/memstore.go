package memstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Store is an idgen.LeaseStore and an idgen.Counter.
type Store struct {
	now func() time.Time

	mu       sync.Mutex
	layout   string
	slots    map[int]idgen.Slot
	counters map[string]counter
}

type counter struct {
	stripe string
	taken  int64
}

// New returns an empty store with the given clock, or the system's if it is nil.
func New(now func() time.Time) *Store {
	if now == nil {
		now = time.Now
	}
	return &Store{now: now, slots: map[int]idgen.Slot{}, counters: map[string]counter{}}
}

// Bind implements idgen.LeaseStore.
func (s *Store) Bind(ctx context.Context, layout string) (idgen.Binding, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.layout = cmp.Or(s.layout, layout)
	return idgen.Binding{Layout: s.layout, Now: s.now()}, ctx.Err()
}

// Slots implements idgen.LeaseStore.
func (s *Store) Slots(ctx context.Context) (idgen.Survey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return idgen.Survey{Slots: slices.Collect(maps.Values(s.slots))}, ctx.Err()
}

// Acquire implements idgen.LeaseStore.
func (s *Store) Acquire(ctx context.Context, seen, want idgen.Slot) (idgen.Grant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := s.slots[seen.Number]
	if stored.Owner != seen.Owner || stored.ReservedUntil != seen.ReservedUntil {
		return idgen.Grant{}, idgen.ErrNotOwner
	}
	want.ReservedUntil = max(want.ReservedUntil, stored.ReservedUntil)
	s.slots[want.Number] = want
	return idgen.Grant{After: stored.ReservedUntil, Until: want.ReservedUntil}, ctx.Err()
}

// Renew implements idgen.LeaseStore.
func (s *Store) Renew(ctx context.Context, want idgen.Slot) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := s.slots[want.Number]
	if stored.Owner != want.Owner {
		return 0, idgen.ErrNotOwner
	}
	stored.ReservedUntil = max(stored.ReservedUntil, want.ReservedUntil)
	s.slots[want.Number] = stored
	return want.ReservedUntil, ctx.Err()
}

// Release implements idgen.LeaseStore.
func (s *Store) Release(ctx context.Context, last idgen.Slot) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[last.Number].Owner != last.Owner {
		return idgen.ErrNotOwner
	}
	last.Owner = ""
	s.slots[last.Number] = last
	return ctx.Err()
}

// Take implements idgen.Counter.
func (s *Store) Take(ctx context.Context, series idgen.Series, n int64) (idgen.Block, error) {
	if err := cmp.Or(series.Check(n), ctx.Err()); err != nil {
		return idgen.Block{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.counters[series.Name]
	c.stripe = cmp.Or(c.stripe, series.Stripe())
	if err := series.Match(c.stripe); err != nil {
		return idgen.Block{}, err
	}
	block, err := series.Block(c.taken, n)
	c.taken += block.Len
	s.counters[series.Name] = c
	return block, err
}
