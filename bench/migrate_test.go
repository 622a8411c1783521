package bench

import (
	"cmp"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// BenchmarkShards migrates and uses many shards in two databases of one server.
func BenchmarkShards(b *testing.B) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB, testserver.Postgres, testserver.SQLite} {
		for _, shards := range []int{100, 1024} {
			b.Run(fmt.Sprint(kind, "/", shards), func(b *testing.B) {
				for b.Loop() {
					manyShards(b, kind, shards)
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func manyShards(b *testing.B, kind testserver.Kind, shards int) {
	first, second := testserver.NewDatabase(b, kind), testserver.NewDatabase(b, kind)
	var db *gorm.DB
	start := func() error {
		db = open(b, first.Dialector(), gorm.Config{}, []idplugin.Option{
			difftest.Choice(kind), idplugin.WithDatabases(second.Dialector()), idplugin.Shard(&Order{}, router.ByID(shards)),
		}).db
		return nil
	}
	timed := func(metric string, times int, run func() error) {
		began := time.Now()
		for range times {
			require.NoError(b, run())
		}
		b.ReportMetric(time.Since(began).Seconds()*1000/float64(times), metric+"-ms")
	}
	migrate := func() error { return db.AutoMigrate(&Order{}) }

	require.NoError(b, start())
	timed("create", 1, migrate)
	timed("again", 1, migrate)
	before := heap()
	timed("start", 1, start)
	timed("write+read", 2000, func() error {
		var order Order
		return cmp.Or(db.Create(&order).Error, db.First(&order).Error)
	})
	timed("read-all", 5, func() error { return db.Find(&[]Order{}, "user_id = ?", 1).Error })
	b.ReportMetric(float64(heap()-before)/(1<<20), "heap-MB")
}

func heap() int64 {
	var stats runtime.MemStats
	for range 3 { // caches are freed by cleanups, which take a further cycle
		runtime.GC()
		time.Sleep(50 * time.Millisecond)
	}
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
