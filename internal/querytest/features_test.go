package querytest

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

func eachManual(t *testing.T, test func(t *testing.T, p *difftest.Pair), options ...idplugin.Option) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		test(t, manualPair(t, difftest.Mode{Kind: kind, Databases: 2}, options...))
	})
}

func integers(t *testing.T, db *gorm.DB) (values []int64) {
	t.Helper()
	require.NoError(t, db.Scan(&values).Error)
	return values
}

func same(t *testing.T, p *difftest.Pair, text string, args ...any) {
	t.Helper()
	s := statement{text: text, args: args, rows: true, ordered: true, widths: allMayDiffer}
	want := s.run(p.Plain)
	require.NoError(t, want.err)
	require.Equal(t, want, s.run(p.Sharded), text)
}

// Database 0 reads users itself, while database 1 gets only the rows that pass the condition.
func TestAConditionOnAnEnumHoldsInEachDatabase(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		p := manualPair(t, difftest.Mode{Kind: kind, Databases: 2})
		for _, db := range []*gorm.DB{p.Plain, p.Sharded} {
			require.EqualValues(t, 13, db.Exec("UPDATE events SET total = -1 WHERE EXISTS (SELECT 1 FROM users u WHERE u.id = events.id AND u.status = 'new')").RowsAffected)
			require.EqualValues(t, 14, db.Exec("DELETE FROM events WHERE id IN (SELECT c.id FROM carts c WHERE c.status = 'paid' AND c.user_id IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9))").RowsAffected)
		}
		p.CompareStored(t)
	})
}

func TestADateBetweenTwoInstants(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		for _, db := range []*gorm.DB{p.Plain, p.Sharded} {
			require.NoError(t, db.Exec("ALTER TABLE events ADD d date").Error)
			require.NoError(t, db.Exec("UPDATE events SET d = CASE WHEN id < 21 THEN DATE('2025-12-31') ELSE DATE('2026-01-01') END").Error)
		}
		const between = " BETWEEN '2025-12-31 23:59:59' AND '2026-03-01 01:00:00'"
		for _, text := range []string{
			"SELECT e.id FROM events e JOIN carts c ON c.total = e.id WHERE c.id < 0 OR e.d NOT" + between + " ORDER BY 1",
			"SELECT e.id FROM events e JOIN carts c ON c.total = e.id WHERE NOT (c.id IS NULL OR e.d" + between + ") ORDER BY 1",
			"SELECT id FROM (SELECT id, d FROM events UNION ALL SELECT 0, NULL) x WHERE x.d" + between + " ORDER BY 1",
			"SELECT count(*) FROM events GROUP BY d HAVING d" + between + " ORDER BY 1",
			"SELECT count(*) FROM events e JOIN carts c ON c.total = e.id GROUP BY e.d HAVING e.d" + between + " ORDER BY 1",
		} {
			want := integers(t, p.Plain.Raw(text))
			require.True(t, len(want) > 0 || p.Kind == testserver.Postgres, "it reads the bounds as dates")
			assert.Equal(t, want, integers(t, p.Sharded.Raw(text)), text)
		}
	})
}

// MariaDB names no columns where it sees that a DELETE can match nothing.
func TestADeleteThatReturnsNothingKeepsItsColumns(t *testing.T) {
	p := manualPair(t, difftest.Mode{Kind: testserver.MariaDB, Databases: 2})
	same(t, p, "DELETE FROM events WHERE id > 12 AND id IN (SELECT total FROM carts WHERE total + 0 < 0) RETURNING id, total")
	same(t, p, "DELETE FROM events WHERE id > 12 AND id IN (1, 2, 15) RETURNING id, total")
}

func TestClauses(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		db := p.Sharded
		third, each, all := db.Clauses(idplugin.OnShard("events", 3)).Session(&gorm.Session{}), db.Clauses(idplugin.EachShard("events")).Session(&gorm.Session{}), db.Clauses(idplugin.AllShards()).Session(&gorm.Session{})
		require.Equal(t, []int64{3, 7}, integers(t, third.Raw("SELECT id FROM events ORDER BY id LIMIT 2")))
		require.Empty(t, integers(t, third.Raw("SELECT id FROM events WHERE id = 1")))
		require.Equal(t, []int64{10}, integers(t, third.Raw("SELECT count(*) FROM users u JOIN events e ON e.id = u.id")))
		require.ErrorIs(t, third.Exec("INSERT INTO events (id) VALUES (100)").Error, idplugin.ErrShardKey)
		require.ErrorIs(t, third.Table("events").Create(map[string]any{"id": 100}).Error, idplugin.ErrShardKey)
		require.EqualValues(t, 10, third.Exec("DELETE FROM events").RowsAffected)
		require.ErrorIs(t, db.Clauses(idplugin.OnShard("events", 4)).Exec("DELETE FROM events").Error, idplugin.ErrConfig)

		require.ElementsMatch(t, []int64{10, 10, 10, 0}, integers(t, each.Raw("SELECT count(*) FROM events")))
		require.ElementsMatch(t, []int64{1, 2, 4}, integers(t, each.Raw("SELECT id FROM events ORDER BY id LIMIT 1")))
		require.ErrorIs(t, each.Exec("SELECT 1 FROM events e JOIN carts c ON c.id = e.id").Error, idplugin.ErrUnsupported)

		for _, text := range []string{"SELECT count(*) FROM events", "SELECT id FROM users WHERE total IN (SELECT total FROM carts)", "UPDATE orders SET total = 0 WHERE id = 3"} {
			require.ErrorIs(t, db.Exec(text).Error, idplugin.ErrAllShards, text)
			require.NoError(t, all.Exec(text).Error, text)
		}
		require.Equal(t, []int64{3}, integers(t, db.Raw("SELECT count(*) FROM events WHERE id IN (1, 2, 3, 4)")))
		require.NoError(t, db.Exec("INSERT INTO orders (id, user_id) VALUES (500, 1)").Error, "its check of the ID is the plugin's own")
	}, idplugin.RefuseAllShards())
}

func TestExplainRunsNothing(t *testing.T) {
	p := manualPair(t, difftest.Mode{Kind: testserver.SQLite, Databases: 2})
	e, err := p.Plugin.Explain(p.Sharded, func(tx *gorm.DB) *gorm.DB { return tx.Table("events").Where("id IN ?", []int{1, 2}).Update("total", 0) })
	require.NoError(t, err)
	require.Equal(t, "scatter\n"+
		"run in database 0: UPDATE `events_2` SET `total`=? WHERE id IN (?) [0 2]\n"+
		"run in database 1: UPDATE `events_1` SET `total`=? WHERE id IN (?) [0 1]", e.String())
	e, err = p.Plugin.Explain(p.Sharded, func(tx *gorm.DB) *gorm.DB { return tx.Raw("SELECT id FROM users").Scan(new([]int)) })
	require.NoError(t, err)
	require.Equal(t, "unsharded", e.Kind)
	p.CompareStored(t)
}

func TestRowLimit(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		for _, text := range []string{
			"SELECT rank() OVER (ORDER BY total) FROM events", "SELECT id, id + total FROM events GROUP BY 1 UNION SELECT 1, 2",
			"INSERT INTO carts (id, user_id) SELECT id + 100, user_id FROM orders", "UPDATE events SET total = (SELECT max(total) FROM users WHERE users.id < events.id)",
		} {
			p.Refuses(t, idplugin.ErrLimit, func(db *gorm.DB) difftest.Result { return difftest.Of(db.Exec(text), nil) })
		}
		// These bring over only what they need.
		same(t, p, "SELECT rank() OVER (ORDER BY total) FROM events WHERE id <= 20 ORDER BY id")
		same(t, p, "SELECT e.id, u.total FROM events e LEFT JOIN users u ON u.id = e.user_id ORDER BY e.total DESC, e.id LIMIT 4")
		same(t, p, "SELECT u.id, o.id FROM users u LEFT JOIN orders o ON o.total = u.total ORDER BY u.id LIMIT 4")
		same(t, p, "SELECT o.id FROM orders o JOIN users u ON u.id = o.id WHERE u.total > 80 ORDER BY 1")
		same(t, p, "SELECT count(*) FROM orders WHERE id IN (SELECT id FROM events WHERE total < 20)")
		same(t, p, "SELECT count(*) FROM users WHERE total > (SELECT avg(total) FROM events)")
		same(t, p, "SELECT user_id, count(*) FROM events GROUP BY user_id ORDER BY 1") // each database has 11 groups
		same(t, p, "SELECT id FROM events ORDER BY status, id")
	}, idplugin.WithRowLimit(15))
}

func TestInsertSelectIsAllOrNothing(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		const many = "INSERT INTO events (id, user_id, status, total) SELECT a.id * 100 + b.id, ?, b.status, a.total FROM users a, users b"
		p.Same(t, func(db *gorm.DB) difftest.Result {
			return difftest.Of(db.Exec("INSERT INTO events (id) VALUES (4040)"), nil)
		})
		p.Try(t, func(db *gorm.DB) difftest.Result {
			tx := db.Begin()
			require.NoError(t, tx.Exec("DELETE FROM events WHERE id < 5").Error)
			require.ErrorIs(t, tx.Exec(many+" ORDER BY 1", 7).Error, gorm.ErrDuplicatedKey)
			return difftest.Result{Value: tx.Commit().Error == nil}
		})
		p.Same(t, func(db *gorm.DB) difftest.Result { return difftest.Of(db.Exec(many+" WHERE b.id < 40", 7), nil) })
	})
}

func TestWorkersShareAQueue(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		if p.Kind == testserver.SQLite {
			return // it has no locking reads
		}
		take := func(tx *gorm.DB) (ids []int64, err error) {
			err = tx.Table("events").Clauses(clause.Locking{Strength: "UPDATE", Options: "SKIP LOCKED"}).Where("total >= 0").Order("id").Limit(3).Pluck("id", &ids).Error
			return ids, err
		}
		var open []*gorm.DB
		for first := int64(1); first < 40; first += 3 {
			open = append(open, p.Sharded.Begin())
			ids, err := take(open[len(open)-1])
			require.NoError(t, err)
			require.Equal(t, []int64{first, first + 1, first + 2}, ids)
		}
		for _, tx := range open {
			require.NoError(t, tx.Rollback().Error)
		}

		var workers sync.WaitGroup
		taken, errs := make([][]int64, 6), make([]error, 6)
		for w := range taken {
			workers.Go(func() {
				for more := true; more && errs[w] == nil; {
					errs[w] = p.Sharded.Transaction(func(tx *gorm.DB) error {
						ids, err := take(tx)
						taken[w], more = append(taken[w], ids...), len(ids) > 0
						return errors.Join(err, tx.Exec("UPDATE events SET total = -1 WHERE id IN ?", ids).Error)
					})
				}
			})
		}
		workers.Wait()
		require.NoError(t, errors.Join(errs...))
		require.ElementsMatch(t, integers(t, p.Plain.Raw("SELECT id FROM events")), slices.Concat(taken...))
	})
}

func TestColumnsThatAnotherProcessAdds(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		add := func(name string) {
			require.NoError(t, p.Plain.Exec("ALTER TABLE events ADD "+name+" int DEFAULT 5").Error)
			for _, at := range p.Plugin.Rule("events").Locations() {
				_, err := p.Plugin.Pools()[at.Database].Exec("ALTER TABLE " + at.Table + " ADD " + name + " int DEFAULT 5")
				require.NoError(t, err)
			}
		}
		same(t, p, "SELECT e.*, rank() OVER (ORDER BY id) FROM events e")
		add("one")
		same(t, p, "SELECT e.*, rank() OVER (ORDER BY id DESC) FROM events e")
		add("two")
		same(t, p, "SELECT two, rank() OVER (ORDER BY id) FROM events")
	})
}

func TestJoinSeesItsOwnBroadcastWrites(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		p.Same(t, func(db *gorm.DB) (r difftest.Result) {
			r.Err = db.Transaction(func(tx *gorm.DB) error {
				require.NoError(t, tx.Exec("UPDATE countries SET total = id * 1000").Error)
				r.Value = integers(t, tx.Raw("SELECT k.total FROM events e JOIN countries k ON k.id = e.id ORDER BY e.id"))
				return tx.Exec("UPDATE events SET total = (SELECT total FROM countries WHERE countries.id = events.id)").Error
			})
			return r
		})
	})
}

// Each of these gave a wrong answer where a derived table stood for a real one.
func TestServersFaultsAreAvoided(t *testing.T) {
	eachManual(t, func(t *testing.T, p *difftest.Pair) {
		same(t, p, "SELECT id FROM events WHERE id = (SELECT avg(id) FROM orders)")
		same(t, p, "SELECT count(*) OVER () FROM events e WHERE e.id IN (1, 5, 3) AND EXISTS (SELECT 1 FROM users u WHERE u.user_id = e.user_id)")
		same(t, p, "SELECT count(DISTINCT user_id), sum(DISTINCT total) FROM orders")
	})
}
