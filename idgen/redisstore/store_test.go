package redisstore_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/idgen/storetest"
	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

var orders = idgen.Series{Name: "orders", Step: 1, Offset: 1}

// fresh returns a store whose counters are ready for use.
func fresh(t *testing.T, server *testserver.Server, opts ...redisstore.Option) (*redisstore.Store, *redis.Client) {
	client := server.RedisClient(t)
	store := redisstore.New(client, "app", opts...)
	require.NoError(t, store.InitCounters(t.Context(), nil))
	return store, client
}

func take(t *testing.T, store idgen.Counter) int64 {
	t.Helper()
	block, err := store.Take(t.Context(), orders, 1)
	require.NoError(t, err)
	return block.First
}

func requireLost(t *testing.T, store idgen.Counter) {
	t.Helper()
	_, err := store.Take(t.Context(), orders, 1)
	require.ErrorIs(t, err, idgen.ErrCounterLost)
}

func TestConformance(t *testing.T) {
	store, _ := fresh(t, testserver.Start(t, testserver.Redis))
	storetest.Leases(t, store)
	storetest.Counters(t, store)
}

func TestFiveNodesInterleaved(t *testing.T) {
	var servers []*testserver.Server
	var nodes []idgen.Counter
	for range 5 {
		server := testserver.Start(t, testserver.Redis)
		store, _ := fresh(t, server)
		servers, nodes = append(servers, server), append(nodes, store)
	}
	counter := idgen.Interleave(nodes...)
	draw := func(n int) (values []int64) {
		for range n {
			values = append(values, take(t, counter))
		}
		return values
	}
	require.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, draw(10))
	servers[1].Restart(t) // empty
	require.ElementsMatch(t, []int64{11, 13, 14, 15, 18}, draw(5))
}

func TestCounterIsNeverRestarted(t *testing.T) {
	server := testserver.Start(t, testserver.Redis)
	client := server.RedisClient(t)
	store := redisstore.New(client, "app")
	requireLost(t, store)
	require.NoError(t, store.InitCounters(t.Context(), nil))
	require.EqualValues(t, 1, take(t, store))

	// The restart from a snapshot goes last, since the snapshot stays.
	for i, lose := range []func(){
		func() { require.NoError(t, client.Del(t.Context(), "{app}:counter:orders").Err()) },
		func() { require.NoError(t, client.FlushAll(t.Context()).Err()) },
		func() { server.Restart(t) },
		func() {
			require.NoError(t, client.Save(t.Context()).Err())
			take(t, store)
			server.Restart(t)
		},
	} {
		lose()
		requireLost(t, store)
		requireLost(t, store)
		above := int64(1<<60 + 100*i)
		require.NoError(t, store.InitCounters(t.Context(), map[string]int64{"orders": above}))
		require.Equal(t, above+1, take(t, store))
		require.NoError(t, store.InitCounters(t.Context(), map[string]int64{"orders": above}))
		require.Equal(t, above+2, take(t, store), "never lowered")
	}
}

func TestDurableCounterSurvivesARestart(t *testing.T) {
	server := testserver.Start(t, testserver.Redis, "--appendonly", "yes", "--appendfsync", "always")
	store, client := fresh(t, server, redisstore.Durable())
	require.EqualValues(t, 1, take(t, store))
	server.Restart(t)
	require.EqualValues(t, 2, take(t, store))
	require.NoError(t, client.FlushAll(t.Context()).Err())
	requireLost(t, store)
}

func TestFailover(t *testing.T) {
	const quickSync = "--repl-diskless-sync-delay"
	a, b := testserver.Start(t, testserver.Redis, quickSync, "0"), testserver.Start(t, testserver.Redis, quickSync, "0")
	onA, clientA := fresh(t, a)
	clientB := b.RedisClient(t)
	follow := func(replica *redis.Client, primary *testserver.Server) {
		require.NoError(t, replica.Do(t.Context(), "REPLICAOF", "127.0.0.1", primary.Port).Err())
		require.Eventually(t, func() bool {
			return strings.Contains(replica.Info(t.Context(), "replication").Val(), "master_link_status:up")
		}, time.Minute, 10*time.Millisecond)
	}
	promote := func(replica *redis.Client) {
		require.NoError(t, replica.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	}

	take(t, onA)
	follow(clientB, a)
	require.EqualValues(t, 2, take(t, onA), "adding a replica is no loss")

	// A takes a write that B never sees, and then comes back with B's data.
	promote(clientB)
	take(t, onA)
	follow(clientA, b)
	promote(clientA)
	requireLost(t, onA)
	requireLost(t, redisstore.New(clientB, "app"))
}

func TestLeasesAfterALoss(t *testing.T) {
	for _, snapshot := range []bool{false, true} {
		t.Run("snapshot="+strconv.FormatBool(snapshot), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Redis)
			store, client := fresh(t, server)
			layout := idgen.Layout{TimestampBits: 45, WorkerBits: 1, SequenceBits: 4}
			open := func(opts ...idgen.Option) *idgen.Snowflake {
				g, err := idgen.NewSnowflake(t.Context(), store, append(opts, idgen.WithLayout(layout))...)
				require.NoError(t, err)
				t.Cleanup(func() { _ = g.Close() })
				return g
			}
			seen := map[idgen.ID]bool{}
			draw := func(g *idgen.Snowflake) {
				ids := make([]idgen.ID, 8000) // half a second of timestamps, with few left out
				require.Eventually(t, func() bool { return g.Fill(ids) == nil }, time.Minute, 10*time.Millisecond)
				for _, id := range ids {
					require.False(t, seen[id], "duplicate ID")
					seen[id] = true
				}
			}

			if snapshot { // in which worker 0 is free
				require.NoError(t, open(idgen.WithWorker(0)).Close())
				require.NoError(t, client.Save(t.Context()).Err())
			}
			old := open(idgen.WithWorker(0))
			draw(old)
			server.Restart(t)

			// Whichever of the two now gets worker 0, Redis knows nothing of its past.
			if heir, err := idgen.NewSnowflake(t.Context(), store, idgen.WithLayout(layout), idgen.WithWorker(0)); err == nil {
				draw(heir)
				require.NoError(t, heir.Close())
			} else {
				require.ErrorIs(t, err, idgen.ErrNoFreeWorker)
			}
			for range 3 {
				draw(old)
			}
		})
	}
}

func TestGrantAfterALossIsAboveAllBefore(t *testing.T) {
	store, client := fresh(t, testserver.Start(t, testserver.Redis))
	greedy := idgen.Slot{Number: 1, Owner: "a", ReservedUntil: time.Now().Add(time.Hour).UnixMilli()}
	first, err := store.Acquire(t.Context(), idgen.Slot{Number: 1}, greedy)
	require.NoError(t, err)
	again, err := store.Acquire(t.Context(), idgen.Slot{Number: 1}, greedy)
	require.NoError(t, err, "the client may send a script twice")
	require.Equal(t, first.After, again.After)
	granted, err := store.Renew(t.Context(), greedy)
	require.NoError(t, err)

	require.NoError(t, client.FlushAll(t.Context()).Err())
	_, err = store.Renew(t.Context(), greedy)
	require.ErrorIs(t, err, idgen.ErrNotOwner)
	heir, err := store.Acquire(t.Context(), idgen.Slot{Number: 1}, idgen.Slot{Number: 1, Owner: "b"})
	require.NoError(t, err)
	require.GreaterOrEqual(t, heir.After, max(granted, again.Until))
}

// These records are stored formats: see docs/id-formats.md.
func TestStoredRecords(t *testing.T) {
	store, client := fresh(t, testserver.Start(t, testserver.Redis))
	ctx := t.Context()
	bound, err := store.Bind(ctx, "the layout")
	require.NoError(t, err)
	grant, err := store.Acquire(ctx, idgen.Slot{Number: 37}, idgen.Slot{Number: 37, Owner: "TOKEN"})
	require.NoError(t, err)
	require.Equal(t, bound.Now.UnixMilli()+31_000, grant.After)
	for first := range 2 {
		survey, err := store.Slots(ctx)
		require.NoError(t, err)
		require.Equal(t, first, survey.First)
	}
	_, err = store.Take(ctx, idgen.Series{Name: "orders", Step: 5, Offset: 2}, 3)
	require.NoError(t, err)

	floor, server := strconv.FormatInt(grant.After, 10), client.HGet(ctx, "{app}:leases", "server").Val()
	require.Regexp(t, "^[0-9a-f]{40}:0{40}$", server)
	require.Equal(t, map[string]string{"layout": "the layout", "floor": floor, "server": server, "37": floor + " TOKEN"},
		client.HGetAll(ctx, "{app}:leases").Val())
	require.Equal(t, map[string]string{"server": server, "stripe:orders": "2/5"}, client.HGetAll(ctx, "{app}:counters").Val())
	require.Equal(t, []any{"2", "3"}, client.MGet(ctx, "{app}:next-slot", "{app}:counter:orders").Val())
}

func TestBadArguments(t *testing.T) {
	client := testserver.Start(t, testserver.Redis).RedisClient(t)
	for _, store := range []*redisstore.Store{redisstore.New(nil, "app"), redisstore.New(client, ""), redisstore.New(client, "a}b")} {
		_, err := idgen.NewSnowflake(t.Context(), store)
		require.ErrorIs(t, err, idgen.ErrConfig)
	}
	require.ErrorIs(t, redisstore.New(client, "app").InitCounters(t.Context(), map[string]int64{"orders": -1}), idgen.ErrConfig)

	require.NoError(t, client.Close())
	_, err := idgen.NewSnowflake(t.Context(), redisstore.New(client, "app"))
	require.ErrorIs(t, err, idgen.ErrClosed)
}

func TestExample(t *testing.T) {
	require.Equal(t, "true <nil>\n", testserver.Shared(t, testserver.Redis).Example(t, "REDIS_ADDR", Example))
}
