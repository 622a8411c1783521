package plan

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
)

// Feed reads rows that a statement needs in another database.
type Feed struct {
	Table string
	Steps []Step
	// Locks is set when it must not run beside other feeds.
	Locks bool
}

// Load is the rows of a Feed or a Stage.
type Load struct {
	Types []dialect.ResultType
	Rows  [][]any
}

// Expectation is a query that must give these columns. Otherwise another
// process has changed the table, and the plan is out of date.
type Expectation struct {
	Step
	Columns []string
}

// Temporary is a table that must be made and filled before its step runs. Its
// rows were selected Exactly.
type Temporary struct {
	Name, Create string
	Width        int
	Rows         [][]any
}

// shipped is a column of a feed. Its collation, and whether it is a narrow sum,
// may be told by the further columns at these positions, which are otherwise -1.
type shipped struct {
	dialect.Column
	collationAt, narrowAt int
}

// addFeeds reads each database of a part that one of these others needs.
func (g *gathering) addFeeds(t *part, databases []int) error {
	limit := g.top.RowLimit + 1
	u := g.arms(t, true, limit)
	if t.whole != nil {
		u, t.columns = t.whole.feed(t.lists, g.lock(t), limit)
		u.lanes = g.hints.Lanes
	} else {
		for _, c := range t.need.columns {
			t.columns = append(t.columns, shipped{dialect.Column{Name: g.top.Dialect.Quote(c.Name), Type: c.Type, Collation: c.Collate}, -1, -1})
		}
	}
	if err := g.checkFanOut(len(t.shards), t.lists); err != nil {
		return err
	}
	add := func(origin int, shards []int, u union) {
		if t.feeds == nil {
			t.feeds = map[int]int{}
		}
		table := t.table
		if !t.sharded() {
			table = firstDatabase
		}
		t.feeds[origin] = len(g.feeds)
		g.feeds = append(g.feeds, Feed{t.Table.Name, g.unionsOf(table, shards, g.args, u), g.lock(t) != ""})
	}
	for origin := range g.top.Schemas {
		shards := slices.DeleteFunc(slices.Clone(t.shards), func(shard int) bool { return t.databaseOf(shard) != origin })
		if len(shards) > 0 && (t.shipsAll || slices.ContainsFunc(databases, func(database int) bool { return database != origin })) {
			add(origin, shards, u)
		}
	}
	if t.feeds == nil && slices.ContainsFunc(t.columns, func(c shipped) bool { return c.narrowAt >= 0 }) { // only for the types
		u, _ = t.whole.feed(t.lists, "", 0)
		add(-1, t.shards[:1], u)
	}
	return nil
}

// firstDatabase stands for an unsharded table where shards are placed.
var firstDatabase = &Table{locations: []location{{}}}

func (g *gathering) expectation(t *part) Expectation {
	w := g.writer(g.args)
	w.shard = t.shards[0]
	w.database = t.databaseOf(w.shard)
	w.sql.WriteString("SELECT * FROM ")
	w.text(t.Span)
	w.sql.WriteString(" LIMIT 0")
	e := Expectation{Step: w.step(w.shard)}
	for _, c := range t.info.Columns {
		e.Columns = append(e.Columns, c.Name)
	}
	return e
}

// loadFor returns the rows of a part that a database does not read by itself.
func (g *gathering) loadFor(t *part, database int) (load Load, shipping bool) {
	for origin := range g.top.Schemas {
		if at, fed := t.feeds[origin]; fed && (t.shipsAll || origin != database) {
			load.Types, load.Rows, shipping = g.loads[at].Types, append(load.Rows, g.loads[at].Rows...), true
		}
	}
	return load, shipping
}

// narrowSums returns the partials whose shards' sums are 64-bit integers.
func (g *gathering) narrowSums(t *part) map[int]bool {
	narrow := map[int]bool{}
	for _, at := range t.feeds {
		for i, c := range t.columns {
			narrow[i] = c.narrowAt >= 0 && g.loads[at].Types != nil && g.loads[at].Types[c.narrowAt].Name == "INT8"
		}
	}
	return narrow
}

var temporaries atomic.Int64

// ship writes a SELECT that gives a load's rows.
func (g *gathering) ship(w *writer, t *part, load Load) {
	columns := make([]dialect.Column, len(t.columns))
	for i, c := range t.columns {
		if columns[i] = c.Column; load.Types != nil {
			columns[i].Result = load.Types[i]
		} else if c.Type == "" { // Explain has read nothing
			columns[i].Result.Name = "TEXT"
		}
		if c.collationAt >= 0 && len(load.Rows) > 0 {
			columns[i].Collation = Text(load.Rows[0][c.collationAt])
		}
	}
	d := g.top.Dialect
	if d.Embedded { // only a table gives values an affinity and a declared type
		declared := make([]string, len(columns))
		for i, c := range columns {
			if declared[i] = c.Name + " " + c.Type; c.Collation != "" {
				declared[i] += " COLLATE " + c.Collation
			}
		}
		name := fmt.Sprint("temp.snowshard_rows_", temporaries.Add(1))
		w.temporaries = append(w.temporaries, Temporary{name, "CREATE TABLE " + name + " (" + strings.Join(declared, ", ") + ")", len(columns), load.Rows})
		w.sql.WriteString("SELECT * FROM " + name)
		return
	}
	text, err := d.Ship(columns, load.Rows, func(value string) string {
		w.args = append(w.args, value)
		return d.Placeholder(len(w.args) - 1)
	})
	if err != nil {
		w.fail(fault.New(fault.ErrUnsupported, t.Table.Name, "leave that column out, or limit the statement to one database",
			"its rows cannot be brought to another database: %w", err))
	}
	w.sql.WriteString(text)
}

// Text returns a string that a driver has given.
func Text(value any) string {
	if bytes, ok := value.([]byte); ok {
		return string(bytes)
	}
	text, _ := value.(string)
	return text
}
