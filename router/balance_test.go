// The race detector would make this count take a minute, so CI runs it apart.
//go:build !race

package router_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
	"github.com/snowshard/snowshard/router"
)

// The generator's openings are random. With these figures the limit is some
// five standard deviations away in every case.
const (
	balanceShards = 16
	balanceRows   = 256_000
	balanceLimit  = 1.05
)

// traffic is a way of drawing the IDs of one table's rows.
type traffic struct {
	name     string
	interval time.Duration // between draws
	// rows are drawn at a time, then others for other tables.
	rows, others int
	// batched draws with Fill instead of Next.
	batched bool
	// restart gives each draw a new generator.
	restart bool
}

func TestShardsAreEven(t *testing.T) {
	for _, tr := range []traffic{
		{name: "10 a second", interval: 100 * time.Millisecond, rows: 1},
		{name: "1000 a second", interval: time.Millisecond, rows: 1},
		{name: "ticks of 10 ms", interval: 10 * time.Millisecond, rows: 1},
		{name: "ticks of 16 ms", interval: 16 * time.Millisecond, rows: 1},
		{name: "ticks of 1 s", interval: time.Second, rows: 1},
		{name: "bursts of 1000", interval: time.Second, rows: 1000},
		{name: "batches of 1000", interval: time.Second, rows: 1000, batched: true},
		{name: "10 orders of 15 items a second", interval: 100 * time.Millisecond, rows: 1, others: 15},
		{name: "1000 orders of 15 items a second", interval: time.Millisecond, rows: 1, others: 15, batched: true},
		{name: "4000 orders of 15 items a second", interval: 250 * time.Microsecond, rows: 1, others: 15, batched: true},
		{name: "20,000 orders of 15 items a second", interval: 50 * time.Microsecond, rows: 1, others: 15, batched: true},
		{name: "100,000 orders of 15 items a second", interval: 10 * time.Microsecond, rows: 1, others: 15},
		{name: "one ID to a process", interval: 16 * time.Millisecond, rows: 1, restart: true},
	} {
		t.Run(tr.name, func(t *testing.T) {
			ids := tr.draw(t)
			strategies := []router.Strategy{router.ByID(balanceShards), router.ByTail(balanceShards)}
			// ByTimestamp keeps a millisecond's rows together, so it is even
			// only where a millisecond has few.
			if tr.rows == 1 && tr.interval >= time.Millisecond {
				strategies = append(strategies, router.ByTimestamp(balanceShards))
			}
			for _, strategy := range strategies {
				ratio := fullestToMean(t, strategy, tr.layout(), ids)
				t.Logf("%s: %.3f", strategy, ratio)
				assert.LessOrEqual(t, ratio, balanceLimit, "%s", strategy)
			}
		})
	}
}

func (tr traffic) layout() idgen.Layout {
	layout := idgen.DefaultLayout()
	if tr.restart {
		// Few slots keep 256,000 start-ups quick.
		layout.DatacenterBits, layout.WorkerBits = 0, 1
	}
	return layout
}

func (tr traffic) draw(t *testing.T) []idgen.ID {
	var elapsed atomic.Int64
	now := func() time.Time { return time.Unix(1_800_000_000, elapsed.Load()) }
	store := memstore.New(now)
	open := func() *idgen.Snowflake {
		g, err := idgen.NewSnowflake(t.Context(), store, idgen.WithClock(now), idgen.WithLayout(tr.layout()))
		require.NoError(t, err)
		return g
	}
	g := open()
	fill := func(ids []idgen.ID) (err error) {
		if tr.batched {
			return g.Fill(ids)
		}
		for i := 0; i < len(ids) && err == nil; i++ {
			ids[i], err = g.Next()
		}
		return err
	}
	ids, others := make([]idgen.ID, balanceRows), make([]idgen.ID, tr.others)
	for rows := range slices.Chunk(ids, tr.rows) {
		require.NoError(t, fill(rows))
		require.NoError(t, fill(others))
		elapsed.Add(int64(tr.interval))
		if tr.restart {
			require.NoError(t, g.Close())
			g = open()
		}
	}
	require.NoError(t, g.Close())
	return ids
}

func fullestToMean(t *testing.T, strategy router.Strategy, layout idgen.Layout, ids []idgen.ID) float64 {
	rule, err := router.NewRule("orders", strategy, router.IDLayout(layout))
	require.NoError(t, err)
	counts := make([]int, balanceShards)
	for _, id := range ids {
		shard, err := rule.Shard(id)
		if err != nil {
			t.Fatal(err)
		}
		counts[shard]++
	}
	return float64(slices.Max(counts)) * balanceShards / float64(len(ids))
}
