package idgen_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
)

func TestInterleaveGoesOnWithoutAServer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b, c := newFlaky(), newFlaky(), newFlaky()
		g, err := idgen.NewCounted(t.Context(), idgen.Interleave(a, b, c), "orders")
		require.NoError(t, err)
		draw := func(n int) (ids []idgen.ID) {
			for range n {
				ids = append(ids, next(t, g))
			}
			return ids
		}
		require.ElementsMatch(t, []idgen.ID{1, 2, 3, 4, 5, 6}, draw(6))

		a.frozen.Store(true)
		b.down.Store(true)
		start := time.Now()
		require.Equal(t, []idgen.ID{9, 12, 15, 18, 21, 24}, draw(6))
		require.Less(t, time.Since(start), 3*time.Second, "the silent server is waited for once")

		c.down.Store(true)
		require.ErrorIs(t, nextErr(g), idgen.ErrUnavailable)

		a.frozen.Store(false)
		b.down.Store(false)
		c.down.Store(false)
		time.Sleep(time.Minute)
		require.ElementsMatch(t, []idgen.ID{7, 8, 27}, draw(3))
	})
}

func TestInterleaveRefusesOtherServers(t *testing.T) {
	a, b := newFlaky(), newFlaky()
	_, err := idgen.NewCounted(t.Context(), idgen.Interleave(a, b), "orders")
	require.NoError(t, err)
	for name, changed := range map[string]idgen.Counter{
		"one removed": a,
		"reordered":   idgen.Interleave(b, a),
		"one added":   idgen.Interleave(newFlaky(), a, b),
		"one twice":   idgen.Interleave(a, a),
	} {
		_, err := changed.Take(t.Context(), idgen.Series{Name: "orders", Step: 1, Offset: 1}, 1)
		require.ErrorIs(t, err, idgen.ErrMismatch, name)
	}
}
