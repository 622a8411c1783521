package querytest

import (
	"flag"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

var streamed = flag.Int("rows", 40_000, "rows to stream, in thousands whole")

// watchHeap returns a function that gives the most that the heap has grown by, garbage included.
func watchHeap() (peak func() float64) {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	runtime.GC()
	base, stop, most := heap(), make(chan struct{}), make(chan uint64)
	go func() {
		for top := base; ; {
			select {
			case <-time.After(10 * time.Millisecond):
				top = max(top, heap())
			case <-stop:
				most <- top
				return
			}
		}
	}()
	return func() float64 {
		close(stop)
		return float64(<-most-base) / 1e6
	}
}

func TestOrderedRowsStream(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		db, p := difftest.Mode{Kind: kind, Databases: 2}.Use(t, idplugin.Shard("lines", router.ByTail(8)))
		require.NoError(t, db.Exec("CREATE TABLE "+db.Statement.Quote("lines")+" (id bigint PRIMARY KEY, n bigint, label varchar(40))").Error)
		n := *streamed
		for _, at := range p.Rule("lines").Locations() {
			// n runs against id, and the labels have one length, so both sort alike.
			_, err := p.Pools()[at.Database].Exec(fmt.Sprintf(`INSERT INTO %s WITH RECURSIVE r (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i < 999),
				ids (id) AS (SELECT (a.i * 1000 + b.i) * 8 + %d FROM r a, r b WHERE a.i <= %d)
				SELECT id, %d - id, concat('label ', 100000000 + %[4]d - id) FROM ids WHERE id < %[4]d`, at.Table, at.Shard, n/8000, n))
			require.NoError(t, err)
		}

		for _, order := range []string{"n", "label"} {
			peak, start := watchHeap(), time.Now()
			rows, err := db.Table("lines").Order(order).Rows()
			require.NoError(t, err)
			next := n - 1
			for ; rows.Next(); next-- {
				var id, value int
				var label string
				if err := rows.Scan(&id, &value, &label); err != nil || id != next {
					t.Fatalf("row %d where %d was due: %v", id, next, err)
				}
			}
			require.NoError(t, rows.Err())
			require.Equal(t, -1, next)
			streaming, took := peak(), time.Since(start)

			peak = watchHeap()
			require.Equal(t, []int64{int64(n/2 - 1), int64(n/2 - 2)}, integers(t, db.Table("lines").Select("id").Order(order).Offset(n/2).Limit(2)))
			skipping := peak()
			t.Logf("by %s: %d rows in %s and %.1f MB; an OFFSET of %d in %.1f MB", order, n, took.Round(10*time.Millisecond), streaming, n/2, skipping)
			require.Less(t, max(streaming, skipping), 64.0)
		}
	})
}
