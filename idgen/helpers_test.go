package idgen_test

import (
	"context"
	"errors"
	"flag"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // a default: the command line is read later
	goleak.VerifyTestMain(m)
}

// bubble runs a test in simulated time, which starts after the default epoch.
func bubble(t *testing.T, test func(t *testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)))
		test(t)
	})
}

var errDown = errors.New("connection refused")

// flaky is a memory store that can refuse calls or leave them hanging.
type flaky struct {
	*memstore.Store
	down, frozen atomic.Bool
	calls        atomic.Int64
}

func newFlaky() *flaky { return &flaky{Store: memstore.New(nil)} }

func (f *flaky) reach(ctx context.Context) error {
	f.calls.Add(1)
	if f.frozen.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if f.down.Load() {
		return errDown
	}
	return nil
}

// Bind is the first call of every start and renewal.
func (f *flaky) Bind(ctx context.Context, layout string) (idgen.Binding, error) {
	if err := f.reach(ctx); err != nil {
		return idgen.Binding{}, err
	}
	return f.Store.Bind(ctx, layout)
}

func (f *flaky) Take(ctx context.Context, s idgen.Series, n int64) (idgen.Block, error) {
	if err := f.reach(ctx); err != nil {
		return idgen.Block{}, err
	}
	return f.Store.Take(ctx, s, n)
}

// skewed is a clock that is off by an adjustable amount.
type skewed struct{ by atomic.Int64 }

func (s *skewed) now() time.Time      { return time.Now().Add(time.Duration(s.by.Load())) }
func (s *skewed) set(d time.Duration) { s.by.Store(int64(d)) }

func snowflake(t *testing.T, store idgen.LeaseStore, opts ...idgen.Option) *idgen.Snowflake {
	t.Helper()
	g, err := idgen.NewSnowflake(t.Context(), store, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func next(t *testing.T, g idgen.Generator) idgen.ID {
	t.Helper()
	id, err := g.Next()
	require.NoError(t, err)
	return id
}

func fill(t *testing.T, g idgen.Generator, n int) []idgen.ID {
	t.Helper()
	ids := make([]idgen.ID, n)
	require.NoError(t, g.Fill(ids))
	return ids
}

func nextErr(g idgen.Generator) error {
	_, err := g.Next()
	return err
}

func requireIncreasing(t *testing.T, ids []idgen.ID) {
	t.Helper()
	for i := 1; i < len(ids); i++ {
		if ids[i] <= ids[i-1] {
			t.Fatalf("ID %d of %d is %d, after %d", i, len(ids), ids[i], ids[i-1])
		}
	}
}

// hammer draws from eight goroutines, by Next and Fill, and checks that no ID repeats.
func hammer(t *testing.T, g idgen.Generator) {
	t.Helper()
	drawn := make([][]idgen.ID, 8)
	var wg sync.WaitGroup
	for i := range drawn {
		wg.Go(func() {
			for n := range 2000 {
				ids := make([]idgen.ID, n%7)
				id, err := g.Next()
				if !assert.NoError(t, errors.Join(err, g.Fill(ids))) {
					return
				}
				drawn[i] = append(append(drawn[i], id), ids...)
			}
		})
	}
	wg.Wait()
	requireIncreasing(t, slices.Sorted(slices.Values(slices.Concat(drawn...))))
}
