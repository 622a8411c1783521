package idgen_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

// These values are stored formats: see docs/id-formats.md.
func TestLayoutFormat(t *testing.T) {
	l := idgen.DefaultLayout()
	require.Equal(t, "v1 epoch=1288834974657 timestamp=41 datacenter=5 worker=5 sequence=12 tail=7:free", l.String())

	const id = 510013025343<<22 | 3<<17 | 17<<12 | 2049
	require.EqualValues(t, 510013025343, l.Timestamp(id))
	require.Equal(t, idgen.Parts{Time: time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC), Datacenter: 3, Worker: 17, Sequence: 2049}, l.Decode(id))

	l.TimestampTail = true
	require.Equal(t, "v1 epoch=1288834974657 timestamp=41 datacenter=5 worker=5 sequence=12 tail=7:timestamp", l.String())
}

func TestLayoutLimits(t *testing.T) {
	for field, spoil := range map[string]func(*idgen.Layout){
		"Epoch":                     func(l *idgen.Layout) { l.Epoch = -1 },
		"TimestampBits":             func(l *idgen.Layout) { *l = idgen.Layout{} },
		"DatacenterBits":            func(l *idgen.Layout) { l.DatacenterBits = -1 },
		"WorkerBits":                func(l *idgen.Layout) { l.WorkerBits = 17 },
		"DatacenterBits+WorkerBits": func(l *idgen.Layout) { l.DatacenterBits, l.WorkerBits = 0, 0 },
		"SequenceBits":              func(l *idgen.Layout) { l.SequenceBits = -30 },
		"TailBits":                  func(l *idgen.Layout) { l.TailBits = 13 },
		"total width":               func(l *idgen.Layout) { l.TimestampBits = 42 },
	} {
		l := idgen.DefaultLayout()
		spoil(&l)
		_, err := idgen.Local(l)
		require.ErrorIs(t, err, idgen.ErrConfig)
		require.ErrorContains(t, err, field+" is")
		require.NotPanics(t, func() { l.Decode(1) })
	}
}

func TestAnyLayoutDecodes(t *testing.T) {
	now := time.Unix(1_800_000_000, 0).UTC()
	clock := func() time.Time { return now }
	rapid.Check(t, func(t *rapid.T) {
		l := idgen.Layout{
			DatacenterBits: rapid.IntRange(0, 5).Draw(t, "datacenter bits"),
			WorkerBits:     rapid.IntRange(1, 5).Draw(t, "worker bits"),
			SequenceBits:   rapid.IntRange(1, 24).Draw(t, "sequence bits"),
			TimestampTail:  rapid.Bool().Draw(t, "timestamp tail"),
		}
		l.TailBits = rapid.IntRange(0, l.SequenceBits).Draw(t, "tail bits")
		l.TimestampBits = rapid.IntRange(20, min(40, 63-l.DatacenterBits-l.WorkerBits-l.SequenceBits)).Draw(t, "timestamp bits")
		l.Epoch = now.UnixMilli() - rapid.Int64Range(1, 1<<l.TimestampBits-1000).Draw(t, "age")
		datacenter := rapid.IntRange(0, 1<<l.DatacenterBits-1).Draw(t, "datacenter")
		worker := rapid.IntRange(0, 1<<l.WorkerBits-1).Draw(t, "worker")

		g, err := idgen.NewSnowflake(background, memstore.New(clock),
			idgen.WithLayout(l), idgen.WithClock(clock), idgen.WithDatacenter(datacenter), idgen.WithWorker(worker))
		require.NoError(t, err)
		defer g.Close()
		ids := make([]idgen.ID, 100)
		require.NoError(t, g.Fill(ids))
		require.Equal(t, now, l.Decode(ids[0]).Time)
		var last idgen.ID
		for _, id := range ids {
			require.Greater(t, id, last)
			last = id
			p := l.Decode(id)
			require.Equal(t, [2]int{datacenter, worker}, [2]int{p.Datacenter, p.Worker})
			if l.TimestampTail {
				require.Equal(t, l.Timestamp(id)%(1<<l.TailBits), int64(id)%(1<<l.TailBits))
			}
		}
	})
}
