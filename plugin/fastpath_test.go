package idplugin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// proxied has the table events, in one shard unless the options say otherwise.
func proxied(t *testing.T, kind testserver.Kind, settings string, options ...idplugin.Option) (*gorm.DB, *idplugin.Plugin, *testserver.Proxy) {
	proxy := testserver.Shared(t, kind).Proxy(t)
	database := proxy.To(testserver.NewDatabase(t, kind))
	database.DSN += settings
	if len(options) < 2 {
		options = append(options, idplugin.Shard(&Event{}, router.ByID(1)))
	}
	db, p := cluster{database}.start(t, append(options, sequence())...)
	require.NoError(t, db.AutoMigrate(&Event{}))
	return db, p, proxy
}

// fewestTrips returns the round trips of an operation once it has settled.
// The plugin's own work in the background can only add to them.
func fewestTrips(t *testing.T, proxy *testserver.Proxy, run func() *gorm.DB) int64 {
	fewest := int64(1000)
	for range 30 {
		before := proxy.RoundTrips()
		require.NoError(t, run().Error)
		fewest = min(fewest, proxy.RoundTrips()-before)
		time.Sleep(time.Millisecond)
	}
	return fewest
}

func TestSingleRowsTakeOneRoundTrip(t *testing.T) {
	eachRealServer(t, func(t *testing.T, mode Mode) {
		db, _, proxy := proxied(t, mode.Kind, "")
		for name, run := range map[string]func() *gorm.DB{
			"create": func() *gorm.DB { return db.Create(&Event{N: 1}) },
			"find":   func() *gorm.DB { return db.Find(&Event{}, 1) },
			"update": func() *gorm.DB { return db.Model(&Event{ID: 1}).Update("n", 2) },
			"delete": func() *gorm.DB { return db.Delete(&Event{ID: 1 << 40}) },
		} {
			require.EqualValues(t, 1, fewestTrips(t, proxy, run), name)
		}
		require.EqualValues(t, 3, fewestTrips(t, proxy, func() *gorm.DB { return db.WithContext(t.Context()).Create(&Event{}) }), "it can be cancelled")
	})
}

func TestTransactionStaysWhereItMatters(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		failing := func(db *gorm.DB) { _ = db.AddError(errHook) }
		for name, spoil := range map[string]func(db *gorm.DB) error{
			"added": func(db *gorm.DB) error {
				return db.Callback().Create().Before("gorm:after_create").Register("audit", failing)
			},
			"replaced": func(db *gorm.DB) error { return db.Callback().Create().Replace("gorm:after_create", failing) },
		} {
			db, _ := mode.Use(t, idplugin.Shard(&Event{}, router.ByID(2)))
			require.NoError(t, db.AutoMigrate(&Event{}))
			require.NoError(t, db.Create(&Event{}).Error)
			require.NoError(t, spoil(db))
			require.ErrorIs(t, db.Create(&Event{}).Error, errHook, name)
			require.EqualValues(t, 1, db.Find(&[]Event{}).RowsAffected, name)
		}

		s := newShop(t, mode)
		_ = s.Fails(t, func(db *gorm.DB) Result { return of(db.Create(&User{Orders: []Order{{Amount: -1}}}), nil) })
		s.Same(t, func(db *gorm.DB) Result { return of(db.Create(&User{ID: 1}), nil) })
		_ = s.Fails(t, func(db *gorm.DB) Result {
			return of(db.Model(&User{ID: 1, Orders: []Order{{Amount: -1}}}).Update("name", "changed"), nil)
		})
	})
	eachMySQL(t, 1, func(t *testing.T, mode Mode) {
		database := testserver.NewDatabase(t, mode.Kind)
		database.DSN += "&autocommit=0"
		cluster{database}.refuses(t, idplugin.ErrConfig, "autocommit", sequence(), idplugin.Shard(&Event{}, router.ByID(2)))
	})
}

func TestBatchInOneText(t *testing.T) {
	eachMySQL(t, 1, func(t *testing.T, mode Mode) {
		batchInOneText(t, mode, "&interpolateParams=true&multiStatements=true")
		if mode.Kind == testserver.MariaDB {
			batchInOneText(t, mode, "&interpolateParams=true")
			batchInOneText(t, mode, "") // once its text is cached
		}
	})
}

func batchInOneText(t *testing.T, mode Mode, parameters string) {
	db, _, proxy := proxied(t, mode.Kind, parameters, nil, idplugin.Shard(&Event{}, router.ByTail(8)))
	require.EqualValues(t, 3, fewestTrips(t, proxy, func() *gorm.DB {
		tx := db.Create(make([]Event, 16))
		require.EqualValues(t, 16, tx.RowsAffected)
		return tx
	}))
	require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
		require.NoError(t, tx.Exec("DELETE FROM events").Error)
		require.Error(t, tx.Create([]Event{{ID: 1}, {ID: 2}, {ID: 3, N: -1}, {ID: 4}}).Error)
		// The driver counts this question mark, and so cannot put the values in.
		_, err := tx.Statement.ConnPool.ExecContext(t.Context(), "INSERT INTO events (id, kind) VALUES (?, '?'), (?, 'a')", 5, 6)
		return err
	}))
	require.EqualValues(t, 2, db.Find(&[]Event{}).RowsAffected)
}

func heldStatements(t *testing.T, pool *sql.DB) (n int) {
	require.NoError(t, pool.QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(new(string), &n))
	return n
}

// Once it has had a number, MySQL's prepared statement reads a string in that place as a number too.
func TestCachedStatementsKeepTheirArgumentsTypes(t *testing.T) {
	eachMySQL(t, 1, func(t *testing.T, mode Mode) {
		db, p, _ := proxied(t, mode.Kind, "")
		p.Pools()[0].SetMaxOpenConns(1)
		event := Event{N: 1}
		require.NoError(t, db.Create(&event).Error)
		text := "b"
		for _, db := range []*gorm.DB{db, db.Session(&gorm.Session{PrepareStmt: true})} {
			for range 20 {
				for _, c := range []struct {
					value any
					rows  int
				}{{0, 1}, {"b", 0}, {0.0, 1}, {&text, 0}, {sql.NullInt64{Valid: true}, 1}, {sql.NullString{String: "b", Valid: true}, 0}} {
					require.EqualValues(t, c.rows, db.Where("id = ? AND CONCAT('a', n) = ?", event.ID, c.value).Find(&[]Event{}).RowsAffected, "%T", c.value)
				}
				time.Sleep(time.Millisecond)
			}
		}
	})
}

func TestCachedStatementsLeaveTheServerRoom(t *testing.T) {
	eachMySQL(t, 1, func(t *testing.T, mode Mode) {
		db, p, _ := proxied(t, mode.Kind, "")
		pool := p.Pools()[0]
		require.NoError(t, db.Create(&Event{N: 1}).Error)
		flood := func(from, to int) {
			for i := from; i < to; i++ {
				for range 3 {
					require.NoError(t, db.Where(fmt.Sprintf("n < %d AND id = ?", i+2), 1).Take(&Event{}).Error)
				}
			}
		}
		// A crowded cache empties itself of idle statements now and then, so it is the peak that tells.
		before, peak := heldStatements(t, pool), 0
		for from := 0; from < 1500 || peak <= 100; from += 100 {
			require.Less(t, from, 20_000, "at most %d statements were kept", peak)
			flood(from, from+100)
			peak = max(peak, heldStatements(t, pool)-before)
		}
		require.LessOrEqual(t, peak, 2*512)

		// Another process changes the table under them.
		_, err := pool.Exec("ALTER TABLE events_0 ADD extra int DEFAULT 7 FIRST")
		require.NoError(t, err)
		var row map[string]any
		require.NoError(t, db.Table("events").Where("n < 3 AND id = ?", 1).Take(&row).Error)
		require.EqualValues(t, 7, row["extra"])

		_, err = pool.Exec(fmt.Sprint("SET GLOBAL max_prepared_stmt_count = ", before+20))
		require.NoError(t, err)
		defer func() { _, _ = pool.Exec("SET GLOBAL max_prepared_stmt_count = DEFAULT") }()
		flood(20_000, 20_100)
		require.LessOrEqual(t, heldStatements(t, pool), before+20)
	})
}

func TestParallelReadsGiveTheSameAnswers(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		p := difftest.NewPair(t, mode, []any{&Event{}}, idplugin.Shard(&Event{}, router.ByID(10)), idplugin.WithParallelReads(3))
		p.Same(t, func(db *gorm.DB) Result {
			events := make([]Event, 3000)
			for i := range events {
				events[i] = Event{Kind: fmt.Sprint("kind", i%7), N: int64(i * 31 % 101)}
			}
			return of(db.Create(&events), nil)
		})
		for _, size := range []int{0, 1} {
			for _, pool := range p.Plugin.Pools() {
				pool.SetMaxOpenConns(size)
			}
			for _, query := range []string{
				"SELECT id FROM events ORDER BY kind, n, id", "SELECT id FROM events ORDER BY n DESC, id LIMIT 9 OFFSET 4", "SELECT sum(n) FROM events GROUP BY kind ORDER BY kind",
			} {
				p.SameRead(t, func(db *gorm.DB) Result {
					var values []int64
					return of(db.Raw(query).Scan(&values), &values)
				})
			}
		}
	})
}

// together creates events from a goroutine each, and returns their errors.
func together(db *gorm.DB, events []Event) []error {
	errs := make([]error, len(events))
	var callers sync.WaitGroup
	for i := range events {
		callers.Go(func() {
			tx := db.Create(&events[i])
			if errs[i] = tx.Error; errs[i] == nil && tx.RowsAffected != 1 {
				errs[i] = fmt.Errorf("%d rows affected", tx.RowsAffected)
			}
		})
	}
	callers.Wait()
	return errs
}

func storedEvents(t *testing.T, db *gorm.DB) map[int64]Event {
	var events []Event
	require.NoError(t, db.Find(&events).Error)
	byN := map[int64]Event{}
	for _, e := range events {
		require.NotContains(t, byN, e.N, "stored twice")
		byN[e.N] = e
	}
	return byN
}

func numbered(from, n int) []Event {
	events := make([]Event, n)
	for i := range events {
		events[i].N = int64(from + i)
	}
	return events
}

func TestCoalescing(t *testing.T) {
	eachRealServer(t, func(t *testing.T, mode Mode) {
		db, _, proxy := proxied(t, mode.Kind, "", idplugin.CoalesceInserts())
		proxy.SetDelay(5 * time.Millisecond)
		// Rows go alone when the INSERT before them stalls, as on a busy machine, so one round that shares is proof.
		const writers = 60
		var events []Event
		for round, trips := 0, int64(writers); trips >= writers/2; round++ {
			require.Less(t, round, 30, "the last round took %d round trips", trips)
			more, before := numbered(1000+len(events), writers), proxy.RoundTrips()
			require.NoError(t, errors.Join(together(db.WithContext(t.Context()), more)...))
			events, trips = append(events, more...), proxy.RoundTrips()-before
		}
		stored := storedEvents(t, db)
		for _, e := range events {
			require.Equal(t, e, stored[e.N])
		}

		events = numbered(200, 30)
		events[20].N = -1
		for i, err := range together(db, events) {
			require.Equal(t, i == 20, err != nil, "row %d: %v", i, err)
		}
		require.Len(t, storedEvents(t, db), len(stored)+29)

		// A shared statement whose answer is lost is not sent again.
		events = numbered(300, 30)
		events[15].Kind = "lost"
		proxy.Arm(testserver.Cut{Text: "lost", Answered: true})
		errs := together(db, events)
		stored = storedEvents(t, db)
		require.True(t, proxy.Disarm())
		require.ErrorIs(t, errors.Join(errs...), idplugin.ErrInDoubt)
		for i, e := range events {
			require.Equal(t, e, stored[e.N], "%v", errs[i])
		}
	})
}

func TestCoalescedCallersCanLeave(t *testing.T) {
	eachRealServer(t, func(t *testing.T, mode Mode) {
		db, p, proxy := proxied(t, mode.Kind, "", idplugin.CoalesceInserts())
		proxy.SetDelay(20 * time.Millisecond)
		errs, events := make([]error, 60), numbered(0, 60)
		var callers sync.WaitGroup
		for i := range events {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(3*i)*time.Millisecond)
				defer cancel()
				errs[i] = db.WithContext(ctx).Create(&events[i]).Error
			})
		}
		callers.Wait()
		require.ErrorIs(t, errors.Join(errs...), context.DeadlineExceeded)
		require.NoError(t, db.Create(&Event{N: 99}).Error)
		stored := storedEvents(t, db)
		for i, err := range errs {
			if _, found := stored[int64(i)]; idplugin.OutcomeOf(err) != idplugin.Unknown {
				require.Equal(t, err == nil, found, "row %d: %v", i, err)
			}
		}

		// A row that waits for a lock holds the others up only briefly.
		proxy.SetDelay(0)
		blocked := Event{}
		require.NoError(t, db.Create(&blocked).Error)
		holder, err := p.Pools()[0].Begin()
		require.NoError(t, err)
		_, err = holder.Exec(fmt.Sprintf("INSERT INTO events_0 (id) VALUES (%d)", blocked.ID+1))
		require.NoError(t, err)
		first := make(chan error)
		go func() { first <- db.Create(&Event{N: 100}).Error }()
		require.Eventually(t, func() bool { return p.Pools()[0].Stats().InUse == 2 }, 10*time.Second, time.Millisecond)
		require.NoError(t, errors.Join(together(db, numbered(200, 5))...))
		require.NoError(t, errors.Join(holder.Rollback(), <-first))
	})
}
