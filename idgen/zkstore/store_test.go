package zkstore_test

import (
	"bytes"
	"encoding/binary"
	"hash/adler32"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/storetest"
	"github.com/snowshard/snowshard/idgen/zkstore"
	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

var roots atomic.Int32

// fresh returns a store under a root of its own.
func fresh(t *testing.T) (store *zkstore.Store, conn *zk.Conn, root string) {
	conn = testserver.Shared(t, testserver.ZooKeeper).ZooKeeperConn(t)
	root = "/tests/" + strconv.Itoa(int(roots.Add(1)))
	return zkstore.New(conn, root), conn, root
}

func counters(s *zkstore.Store) map[string]idgen.Counter {
	return map[string]idgen.Counter{"sequential": s.Sequential(), "version": s.Versioned(), "atomic": s.Atomic()}
}

func plain(name string) idgen.Series { return idgen.Series{Name: name, Step: 1, Offset: 1} }

func TestConformance(t *testing.T) {
	store, _, _ := fresh(t)
	storetest.Leases(t, store)
	for kind := range counters(store) {
		t.Run(kind, func(t *testing.T) {
			store, _, _ := fresh(t)
			storetest.Counters(t, counters(store)[kind])
		})
	}
}

// Each caller has its own session, and a node is left as by one whose reply was lost.
func TestNoNodesAreLeftBehind(t *testing.T) {
	for kind, orphan := range map[string]string{"sequential": "@seq-", "atomic": "@lock-"} {
		t.Run(kind, func(t *testing.T) {
			store, conn, root := fresh(t)
			_, err := counters(store)[kind].Take(t.Context(), plain("orders"), 1)
			require.NoError(t, err)
			_, err = conn.Create(root+"/orders/"+orphan, nil, zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll))
			require.NoError(t, err)
			var racers []idgen.Counter
			for range 16 {
				racers = append(racers, counters(zkstore.New(testserver.Shared(t, testserver.ZooKeeper).ZooKeeperConn(t), root))[kind])
			}

			// The orphaned ticket goes only if contention promotes a writer to the lock.
			for giveUp := time.Now().Add(time.Minute); ; {
				var group errgroup.Group
				for _, counter := range racers {
					group.Go(func() (err error) {
						for i := 0; i < 10 && err == nil; i++ {
							_, err = counter.Take(t.Context(), plain("orders"), 3)
						}
						return err
					})
				}
				require.NoError(t, group.Wait())
				left, _, err := conn.Children(root + "/orders")
				require.NoError(t, err)
				if len(left) == 0 {
					return
				}
				require.True(t, kind == "atomic" && time.Now().Before(giveUp), "left behind: %v", left)
			}
		})
	}
}

func TestKindsDoNotMix(t *testing.T) {
	store, _, _ := fresh(t)
	for made, maker := range counters(store) {
		_, err := maker.Take(t.Context(), plain(made), 1)
		require.NoError(t, err)
		for kind, other := range counters(store) {
			if kind != made {
				_, err := other.Take(t.Context(), plain(made), 1)
				require.ErrorIs(t, err, idgen.ErrMismatch)
			}
		}
	}
}

func TestOverflowOf32Bits(t *testing.T) {
	server := testserver.Start(t, testserver.ZooKeeper)
	conn := server.ZooKeeperConn(t)
	for kind, counter := range counters(zkstore.New(conn, "/app")) {
		_, err := counter.Take(t.Context(), plain(kind), 0)
		require.NoError(t, err)
	}
	conn.Close()
	server.Restart(t) // which writes a snapshot
	server.Kill()
	ageNodes(t, server, math.MaxInt32-10, "sequential 1/1 0", "version 1/1 0", "atomic 1/1 0")
	server.Restart(t)

	for kind, counter := range counters(zkstore.New(server.ZooKeeperConn(t), "/app")) {
		var last int64
		for i := range 30 {
			block, err := counter.Take(t.Context(), plain(kind), 1)
			if i >= 9 {
				require.ErrorIs(t, err, idgen.ErrOverflow, kind)
				continue
			}
			require.NoError(t, err, kind)
			require.Greater(t, block.First, last)
			last = block.First
		}
	}
}

// ageNodes sets the data version and the child version of the nodes with the
// given data, in a stopped server's snapshot. No request can set them.
func ageNodes(t *testing.T, server *testserver.Server, version uint32, data ...string) {
	names, err := filepath.Glob(filepath.Join(server.Dir(), "data", "version-2", "snapshot.*"))
	require.NoError(t, err)
	for _, name := range names {
		snapshot, err := os.ReadFile(name)
		require.NoError(t, err)
		for _, d := range data {
			if _, stat, found := bytes.Cut(snapshot, []byte(d)); found {
				// The ACL, two transaction IDs and two times come first.
				binary.BigEndian.PutUint32(stat[40:], version)
				binary.BigEndian.PutUint32(stat[44:], version)
			}
		}
		seal := len(snapshot) - 13 // a checksum and the string "/"
		binary.BigEndian.PutUint64(snapshot[seal:], uint64(adler32.Checksum(snapshot[:seal])))
		require.NoError(t, os.WriteFile(name, snapshot, 0o600))
	}
}

// These records are stored formats: see docs/id-formats.md.
func TestStoredRecords(t *testing.T) {
	store, conn, root := fresh(t)
	_, err := store.Bind(t.Context(), "the layout")
	require.NoError(t, err)
	_, err = store.Acquire(t.Context(), idgen.Slot{Number: 37}, idgen.Slot{Number: 37, Owner: "TOKEN", ReservedUntil: 1800000000000})
	require.NoError(t, err)
	for kind, counter := range counters(store) {
		_, err := counter.Take(t.Context(), idgen.Series{Name: "by/" + kind, Step: 5, Offset: 2}, 3)
		require.NoError(t, err)
	}
	for path, want := range map[string]string{
		"/@snowflake/layout":     "the layout",
		"/@snowflake/workers/37": "1800000000000 TOKEN",
		"/by/atomic":             "atomic 2/5 3",
		"/by/version":            "version 2/5 0",
		"/by/sequential":         "sequential 2/5 0",
	} {
		data, stat, err := conn.Get(root + path)
		require.NoError(t, err)
		require.Equal(t, want, string(data))
		require.Zero(t, stat.EphemeralOwner, "%s must outlive the session", path)
	}
}

func TestNodesGetTheACL(t *testing.T) {
	_, conn, root := fresh(t)
	acl := zk.WorldACL(zk.PermAll &^ zk.PermAdmin)
	_, err := zkstore.New(conn, root, acl...).Atomic().Take(t.Context(), plain("orders"), 1)
	require.NoError(t, err)
	got, _, err := conn.GetACL(root + "/orders")
	require.NoError(t, err)
	require.Equal(t, acl, got)
}

func TestBadArguments(t *testing.T) {
	_, conn, _ := fresh(t)
	for _, store := range []*zkstore.Store{zkstore.New(nil, "/app"), zkstore.New(conn, "app"), zkstore.New(conn, "/app/")} {
		_, err := idgen.NewSnowflake(t.Context(), store)
		require.ErrorIs(t, err, idgen.ErrConfig)
	}
}

func TestExample(t *testing.T) {
	require.Equal(t, "1 <nil>\n", testserver.Shared(t, testserver.ZooKeeper).Example(t, "ZOOKEEPER_ADDR", Example))
}
