package idgen_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

func strs(t *testing.T, g idgen.StringGenerator, n int) []string {
	t.Helper()
	out := make([]string, n)
	for i := range out {
		var err error
		out[i], err = g.NextString()
		require.NoError(t, err)
	}
	return out
}

func TestSerialAcrossMidnight(t *testing.T) {
	for restart, want := range map[bool][]string{
		false: {"20270102000000000001", "20270103000000000002", "20270102000000000003"},
		true:  {"20270102000000000001", "20270103000000000001", "20270102000000000002"},
	} {
		midnight := time.Date(2027, 1, 2, 16, 0, 0, 0, time.UTC)
		var now time.Time
		format := idgen.SerialFormat{Zone: time.FixedZone("east", 8*3600), Restart: restart, Now: func() time.Time { return now }}
		store := memstore.New(nil)
		s, err := idgen.NewSerial(t.Context(), store, "shop/order", format)
		require.NoError(t, err)
		var got []string
		for _, now = range []time.Time{midnight.Add(-1), midnight, midnight.Add(-1)} { // the clock steps back
			got = append(got, strs(t, s, 1)...)
		}
		require.Equal(t, want, got)

		// The counters' names are a stored format.
		name := map[bool]string{false: "shop/order", true: "shop/order.20270102"}[restart]
		block, err := store.Take(t.Context(), idgen.Series{Name: name, Step: 1, Offset: 1}, 1)
		require.NoError(t, err)
		require.Greater(t, block.First, int64(2))
		mode := idgen.Series{Name: "shop/order.serial-mode", Step: 2, Offset: map[bool]int64{false: 2, true: 1}[restart]}
		_, err = store.Take(t.Context(), mode, 0)
		require.ErrorIs(t, err, idgen.ErrMismatch)

		format.Restart = !restart
		_, err = idgen.NewSerial(t.Context(), store, "shop/order", format)
		require.ErrorIs(t, err, idgen.ErrMismatch)
	}
}

func TestSerialOverflow(t *testing.T) {
	s, err := idgen.NewSerial(t.Context(), memstore.New(nil), "order", idgen.SerialFormat{Zone: time.UTC, Digits: 1})
	require.NoError(t, err)
	require.Regexp(t, `^\d{8}9$`, strs(t, s, 9)[8])
	_, err = s.NextString()
	require.ErrorIs(t, err, idgen.ErrOverflow)
}

func TestBadSerialFormats(t *testing.T) {
	for _, format := range []idgen.SerialFormat{
		{},
		{Zone: time.UTC, Digits: 19},
		{Zone: time.UTC, Digits: -1},
		{Zone: time.UTC, Restart: true, Date: "Jan_2"},
		{Zone: time.UTC, Date: "yyyyMMdd"},
	} {
		_, err := idgen.NewSerial(t.Context(), memstore.New(nil), "order", format)
		require.ErrorIs(t, err, idgen.ErrConfig, "%+v", format)
	}
}

func TestUUIDs(t *testing.T) {
	for version, g := range map[uuid.Version]idgen.StringGenerator{4: idgen.UUIDv4(), 7: idgen.UUIDv7()} {
		ids := strs(t, g, 1000)
		require.Equal(t, version, uuid.MustParse(ids[0]).Version())
		require.Equal(t, version == 7, slices.IsSorted(ids))
		slices.Sort(ids)
		require.Len(t, slices.Compact(ids), 1000)
	}
}

func TestObjectIDs(t *testing.T) {
	require.Same(t, idgen.ObjectIDs(), idgen.ObjectIDs())
	require.Regexp(t, `^[0-9a-f]{24}$`, strs(t, idgen.ObjectIDs(), 1)[0])

	now := time.Unix(0xf1020304, 0) // past 2038: the seconds are unsigned
	clock := func() time.Time { return now }
	g := idgen.NewObjectIDs(clock, 0xfffffd)
	ids := strs(t, g, 3)
	now = now.Add(-time.Hour)
	ids = append(ids, strs(t, g, 1)...)
	now = now.Add(time.Hour + 5*time.Second)
	ids = append(ids, strs(t, g, 1)...)

	p := ids[0][8:18]
	require.Equal(t, []string{
		"f1020304" + p + "fffffe", "f1020304" + p + "ffffff",
		"f1020305" + p + "000000", "f1020305" + p + "000001", "f1020309" + p + "000002",
	}, ids)
	require.NotEqual(t, p, strs(t, idgen.NewObjectIDs(clock, 0), 1)[0][8:18])
}
