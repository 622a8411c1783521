package sqlstore_test

import (
	"context"
	"database/sql"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/idgen/storetest"
	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func open(t *testing.T, d testserver.Database) (*sqlstore.Store, *sql.DB) {
	db := d.Open(t)
	return sqlstore.New(db, d.Dialector().Name()), db
}

func run(t *testing.T, db *sql.DB, statements ...string) {
	for _, statement := range statements {
		_, err := db.Exec(statement)
		require.NoError(t, err, statement)
	}
}

// use draws an ID from a lease and from a counter.
func use(ctx context.Context, store *sqlstore.Store) error {
	g, err := idgen.NewSnowflake(ctx, store)
	if err != nil {
		return err
	}
	defer g.Close()
	if _, err = g.Next(); err == nil {
		_, err = store.Take(ctx, orders, 1)
	}
	return err
}

var orders = idgen.Series{Name: "orders", Step: 1, Offset: 1}

func TestConformance(t *testing.T) {
	// Settings that change row counts, the time of day and how conflicts end.
	awkward := map[testserver.Kind]string{
		testserver.MySQL:    "&clientFoundRows=true&time_zone=%27%2B09:00%27&transaction_isolation=%27SERIALIZABLE%27",
		testserver.MariaDB:  "&clientFoundRows=true&time_zone=%27-09:00%27&sql_mode=%27ANSI_QUOTES%27&interpolateParams=true",
		testserver.Postgres: "&timezone=Asia/Tokyo&default_transaction_isolation=serializable&default_query_exec_mode=simple_protocol",
		testserver.SQLite:   "&_pragma=busy_timeout(0)",
	}
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		for _, mode := range []string{"default", "awkward", "one connection"} {
			t.Run(mode, func(t *testing.T) {
				d := testserver.NewDatabase(t, kind)
				if mode == "awkward" {
					d.DSN = strings.Replace(d.DSN, "_pragma=busy_timeout(10000)&", "", 1) + awkward[kind]
				}
				store, db := open(t, d)
				if mode == "one connection" {
					db.SetMaxOpenConns(1)
				}
				storetest.Leases(t, store)
				storetest.Counters(t, store)
			})
		}
	})
}

func TestManyStartOnAnEmptyDatabase(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		for range 3 {
			store, _ := open(t, testserver.NewDatabase(t, kind))
			var group errgroup.Group
			for range 12 {
				group.Go(func() error { return use(t.Context(), store) })
			}
			require.NoError(t, group.Wait())
		}
	})
}

func TestAccountWithoutDDLRights(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB, testserver.Postgres} {
		t.Run(string(kind), func(t *testing.T) {
			d := testserver.NewDatabase(t, kind)
			admin, user := d.Open(t), "app_"+d.Name
			grant := "GRANT SELECT, INSERT, UPDATE ON " + d.Name + ".* TO " + user + "@localhost"
			if kind == testserver.Postgres {
				run(t, admin, "CREATE USER "+user+" PASSWORD 'hunter2'", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
				grant = "GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO " + user
			} else {
				run(t, admin, "CREATE USER "+user+"@localhost IDENTIFIED BY 'hunter2'", grant)
			}
			store, _ := open(t, testserver.Shared(t, kind).As(user, "hunter2", d.Name))

			for range 2 { // the tables for leases, then the one for counters
				err := use(t.Context(), store)
				var setup *sqlstore.SetupError
				require.ErrorAs(t, err, &setup)
				require.ErrorContains(t, err, setup.SQL)
				require.NotContains(t, err.Error(), "hunter2")
				run(t, admin, append(strings.Split(strings.TrimSpace(setup.SQL), "\n"), grant)...)
			}
			require.NoError(t, use(t.Context(), store))
		})
	}
}

// These records are stored formats: see docs/id-formats.md.
func TestStoredRecords(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		d := testserver.NewDatabase(t, kind)
		store, db := open(t, d)
		script, err := sqlstore.SetupSQL(d.Dialector().Name())
		require.NoError(t, err)
		run(t, db, strings.Split(strings.TrimSpace(script), "\n")...)
		run(t, db,
			"INSERT INTO snowshard_id_layout (id, layout) VALUES (1, 'recorded')",
			"INSERT INTO snowshard_id_workers (slot, owner, reserved_until, writes) VALUES (37, 'TOKEN', 1800000000000, 0)",
			"INSERT INTO snowshard_id_counters (name, stripe, taken) VALUES ('orders', '2/5', 10)")

		bound, err := store.Bind(t.Context(), "other")
		require.NoError(t, err)
		require.Equal(t, "recorded", bound.Layout)
		survey, err := store.Slots(t.Context())
		require.NoError(t, err)
		require.Equal(t, []idgen.Slot{{Number: 37, Owner: "TOKEN", ReservedUntil: 1800000000000}}, survey.Slots)
		block, err := store.Take(t.Context(), idgen.Series{Name: "orders", Step: 5, Offset: 2}, 3)
		require.NoError(t, err)
		require.Equal(t, idgen.Block{First: 52, Step: 5, Len: 3}, block)
	})
}

// The application's transaction holds SQLite's lock, or the only connection.
func TestBehindTheCallersTransaction(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.SQLite, testserver.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			store, db := open(t, testserver.NewDatabase(t, kind))
			if kind != testserver.SQLite {
				db.SetMaxOpenConns(1)
			}
			run(t, db, "CREATE TABLE orders (id BIGINT)")
			var skew atomic.Int64
			now := func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
			lagging, err := idgen.NewSnowflake(t.Context(), store, idgen.WithLag(), idgen.WithClock(now))
			require.NoError(t, err)
			defer lagging.Close()
			counted, err := idgen.NewCounted(t.Context(), store, "orders")
			require.NoError(t, err)

			tx, err := db.Begin()
			require.NoError(t, err)
			_, err = tx.Exec("INSERT INTO orders VALUES (1)")
			require.NoError(t, err)
			skew.Store(int64(9 * time.Second))
			_, err = counted.Next()
			require.ErrorIs(t, err, idgen.ErrUnavailable)
			require.NoError(t, lagging.Fill(make([]idgen.ID, 1_000_000)))
			require.NoError(t, tx.Rollback())

			_, err = counted.Next()
			require.NoError(t, err)
			require.Eventually(t, func() bool {
				before := now().Add(-time.Millisecond)
				id, err := lagging.Next()
				return err == nil && lagging.Layout().Decode(id).Time.After(before)
			}, time.Minute, 10*time.Millisecond, "timestamps catch up")
		})
	}
}

func TestAutocommitOffIsRefused(t *testing.T) {
	d := testserver.NewDatabase(t, testserver.MySQL)
	store, _ := open(t, d)
	require.NoError(t, use(t.Context(), store))

	d.DSN += "&autocommit=0"
	store, _ = open(t, d)
	require.ErrorIs(t, use(t.Context(), store), idgen.ErrConfig)
	_, err := store.Take(t.Context(), orders, 1)
	require.ErrorIs(t, err, idgen.ErrConfig)
}

func TestClosingThePoolEndsRenewal(t *testing.T) {
	store, db := open(t, testserver.NewDatabase(t, testserver.SQLite))
	others := goleak.IgnoreCurrent()
	g, err := idgen.NewSnowflake(t.Context(), store)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	for giveUp := time.Now().Add(time.Minute); goleak.Find(others) != nil; {
		require.True(t, time.Now().Before(giveUp), "the renewal goes on")
	}
	require.ErrorIs(t, g.Close(), idgen.ErrClosed)
}

func TestBadArguments(t *testing.T) {
	db := testserver.NewDatabase(t, testserver.SQLite).Open(t)
	require.ErrorIs(t, use(t.Context(), sqlstore.New(db, "oracle")), idgen.ErrConfig)
	require.ErrorIs(t, use(t.Context(), sqlstore.New(nil, "mysql")), idgen.ErrConfig)
	_, err := sqlstore.SetupSQL("oracle")
	require.ErrorIs(t, err, idgen.ErrConfig)
}
