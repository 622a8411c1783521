package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/testserver"
	"github.com/snowshard/snowshard/router"
)

// The engine is tested mostly through the plugin. These tests need its insides.

// newEngine has the table t, with its even IDs in database 0 and its odd ones in 1.
func newEngine(t *testing.T) *Engine {
	d, _ := dialect.Named("sqlite")
	rule, err := router.NewRule("t", router.ByTail(2), router.Databases(2))
	require.NoError(t, err)
	databases := make([]Database, 2)
	for i, at := range rule.Locations() {
		pool := testserver.NewDatabase(t, testserver.SQLite).Open(t)
		pool.SetMaxOpenConns(1)
		_, err := pool.Exec("CREATE TABLE " + at.Table + " (id integer PRIMARY KEY, n integer)")
		require.NoError(t, err)
		databases[i].Pool, databases[i].Side = pool, pool
	}
	tables := map[string]*plan.Table{"t": plan.NewTable(plan.Spec{Rule: rule}, d)}
	e := New(Config{Topology: plan.Topology{Dialect: d, Schemas: []string{"main", "main"}, Tables: tables}, Databases: databases, LockWait: 50 * time.Millisecond})
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	require.NoError(t, e.Describe(t.Context(), "t"))
	return e
}

func TestTransactionsThatWaitForEachOthersPoolEnd(t *testing.T) {
	e := newEngine(t)
	touch := func(tx *Tx, id int) error {
		_, err := tx.Exec(t.Context(), Options{}, "SELECT * FROM t WHERE id = ?", []any{id})
		return err
	}
	var txs [2]*Tx
	for id := range txs {
		var err error
		txs[id], err = e.Begin(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, touch(txs[id], id))
	}
	require.ErrorIs(t, touch(txs[1], 0), fault.ErrPoolBusy)
	require.NoError(t, txs[1].Rollback())
	require.NoError(t, touch(txs[0], 1))
	require.NoError(t, txs[0].Commit())
}

func TestCachesAreBounded(t *testing.T) {
	e := newEngine(t)
	padding := strings.Repeat(" ", 10_000)
	const texts = 3000
	for i := range texts {
		var n int
		text := fmt.Sprintf("SELECT count(*) + %d FROM t WHERE id = ?%s", i, padding)
		require.NoError(t, e.QueryRow(t.Context(), Options{Prepared: true}, text, []any{2}).Scan(&n))
		require.Equal(t, i, n)
	}
	plans := e.planner.Load().plans
	plans.CleanUp()
	require.Less(t, plans.EstimatedSize(), texts/2)
	require.LessOrEqual(t, plans.WeightedSize(), uint64(planCacheBytes))
	require.LessOrEqual(t, len(e.config.Databases[0].statements.entries), maxCached)
}
