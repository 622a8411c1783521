package router_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"slices"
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
	check("my orders", router.ByID(2))
	check("shop.orders", router.ByID(2))
	check(strings.Repeat("x", 61), router.ByID(11))
	check("t", router.ByID(-1))
	check("t", router.ByID(router.MaxShards+1))
	check("t", router.ByKey("", 2))
	check("t", nil)
	check("t", router.ByRange("k", 5, 5))
	check("t", router.ByKey("k", 3), router.KeyInID())
	check("t", router.ByKey("k", 256), router.KeyInID())
	check("t", router.ByID(2), router.KeyInID())
	check("t", router.ByDay(nil))
	check("t", router.ByMonth(time.Local))
	check("t", router.ByMonth(time.UTC), router.PaddedNames())
	check("t", router.ByID(2), router.Names(func(int) string { return "same" }))
	check("t", router.ByID(2), router.Placement(func(shard int) int { return shard }))
	check("t", router.ByID(2), router.Databases(0))
	check("t", router.ByTimestamp(2), router.IDLayout(idgen.Layout{}))
}

func locate(t *testing.T, value any, strategy router.Strategy, options ...router.Option) string {
	rule, err := router.NewRule("t", strategy, append(options, router.Databases(2))...)
	require.NoError(t, err)
	at, err := rule.Locate(value)
	require.NoError(t, err)
	return fmt.Sprint(at.Database, " ", at.Table)
}

func TestLayoutVectors(t *testing.T) {
	// The shards of "abc" and "abd" are from zlib's CRC-32.
	for value, want := range map[any]string{
		35: "1 t_03", "35": "1 t_03", "035": "1 t_03", "+35": "1 t_03", -16: "0 t_00", -1: "1 t_15", "abc": "0 t_02", "abd": "1 t_01",
	} {
		require.Equal(t, want, locate(t, value, router.ByKeyMod("k", 16), router.PaddedNames()), value)
	}
	require.Equal(t, "1 t_05", locate(t, 5, router.ByKeyMod("k", 10), router.PaddedNames()))
	require.Equal(t, "1 t_5", locate(t, 5, router.ByKeyMod("k", 9), router.PaddedNames()))

	for value, want := range map[any]string{-5: "0 t_0", 9: "0 t_0", 10: "1 t_1", 19: "1 t_1", 20: "0 t_2", uint64(1) << 63: "0 t_2"} {
		require.Equal(t, want, locate(t, value, router.ByRange("k", 10, 20)), value)
	}

	tokyo := time.FixedZone("Tokyo", 9*3600)
	newYear := time.Date(2027, 1, 1, 0, 0, 0, 0, tokyo)
	id := (newYear.UnixMilli() - 1288834974657) << 22
	require.Equal(t, "0 t_202701", locate(t, id, router.ByMonth(tokyo)))
	require.Equal(t, "1 t_202612", locate(t, id-1, router.ByMonth(tokyo)))
	require.Equal(t, "1 t_202612", locate(t, newYear, router.ByMonthOf("at", time.UTC)))
	require.Equal(t, "1 t_20270101", locate(t, &newYear, router.ByDayOf("at", tokyo)))
	require.Equal(t, "0 t_20261231", locate(t, id, router.ByDay(time.UTC)))

	daily, err := router.NewRule("t", router.ByDay(tokyo))
	require.NoError(t, err)
	require.Equal(t, "ByDay(Tokyo +09:00)", daily.String())
	require.EqualValues(t, id, daily.FirstID(newYear))
	require.Equal(t, []int{20280229, 20270101}, []int{daily.NextPeriod(20280228), daily.NextPeriod(20261231)})
}

// regions is a strategy of a program's own.
type regions struct{}

func (regions) String() string { return "regions v1" }
func (regions) Column() string { return "region" }
func (regions) Shards() int    { return 2 }
func (regions) Shard(k router.Key) (int, error) {
	return slices.Index([]string{"eu", "us"}, k.String()), nil
}

func ExampleStrategy() {
	rule, err := router.NewRule("orders", regions{}, router.Databases(2),
		router.Names(func(shard int) string { return []string{"orders_eu", "orders_us"}[shard] }),
		router.Placement(func(shard int) int { return 1 - shard }))
	if err != nil {
		panic(err)
	}
	fmt.Println(rule.Locate("us"))
	_, err = rule.Locate("mars")
	fmt.Println(err)
	// Output:
	// {1 0 orders_us} <nil>
	// router: value cannot be routed: regions v1 gave shard -1 of 2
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

func TestWindow(t *testing.T) {
	rule, err := router.NewRule("events", router.ByDay(time.UTC), router.Window(24*time.Hour, 0))
	require.NoError(t, err)
	for period, want := range map[int]bool{20261230: false, 20261231: true, 20270101: true, 20270102: false} {
		require.Equal(t, want, rule.InWindow(period, time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)), period)
	}
}
