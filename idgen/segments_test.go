package idgen_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

func segments(t *testing.T, counter idgen.Counter, opts ...idgen.SegmentOption) *idgen.Segments {
	t.Helper()
	s, err := idgen.NewSegments(t.Context(), counter, "orders", opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestSegmentsUnderContention(t *testing.T) {
	hammer(t, segments(t, idgen.Interleave(memstore.New(nil), memstore.New(nil)), idgen.WithBlockSize(1, 50)))
}

func TestSegmentsLeaveNoGaps(t *testing.T) {
	s := segments(t, memstore.New(nil), idgen.WithBlockSize(3, 100))
	ids := append(fill(t, s, 1000), next(t, s))
	requireIncreasing(t, ids)
	require.EqualValues(t, 1001, ids[1000])
}

func TestSegmentsFollowDemand(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlaky()
		s := segments(t, store, idgen.WithBlockSize(10, 1<<20))
		callsIn := func(minutes, perSecond int) int64 {
			before := store.calls.Load()
			for range minutes * 60 {
				fill(t, s, perSecond)
				time.Sleep(time.Second)
			}
			return store.calls.Load() - before
		}
		for _, perSecond := range []int{500, 20} {
			callsIn(120, perSecond)
			require.InDelta(t, 10, callsIn(10, perSecond), 2, "a call a minute at %d a second", perSecond)
		}
	})
}

func TestSegmentsThroughAnOutage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlaky()
		s := segments(t, store)
		synctest.Wait()
		store.frozen.Store(true)
		start := time.Now()
		fill(t, s, 2000)
		require.Zero(t, time.Since(start), "the spare block was bought ahead")

		err := nextErr(s)
		require.ErrorIs(t, err, idgen.ErrUnavailable)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		store.frozen.Store(false)
		time.Sleep(7 * time.Second)
		require.EqualValues(t, 2001, next(t, s))

		require.NoError(t, s.Close())
		require.ErrorIs(t, nextErr(s), idgen.ErrClosed)
		require.ErrorIs(t, s.Fill(make([]idgen.ID, 1)), idgen.ErrClosed)
	})
}

func TestCounted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlaky()
		g, err := idgen.NewCounted(t.Context(), store, "orders")
		require.NoError(t, err)
		require.Equal(t, []idgen.ID{1, 2, 3, 4}, append(fill(t, g, 3), next(t, g)))
		store.frozen.Store(true)
		require.ErrorIs(t, nextErr(g), idgen.ErrUnavailable)
	})
}

type emptyHanded struct{}

func (emptyHanded) Take(context.Context, idgen.Series, int64) (idgen.Block, error) {
	return idgen.Block{}, nil
}

func TestBadCounters(t *testing.T) {
	for _, counter := range []idgen.Counter{nil, emptyHanded{}, idgen.Interleave(), idgen.Interleave(nil, nil)} {
		_, err := idgen.NewSegments(t.Context(), counter, "orders")
		require.ErrorIs(t, err, idgen.ErrConfig)
	}
	_, err := idgen.NewSegments(t.Context(), memstore.New(nil), "orders", idgen.WithBlockSize(10, 9))
	require.ErrorIs(t, err, idgen.ErrConfig)
	_, err = idgen.NewCounted(t.Context(), memstore.New(nil), "two words")
	require.ErrorIs(t, err, idgen.ErrConfig)
}
