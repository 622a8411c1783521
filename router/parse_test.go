package router_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/router"
)

func TestStrategiesReadBack(t *testing.T) {
	zone := time.FixedZone("", -5*3600)
	for _, s := range []router.Strategy{
		router.ByID(16), router.ByTimestamp(3), router.ByTimestampMod(3), router.ByTail(1), router.ByKey("k", 2), router.ByKeyMod("k", 2),
		router.ByRange("k"), router.ByRange("k", 5), router.ByRange("k", -5, 9),
		router.ByDay(time.UTC), router.ByMonth(zone), router.ByDayOf("k", zone), router.ByMonthOf("k", time.UTC),
	} {
		read, err := router.ParseStrategy(s.String(), s.Column())
		require.NoError(t, err)
		require.Equal(t, [2]string{s.String(), s.Column()}, [2]string{read.String(), read.Column()})
	}
	typed, err := router.ParseStrategy("bymonth( Asia/Tokyo )", "")
	require.NoError(t, err)
	require.Equal(t, "ByMonth(Asia/Tokyo +09:00)", typed.String())
	for _, text := range []string{"", "ByKey", "ByKey(2", "ByKey(2 3)", "ByKey(x)", "ByID(2)", "Mine(2)", "ByDayOf(Mars)", "ByDayOf()"} {
		_, err := router.ParseStrategy(text, "k")
		require.ErrorIs(t, err, router.ErrRule, text)
	}
}
