package storetest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/idgen"
)

const racers = 8

// Leases tests a lease store that has never been used.
func Leases(t *testing.T, store idgen.LeaseStore) {
	layout := idgen.DefaultLayout().String()
	bound, err := store.Bind(t.Context(), layout)
	require.NoError(t, err)
	require.Equal(t, layout, bound.Layout)
	require.WithinDuration(t, time.Now(), bound.Now, 10*time.Second, "the store's clock")

	t.Run("the first layout stays", func(t *testing.T) {
		bound, err := store.Bind(t.Context(), "another")
		require.NoError(t, err)
		require.Equal(t, layout, bound.Layout)
	})
	for number, test := range []struct {
		name string
		run  func(slot)
	}{
		{"a takeover starts above the stored value", takeoverStartsAbove},
		{"a takeover needs the current record", takeoverNeedsRecord},
		{"one of many racers wins", oneRacerWins},
		{"a renewal never lowers", renewalNeverLowers},
		{"a former owner can do nothing", formerOwnerIsFenced},
		{"a release keeps the last timestamp", releaseKeepsRecord},
		{"a lapsed record stays", lapsedRecordStays},
		{"a call ends with its context", callEndsWithContext},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(slot{t, store, 1000 + number}) })
	}
	t.Run("generators get distinct workers", func(t *testing.T) { distinctWorkers(t, store) })
}

// slot is one test's own slot.
type slot struct {
	*testing.T
	store  idgen.LeaseStore
	number int
}

func (s slot) as(owner string, until int64) idgen.Slot {
	return idgen.Slot{Number: s.number, Owner: owner, ReservedUntil: until}
}

func (s slot) record() idgen.Slot {
	survey, err := s.store.Slots(s.Context())
	require.NoError(s, err)
	if i := slices.IndexFunc(survey.Slots, func(r idgen.Slot) bool { return r.Number == s.number }); i >= 0 {
		return survey.Slots[i]
	}
	return s.as("", 0)
}

func (s slot) acquire(owner string, until int64) idgen.Grant {
	grant, err := s.store.Acquire(s.Context(), s.record(), s.as(owner, until))
	require.NoError(s, err)
	require.GreaterOrEqual(s, grant.Until, grant.After)
	require.Equal(s, s.as(owner, grant.Until), s.record())
	return grant
}

// hold takes the slot and renews it, and returns the timestamp it is held until.
// It keeps asking, as a store may grant less than was wanted.
func (s slot) hold(owner string) int64 {
	until := s.acquire(owner, time.Now().UnixMilli()).Until + 100
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		granted, err := s.store.Renew(s.Context(), s.as(owner, until))
		require.NoError(s, err)
		require.GreaterOrEqual(s, s.record().ReservedUntil, granted, "granted more than it recorded")
		if granted >= until {
			return until
		}
		require.True(s, time.Now().Before(giveUp), "the renewal was never granted")
	}
}

func takeoverStartsAbove(s slot) {
	until := s.hold("a")
	require.GreaterOrEqual(s, s.acquire("b", until-50).After, until)
}

func takeoverNeedsRecord(s slot) {
	until := s.hold("a")
	for _, stale := range []idgen.Slot{s.as("", 0), s.as("a", until-1), s.as("A", until), s.as("", until)} {
		_, err := s.store.Acquire(s.Context(), stale, s.as("b", until+1))
		require.ErrorIs(s, err, idgen.ErrNotOwner, "having seen %v", stale)
	}
	require.Equal(s, s.as("a", until), s.record())
}

func oneRacerWins(s slot) {
	// The first round races for a slot without a record.
	for _, round := range []string{"first", "second"} {
		seen := s.record()
		var wins atomic.Int32
		var group sync.WaitGroup
		for i := range racers {
			group.Go(func() {
				if _, err := s.store.Acquire(s.Context(), seen, s.as(round+string(rune('a'+i)), time.Now().UnixMilli())); err == nil {
					wins.Add(1)
				} else {
					assert.ErrorIs(s, err, idgen.ErrNotOwner)
				}
			})
		}
		group.Wait()
		require.EqualValues(s, 1, wins.Load(), "winners of the %s round", round)
	}
}

func renewalNeverLowers(s slot) {
	until := s.hold("a")
	for _, late := range []int64{until, until - 50} {
		_, err := s.store.Renew(s.Context(), s.as("a", late))
		require.NoError(s, err)
		require.Equal(s, s.as("a", until), s.record())
	}
}

func formerOwnerIsFenced(s slot) {
	s.hold("a")
	until := s.hold("b")
	_, err := s.store.Renew(s.Context(), s.as("a", until+1))
	require.ErrorIs(s, err, idgen.ErrNotOwner)
	require.ErrorIs(s, s.store.Release(s.Context(), s.as("a", until-50)), idgen.ErrNotOwner)
	require.Equal(s, s.as("b", until), s.record())
}

func releaseKeepsRecord(s slot) {
	last := s.hold("a") - 50
	require.NoError(s, s.store.Release(s.Context(), s.as("a", last)))
	_, err := s.store.Renew(s.Context(), s.as("a", last+50))
	require.ErrorIs(s, err, idgen.ErrNotOwner)
	require.Equal(s, s.as("", last), s.record())
	require.GreaterOrEqual(s, s.acquire("b", last+1).After, last)
}

func lapsedRecordStays(s slot) {
	grant := s.acquire("a", time.Now().Add(-time.Hour).UnixMilli())
	_, err := s.store.Bind(s.Context(), idgen.DefaultLayout().String())
	require.NoError(s, err)
	require.Equal(s, s.as("a", grant.Until), s.record())
}

func callEndsWithContext(s slot) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	_, err := s.store.Acquire(ctx, s.as("", 0), s.as("a", 1))
	require.ErrorIs(s, err, context.Canceled)
}

func distinctWorkers(t *testing.T, store idgen.LeaseStore) {
	workers := make([]int, racers)
	var group errgroup.Group
	for i := range workers {
		group.Go(func() error {
			g, err := idgen.NewSnowflake(t.Context(), store, idgen.WithDatacenter(3))
			if err != nil {
				return err
			}
			t.Cleanup(func() { assert.NoError(t, g.Close()) })
			id, err := g.Next()
			workers[i] = g.Layout().Decode(id).Worker
			return err
		})
	}
	require.NoError(t, group.Wait())
	slices.Sort(workers)
	require.Len(t, slices.Compact(workers), racers)
}
