package chaostest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/testserver"
	"github.com/snowshard/snowshard/internal/twophase"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func cutAtEachStep(t *testing.T, b *bank) {
	db, p := b.start(t)
	check := func(at step, how testserver.Cut, want idplugin.Outcome, stored bool) {
		t.Helper()
		name := fmt.Sprintf("%q %+v", at.text, how)
		number, err := b.cut(t, db, at, how)
		b.mend()
		if err == nil && want == idplugin.NothingWritten && !how.Down { // a BEGIN is sent again
			want, stored = idplugin.Committed, true
		}
		require.Equal(t, want, idplugin.OutcomeOf(err), "%s: %v", name, err)
		if err != nil {
			require.ErrorContains(t, err, fmt.Sprint("database ", at.database), name)
			require.Equal(t, want == idplugin.NothingWritten, idplugin.Retryable(err), "%s: %v", name, err)
		}
		outcome, resolveErr := p.Resolve(t.Context(), err)
		require.NoError(t, resolveErr)
		require.Equal(t, stored, outcome == idplugin.Committed, name)
		b.recoverNow(t, p)
		require.Equal(t, stored, b.audit(t)[number], name)
		// Whatever connections are left must be fit for use.
		for range 3 {
			require.NoError(t, transfer(db, b.next(), 1, 2, 1), name)
		}
	}

	before, decide, finish := b.steps()
	for _, answered := range []bool{false, true} {
		down := testserver.Cut{Answered: answered, Down: true}
		// While a cut lingers, the server keeps the connection's locks and its transaction's name.
		for _, how := range []testserver.Cut{{Answered: answered}, {Answered: answered, Linger: 100 * time.Millisecond}, down} {
			for _, at := range before {
				check(at, how, idplugin.NothingWritten, false)
			}
			switch {
			case how.Down:
				check(decide, how, idplugin.Unknown, answered)
			case answered:
				check(decide, how, idplugin.Committed, true)
			default:
				check(decide, how, idplugin.NothingWritten, false)
			}
			check(finish, how, idplugin.Committed, true)
		}
	}
}

// The answer to the start of an XA part is lost, and the server does not notice.
func cutWhileJoining(t *testing.T, servers []*testserver.Server) {
	third := servers[1].Proxy(t)
	db, err := gorm.Open(servers[0].NewDatabase(t).Dialector(), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	p := idplugin.New(idplugin.WithDatabases(servers[1].NewDatabase(t).Dialector(), third.To(servers[1].NewDatabase(t)).Dialector()),
		idplugin.Shard(&Account{}, router.ByTail(3)))
	require.NoError(t, db.Use(p))
	defer p.Pools()[0].Close()
	defer p.Close()
	require.NoError(t, db.AutoMigrate(&Account{}))
	lose := func(accounts ...Account) error {
		third.Arm(testserver.Cut{Text: "XA START", Answered: true, Linger: time.Hour})
		err := db.Create(&accounts).Error
		require.True(t, third.Disarm())
		return err
	}

	require.NoError(t, lose(Account{ID: 3}, Account{ID: 2}), "the only named part starts again under a new name")
	err = lose(Account{ID: 6}, Account{ID: 4}, Account{ID: 5})
	require.ErrorIs(t, err, idplugin.ErrUnavailable, "the part in database 1 keeps the name")
	require.ErrorContains(t, err, "database 2")
	require.True(t, idplugin.Retryable(err))
	require.NoError(t, db.Create([]Account{{ID: 6}, {ID: 4}, {ID: 5}}).Error)
	require.EqualValues(t, 5, db.Find(&[]Account{}).RowsAffected)
}

// MariaDB can lose an XA COMMIT that comes as the part's own connection closes,
// so none may be sent while that connection lives, or just after.
func outlastTheOwner(t *testing.T, b *bank) {
	db, p := b.start(t)
	commits := func() int { return column[int](t, b.direct[1], "SHOW GLOBAL STATUS LIKE 'Com_xa_commit'")[0] }
	_, _, finish := b.steps()
	before := commits()
	number, err := b.cut(t, db, finish, testserver.Cut{Linger: time.Hour})
	require.ErrorIs(t, err, idplugin.ErrCommitted)
	report, err := p.Recover(t.Context())
	require.ErrorContains(t, err, "still has the connection")
	require.Equal(t, 1, report.Pending)
	require.Equal(t, before, commits())

	// The manual's remedy.
	owner := column[string](t, b.direct[1], "SELECT IS_USED_LOCK('"+b.prepared(t)[0]+"')")[0]
	start := time.Now()
	_, err = b.direct[1].Exec("KILL " + owner)
	require.NoError(t, err)
	b.recoverNow(t, p)
	require.Greater(t, time.Since(start), 190*time.Millisecond)
	require.Greater(t, commits(), before)
	require.True(t, b.audit(t)[number])

	require.NoError(t, db.Connection(func(conn *gorm.DB) error {
		require.NoError(t, transfer(conn.Session(&gorm.Session{}), b.next(), 2, 1, 5))
		var locks []int
		require.NoError(t, conn.Raw("SELECT RELEASE_ALL_LOCKS() FROM accounts WHERE id = 1").Scan(&locks).Error)
		require.Equal(t, []int{0}, locks, "a commit frees its lock")
		return nil
	}))
}

// One database leaves no record, so a lost answer stays unknown.
func cutOneDatabase(t *testing.T, b *bank) {
	db, p := b.start(t)
	_, commit, _ := b.steps()
	b.proxies[1].Arm(testserver.Cut{Text: commit.text, Answered: true})
	err := transfer(db, 1, 1, 3, 5)
	require.ErrorIs(t, err, idplugin.ErrInDoubt)
	require.ErrorContains(t, err, "database 1")
	require.False(t, idplugin.Retryable(err))
	outcome, err := p.Resolve(t.Context(), err)
	require.Equal(t, idplugin.Unknown, outcome)
	require.Error(t, err)
	require.True(t, b.audit(t)[1])

	// The argument travels in the request that runs the statement.
	const lastRequest = "no such balance"
	b.proxies[1].Arm(testserver.Cut{Text: lastRequest, Answered: true})
	require.Equal(t, idplugin.Unknown, idplugin.OutcomeOf(db.Exec("UPDATE accounts SET balance = 0 WHERE id = 1 AND 'x' = ?", lastRequest).Error))

	// Nor is a statement without arguments sent again.
	b.proxies[1].Arm(testserver.Cut{Text: "balance + 3", Answered: true})
	require.ErrorIs(t, db.Exec("UPDATE accounts SET balance = balance + 3 WHERE id = 5").Error, idplugin.ErrInDoubt)
	require.Equal(t, []int64{opening + 3}, column[int64](t, b.direct[1], "SELECT balance FROM accounts_1 WHERE id = 5"))

	best, _ := b.start(t, idplugin.WithCommitMode(idplugin.BestEffort))
	b.proxies[0].Arm(testserver.Cut{Text: commit.text})
	err = transfer(best, 2, 1, 2, 5)
	partial, _ := errors.AsType[*idplugin.CommitError](err)
	require.Equal(t, idplugin.Partial, idplugin.OutcomeOf(err))
	require.Equal(t, [][]int{{1}, {0}}, [][]int{partial.Committed, partial.Failed})
	require.ErrorContains(t, err, "database 1 committed")
}

// abandon leaves a transfer prepared, as a writer that died would, and returns its number.
func (b *bank) abandon(t *testing.T, decided bool) int64 {
	db, p := b.start(t)
	_, commit, _ := b.steps()
	number, err := b.cut(t, db, commit, testserver.Cut{Answered: decided, Down: true})
	require.ErrorIs(t, err, idplugin.ErrInDoubt)
	require.NoError(t, p.Close())
	require.NotEmpty(t, b.prepared(t))
	return number
}

func recoverByItself(t *testing.T, b *bank) {
	_, _, finish := b.steps()
	recovered := make(chan idplugin.Event, 16)
	bystander, p, err := open(b.databases, idplugin.WithObserver(func(_ context.Context, e idplugin.Event) {
		if e.Kind == idplugin.Recovered && e.Recovery.Committed > 0 {
			recovered <- e
		}
	}))
	require.NoError(t, err)
	defer p.Pools()[0].Close()
	defer p.Close()

	db, dying := b.start(t)
	b.proxies[1].Arm(testserver.Cut{Text: finish.text, Down: true})
	start := time.Now()
	require.Equal(t, idplugin.Committed, idplugin.OutcomeOf(transfer(db, 1, 2, 1, 5)))
	require.NoError(t, dying.Close())
	b.awaitSettled(t)
	t.Logf("settled %s after the cut", time.Since(start).Round(100*time.Millisecond))
	require.True(t, b.audit(t)[1])
	require.NoError(t, transfer(bystander, 2, 1, 2, 5))
	require.Eventually(t, func() bool { return len(recovered) > 0 }, 15*time.Second, 10*time.Millisecond)
	require.Equal(t, idplugin.Event{Kind: idplugin.Recovered, Database: 1, Recovery: idplugin.Recovery{Committed: 1}}, <-recovered)
}

func leaveStrangersAlone(t *testing.T, b *bank) {
	// Another program's transaction, named much like ours.
	const name = "snowshard-0-000000000000AAAAAAAAAAAAAAAA-1-0000000000000000"
	begin, end := []string{"XA START '" + name + "'"}, []string{"XA END '" + name + "'", "XA PREPARE '" + name + "'"}
	rollback := "XA ROLLBACK '" + name + "'"
	if b.kind == testserver.Postgres {
		begin, end, rollback = []string{"BEGIN"}, []string{"PREPARE TRANSACTION '" + name + "'"}, "ROLLBACK PREPARED '"+name+"'"
	}
	stranger := b.databases[1].Open(t)
	conn, err := stranger.Conn(t.Context())
	require.NoError(t, err)
	for _, statement := range append(append(begin, "UPDATE accounts_3 SET balance = 0 WHERE id = 99"), end...) {
		_, err := conn.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(conn.Close(), stranger.Close()))

	// A restored copy on the same servers has the same identity, and not our decision.
	clone := newBank(t, b.servers)
	for i, pool := range clone.direct {
		identity := column[string](t, b.direct[i], "SELECT record FROM snowshard_topology WHERE name = 'self'")[0]
		_, err := pool.Exec("UPDATE snowshard_topology SET record = '" + identity + "' WHERE name = 'self'")
		require.NoError(t, err)
	}
	number := b.abandon(t, true)
	_, other := clone.start(t)
	report, err := other.Recover(t.Context())
	require.NoError(t, err)
	require.Zero(t, report)
	require.Len(t, b.prepared(t), 2)

	b.mend()
	_, p := b.start(t)
	require.Eventually(t, func() bool {
		_, err := p.Recover(t.Context())
		return err == nil
	}, 15*time.Second, 10*time.Millisecond)
	require.Equal(t, []string{name}, b.prepared(t))
	_, err = b.direct[1].Exec(rollback)
	require.NoError(t, err)
	require.True(t, b.audit(t)[number])
}

func clearOldDecisions(t *testing.T, b *bank) {
	decisions := func() int {
		return len(column[string](t, b.direct[0], "SELECT name FROM snowshard_topology WHERE scope = 'decision'"))
	}
	db, p := b.start(t)
	require.NoError(t, transfer(db, b.next(), 2, 1, 5))
	require.NoError(t, transfer(db, b.next(), 2, 4, 5), "one database needs no decision")
	require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
		return errors.Join(tx.First(&Account{}, 2).Error, move(tx, 99, 1, 5), move(tx, 99, 3, -5))
	}), "nor does reading one and writing another")
	report, err := p.Recover(t.Context())
	require.NoError(t, err)
	require.Zero(t, report.Cleared)
	require.Equal(t, 2, decisions(), "the opening balances, and one transfer")

	// A decision outlives its time while a part that needs it cannot be reached.
	_, _, finish := b.steps()
	number, err := b.cut(t, db, finish, testserver.Cut{Down: true})
	require.ErrorIs(t, err, idplugin.ErrCommitted)
	require.NoError(t, p.Close())
	b.proxies[1].Arm(testserver.Cut{Text: finish.text, Down: true})
	b.mend()
	defer func(old time.Duration) { twophase.Retention = old }(twophase.Retention)
	twophase.Retention = 0
	_, p = b.start(t)
	defer p.Close()
	require.Eventually(t, func() bool {
		_, err := p.Recover(t.Context())
		return err != nil
	}, 15*time.Second, 10*time.Millisecond)
	require.NotZero(t, decisions())

	b.mend()
	b.recoverNow(t, p)
	require.True(t, b.audit(t)[number])
	// Connections that were cut while idle may fail once more.
	require.Eventually(t, func() bool {
		_, err := p.Recover(t.Context())
		return err == nil
	}, 15*time.Second, 10*time.Millisecond)
	require.Zero(t, decisions())
}
