package faulttest

import (
	"database/sql"
	"io"
	"log"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/idgen/zkstore"
	"github.com/snowshard/snowshard/internal/testserver"
)

var quiet = log.New(io.Discard, "", 0)

func TestMain(m *testing.M) {
	logging.Disable()
	_ = mysql.SetLogger(quiet)
	if kind := os.Getenv(childKind); kind != "" {
		log.Fatal(issueUntilKilled(address{testserver.Kind(kind), os.Getenv(childTarget), os.Getenv(childSpace)}))
	}
	os.Exit(testserver.Main(m))
}

// small has four slots, and so few IDs to a millisecond that two holders of
// one timestamp would collide.
var small = idgen.WithLayout(idgen.Layout{TimestampBits: 45, WorkerBits: 2, SequenceBits: 3})

// address is all that a process needs to reach one empty store.
type address struct {
	kind testserver.Kind
	// target is a DSN or a host and port; space is a key prefix or a root node.
	target, space string
}

func newAddress(t *testing.T, server *testserver.Server, space string) address {
	if server.Kind == testserver.Redis || server.Kind == testserver.ZooKeeper {
		return address{server.Kind, server.Addr(), space}
	}
	return address{kind: server.Kind, target: server.NewDatabase(t).DSN}
}

type store struct {
	idgen.LeaseStore
	counter idgen.Counter
	close   func()
}

func (a address) dial() (store, error) {
	switch a.kind {
	case testserver.Redis:
		client := redis.NewClient(&redis.Options{Addr: a.target})
		s := redisstore.New(client, a.space, redisstore.Durable())
		return store{s, s, func() { _ = client.Close() }}, nil
	case testserver.ZooKeeper:
		conn, _, err := zk.Connect([]string{a.target}, 10*time.Second, zk.WithLogger(quiet))
		s := zkstore.New(conn, "/"+a.space)
		return store{s, s.Atomic(), conn.Close}, err
	}
	driver, dialect := "mysql", "mysql"
	switch a.kind {
	case testserver.Postgres:
		driver, dialect = "pgx", "postgres"
	case testserver.SQLite:
		driver, dialect = "sqlite", "sqlite"
	}
	db, err := sql.Open(driver, a.target)
	s := sqlstore.New(db, dialect)
	return store{s, s, func() { _ = db.Close() }}, err
}

func (a address) open(t *testing.T) store {
	s, err := a.dial()
	require.NoError(t, err)
	t.Cleanup(s.close)
	if r, ok := s.counter.(*redisstore.Store); ok {
		require.NoError(t, r.InitCounters(t.Context(), nil))
	}
	return s
}

func (s store) snowflake(t *testing.T, opts ...idgen.Option) (*idgen.Snowflake, error) {
	g, err := idgen.NewSnowflake(t.Context(), s, append([]idgen.Option{small}, opts...)...)
	if err == nil {
		t.Cleanup(func() { _ = g.Close() })
	}
	return g, err
}

// ledger collects IDs to show that none repeats.
type ledger struct {
	mu  sync.Mutex
	ids []idgen.ID
}

func (l *ledger) add(ids ...idgen.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids = append(l.ids, ids...)
}

func (l *ledger) draw(g idgen.Generator) error {
	ids := make([]idgen.ID, 100)
	err := g.Fill(ids)
	if err == nil {
		l.add(ids...)
	}
	return err
}

func (l *ledger) requireDistinct(t *testing.T) {
	t.Helper()
	require.NotEmpty(t, l.ids)
	slices.Sort(l.ids)
	require.Equal(t, len(l.ids), len(slices.Compact(l.ids)), "distinct IDs")
	t.Logf("%d IDs, no duplicate", len(l.ids))
}

// eventually waits far longer than any reservation, for a loaded machine.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(3 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(giveUp), "timed out waiting until %s", what)
	}
}
