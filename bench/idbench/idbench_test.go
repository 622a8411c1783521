package idbench

import (
	"fmt"
	"sync"
	"testing"

	"github.com/bwmarrin/snowflake"
	"github.com/google/uuid"
	"github.com/rs/xid"
	"github.com/sony/sonyflake/v2"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

// draw makes n IDs. Each contender has its own loop, so that no indirect call
// is counted against one ID.
type draw func(n int) error

type contender struct {
	name string
	open func(b *testing.B) draw
}

// leased returns the default layout with worker bits traded for sequence bits.
func leased(b *testing.B, sequenceBits int) *idgen.Snowflake {
	layout := idgen.DefaultLayout()
	layout.DatacenterBits, layout.WorkerBits, layout.SequenceBits = 0, 22-sequenceBits, sequenceBits
	g, err := idgen.NewSnowflake(b.Context(), memstore.New(nil), idgen.WithLayout(layout))
	require.NoError(b, err)
	b.Cleanup(func() { _ = g.Close() })
	return g
}

func next(name string, sequenceBits int) contender {
	return contender{name, func(b *testing.B) draw {
		g := leased(b, sequenceBits)
		return func(n int) (err error) {
			for ; n > 0 && err == nil; n-- {
				_, err = g.Next()
			}
			return err
		}
	}}
}

var fill = contender{"Fill", func(b *testing.B) draw {
	g := leased(b, 12)
	return func(n int) (err error) {
		ids := make([]idgen.ID, 1000)
		for ; n > 0 && err == nil; n -= len(ids) {
			err = g.Fill(ids[:min(n, len(ids))])
		}
		return err
	}
}}

var segments = contender{"Segments", func(b *testing.B) draw {
	g, err := idgen.NewSegments(b.Context(), memstore.New(nil), "bench")
	require.NoError(b, err)
	b.Cleanup(func() { _ = g.Close() })
	return func(n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			_, err = g.Next()
		}
		return err
	}
}}

func bwmarrin(sequenceBits uint8) contender {
	return contender{"bwmarrin", func(b *testing.B) draw {
		snowflake.NodeBits, snowflake.StepBits = 22-sequenceBits, sequenceBits
		node, err := snowflake.NewNode(1)
		require.NoError(b, err)
		return func(n int) error {
			for range n {
				node.Generate()
			}
			return nil
		}
	}}
}

func sony(sequenceBits int) contender {
	return contender{"sonyflake", func(b *testing.B) draw {
		g, err := sonyflake.New(sonyflake.Settings{
			BitsSequence: sequenceBits, BitsMachineID: 24 - sequenceBits, MachineID: func() (int, error) { return 1, nil },
		})
		require.NoError(b, err)
		return func(n int) (err error) {
			for ; n > 0 && err == nil; n-- {
				_, err = g.NextID()
			}
			return err
		}
	}}
}

var xids = contender{"xid", func(*testing.B) draw {
	return func(n int) error {
		for range n {
			xid.New()
		}
		return nil
	}
}}

func uuids(name string, generate func() (uuid.UUID, error)) contender {
	return contender{name, func(*testing.B) draw {
		return func(n int) (err error) {
			for ; n > 0 && err == nil; n-- {
				_, err = generate()
			}
			return err
		}
	}}
}

// compare runs measure for each contender at 1, 2 and 64 goroutines.
func compare(b *testing.B, measure func(b *testing.B, c contender, goroutines int), contenders ...contender) {
	for _, goroutines := range []int{1, 2, 64} {
		for _, c := range contenders {
			b.Run(fmt.Sprintf("goroutines=%d/lib=%s", goroutines, c.name), func(b *testing.B) { measure(b, c, goroutines) })
		}
	}
}

// spread shares n IDs among goroutines.
func spread(b *testing.B, d draw, n, goroutines int) {
	var wg sync.WaitGroup
	for i := range goroutines {
		wg.Go(func() {
			if err := d((n + i) / goroutines); err != nil {
				b.Error(err)
			}
		})
	}
	wg.Wait()
}

// BenchmarkOne is the cost of one ID. The snowflakes get sequences so wide that
// none waits for its clock.
func BenchmarkOne(b *testing.B) {
	compare(b, func(b *testing.B, c contender, goroutines int) {
		d := c.open(b)
		b.ReportAllocs()
		b.ResetTimer()
		spread(b, d, b.N, goroutines)
	}, bwmarrin(20), next("Next", 20), segments, sony(22), xids, uuids("UUIDv4", uuid.NewRandom), uuids("UUIDv7", uuid.NewV7))
}

// BenchmarkBurst is a million IDs from a rested generator with 12 sequence bits.
func BenchmarkBurst(b *testing.B) {
	compare(b, func(b *testing.B, c contender, goroutines int) {
		for range b.N {
			b.StopTimer()
			d := c.open(b)
			b.StartTimer()
			spread(b, d, 1_000_000, goroutines)
		}
	}, bwmarrin(12), next("Next", 12), fill)
}

// BenchmarkSustained is the rate once there is no more time to borrow.
func BenchmarkSustained(b *testing.B) {
	for _, c := range []struct {
		contender
		warmUp int
	}{
		{bwmarrin(12), 4096},
		{next("Next", 12), 6_000_000},
		{next("Next14", 14), 60_000_000},
		{sony(8), 256},
	} {
		b.Run("lib="+c.name, func(b *testing.B) {
			d := c.open(b)
			require.NoError(b, d(c.warmUp))
			n := 0
			for b.Loop() {
				if err := d(256); err != nil {
					b.Fatal(err)
				}
				n += 256
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "IDs/s")
		})
	}
}
