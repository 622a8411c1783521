package bench

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

var mysqls = []testserver.Kind{testserver.MySQL, testserver.MariaDB}

// tuned is plain GORM at its fastest, with the DSN that goes with that.
var tuned = gorm.Config{SkipDefaultTransaction: true}

const interpolate = "&interpolateParams=true"

func with(database testserver.Database, settings string) gorm.Dialector {
	database.DSN += settings
	return database.Dialector()
}

// BenchmarkCoalescing has many goroutines create single rows.
func BenchmarkCoalescing(b *testing.B) {
	for _, kind := range mysqls {
		for _, load := range []struct{ goroutines, shards int }{{256, 16}, {64, 4}, {1, 4}} {
			b.Run(fmt.Sprintf("%s/%d into %d", kind, load.goroutines, load.shards), func(b *testing.B) {
				plain := open(b, with(testserver.NewDatabase(b, kind), interpolate), tuned, nil).db
				ours := open(b, with(testserver.NewDatabase(b, kind), interpolate), gorm.Config{},
					[]idplugin.Option{idplugin.Shard(&Order{}, router.ByID(load.shards)), idplugin.CoalesceInserts()}).db
				for _, db := range []*gorm.DB{plain, ours} {
					require.NoError(b, db.AutoMigrate(&Order{}))
					pool, err := db.DB()
					require.NoError(b, err)
					pool.SetMaxOpenConns(64)
					pool.SetMaxIdleConns(64)
				}
				create := func(db *gorm.DB) func() error {
					return func() error { return db.Create(&Order{UserID: 7, Status: "new", Amount: 100}).Error }
				}
				compareOn(b, load.goroutines, 200*time.Millisecond, create(plain), create(ours))
			})
		}
	}
}

// byHand is a program that routes for itself, over the same 16 tables as the plugin.
type byHand struct {
	db, ours *gorm.DB
	rule     *router.Rule
	ids      idgen.Generator
}

// eachDelay runs a benchmark on loopback, and with 1 ms added to each round trip.
func eachDelay(b *testing.B, run func(b *testing.B, database testserver.Database)) {
	for _, kind := range mysqls {
		b.Run(string(kind), func(b *testing.B) { run(b, testserver.NewDatabase(b, kind)) })
		b.Run(string(kind)+"+1ms", func(b *testing.B) {
			proxy := testserver.Shared(b, kind).Proxy(b)
			proxy.SetDelay(time.Millisecond)
			run(b, proxy.To(testserver.NewDatabase(b, kind)))
		})
	}
}

// Sale has an index on Amount, and none on Cost.
type Sale struct {
	ID     int64
	Status string `gorm:"size:10"`
	Amount int64  `gorm:"index"`
	Cost   int64
}

func newByHand(b *testing.B, database testserver.Database, settings string, options ...idplugin.Option) byHand {
	p := idplugin.New(append(options, idplugin.Shard(&Sale{}, router.ByID(16)))...)
	ours := open(b, with(database, settings), gorm.Config{}, nil).db
	require.NoError(b, ours.Use(p))
	b.Cleanup(func() { _ = p.Close() })
	require.NoError(b, ours.AutoMigrate(&Sale{}))
	p.Pools()[0].SetMaxIdleConns(8)
	return byHand{open(b, with(database, cmp.Or(settings, interpolate)), tuned, nil).db, ours, p.Rule("sales"), idgen.NewSequence(1)}
}

func sales(n, from int) []Sale {
	rows := make([]Sale, n)
	for i := range rows {
		rows[i] = Sale{Status: fmt.Sprint("status", (from+i)%5), Amount: int64((from + i) * 7919 % 1000003), Cost: int64((from + i) * 104729 % 999983)}
	}
	return rows
}

func (h byHand) create(rows []Sale) error {
	var groups [16][]Sale
	for _, row := range rows {
		id, _ := h.ids.Next()
		shard, _ := h.rule.Shard(id)
		row.ID = int64(id)
		groups[shard] = append(groups[shard], row)
	}
	return h.db.Transaction(func(tx *gorm.DB) (err error) {
		for shard := 0; shard < len(groups) && err == nil; shard++ {
			err = tx.Table(h.rule.At(shard).Table).Create(groups[shard]).Error
		}
		return err
	})
}

// BenchmarkBatch creates 1,000 rows over 16 tables. The loop always interpolates.
func BenchmarkBatch(b *testing.B) {
	for _, dsn := range [][2]string{{"default", ""}, {"interpolate", interpolate}, {"multi", interpolate + "&multiStatements=true"}} {
		b.Run(dsn[0], func(b *testing.B) {
			eachDelay(b, func(b *testing.B, database testserver.Database) {
				h := newByHand(b, database, dsn[1])
				compare(b, func() error { return h.create(sales(1000, 0)) }, func() error { return h.ours.Create(sales(1000, 0)).Error })
			})
		})
	}
}

// top asks each table for its first 20, and sorts those.
func (h byHand) top(column string, value func(Sale) int64) error {
	var all []Sale
	for shard := range 16 {
		var some []Sale
		if err := h.db.Table(h.rule.At(shard).Table).Order(column + " DESC").Limit(20).Find(&some).Error; err != nil {
			return err
		}
		all = append(all, some...)
	}
	slices.SortFunc(all, func(a, b Sale) int { return cmp.Compare(value(b), value(a)) })
	return nil
}

func (h byHand) find(ids []int64) error {
	var groups [16][]int64
	for _, id := range ids {
		shard, _ := h.rule.Shard(id)
		groups[shard] = append(groups[shard], id)
	}
	for shard, own := range groups {
		if own == nil {
			continue
		}
		if err := h.db.Table(h.rule.At(shard).Table).Find(&[]Sale{}, own).Error; err != nil {
			return err
		}
	}
	return nil
}

type total struct {
	Status string
	N, Sum int64
}

const totals = "status, count(*) AS n, sum(cost) AS sum"

func (h byHand) group() error {
	sums := map[string]total{}
	for shard := range 16 {
		var some []total
		if err := h.db.Table(h.rule.At(shard).Table).Select(totals).Group("status").Scan(&some).Error; err != nil {
			return err
		}
		for _, t := range some {
			sums[t.Status] = total{t.Status, sums[t.Status].N + t.N, sums[t.Status].Sum + t.Sum}
		}
	}
	return nil
}

// BenchmarkFanOut reads 16 tables, which hold 160,000 rows.
func BenchmarkFanOut(b *testing.B) {
	eachDelay(b, func(b *testing.B, database testserver.Database) {
		h, parallel := newByHand(b, database, ""), newByHand(b, database, "", idplugin.WithParallelReads(2)).ours
		var ids []int64
		for from := 0; from < 160_000; from += 10_000 {
			rows := sales(10_000, from)
			require.NoError(b, h.ours.Create(&rows).Error)
			for _, row := range rows {
				ids = append(ids, row.ID)
			}
		}
		require.NoError(b, h.ours.Exec("ANALYZE TABLE sales").Error)
		next := 0
		hundred := func() []int64 { // another set each time
			next = (next + 101) % (len(ids) - 100)
			return ids[next : next+100]
		}
		top := func(db *gorm.DB, column string) func() error {
			return func() error { return db.Order(column + " DESC").Limit(20).Find(&[]Sale{}).Error }
		}
		b.Run("indexed top", func(b *testing.B) {
			compare(b, func() error { return h.top("amount", func(s Sale) int64 { return s.Amount }) }, top(h.ours, "amount"))
		})
		b.Run("100 IDs", func(b *testing.B) {
			compare(b, func() error { return h.find(hundred()) }, func() error { return h.ours.Find(&[]Sale{}, hundred()).Error })
		})
		for name, db := range map[string]*gorm.DB{"default": h.ours, "parallel": parallel} {
			b.Run("unindexed top/"+name, func(b *testing.B) {
				compare(b, func() error { return h.top("cost", func(s Sale) int64 { return s.Cost }) }, top(db, "cost"))
			})
			b.Run("group/"+name, func(b *testing.B) {
				compare(b, h.group, func() error { return db.Model(&Sale{}).Select(totals).Group("status").Scan(&[]total{}).Error })
			})
		}
	})
}
