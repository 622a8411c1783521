package idgen_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

// narrow has 64 IDs to a millisecond, so that its limits are quickly reached.
var narrow = idgen.Layout{TimestampBits: 45, WorkerBits: 2, SequenceBits: 6}

func ahead(g *idgen.Snowflake, id idgen.ID) time.Duration {
	return time.Until(g.Layout().Decode(id).Time)
}

func TestSnowflakeUnderContention(t *testing.T) { hammer(t, snowflake(t, memstore.New(nil))) }

func TestNextDoesNotAllocate(t *testing.T) {
	g, err := idgen.Local(idgen.DefaultLayout())
	require.NoError(t, err)
	require.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = g.Next() }))
}

func TestLocalIsShared(t *testing.T) {
	a, err := idgen.Local(idgen.DefaultLayout())
	require.NoError(t, err)
	require.NoError(t, a.Close())
	b, err := idgen.Local(idgen.DefaultLayout())
	require.NoError(t, err)
	require.Same(t, a, b)
	hammer(t, b)
}

func TestBorrowingIsBounded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		g, start := snowflake(t, memstore.New(nil), idgen.WithLayout(narrow)), time.Now()
		ids := fill(t, g, 60_000)
		require.Zero(t, time.Since(start), "a burst within the bound does not wait")

		ids = append(ids, fill(t, g, 640_000)...)
		requireIncreasing(t, ids)
		require.InDelta(t, time.Second, ahead(g, ids[len(ids)-1]), float64(2*time.Millisecond))
		require.LessOrEqual(t, ahead(g, ids[len(ids)-1]), time.Second)
	})
}

func TestClockThatStepsBackDoesNotStall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var clock skewed
		g := snowflake(t, memstore.New(nil), idgen.WithLayout(narrow), idgen.WithClock(clock.now))
		ids, start := fill(t, g, 1), time.Now()
		clock.set(-time.Hour)
		ids = append(ids, fill(t, g, 50_000)...)
		require.Zero(t, time.Since(start))
		for range 200 { // well past the first reservation, and at nearly the full rate
			time.Sleep(time.Second)
			start = time.Now()
			ids = append(ids[len(ids)-1:], fill(t, g, 50_000)...)
			requireIncreasing(t, ids)
			require.Zero(t, time.Since(start))
		}
		clock.set(0)
		require.Zero(t, ahead(g, next(t, g)))
	})
}

func TestClockThatStandsStill(t *testing.T) {
	bubble(t, func(t *testing.T) {
		now := time.Now()
		g := snowflake(t, memstore.New(nil), idgen.WithLayout(narrow), idgen.WithClock(func() time.Time { return now }))
		require.ErrorIs(t, g.Fill(make([]idgen.ID, 100_000)), idgen.ErrClock)
	})
}

func TestClockFarFromTheStore(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var clock skewed
		store := memstore.New(nil)
		for _, skew := range []time.Duration{11 * time.Second, -11 * time.Second, -30 * 365 * 24 * time.Hour} {
			clock.set(skew)
			_, err := idgen.NewSnowflake(t.Context(), store, idgen.WithClock(clock.now))
			require.ErrorIs(t, err, idgen.ErrClock, skew)
		}
		clock.set(-9 * time.Second)
		g := snowflake(t, store, idgen.WithClock(clock.now))
		require.Equal(t, -9*time.Second, ahead(g, next(t, g)))
	})
}

func TestEndOfTimeRange(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := idgen.Layout{Epoch: time.Now().UnixMilli() - (1<<20 - 1) + 1000, TimestampBits: 20, WorkerBits: 1, SequenceBits: 12}
		store := memstore.New(nil)
		g := snowflake(t, store, idgen.WithLayout(l))
		time.Sleep(time.Second)
		require.EqualValues(t, 1<<20-1, l.Timestamp(next(t, g)))
		require.ErrorIs(t, g.Fill(make([]idgen.ID, 4096)), idgen.ErrOverflow)
		time.Sleep(time.Millisecond)
		require.ErrorIs(t, nextErr(g), idgen.ErrOverflow)
		_, err := idgen.NewSnowflake(t.Context(), store, idgen.WithLayout(l))
		require.ErrorIs(t, err, idgen.ErrOverflow)
	})
}

func TestTimestampTailIsEvenAtLowTraffic(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := idgen.DefaultLayout()
		l.TimestampTail = true
		g := snowflake(t, memstore.New(nil), idgen.WithLayout(l))
		counts := make([]int, 128)
		for range 10 * 128 {
			counts[next(t, g)%128]++
			time.Sleep(37 * time.Millisecond)
		}
		require.Equal(t, slices.Repeat([]int{10}, 128), counts)
		hammer(t, g)
	})
}

func TestBadOptions(t *testing.T) {
	for _, opt := range []idgen.Option{idgen.WithWorker(32), idgen.WithWorker(-1), idgen.WithDatacenter(32), idgen.WithLayout(idgen.Layout{})} {
		_, err := idgen.NewSnowflake(t.Context(), memstore.New(nil), opt)
		require.ErrorIs(t, err, idgen.ErrConfig)
	}
	_, err := idgen.NewSnowflake(t.Context(), nil)
	require.ErrorIs(t, err, idgen.ErrConfig)
}

func TestContextBoundsStartUpOnly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlaky()
		ctx, cancel := context.WithCancel(t.Context())
		g, err := idgen.NewSnowflake(ctx, store)
		require.NoError(t, err)
		defer g.Close()
		cancel()
		time.Sleep(10 * time.Minute)
		calls := store.calls.Load()
		require.Less(t, calls, int64(40), "about three renewals a minute")
		require.Zero(t, ahead(g, next(t, g)))
		require.Equal(t, calls, store.calls.Load())

		failed, err := idgen.NewSnowflake(ctx, store)
		require.ErrorIs(t, err, context.Canceled)
		require.Nil(t, failed)
	})
}

func TestCloseWhileIssuing(t *testing.T) {
	store := memstore.New(nil)
	var all []idgen.ID
	for range 20 {
		g := snowflake(t, store, idgen.WithDatacenter(0), idgen.WithWorker(0))
		all = append(all, next(t, g))
		var wg sync.WaitGroup
		wg.Go(func() { assert.NoError(t, g.Close()) })
		for ids := make([]idgen.ID, 100); g.Fill(ids) == nil; {
			all = append(all, ids...)
		}
		wg.Wait()
		require.ErrorIs(t, nextErr(g), idgen.ErrClosed)
		require.NoError(t, g.Close())
	}
	requireIncreasing(t, all)
}
