package idplugin_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// Cell has columns whose names are keywords on some servers.
type Cell struct {
	ID     int64
	K      int64
	V      *int64
	Offset int64
	End    int64
}

// conditions makes random WHERE clauses. Their brackets are left to chance, so
// that the server's precedence is tested against the analyser's.
type conditions struct {
	*rand.Rand
	kind testserver.Kind
	ids  []int64
	args []any
}

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func (c *conditions) value(column string) string {
	n := c.Int64N(10) - 1
	if column == "id" {
		n = pick(c.Rand, c.ids...)
	}
	switch c.IntN(12) {
	case 0:
		return "NULL"
	case 1:
		return fmt.Sprintf("'%d'", n)
	case 2:
		return fmt.Sprintf("%d + 1", n)
	case 3, 4, 5:
		return fmt.Sprint(n)
	}
	c.args = append(c.args, n)
	return "?"
}

func (c *conditions) atom() string {
	column := pick(c.Rand, "k", "k", "k", "id", "id", "v", "cells.k")
	if c.kind != testserver.Postgres && c.IntN(10) == 0 {
		column = pick(c.Rand, "end", "cells.offset")
	}
	switch c.IntN(12) {
	case 0:
		return c.value(column) + pick(c.Rand, " = ", " = ", " < ", " >= ") + column
	case 1, 7:
		return column + pick(c.Rand, " <> ", " <= ", " >= ", " != ", " < ", " > ") + c.value(column)
	case 2:
		return column + pick(c.Rand, "", " NOT") + " BETWEEN " + c.value(column) + " AND " + c.value(column)
	case 3, 4, 5:
		values := make([]string, 1+c.IntN(4))
		for i := range values {
			values[i] = c.value(column)
		}
		return column + pick(c.Rand, "", "", " NOT") + " IN (" + strings.Join(values, ", ") + ")"
	case 6:
		return column + pick(c.Rand, " IS NULL", " IS NOT NULL")
	}
	return column + " = " + c.value(column)
}

func (c *conditions) condition(depth int) string {
	if depth == 0 {
		return c.atom()
	}
	switch c.IntN(12) {
	case 0:
		return "NOT " + c.condition(depth-1)
	case 1, 2:
		return "(" + c.condition(depth-1) + ")"
	case 3:
		return "(" + c.condition(depth-1) + ") IS " + pick(c.Rand, "FALSE", "NOT TRUE")
	case 4:
		return "CASE WHEN " + c.condition(depth-1) + " THEN 1 ELSE 0 END = " + pick(c.Rand, "0", "1")
	}
	operators := []string{" AND ", " AND ", " and ", " OR ", " or /* AND */ "}
	if c.kind == testserver.MySQL || c.kind == testserver.MariaDB {
		operators = append(operators, pick(c.Rand, " XOR ", " || ", " && "))
	}
	return c.condition(depth-1) + pick(c.Rand, operators...) + c.condition(c.IntN(depth))
}

func TestRandomConditions(t *testing.T) {
	strategies := []router.Strategy{
		router.ByKey("k", 5), router.ByID(4), router.ByRange("k", 0, 3, 6), router.ByTail(3), router.ByKey("k", 4),
		router.ByTimestamp(3), router.ByTimestampMod(2), router.ByKeyMod("k", 3),
	}
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		for seed, strategy := range strategies {
			t.Run(strategy.String(), func(t *testing.T) {
				mode := Mode{Kind: kind, Databases: 1 + seed%2}
				var options []router.Option
				if seed == 4 {
					options = append(options, router.KeyInID())
				}
				p := difftest.NewPair(t, mode, []any{&Cell{}}, idplugin.Shard(&Cell{}, strategy, options...))
				c := &conditions{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), kind: kind}
				statements, matched := 80, 0
				if seed == 0 || seed == 2 || seed == 4 {
					statements = 300
				}
				for i := range statements {
					if i < 16 || i%8 == 0 {
						c.create(t, p)
					}
					if c.run(t, p) {
						matched++
					}
				}
				require.Greater(t, matched, statements/3, "too few statements matched a row")
			})
		}
	})
}

func (c *conditions) create(t *testing.T, p *difftest.Pair) {
	cell := Cell{K: c.Int64N(9) - 1, V: pick(c.Rand, nil, new(c.Int64N(9))), Offset: c.Int64N(9), End: c.Int64N(9)}
	if bits := p.Plugin.Rule("cells").Traits().TailBits; bits > 0 { // the oracle would choose another ID
		key, err := router.KeyOf(cell.K)
		require.NoError(t, err)
		cell.ID = int64(len(c.ids)+1)<<bits | int64(key.Hash()%(1<<bits))
	}
	created := p.Same(t, func(db *gorm.DB) Result {
		cell := cell
		return of(db.Create(&cell), &cell)
	})
	c.ids = append(c.ids, created.Value.(*Cell).ID)
}

// run tries one statement, and reports whether it matched a row.
func (c *conditions) run(t *testing.T, p *difftest.Pair) bool {
	c.args = nil
	where := c.condition(c.IntN(4))
	op := func(db *gorm.DB) Result {
		return difftest.Find[Cell](db.Raw("SELECT * FROM cells WHERE "+where, c.args...))
	}
	if c.IntN(4) == 0 {
		change := pick(c.Rand, "UPDATE cells SET v = 8 - v WHERE ", "UPDATE cells SET v = 3 WHERE ", "DELETE FROM cells WHERE v = 3 AND k = 3 AND ")
		op = func(db *gorm.DB) Result { return of(db.Exec(change+where, c.args...), nil) }
	}
	if c.IntN(3) == 0 {
		op = inTransaction(op)
	}
	defer func() {
		if t.Failed() {
			t.Log(where, c.args)
		}
	}()
	result, refused := p.Try(t, op)
	require.False(t, refused, "%v", result.Err)
	return result.Affected > 0
}
