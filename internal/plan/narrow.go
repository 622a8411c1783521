package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

// Before rows cross databases, a query of its own may find the integers that a
// column must hold. As a list in the statement, they prune shards and rows.

const (
	// maxListedValues bounds such a list, and maxRepeatedValues its length times
	// the number of shards that each get all of it.
	maxListedValues   = 10_000
	maxRepeatedValues = 160_000
	// maxNarrowings bounds the lists in one statement.
	maxNarrowings = 8
)

// narrow returns the stage that finds one such list, or nil.
func (g *gathering) narrow(databases []int) *Stage {
	if g.top.Mock || g.hints.Settled || g.hints.Narrowed >= maxNarrowings || g.st.CTEs != nil || g.Verb == sqlscan.Insert {
		return nil
	}
	ships := func(t *part) bool {
		return slices.ContainsFunc(databases, func(database int) bool { return len(t.own(database)) < len(t.shards) })
	}
	for _, e := range g.scan.Conjuncts(g.st.Top.Where) {
		if stage := g.lift(e, slices.ContainsFunc(g.parts, ships)); stage != nil {
			return stage
		}
	}
	for _, t := range g.parts {
		if t.in == g.st.Top && len(t.shards) > 1 && ships(t) && g.narrowing(t) != nil {
			return g.semijoin(t, g.narrowing(t))
		}
	}
	return nil
}

// lift runs the subquery of column IN (…) or column = (…) by itself.
func (g *gathering) lift(e sqlscan.Expr, ships bool) *Stage {
	tested, query, equals, ok := g.scan.Membership(e)
	owner, column := g.columnOf(g.st.Top, tested)
	at := slices.IndexFunc(g.st.Selects, func(sel *sqlscan.Select) bool { return sel.Span == query })
	// From a list, MariaDB may see that no row can match, and then names no columns.
	if g.st.Returning && g.top.Dialect.MisreadsUnions {
		return nil
	}
	if !ok || owner == nil || column.Kind != catalog.Integer || at < 0 {
		return nil
	}
	sel := g.st.Selects[at]
	if len(sel.Items) != 1 || !ships && sel.Lock.Empty() || !g.standsAlone(query) {
		return nil
	}
	item := sel.Items[0].Expr
	if calls := callsIn(sel, item.Span); len(calls) == 1 && calls[0].Span == item.Span && len(calls[0].Args) == 1 && (calls[0].Name == "min" || calls[0].Name == "max") {
		item = calls[0].Args[0]
	}
	if _, selected := g.columnOf(sel, g.scan.Value(item)); selected == nil || selected.Kind != catalog.Integer {
		return nil
	}
	stage := g.listing(owner, column, func(list string) []edit {
		return []edit{{e.Span, func(w *writer) { w.around("", tested.Span, " IN ("+list+")") }}}
	})
	stage.Why, stage.Logical = "run the subquery", g.compose(g.args, func(w *writer) {
		w.text(query)
		g.bounded(w, sel)
	})
	if then := stage.Then; equals {
		stage.Then = func(load Load) (Next, error) {
			if len(load.Rows) > 1 { // the server's to judge
				return *stage.Otherwise, nil
			}
			return then(load)
		}
	}
	return stage
}

// narrowing returns a join that ties a table, which nothing else limits much, to one that is limited.
func (g *gathering) narrowing(t *part) *equality {
	if t.whole != nil || t.need.selective || t.need.leads || !t.sharded() || t.in.Tangled {
		return nil
	}
	for i := range t.equal {
		e := &t.equal[i]
		other := g.needs()[e.other]
		if e.other.in == t.in && !e.other.Odd && e.column.Kind == catalog.Integer && e.otherColumn.Kind == catalog.Integer &&
			(other.conditions != nil || other.leads) && (!t.Left || t.On.Holds(e.Span)) {
			return e
		}
	}
	return nil
}

// semijoin finds the values that the other side of a join has.
func (g *gathering) semijoin(t *part, e *equality) *Stage {
	top, other := g.st.Top, g.needs()[e.other]
	stage := g.listing(t.source, e.column, func(list string) []edit {
		edits := []edit{{e.Span, func(w *writer) {
			w.around("(", e.Span, " AND ")
			w.around("", e.own, " IN ("+list+"))")
		}}}
		if !t.Left {
			return edits
		}
		// A row that appears meanwhile must not be joined to nothing.
		where, before, after := top.Where.Span, "(", ") AND ("
		if where.Empty() {
			where, before, after = sqlscan.Span{Start: top.FromList.End, End: top.FromList.End}, " WHERE ", "("
		}
		return append(edits, edit{where, func(w *writer) {
			w.around(before, where, after)
			w.around("", e.otherSpelling, " IN ("+list+") OR ")
			w.around("", e.otherSpelling, " IS NULL)")
		}})
	})
	if t.Left && g.Writes() {
		return nil
	}
	stage.Why, stage.Logical = "find the values that the join can match", g.compose(g.args, func(w *writer) {
		w.around("SELECT ", e.otherSpelling, " FROM ")
		w.text(e.other.Span)
		g.writeConditions(w, other, nil)
		if page, plain := pageOf(top, g.args); plain && other.leads && page.end() != NoLimit {
			g.writeOrder(w, e.other)
			w.limit(page.end())
		} else {
			g.bounded(w, &sqlscan.Select{})
		}
	})
	return stage
}

// listing returns a stage that puts its rows' integers in the statement. They are
// the server's own, and as literals they do not count against its arguments.
func (g *gathering) listing(s *source, column *catalog.Column, edits func(list string) []edit) *Stage {
	stage := &Stage{Otherwise: &Next{Statements: []Logical{{g.text, g.args}}, Settled: true}}
	most := maxListedValues
	if s.sharded() && column != s.table.Shape.Key {
		most = min(most, maxRepeatedValues/len(s.table.locations))
	}
	stage.Then = func(load Load) (Next, error) {
		values := map[string]bool{}
		for _, row := range load.Rows {
			if row[0] == nil {
				continue
			}
			k, err := router.KeyOf(row[0])
			if values[k.String()] = true; err != nil || !k.IsInteger() || len(values) > most || g.top.Dialect.Embedded && k.IsText() {
				return *stage.Otherwise, nil
			}
		}
		list := strings.Join(slices.Sorted(maps.Keys(values)), ",")
		if list == "" {
			list = "NULL"
		}
		return Next{Statements: []Logical{g.logical(g.args, edits(list)...)}}, nil
	}
	return stage
}

func spell(row []any) string { return fmt.Sprintf("%#v", row) }
