package faulttest

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testserver"
)

// TestFaults runs the stores side by side, beyond the limit on parallel tests:
// they spend their time waiting for reservations to end.
func TestFaults(t *testing.T) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		t.Run("sqlite", func(t *testing.T) {
			clientFaults(t, func(t *testing.T, _ string) address {
				return address{kind: testserver.SQLite, target: testserver.NewDatabase(t, testserver.SQLite).DSN}
			})
		})
	})
	for kind, args := range map[testserver.Kind][]string{
		testserver.MySQL:     nil,
		testserver.MariaDB:   nil,
		testserver.Postgres:  nil,
		testserver.ZooKeeper: nil,
		testserver.Redis:     {"--appendonly", "yes", "--appendfsync", "always"},
	} {
		wg.Go(func() {
			t.Run(string(kind), func(t *testing.T) {
				server := testserver.Start(t, kind, args...)
				clientFaults(t, func(t *testing.T, space string) address { return newAddress(t, server, space) })
				t.Run("frozen", func(t *testing.T) {
					outage(t, newAddress(t, server, "frozen").open(t), func() func() { return server.Freeze(t) })
				})
				t.Run("killed and restarted", func(t *testing.T) {
					outage(t, newAddress(t, server, "killed").open(t), func() func() {
						server.Kill()
						return func() { server.Restart(t) }
					})
				})
			})
		})
	}
}

func clientFaults(t *testing.T, empty func(t *testing.T, space string) address) {
	t.Run("all slots taken", func(t *testing.T) { allSlotsTaken(t, empty(t, "full").open(t)) })
	t.Run("clock a year ahead", func(t *testing.T) { clockAYearAhead(t, empty(t, "clock").open(t)) })
	t.Run("another layout", func(t *testing.T) { anotherLayout(t, empty(t, "layout").open(t)) })
	t.Run("crash loop", func(t *testing.T) { crashLoop(t, empty(t, "crash")) })
}

func outage(t *testing.T, s store, begin func() (end func())) {
	var flakes, counts ledger
	g, err := s.snowflake(t)
	require.NoError(t, err)
	segments, err := idgen.NewSegments(t.Context(), s.counter, "orders")
	require.NoError(t, err)
	defer segments.Close()
	require.NoError(t, errors.Join(flakes.draw(g), counts.draw(segments)))
	// A new Redis has little to grant at first.
	eventually(t, "there is a reservation to live on", func() bool {
		survey, err := s.Slots(t.Context())
		require.NoError(t, err)
		return survey.Slots[0].ReservedUntil > g.Layout().Decode(flakes.ids[0]).Time.UnixMilli()+500
	})

	end := begin()
	require.NoError(t, errors.Join(flakes.draw(g), counts.draw(segments)), "issuing goes on at first")
	eventually(t, "the blocks are spent", func() bool { err = counts.draw(segments); return err != nil })
	require.ErrorIs(t, err, idgen.ErrUnavailable)
	_, err = s.snowflake(t)
	require.ErrorIs(t, err, idgen.ErrUnavailable)
	eventually(t, "the reservation ends", func() bool { err = flakes.draw(g); return err != nil })
	require.ErrorIs(t, err, idgen.ErrUnavailable)
	end()

	// A newcomer may get the lapsed slot before its holder is back.
	var newcomer *idgen.Snowflake
	eventually(t, "a newcomer starts", func() bool { newcomer, err = s.snowflake(t); return err == nil })
	counted, err := idgen.NewCounted(t.Context(), s.counter, "orders")
	require.NoError(t, err)
	for range 20 {
		eventually(t, "all recover", func() bool {
			return errors.Join(flakes.draw(g), flakes.draw(newcomer), counts.draw(segments), counts.draw(counted)) == nil
		})
	}
	flakes.requireDistinct(t)
	counts.requireDistinct(t)
}

func allSlotsTaken(t *testing.T, s store) {
	var all ledger
	var last *idgen.Snowflake
	var err error
	for range 4 {
		last, err = s.snowflake(t)
		require.NoError(t, err)
		require.NoError(t, all.draw(last))
	}
	_, err = s.snowflake(t)
	require.ErrorIs(t, err, idgen.ErrNoFreeWorker)

	for range 10 {
		require.NoError(t, errors.Join(all.draw(last), last.Close()))
		last, err = s.snowflake(t)
		require.NoError(t, err)
	}
	all.requireDistinct(t)
}

func clockAYearAhead(t *testing.T, s store) {
	var wrong atomic.Bool
	clock := idgen.WithClock(func() time.Time {
		if wrong.Load() {
			return time.Now().AddDate(1, 0, 0)
		}
		return time.Now()
	})
	var all ledger
	g, err := s.snowflake(t, clock)
	require.NoError(t, err)
	require.NoError(t, all.draw(g))

	wrong.Store(true)
	require.ErrorIs(t, all.draw(g), idgen.ErrClock)
	_, err = s.snowflake(t, clock)
	require.ErrorIs(t, err, idgen.ErrClock)
	survey, err := s.Slots(t.Context())
	require.NoError(t, err)
	require.Len(t, survey.Slots, 1)
	require.WithinDuration(t, time.Now(), time.UnixMilli(survey.Slots[0].ReservedUntil), 2*time.Minute, "the slot is not spoiled")

	wrong.Store(false)
	eventually(t, "it recovers", func() bool { return all.draw(g) == nil })
	all.requireDistinct(t)
}

func anotherLayout(t *testing.T, s store) {
	g, err := s.snowflake(t)
	require.NoError(t, err)
	_, err = s.snowflake(t, idgen.WithLayout(idgen.DefaultLayout()))
	require.ErrorIs(t, err, idgen.ErrMismatch)
	require.ErrorContains(t, err, g.Layout().String())
	_, err = s.snowflake(t)
	require.NoError(t, err)
}

func TestMySQLServersInterleaved(t *testing.T) {
	a, b := testserver.Start(t, testserver.MySQL), testserver.Start(t, testserver.MySQL)
	counter := idgen.Interleave(newAddress(t, a, "").open(t).counter, newAddress(t, b, "").open(t).counter)
	g, err := idgen.NewCounted(t.Context(), counter, "orders")
	require.NoError(t, err)
	var all ledger
	draw := func() idgen.ID {
		id, err := g.Next()
		require.NoError(t, err)
		all.add(id)
		return id
	}
	eventually(t, "the first server gives an odd value", func() bool { return draw()%2 == 1 })
	eventually(t, "the second gives an even one", func() bool { return draw()%2 == 0 })

	a.Kill()
	for range 10 {
		require.Zero(t, draw()%2)
	}
	a.Restart(t)
	b.Freeze(t)
	for range 10 {
		require.EqualValues(t, 1, draw()%2)
	}
	all.requireDistinct(t)
}
