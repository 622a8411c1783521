package bench

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	idplugin "github.com/snowshard/snowshard/plugin"
)

func open(b testing.TB, dialector gorm.Dialector, config gorm.Config, options []idplugin.Option) *side {
	config.Logger = logger.Discard
	db, err := gorm.Open(dialector, &config)
	require.NoError(b, err)
	pool, err := db.DB()
	require.NoError(b, err)
	b.Cleanup(func() { _ = pool.Close() })
	if options != nil {
		require.NoError(b, db.Use(idplugin.New(options...)))
	}
	return &side{db: db}
}

// compare times a baseline and ours in alternate turns of about 20 ms, long
// enough for each to pay for its own garbage. It reports our speed over the
// baseline's, as the median and the quartiles of the turns.
func compare(b *testing.B, baseline, ours func() error) {
	compareOn(b, 1, 20*time.Millisecond, baseline, ours)
}

func compareOn(b *testing.B, goroutines int, length time.Duration, baseline, ours func() error) {
	turn := func(run func() error) float64 {
		start, counts := time.Now(), make([]int, goroutines)
		var workers sync.WaitGroup
		for w := range counts {
			workers.Go(func() {
				for n := 0; n == 0 || n%4 != 0 && n > 16 || time.Since(start) < length; n++ {
					if err := run(); err != nil {
						b.Error(err)
						return
					}
					counts[w] = n + 1
				}
			})
		}
		workers.Wait()
		total := 0
		for _, n := range counts {
			total += n
		}
		return float64(time.Since(start).Nanoseconds()) / 1000 / float64(max(total, 1))
	}
	for range 3 { // fills the caches of both
		turn(baseline)
		turn(ours)
	}
	var theirs, mine, speeds []float64
	for b.Loop() {
		x, y := turn(baseline), turn(ours)
		theirs, mine, speeds = append(theirs, x), append(mine, y), append(speeds, x/y)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(quantile(theirs, 0.5), "baseline-µs")
	b.ReportMetric(quantile(mine, 0.5), "ours-µs")
	b.ReportMetric(quantile(speeds, 0.5), "speed")
	b.ReportMetric(quantile(speeds, 0.25), "speed-q1")
	b.ReportMetric(quantile(speeds, 0.75), "speed-q3")
	if goroutines == 1 && quantile(theirs, 0.5) < 2000 {
		allocations := func(run func() error) float64 { return testing.AllocsPerRun(20, func() { _ = run() }) }
		b.ReportMetric(allocations(ours)-allocations(baseline), "more-allocs")
	}
}

func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}
