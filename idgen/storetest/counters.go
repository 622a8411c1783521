package storetest

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/idgen"
)

// Counters tests a counter that has never been used.
func Counters(t *testing.T, store idgen.Counter) {
	for _, test := range []struct {
		name string
		run  func(counter)
	}{
		{"values count up from 1", countsUp},
		{"names are separate", namesAreSeparate},
		{"racers get distinct values", racersGetDistinctValues},
		{"step and offset are recorded", stripeIsRecorded},
		{"large values are exact, and overflow is an error", largeValuesAreExact},
		{"bad arguments are refused", badArgumentsAreRefused},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(counter{t, store}) })
	}
}

type counter struct {
	*testing.T
	store idgen.Counter
}

func plain(name string) idgen.Series { return idgen.Series{Name: name, Step: 1, Offset: 1} }

func (c counter) take(s idgen.Series, n int64) idgen.Block {
	block, err := c.store.Take(c.Context(), s, n)
	require.NoError(c, err)
	require.LessOrEqual(c, block.Len, n)
	require.GreaterOrEqual(c, block.Len, min(n, 1))
	return block
}

func countsUp(c counter) {
	c.take(plain("up"), 0)
	next := int64(1)
	for _, n := range []int64{1, 1, 10, 5000, 1} {
		block := c.take(plain("up"), n)
		require.Equal(c, idgen.Block{First: next, Step: 1, Len: block.Len}, block)
		next += block.Len
	}
}

func namesAreSeparate(c counter) {
	for _, name := range []string{"order", "Order", "order/item", "order.20270102", "server", strings.Repeat("n", 200)} {
		require.EqualValues(c, 1, c.take(plain(name), 1).First, name)
	}
	// A name may be the beginning of an older one.
	child := c.take(plain("app/module"), 1)
	require.Less(c, c.take(plain("app"), 1).First, c.take(plain("app"), 1).First)
	require.Equal(c, child.First+1, c.take(plain("app/module"), 1).First)
}

func racersGetDistinctValues(c counter) {
	values := make([][]int64, racers)
	var group errgroup.Group
	for i := range values {
		group.Go(func() error {
			for n := range int64(25) {
				block, err := c.store.Take(c.Context(), plain("race"), 1+n%4)
				if err != nil {
					return err
				}
				for k := range block.Len {
					values[i] = append(values[i], block.First+k*block.Step)
				}
			}
			return nil
		})
	}
	require.NoError(c, group.Wait())
	all := slices.Sorted(slices.Values(slices.Concat(values...)))
	count := len(all)
	require.GreaterOrEqual(c, count, racers*25)
	require.Equal(c, count, len(slices.Compact(all)), "distinct values")
}

func stripeIsRecorded(c counter) {
	second := idgen.Series{Name: "striped", Step: 5, Offset: 2}
	c.take(second, 0)
	for _, other := range []idgen.Series{plain("striped"), {Name: "striped", Step: 5, Offset: 3}, {Name: "striped", Step: 6, Offset: 2}} {
		for n := range int64(2) {
			_, err := c.store.Take(c.Context(), other, n)
			require.ErrorIs(c, err, idgen.ErrMismatch)
		}
	}
	require.Equal(c, idgen.Block{First: 2, Step: 5, Len: 1}, c.take(second, 1))
	require.Equal(c, idgen.Block{First: 7, Step: 5, Len: 1}, c.take(second, 1))
}

func largeValuesAreExact(c counter) {
	// Beyond 2^53, a store that counts in floating point goes wrong.
	block := c.take(plain("large"), 1<<60+1)
	require.Equal(c, block.Len+1, c.take(plain("large"), 1).First)
	if rest, err := c.store.Take(c.Context(), plain("large"), math.MaxInt64); err == nil {
		require.LessOrEqual(c, rest.Len, math.MaxInt64-rest.First+1)
	} else {
		require.ErrorIs(c, err, idgen.ErrOverflow)
	}

	two := idgen.Series{Name: "two-values", Step: 1 << 62, Offset: 1}
	c.take(two, 1)
	require.EqualValues(c, 1<<62+1, c.take(two, 1).First)
	for range 2 {
		_, err := c.store.Take(c.Context(), two, 1)
		require.ErrorIs(c, err, idgen.ErrOverflow)
	}
}

func badArgumentsAreRefused(c counter) {
	for _, s := range []idgen.Series{plain(""), plain("a b"), plain("a/../b"), plain("/a"), plain("it's"), {Name: "a"}} {
		_, err := c.store.Take(c.Context(), s, 1)
		require.ErrorIs(c, err, idgen.ErrConfig, "%+v", s)
	}
	_, err := c.store.Take(c.Context(), plain("a"), -1)
	require.ErrorIs(c, err, idgen.ErrConfig)

	ctx, cancel := context.WithCancel(c.Context())
	cancel()
	_, err = c.store.Take(ctx, plain("a"), 1)
	require.ErrorIs(c, err, context.Canceled)
}
