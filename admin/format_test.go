package admin_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// testdata/format1 is what moves leave in format 1: hits has been resharded by month, and
// a reshard of orders has died in its pause. Never rewrite it; add a folder for a new format.
func TestStoredMovesGoOn(t *testing.T) {
	s := newSite(t, testserver.SQLite)
	for n := range s.databases {
		script, err := os.ReadFile(fmt.Sprintf("testdata/format1/database%d.sql", n))
		require.NoError(t, err)
		s.exec(n, string(script))
	}
	byUser := router.ByKey("user_id", 2)
	rules := []idplugin.Option{idplugin.Shard(&Order{}, byUser), idplugin.Shard(&Hit{}, router.ByMonthOf("at", time.UTC))}
	_, err := s.tryStart(rules...)
	require.ErrorContains(t, err, "paused")

	var copied []int64
	_, err = s.Reshard(t.Context(), "orders", admin.Target{Strategy: byUser}, admin.Pace{Progress: func(phase string, done, _ int64) {
		if phase == "copy" {
			copied = append(copied, done)
		}
	}})
	require.NoError(t, err)
	require.Equal(t, []int64{6}, copied, "the cursor is at the end")
	db := s.start(rules...)
	require.Len(t, orders(db, s), 6)
	require.Len(t, hits(db, s), 3)
	s.requireSound("orders")
}
