package idgen_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

func TestHealthTellsOfAClockStep(t *testing.T) {
	var offset atomic.Int64
	reports := make(chan idgen.Health, 100)
	g, err := idgen.NewSnowflake(t.Context(), memstore.New(time.Now), idgen.WithHealth(func(h idgen.Health) { reports <- h }),
		idgen.WithClock(func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }))
	require.NoError(t, err)
	defer g.Close()
	offset.Store(int64(-3 * time.Second))
	h := <-reports
	require.NoError(t, h.Err)
	require.Equal(t, -3*time.Second, h.ClockStep.Round(time.Second))
	require.Positive(t, h.Remaining)
}

func TestLayoutsReadBack(t *testing.T) {
	layout := idgen.DefaultLayout()
	layout.TimestampTail = true
	read, err := idgen.ParseLayout(layout.String())
	require.NoError(t, err)
	require.Equal(t, layout, read)
	_, err = idgen.ParseLayout(layout.String() + "s")
	require.ErrorIs(t, err, idgen.ErrConfig)
}
