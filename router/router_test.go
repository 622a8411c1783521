package router_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/router"
)

// These vectors are a stored format: a change strands users' rows. The hashes
// are those of `printf %s BYTES | xxhsum -H1`.
func TestHashVectors(t *testing.T) {
	type own int8
	id := uuid.MustParse("12345678-9012-3456-7890-123456789012")
	for _, v := range []struct {
		bytes  string
		hash   uint64
		values []any
	}{
		{"0", 0x633457081244afec, []any{0, "0", 0.0}},
		{"42", 0x6de6f5d076d742b9, []any{
			42, int32(42), uint8(42), uint64(42), own(42), new(42), new(new(uint(42))), idgen.ID(42), 42.0, -42,
			"42", "-42", "42  ", "４２", []byte("42"), sql.NullInt64{Int64: 42, Valid: true}, &sql.NullString{String: "42", Valid: true},
		}},
		{"1234567890123456789", 0xd7c9461296b929d0, []any{int64(1234567890123456789), "1234567890123456789"}},
		{"9223372036854775808", 0x3f4a8fcea23d52a3, []any{int64(math.MinInt64), uint64(1) << 63}},
		{"18446744073709551615", 0x8d1f8f6d8dfa7c47, []any{uint64(math.MaxUint64), "18446744073709551615"}},
		{"bbxi", 0x4ecc2e9b6c79dc9b, []any{"Bob@x.io", "bob@x.io ", "BÖB@X.IO"}},
		{"usr12", 0x4189d3bfb5e74178, []any{"user12", "User-12"}},
		{"12345678901234567890123456789012", 0x40fd1aa52d98274c, []any{id, &id, [16]byte(id), id.String(), "{" + id.String() + "}"}},
		{"", 0xef46db3751d8e999, []any{"", " ", []byte{}}},
	} {
		for _, value := range v.values {
			k, err := router.KeyOf(value)
			require.NoError(t, err)
			require.Equal(t, v.hash, k.Hash(), "%T %v should hash as %q", value, value, v.bytes)
		}
	}
}

func TestStrategyVectors(t *testing.T) {
	const id, timestamp, hashOfID, hashOfTimestamp = 1234567890123456789, 294343922167, 0xd7c9461296b929d0, 0xd026f45e0e1c9e5d
	for _, n := range []uint64{1, 7, 16, 1000} {
		for strategy, want := range map[router.Strategy]uint64{
			router.ByID(int(n)):             hashOfID % n,
			router.ByKey("user_id", int(n)): hashOfID % n,
			router.ByTimestamp(int(n)):      hashOfTimestamp % n,
			router.ByTimestampMod(int(n)):   timestamp % n,
			router.ByTail(int(n)):           id % n,
		} {
			rule, err := router.NewRule("t", strategy, router.Databases(3))
			require.NoError(t, err)
			for _, value := range []any{int64(id), "1234567890123456789"} {
				at, err := rule.Locate(value)
				require.NoError(t, err)
				require.Equal(t, router.Location{Shard: int(want), Database: int(want % 3), Table: fmt.Sprint("t_", want)}, at, strategy)
			}
		}
	}

	tail, err := router.NewRule("t", router.ByTail(10))
	require.NoError(t, err)
	shard, err := tail.Shard(-1)
	require.NoError(t, err)
	require.Equal(t, 5, shard, "a negative ID is read as unsigned: 2^64 - 1")

	layout := idgen.DefaultLayout()
	layout.DatacenterBits = 0
	narrow, err := router.NewRule("t", router.ByTimestampMod(1000), router.IDLayout(layout))
	require.NoError(t, err)
	shard, err = narrow.Shard(int64(123) << 17)
	require.NoError(t, err)
	require.Equal(t, 123, shard)
}

type loop struct{}

func (l loop) Value() (driver.Value, error) { return l, nil }

func TestValuesWithoutAShard(t *testing.T) {
	byKey, err := router.NewRule("t", router.ByKey("k", 4))
	require.NoError(t, err)
	for _, null := range []any{nil, (*int)(nil), (*uuid.UUID)(nil), sql.NullInt64{}, []byte(nil)} {
		_, err := byKey.Locate(null)
		require.ErrorIs(t, err, router.ErrNullKey)
	}
	for _, value := range []any{1.5, 1e18, math.NaN(), true, time.Now(), []int{1}, loop{}, "𝐁"} {
		_, err := byKey.Locate(value)
		require.ErrorIs(t, err, router.ErrKey, "%#v", value)
		require.NotErrorIs(t, err, router.ErrNullKey)
	}
	byTail, err := router.NewRule("t", router.ByTail(4))
	require.NoError(t, err)
	for _, value := range []string{"abc", "042", "+42", "1e3", "-"} {
		_, err := byTail.Locate(value)
		require.ErrorIs(t, err, router.ErrKey, value)
	}
}

func TestInvalidRules(t *testing.T) {
	check := func(table string, strategy router.Strategy, options ...router.Option) {
		_, err := router.NewRule(table, strategy, options...)
		require.ErrorIs(t, err, router.ErrRule)
	}
	check("", router.ByID(2))
	check("shop.orders", router.ByID(2))
	check(strings.Repeat("x", 61), router.ByID(11))
	check("t", router.ByID(-1))
	check("t", router.ByID(router.MaxShards+1))
	check("t", router.ByKey("", 2))
	check("t", router.ByID(2), router.Databases(0))
	check("t", router.ByTimestamp(2), router.IDLayout(idgen.Layout{}))
}

func Example() {
	rule, err := router.NewRule("orders", router.ByKey("user_id", 16), router.Databases(2))
	if err != nil {
		panic(err)
	}
	for _, user := range []any{42, "42", 1} {
		at, err := rule.Locate(user)
		fmt.Println(at.Database, at.Table, err)
	}
	// Output:
	// 1 orders_9 <nil>
	// 1 orders_9 <nil>
	// 0 orders_4 <nil>
}
