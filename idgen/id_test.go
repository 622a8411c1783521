package idgen_test

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
)

func TestIDInJSON(t *testing.T) {
	const id = idgen.ID(1<<62 + 1)
	out, err := json.Marshal(map[idgen.ID][]idgen.ID{id: {id, -1}})
	require.NoError(t, err)
	require.Equal(t, `{"4611686018427387905":["4611686018427387905","-1"]}`, string(out))

	var keyed map[idgen.ID][]idgen.ID
	require.NoError(t, json.Unmarshal(out, &keyed))
	require.Equal(t, map[idgen.ID][]idgen.ID{id: {id, -1}}, keyed)

	var ids []idgen.ID
	require.NoError(t, json.Unmarshal([]byte(`[4611686018427387905, null]`), &ids))
	require.Equal(t, []idgen.ID{id, 0}, ids)

	for _, bad := range []string{`""`, `"x"`, `1.5`, `4.6e18`, `9223372036854775808`, `true`, `[1]`} {
		require.ErrorIs(t, json.Unmarshal([]byte(bad), new(idgen.ID)), idgen.ErrInvalidID, bad)
	}
}

// GORM models often carry the tag already, from their time as int64.
func TestIDWithStringTag(t *testing.T) {
	type row struct {
		ID idgen.ID `json:"id,string"`
	}
	out, err := json.Marshal(row{42})
	require.NoError(t, err)
	require.JSONEq(t, `{"id":"42"}`, string(out))
	var back row
	require.NoError(t, json.Unmarshal(out, &back))
	require.EqualValues(t, 42, back.ID)
}

func TestIDInSQL(t *testing.T) {
	value, err := idgen.ID(42).Value()
	require.NoError(t, err)
	require.Equal(t, int64(42), value)

	id := idgen.ID(7)
	require.NoError(t, id.Scan(nil))
	require.Zero(t, id)
	for _, src := range []any{int64(42e6), uint64(42e6), int32(42e6), "42000000", []byte("42000000"), 42e6, idgen.ID(42e6)} {
		id = 0
		require.NoError(t, id.Scan(src), "%T", src)
		require.EqualValues(t, 42e6, id)
	}
	for _, src := range []any{uint64(math.MaxUint64), "x", 1.5, float64(1 << 60), math.NaN(), true} {
		require.ErrorIs(t, id.Scan(src), idgen.ErrInvalidID, "%v", src)
	}
}

func TestSequence(t *testing.T) {
	s := idgen.NewSequence(10)
	require.EqualValues(t, 10, next(t, s))
	require.Equal(t, []idgen.ID{11, 12}, fill(t, s, 2))
	hammer(t, s)

	s = idgen.NewSequence(math.MaxInt64)
	require.ErrorIs(t, s.Fill(make([]idgen.ID, 2)), idgen.ErrOverflow)
	require.EqualValues(t, math.MaxInt64, next(t, s))
	require.ErrorIs(t, nextErr(s), idgen.ErrOverflow)
}
