package querytest

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

var (
	worlds    = flag.Int("worlds", 3, "schemas to generate on each server")
	perWorld  = flag.Int("statements", 250, "statements to run in each")
	firstSeed = flag.Uint64("seed", 0, "seed of the first schema")
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// answer is all that a caller can see of a statement.
type answer struct {
	Columns, Rows []string
	Affected      int64
	err           error
}

var folding = strings.NewReplacer("é", "e")

// MySQL picks a computed column's width by its plan, also on one table.
var families = strings.NewReplacer("TINYINT", "INT", "SMALLINT", "INT", "BIGINT", "INT", "ENUM", "CHAR", "VARCHAR", "CHAR", "MEDIUMTEXT", "CHAR",
	"LONGTEXT", "CHAR", "TEXT", "CHAR", "VARBINARY", "BLOB", "BINARY", "BLOB", "MEDIUMBLOB", "BLOB", "FLOAT", "DOUBLE")

func (s statement) typeOf(t *sql.ColumnType) string {
	if stored := len(t.Name()) == 1 && t.Name() != "v" || t.Name() == "id"; s.widths == exact || s.widths == computedMayDiffer && stored {
		return t.DatabaseTypeName()
	}
	return families.Replace(t.DatabaseTypeName())
}

func (s statement) run(db *gorm.DB) (a answer) {
	if !s.rows {
		tx := db.Exec(s.text, s.args...)
		return answer{Affected: tx.RowsAffected, err: tx.Error}
	}
	rows, err := db.Raw(s.text, s.args...).Rows()
	if err != nil {
		return answer{err: err}
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil {
		return answer{err: err}
	}
	values, dest := make([]sql.NullString, len(types)), make([]any, len(types))
	for i, t := range types {
		a.Columns, dest[i] = append(a.Columns, t.Name()+" "+s.typeOf(t)), &values[i]
	}
	for a.err == nil && rows.Next() {
		a.err = rows.Scan(dest...)
		var row []string
		for _, v := range values {
			if s.loose {
				v.String = strings.TrimRight(folding.Replace(strings.ToLower(v.String)), " ")
			}
			if row = append(row, "NULL"); v.Valid {
				row[len(row)-1] = fmt.Sprintf("%q", v.String)
			}
		}
		a.Rows = append(a.Rows, strings.Join(row, " "))
	}
	if a.err = errors.Join(a.err, rows.Err()); !s.ordered {
		slices.Sort(a.Rows)
	}
	return a
}

func difference(want, got answer) string {
	if got.err != nil {
		return got.err.Error()
	}
	a, b := slices.Concat(want.Columns, want.Rows), slices.Concat(got.Columns, got.Rows)
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	return fmt.Sprintf("want %d rows, %d affected, got %d, %d; from the first difference, want %q, got %q",
		len(want.Rows), want.Affected, len(got.Rows), got.Affected, a[:min(len(a), 2)], b[:min(len(b), 2)])
}

// tally counts statements by what came of them.
type tally struct {
	same, withRows, invalid, wrong int
	refused                        map[string]int
}

// compare runs a statement on both sides, and reports whether both can go on.
func (c *tally) compare(t *testing.T, s statement, sharded, plain *gorm.DB) bool {
	// The oracle goes first, and is undone if the other side refuses.
	before := plain
	if s.writes {
		if _, inside := plain.Statement.ConnPool.(gorm.TxCommitter); inside {
			require.NoError(t, plain.SavePoint("oracle").Error)
		} else {
			plain = plain.Begin()
			defer plain.Commit()
		}
	}
	want := s.run(plain)
	if want.err != nil {
		if c.invalid++; testing.Verbose() {
			t.Logf("invalid: %s: %v", s.text, want.err)
		}
		return false
	}
	got := s.run(sharded)
	if refusal, ok := errors.AsType[*idplugin.Error](got.err); ok {
		if c.refused[refusal.Cause.Error()]++; s.writes && before == plain {
			require.NoError(t, plain.RollbackTo("oracle").Error)
		} else if s.writes {
			require.NoError(t, plain.Rollback().Error)
		}
		return true
	}
	if got.err != nil || !slices.Equal(got.Columns, want.Columns) || !slices.Equal(got.Rows, want.Rows) || got.Affected != want.Affected {
		c.wrong++
		e, _ := sharded.Plugins["snowshard"].(*idplugin.Plugin).Explain(sharded, func(tx *gorm.DB) *gorm.DB { return tx.Exec(s.text, s.args...) })
		t.Errorf("%s %v\n%s\n%s", s.text, s.args, difference(want, got), e)
		require.False(t, s.writes || c.wrong > 20)
		return false
	}
	if c.same++; len(want.Rows) > 0 || want.Affected > 0 {
		c.withRows++
	}
	return true
}

func TestGeneratedStatements(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		c := &tally{refused: map[string]int{}}
		for seed := *firstSeed; seed < *firstSeed+uint64(*worlds); seed++ {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				r := rand.New(rand.NewPCG(seed, 0))
				p, tables, widths := newWorld(t, r, difftest.Mode{Kind: kind, Databases: []int{2, 1, 3, 2}[seed%4], Prepare: r.IntN(4) == 0})
				c.explore(t, p, &generator{Rand: r, kind: kind, tables: tables, lastID: 100, world: widths})
			})
		}
		refused := 0
		for _, n := range c.refused {
			refused += n
		}
		t.Logf("%d the same (%d with rows), %d wrong, %d refused, %d invalid on one table; refusals: %v", c.same, c.withRows, c.wrong, refused, c.invalid, c.refused)
		require.LessOrEqual(t, refused*50, c.same, "over 2% were refused")
		require.GreaterOrEqual(t, c.withRows*2, c.same, "most answers were empty")
	})
}

// explore runs statements in short series, of which one in three is a transaction.
func (c *tally) explore(t *testing.T, p *difftest.Pair, g *generator) {
	for left := *perWorld; left > 0; {
		sharded, plain, inside := p.Sharded, p.Plain, g.chance(33)
		if inside {
			sharded, plain = sharded.Begin(), plain.Begin()
		}
		ok, wrote := true, false
		for n := 0; n < 5 && ok && left > 0; n, left = n+1, left-1 {
			s := g.next()
			ok, wrote = c.compare(t, s, sharded, plain), wrote || s.writes
		}
		if inside && ok && g.chance(70) {
			require.NoError(t, errors.Join(sharded.Commit().Error, plain.Commit().Error))
		} else if inside {
			require.NoError(t, errors.Join(sharded.Rollback().Error, plain.Rollback().Error))
		}
		if wrote {
			p.CompareStored(t)
		}
	}
}
