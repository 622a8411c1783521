package idgen_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

func workerOf(t *testing.T, g *idgen.Snowflake) int { return g.Layout().Decode(next(t, g)).Worker }

func TestSlotsAreRecycled(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := memstore.New(nil)
		var held []*idgen.Snowflake
		for worker := range 4 {
			held = append(held, snowflake(t, store, idgen.WithLayout(narrow)))
			require.Equal(t, worker, workerOf(t, held[worker]))
		}
		time.Sleep(time.Hour)
		_, err := idgen.NewSnowflake(t.Context(), store, idgen.WithLayout(narrow))
		require.ErrorIs(t, err, idgen.ErrNoFreeWorker)

		last := fill(t, held[2], 10_000)[9999] // borrowed, so the slot has not lapsed
		require.NoError(t, held[2].Close())
		heir := snowflake(t, store, idgen.WithLayout(narrow))
		require.Greater(t, next(t, heir), last)
		require.Equal(t, 2, workerOf(t, heir))
	})
}

func TestPinnedSlotIsStillLeased(t *testing.T) {
	store := memstore.New(nil)
	snowflake(t, store, idgen.WithDatacenter(1), idgen.WithWorker(7))
	_, err := idgen.NewSnowflake(t.Context(), store, idgen.WithDatacenter(1), idgen.WithWorker(7))
	require.ErrorIs(t, err, idgen.ErrNoFreeWorker)
	require.Equal(t, 7, workerOf(t, snowflake(t, store, idgen.WithWorker(7))))
}

func TestOutage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlaky()
		g := snowflake(t, store)
		time.Sleep(5 * time.Minute)
		store.down.Store(true)
		time.Sleep(39 * time.Second)
		last := next(t, g)

		time.Sleep(22 * time.Second)
		start, calls := time.Now(), store.calls.Load()
		for range 100 {
			err := nextErr(g)
			require.ErrorIs(t, err, idgen.ErrUnavailable)
			require.ErrorIs(t, err, errDown)
		}
		require.Zero(t, time.Since(start), "callers do not queue")
		require.LessOrEqual(t, store.calls.Load(), calls+1)

		store.down.Store(false)
		time.Sleep(1100 * time.Millisecond)
		require.Greater(t, next(t, g), last)
	})
}

func TestFrozenStore(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlaky()
		g := snowflake(t, store)
		store.frozen.Store(true)
		time.Sleep(5001 * time.Millisecond)
		start := time.Now()
		require.ErrorIs(t, nextErr(g), context.DeadlineExceeded)
		require.Less(t, time.Since(start), 5*time.Second)

		start = time.Now()
		require.NoError(t, g.Close())
		require.Zero(t, time.Since(start), "Close interrupts the renewal")
	})
}

func TestLag(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlaky()
		g := snowflake(t, store, idgen.WithLag())
		store.frozen.Store(true)
		time.Sleep(time.Hour)

		start := time.Now()
		held := fill(t, g, 1_000_000)
		for range 6 {
			requireIncreasing(t, append(held[len(held)-1:], fill(t, g, 1_000_000)...))
		}
		last := next(t, g)
		require.Zero(t, time.Since(start))
		require.Less(t, ahead(g, last), -59*time.Minute)
		require.ErrorIs(t, g.Fill(append(held, held...)), idgen.ErrUnavailable, "the reserve is finite")

		require.Zero(t, workerOf(t, snowflake(t, store.Store)), "another process takes the slot")
		store.frozen.Store(false)
		time.Sleep(7 * time.Second)
		require.Zero(t, ahead(g, next(t, g)))
		require.Equal(t, 1, workerOf(t, g))
	})
}
