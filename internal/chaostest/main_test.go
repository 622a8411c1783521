package chaostest

import (
	"context"
	"database/sql"
	"flag"
	"io"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

var (
	kills       = flag.Int("kills", 10, "times that the writer is killed; the servers are killed a tenth as often")
	soak        = flag.Duration("soak", 3*time.Second, "length of the soak test")
	seed        = flag.Uint64("seed", 1, "seed of the faults")
	serverKinds = []testserver.Kind{testserver.MySQL, testserver.MariaDB, testserver.Postgres}
)

func TestMain(m *testing.M) {
	_ = mysqldriver.SetLogger(log.New(io.Discard, "", 0))
	if config := os.Getenv(writerEnv); config != "" {
		os.Exit(runWriter(config))
	}
	os.Exit(testserver.Main(m))
}

// TestFaults runs everything on one pair of servers of each kind, which are slow to start.
func TestFaults(t *testing.T) {
	for _, kind := range serverKinds {
		t.Run(string(kind), func(t *testing.T) {
			servers := []*testserver.Server{testserver.Start(t, kind), testserver.Start(t, kind)}
			for _, test := range []struct {
				name string
				run  func(*testing.T, *bank)
			}{
				{"cuts", cutAtEachStep}, {"one database", cutOneDatabase}, {"recovery", recoverByItself}, {"strangers", leaveStrangersAlone},
				{"clearing", clearOldDecisions}, {"deadlock", endDeadlock}, {"pools", shareSmallPools}, {"cancel", cancelAnywhere},
				{"down", surviveOneDown}, {"replicas", readReplicas}, {"soak", soakWithoutLeaks}, {"kills", surviveKills},
			} {
				t.Run(test.name, func(t *testing.T) { test.run(t, newBank(t, servers)) })
			}
			if kind == testserver.Postgres {
				t.Run("late", func(t *testing.T) { cancelTooLate(t, newBank(t, servers)) })
			} else {
				t.Run("joining", func(t *testing.T) { cutWhileJoining(t, servers) })
			}
			if kind == testserver.MariaDB {
				t.Run("owner", func(t *testing.T) { outlastTheOwner(t, newBank(t, servers)) })
			}
		})
	}
}

// Account n is in shard n mod 4, and so in database n mod 2.
type Account struct {
	ID      int64
	Balance int64
}

// Entry is one side of a transfer, kept beside its account.
type Entry struct {
	ID        int64
	AccountID int64
	Transfer  int64 `gorm:"index"`
	Amount    int64
}

const (
	accounts = 200
	opening  = 1000
)

// bank is two databases, on two servers, each behind a proxy.
type bank struct {
	kind    testserver.Kind
	servers []*testserver.Server
	proxies []*testserver.Proxy
	// proxied are the addresses for programs; direct are pools past the proxies.
	databases, proxied []testserver.Database
	direct             []*sql.DB
	transfers          int64
}

func newBank(t *testing.T, servers []*testserver.Server) *bank {
	b := &bank{kind: servers[0].Kind, servers: servers}
	for _, server := range servers {
		database, proxy := server.NewDatabase(t), server.Proxy(t)
		if b.kind == testserver.Postgres { // so that the proxy sees the text of every statement
			database.DSN += "&default_query_exec_mode=exec"
		}
		b.databases, b.proxies = append(b.databases, database), append(b.proxies, proxy)
		b.proxied, b.direct = append(b.proxied, proxy.To(database)), append(b.direct, database.Open(t))
	}
	db, p := b.start(t)
	require.NoError(t, db.AutoMigrate(&Account{}, &Entry{}))
	rows := make([]Account, accounts)
	for i := range rows {
		rows[i] = Account{int64(i + 1), opening}
	}
	require.NoError(t, db.Create(&rows).Error)
	require.NoError(t, p.Close())
	return b
}

// impatient is for the tests that provoke deadlocks.
var impatient = idplugin.WithLockWait(time.Second)

func newPlugin(databases []testserver.Database, options ...idplugin.Option) *idplugin.Plugin {
	return idplugin.New(append([]idplugin.Option{
		idplugin.WithDatabases(databases[1].Dialector()), idplugin.WithLockWait(time.Minute),
		// Killed writers would use up the worker numbers, which is not what is tested here.
		idplugin.WithGenerator(idgen.NewSequence(idgen.ID(time.Now().UnixNano()))),
		idplugin.Shard(&Account{}, router.ByTail(4)), idplugin.Shard(&Entry{}, router.ByKeyMod("account_id", 4)),
	}, options...)...)
}

func open(databases []testserver.Database, options ...idplugin.Option) (*gorm.DB, *idplugin.Plugin, error) {
	db, err := gorm.Open(databases[0].Dialector(), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return nil, nil, err
	}
	p := newPlugin(databases, options...)
	return db, p, db.Use(p)
}

func (b *bank) start(t *testing.T, options ...idplugin.Option) (*gorm.DB, *idplugin.Plugin) {
	db, p, err := open(b.proxied, options...)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = p.Close()
		_ = p.Pools()[0].Close()
	})
	return db, p
}

func move(tx *gorm.DB, number, account, amount int64) error {
	if err := tx.Model(&Account{ID: account}).Update("balance", gorm.Expr("balance + ?", amount)).Error; err != nil {
		return err
	}
	return tx.Create(&Entry{AccountID: account, Transfer: number, Amount: amount}).Error
}

func transfer(db *gorm.DB, number, from, to, amount int64) error {
	return db.Transaction(func(tx *gorm.DB) error {
		if err := move(tx, number, from, -amount); err != nil {
			return err
		}
		return move(tx, number, to, amount)
	})
}

func (b *bank) next() int64 {
	b.transfers++
	return b.transfers
}

// column returns the last column of a query's rows.
func column[T any](t *testing.T, pool *sql.DB, query string) (values []T) {
	t.Helper()
	rows, err := pool.Query(query)
	require.NoError(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	require.NoError(t, err)
	var value T
	dest := []any{&value}
	for range names[1:] {
		dest = append([]any{new(sql.RawBytes)}, dest...)
	}
	for rows.Next() {
		require.NoError(t, rows.Scan(dest...))
		values = append(values, value)
	}
	require.NoError(t, rows.Err())
	return values
}

// prepared returns every prepared transaction of both servers.
func (b *bank) prepared(t *testing.T) (names []string) {
	query := "XA RECOVER"
	if b.kind == testserver.Postgres {
		query = "SELECT gid FROM pg_prepared_xacts"
	}
	for _, pool := range b.direct {
		names = append(names, column[string](t, pool, query)...)
	}
	return names
}

// awaitSettled waits for recovery as long as it may take.
func (b *bank) awaitSettled(t *testing.T) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); b.prepared(t) != nil; time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "still prepared: %v", b.prepared(t))
	}
}

func (b *bank) recoverNow(t *testing.T, p *idplugin.Plugin) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); b.prepared(t) != nil; time.Sleep(5 * time.Millisecond) {
		_, err := p.Recover(context.Background())
		require.True(t, time.Now().Before(deadline), "still prepared: %v: %v", b.prepared(t), err)
	}
}

// audit reads the shards past the plugin. It requires that no money was made or
// lost and that each transfer is whole, and returns the transfers.
func (b *bank) audit(t *testing.T) map[int64]bool {
	t.Helper()
	var total int64
	sides := map[int64]int{}
	for shard, suffix := range []string{"_0", "_1", "_2", "_3"} {
		pool := b.direct[shard%2]
		total += column[int64](t, pool, "SELECT SUM(balance) FROM accounts"+suffix)[0]
		require.Empty(t, column[int64](t, pool, "SELECT a.id FROM accounts"+suffix+" a LEFT JOIN (SELECT account_id, SUM(amount) moved FROM entries"+
			suffix+" GROUP BY account_id) e ON e.account_id = a.id WHERE balance <> 1000 + COALESCE(moved, 0)"))
		for _, number := range column[int64](t, pool, "SELECT transfer FROM entries"+suffix) {
			sides[number]++
		}
	}
	require.EqualValues(t, accounts*opening, total)
	stored := map[int64]bool{}
	for number, n := range sides {
		require.Equal(t, 2, n, "the sides of transfer %d", number)
		stored[number] = true
	}
	return stored
}

// step is a request of the commit protocol, in a transfer that begins in database 0.
type step struct {
	database int
	text     string
}

func (b *bank) steps() (before []step, decide, finish step) {
	before = []step{{0, "UPDATE"}, {1, "UPDATE"}, {0, "'decision'"}}
	if b.kind == testserver.Postgres {
		return append(before, step{1, "begin"}, step{1, "PREPARE TRANSACTION"}, step{1, "rollback"}), step{0, "commit\x00"}, step{1, "COMMIT PREPARED"}
	}
	// A cached statement is sent without its text, so the UPDATEs are told by their amounts.
	before[0].text, before[1].text = "\xfb"+strings.Repeat("\xff", 7), "\x05"+strings.Repeat("\x00", 7)
	return append(before, step{1, "XA START"}, step{1, "XA END"}, step{1, "XA PREPARE"}), step{0, "\x03COMMIT"}, step{1, "XA COMMIT"}
}

// cut runs a transfer in which one step's connection is cut.
func (b *bank) cut(t *testing.T, db *gorm.DB, at step, how testserver.Cut) (number int64, err error) {
	t.Helper()
	how.Text = at.text
	b.proxies[at.database].Arm(how)
	number = b.next()
	err = transfer(db, number, 2, 1, 5)
	require.True(t, b.proxies[at.database].Disarm(), "%q was never sent: %v", at.text, err)
	return number, err
}

func (b *bank) mend() {
	for _, proxy := range b.proxies {
		proxy.SetDown(false)
	}
}
