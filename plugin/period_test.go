package idplugin_test

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

type Log struct {
	ID        int64
	Level     int64 `gorm:"index;check:level >= 0"`
	CreatedAt time.Time
}

var tokyo = time.FixedZone("Tokyo", 9*3600)

// clock is set by the test, and moves on by a millisecond at each reading.
type clock struct{ millis atomic.Int64 }

func (c *clock) now() time.Time  { return time.UnixMilli(c.millis.Add(1)).UTC() }
func (c *clock) set(t time.Time) { c.millis.Store(t.UnixMilli()) }

// calendar starts programs that share a clock and a lease store.
type calendar struct {
	cluster
	clock
	leases idgen.LeaseStore
}

func newCalendar(t *testing.T, mode Mode, start time.Time) *calendar {
	c := &calendar{cluster: newCluster(t, mode)}
	c.set(start)
	c.leases = memstore.New(c.now)
	return c
}

func (c *calendar) program(t *testing.T, strategy router.Strategy) (*gorm.DB, *idplugin.Plugin) {
	g, err := idgen.NewSnowflake(t.Context(), c.leases, idgen.WithClock(c.now))
	require.NoError(t, err)
	t.Cleanup(func() { _ = g.Close() })
	db := Mode{}.Open(t, c.cluster[0])
	db.NowFunc = c.now
	p, err := c.use(t, db, idplugin.WithGenerator(g), idplugin.Shard(&Log{}, strategy))
	require.NoError(t, err)
	return db, p
}

func periods(t *testing.T, p *idplugin.Plugin) (names []string) {
	shards, err := p.Shards(t.Context(), "logs")
	require.NoError(t, err)
	for _, at := range shards {
		names = append(names, at.Table)
	}
	return names
}

func TestWritingOverMonthEndsAndNewYear(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		december, january := time.Date(2026, 12, 1, 0, 0, 0, 0, tokyo), time.Date(2027, 1, 1, 0, 0, 0, 0, tokyo)
		c := newCalendar(t, mode, december.AddDate(0, 0, -10))
		writer, p := c.program(t, router.ByMonth(tokyo))
		reader, _ := c.program(t, router.ByMonth(tokyo))
		require.NoError(t, writer.AutoMigrate(&Log{}))
		require.Equal(t, []string{"logs_202611"}, periods(t, p))
		require.Zero(t, reader.Find(&[]Log{}).RowsAffected)

		inMonth := map[time.Month]int64{}
		for _, end := range []time.Time{december, january} {
			for c.set(end.Add(-30 * time.Millisecond)); c.now().Before(end.Add(30 * time.Millisecond)); {
				var log Log
				require.NoError(t, writer.Create(&log).Error)
				require.NoError(t, writer.First(&log).Error)
				require.True(t, log.CreatedAt.Equal(idgen.DefaultLayout().Decode(idgen.ID(log.ID)).Time), "created_at is the ID's instant")
				inMonth[log.CreatedAt.In(tokyo).Month()]++
			}
		}
		require.Len(t, inMonth, 3)
		require.Equal(t, []string{"logs_202611", "logs_202612", "logs_202701"}, periods(t, p))

		between := func(from, to time.Time) *gorm.DB {
			rule := p.Rule("logs")
			return reader.Model(&Log{}).Where("id >= ? AND id < ?", rule.FirstID(from), rule.FirstID(to))
		}
		count := func(from, to time.Time) (n int64) {
			require.NoError(t, between(from, to).Count(&n).Error, "it reaches one table")
			return n
		}
		require.Equal(t, inMonth[12]+inMonth[1], between(december, january.AddDate(0, 3, 0)).Find(&[]Log{}).RowsAffected)
		require.Equal(t, inMonth[12], count(december, january))
		require.Zero(t, count(january.AddDate(0, 5, 0), january.AddDate(0, 6, 0)), "a missing month is empty")
		require.Equal(t, inMonth[11], count(december.AddDate(0, -1, 0), december))
		require.Error(t, writer.Create(&Log{Level: -1}).Error, "a new period has the template's checks")
		drift, err := schema.Drift(writer)
		require.NoError(t, err)
		require.Empty(t, drift)
		require.NoError(t, writer.AutoMigrate(&Log{}))

		dropped, err := p.DropPeriods(t.Context(), "logs", december.Add(time.Hour))
		require.NoError(t, err)
		require.Equal(t, []string{"logs_202611"}, dropped)
		require.Zero(t, count(december.AddDate(0, -1, 0), december), "the reader still knew the dropped table")
		require.Equal(t, inMonth[12]+inMonth[1], reader.Find(&[]Log{}).RowsAffected)

		require.NoError(t, writer.Migrator().DropTable(&Log{}))
		require.Empty(t, periods(t, p))
	})
}

func TestPeriodsAreCreatedSafely(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		today := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
		c, daily := newCalendar(t, mode, today), router.ByDayOf("created_at", time.UTC)
		db, p := c.program(t, daily)
		require.NoError(t, db.AutoMigrate(&Log{}))
		require.Equal(t, []string{"logs_20260310", "logs_20260311", "logs_20260312"}, periods(t, p))

		var programs sync.WaitGroup
		errs := make([]error, 4)
		for i := range errs {
			other, _ := c.program(t, daily)
			programs.Go(func() { errs[i] = other.Create(&Log{CreatedAt: today.AddDate(0, 0, -5)}).Error })
		}
		programs.Wait()
		require.NoError(t, errors.Join(errs...))
		require.EqualValues(t, 4, db.Find(&[]Log{}).RowsAffected)

		// The table is made outside the transaction, which commits nothing early.
		err := db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Create(&Log{}).Error)
			return cmp.Or(tx.Create(&Log{CreatedAt: today.AddDate(0, 0, -2)}).Error, errUndo)
		})
		if mode.Kind == testserver.SQLite {
			require.ErrorIs(t, err, idplugin.ErrPeriod)
		} else {
			require.ErrorIs(t, err, errUndo)
			require.Contains(t, periods(t, p), "logs_20260308")
		}
		require.EqualValues(t, 4, db.Find(&[]Log{}).RowsAffected)

		before, old := periods(t, p), today.AddDate(-3, 0, 0)
		for _, wild := range []time.Time{old, today.AddDate(1, 0, 0), time.Unix(1, 0)} {
			require.ErrorIs(t, db.Create(&Log{CreatedAt: wild}).Error, idplugin.ErrPeriod)
		}
		require.Equal(t, before, periods(t, p))
		require.ErrorIs(t, p.CreatePeriods(t.Context(), "logs", old.AddDate(-100, 0, 0), old), idplugin.ErrLimit)
		require.NoError(t, p.CreatePeriods(t.Context(), "logs", old, old))
		require.NoError(t, db.Create(&Log{CreatedAt: old}).Error)

		// A program that starts later creates the days ahead, with the newest columns.
		require.NoError(t, db.Exec("ALTER TABLE logs ADD note int").Error)
		c.set(today.AddDate(0, 1, 0))
		later, _ := c.program(t, daily)
		require.Contains(t, periods(t, p), "logs_20260412")
		require.True(t, later.Migrator().HasColumn("logs", "note"))
	})
}

func TestPeriodsAreCreatedAheadInTheBackground(t *testing.T) {
	idplugin.SetAheadEvery(t, 10*time.Millisecond)
	c := newCalendar(t, onSQLite, difftest.Now)
	db, p := c.program(t, router.ByMonth(time.UTC))
	require.NoError(t, db.AutoMigrate(&Log{}))
	c.set(time.Date(2026, 3, 30, 1, 0, 0, 0, time.UTC))
	require.Eventually(t, func() bool { return len(periods(t, p)) == 2 }, time.Minute, 10*time.Millisecond)
}

func TestTimeRangesMatchOneTable(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		p := difftest.NewPair(t, mode, []any{&Log{}}, idplugin.Shard(&Log{}, router.ByMonthOf("created_at", tokyo)))
		var instants []time.Time
		for month := range time.Month(3) {
			start := time.Date(2025, 12+month, 1, 0, 0, 0, 0, tokyo)
			for i, offset := range []time.Duration{-time.Hour, -time.Millisecond, 0, time.Millisecond, 15 * 24 * time.Hour} {
				instant := start.Add(offset).In([]*time.Location{tokyo, time.UTC}[i%2])
				p.Same(t, func(db *gorm.DB) Result { return of(db.Create(&Log{CreatedAt: instant}), nil) })
				instants = append(instants, instant)
			}
			instants = append(instants, start.Add(-time.Nanosecond), start.UTC())
		}
		for i, instant := range instants {
			other := instants[(i*5+3)%len(instants)]
			for _, where := range []string{
				"created_at = @a", "created_at < @a", "created_at <= @a", "@a < created_at", "created_at >= @a AND created_at < @b",
				"created_at BETWEEN @a AND @b", "created_at IN (@a, @b)", "created_at > '2026-01-01' AND created_at <= @a",
			} {
				p.Same(t, func(db *gorm.DB) Result {
					return difftest.Find[Log](db.Where(where, map[string]any{"a": instant, "b": other}))
				})
			}
		}

		var first Log
		require.NoError(t, p.Sharded.Take(&first).Error)
		p.Same(t, func(db *gorm.DB) Result { return of(db.Model(&Log{ID: first.ID}).Update("level", 2), nil) })
		p.Refuses(t, idplugin.ErrKeyChange, func(db *gorm.DB) Result {
			return of(db.Model(&Log{ID: first.ID}).Update("created_at", first.CreatedAt.AddDate(0, 2, 0)), nil)
		})

		// The server would round this one into February.
		last := time.Date(2026, 1, 31, 23, 59, 59, 999_999_900, tokyo)
		require.NoError(t, p.Sharded.Create(&Log{CreatedAt: last, Level: 9}).Error)
		var stored Log
		require.NoError(t, p.Sharded.Take(&stored, "level = 9").Error)
		require.Equal(t, time.January, stored.CreatedAt.In(tokyo).Month())
	})
}

func TestPeriodsUnderAMock(t *testing.T) {
	db, mock := mocked(t, gorm.Config{SkipDefaultTransaction: true}, sequence(), idplugin.Shard(&Log{}, router.ByMonthOf("created_at", time.UTC)))
	mock.ExpectExec("INSERT INTO `logs_202603` (`level`,`created_at`,`id`) VALUES (?,?,?)").WillReturnResult(oneRow)
	require.NoError(t, db.Create(&Log{CreatedAt: difftest.Now}).Error)
	mock.ExpectQuery("SELECT * FROM `logs_202604` WHERE created_at = ?").WillReturnRows(mock.NewRows([]string{"id"}))
	require.NoError(t, db.Find(&[]Log{}, "created_at = ?", difftest.Now.AddDate(0, 1, 0)).Error)
}
