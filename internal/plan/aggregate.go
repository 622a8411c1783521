package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// aggregation is a Select taken apart: each shard groups its own rows, and one
// server finishes the Select over those groups.
type aggregation struct {
	plan *Plan
	sel  *sqlscan.Select
	main *source
	// partials are the columns of a shard's groups. The first grouped of them are
	// the Select's own keys.
	partials []partial
	grouped  int
	// edits turn the items, HAVING and ORDER BY into those over the partials.
	edits []edit
}

// partial is a key if it has no function.
type partial struct {
	function string
	value    sqlscan.Expr
	filter   sqlscan.Span
	column   *catalog.Column
	// narrows is set for a sum that may need casting back to 64 bits.
	narrows bool
}

// merges returns the function that makes one of several shards' values.
func (c *partial) merges() string {
	if c.function == "COUNT" {
		return "SUM"
	}
	return c.function
}

// keepsType reports whether the partial's values are values of its expression.
func (c *partial) keepsType() bool {
	return c.function == "" || c.function == "MIN" || c.function == "MAX"
}

// aggregation returns nil unless the Select of main can be taken apart.
func (p *Plan) aggregation(main *source) *aggregation {
	sel := main.in
	a := &aggregation{plan: p, sel: sel, main: main}
	keys, ok := p.groupKeys(sel)
	if !ok || p.opaque(sel) || hasStar(sel) || sel.Alone || p.sortsByExtreme(sel) != nil || p.usesAlias(sel, sel.Where.Span) {
		return nil
	}
	for i := 0; !groups(sel) && i < len(sel.Items); i++ { // DISTINCT alone
		keys = append(keys, sel.Items[i].Expr)
	}
	for _, key := range keys {
		if p.usesAlias(sel, key.Span) && !slices.ContainsFunc(sel.Items, func(it sqlscan.Item) bool { return it.Expr == key }) ||
			p.top.Dialect.Embedded && p.scan.Has(key, "cast", "collate") { // their effect on comparisons would be lost
			return nil
		}
		a.key(key)
	}
	a.grouped = len(a.partials)

	for _, it := range sel.Items {
		before := len(a.edits)
		if !a.rewrite(it.Expr, false) || !a.entitle(it, len(a.edits) > before) {
			return nil
		}
	}
	if !sel.Having.Empty() && !a.rewrite(sel.Having, true) || slices.ContainsFunc(sel.Order, func(t sqlscan.Term) bool { return !a.order(t) }) {
		return nil
	}
	if len(a.partials) == 0 || len(a.partials) > 256 {
		return nil
	}
	slices.SortStableFunc(a.edits, func(x, y edit) int { return cmp.Compare(x.Start, y.Start) })
	return a
}

// keyAt returns the position of the Select's own key that an expression is, or -1.
func (a *aggregation) keyAt(e sqlscan.Expr) int {
	return slices.IndexFunc(a.partials[:a.grouped], func(c partial) bool { return a.same(c.value, e) })
}

func (a *aggregation) same(x, y sqlscan.Expr) bool {
	p := a.plan
	s, c := p.columnOf(a.sel, p.scan.Value(x))
	t, d := p.columnOf(a.sel, p.scan.Value(y))
	return c != nil && s == t && c == d || p.scan.Same(x, y)
}

func (a *aggregation) key(e sqlscan.Expr) int { return a.add(partial{value: e}) }

func (a *aggregation) add(c partial) int {
	at := slices.IndexFunc(a.partials, func(old partial) bool {
		return old.function == c.function && old.filter == c.filter && a.same(old.value, c.value)
	})
	if at < 0 && len(a.partials) <= 256 {
		_, c.column = a.plan.columnOf(a.sel, a.plan.scan.Value(c.value))
		a.partials = append(a.partials, c)
	}
	if at < 0 {
		return len(a.partials) - 1
	}
	return at
}

func (a *aggregation) replace(span sqlscan.Span, text string) {
	a.edits = append(a.edits, literal(span, text))
}

// ordinal reports a key that loses its order and its number on the way.
func (a *aggregation) ordinal(at int) bool {
	c := a.partials[at].column
	return c != nil && a.plan.top.Dialect.Ordinal(c.Type)
}

// rewrite puts partials in the place of an expression's aggregates and keys. It
// reports false if the expression needs anything else of the rows.
func (a *aggregation) rewrite(e sqlscan.Expr, seesAliases bool) bool {
	p, sel := a.plan, a.sel
	if at := a.keyAt(e); at >= 0 && (!seesAliases || !p.usesAlias(sel, e.Span)) {
		a.replace(e.Span, hidden(at))
		return true
	}
	first := len(a.edits)
	covered := func(span sqlscan.Span) bool {
		return slices.ContainsFunc(a.edits[first:], func(done edit) bool { return done.Holds(span) })
	}
	for _, c := range callsIn(sel, e.Span) {
		switch at := a.keyAt(c.Expr); {
		case len(a.edits)-first > 256:
			return false
		case covered(c.Span):
		case c.Aggregate():
			if seesAliases && p.usesAlias(sel, c.Span) && !p.allColumns(sel, c.Span) || !a.combine(&c) {
				return false
			}
		case at >= 0:
			a.replace(c.Span, hidden(at))
		}
	}
	for _, r := range refsIn(sel, e.Span) {
		owner, at := p.owner(sel, r.Of, r.Name), a.keyAt(r.Expr())
		switch {
		case len(a.edits)-first > 256:
			return false
		case covered(r.Span):
		case seesAliases && p.isAlias(sel, r):
			item := a.keyAt(sel.Items[aliased(sel, r.Name)].Expr)
			if owner != nil || !p.knowsColumns(sel) || item >= 0 && a.ordinal(item) {
				return false
			}
		case at < 0 || a.ordinal(at):
			return false
		default:
			a.replace(r.Span, hidden(at))
		}
	}
	return !slices.ContainsFunc(p.st.Selects, func(inner *sqlscan.Select) bool { return inner != sel && e.Holds(inner.Span) && !covered(inner.Span) })
}

// allColumns reports whether every name in a span is a known column.
func (p *Plan) allColumns(sel *sqlscan.Select, span sqlscan.Span) bool {
	return !slices.ContainsFunc(refsIn(sel, span), func(r sqlscan.Ref) bool { return p.owner(sel, r.Of, r.Name).column(r.Name) == nil })
}

// combine replaces one call of an aggregate.
func (a *aggregation) combine(c *sqlscan.Call) bool {
	p, function := a.plan, strings.ToUpper(c.Name)
	how := &p.top.Dialect.Combining
	if len(c.Args) != 1 || !slices.Contains([]string{"COUNT", "SUM", "AVG", "MIN", "MAX"}, function) || p.scan.Has(c.Args[0], "order") ||
		how.RoundsQuotients && function != "COUNT" && p.scan.Has(c.Args[0], "/") || p.top.Dialect.Embedded && p.scan.Has(c.Args[0], "collate", "cast") {
		return false
	}
	_, column := p.columnOf(a.sel, p.scan.Value(c.Args[0]))
	// A key added for one DISTINCT would split the groups that another is counted in.
	if needsValues(c) && slices.ContainsFunc(a.sel.Calls, func(c sqlscan.Call) bool { return needsValues(&c) && !a.addsUp(&c) }) {
		at := a.key(c.Args[0])
		a.replace(c.Span, function+"(DISTINCT "+hidden(at)+")")
		return c.Filter.Empty() && (function == "COUNT" || !a.ordinal(at))
	}

	add := func(function string) int {
		return a.add(partial{function: function, value: c.Args[0], filter: c.Filter})
	}
	switch {
	case function == "COUNT" && c.Distinct:
		a.replace(c.Span, strings.ReplaceAll(how.Count, "{count}", hidden(add(countDistinct))))
	case function == "COUNT":
		a.replace(c.Span, strings.ReplaceAll(how.Count, "{count}", hidden(add("COUNT"))))
	case function == "AVG":
		a.replace(c.Span, strings.NewReplacer("{sum}", hidden(add(how.AverageSum)), "{count}", hidden(add("COUNT"))).Replace(how.Average))
	case function == "SUM" && how.WidensSums && column == nil:
		at := add("SUM")
		a.partials[at].narrows = true
		a.edits = append(a.edits, edit{c.Span, func(w *writer) { w.sql.WriteString(sumOf(at, w.narrow[at])) }})
	case function == "SUM":
		a.replace(c.Span, sumOf(add("SUM"), how.WidensSums && column.Narrow()))
	default:
		a.replace(c.Span, function+"("+hidden(add(function))+")")
	}
	return true
}

func needsValues(c *sqlscan.Call) bool { return c.Distinct && c.Name != "min" && c.Name != "max" }

// addsUp reports a count of distinct values of which no two shards share one.
func (a *aggregation) addsUp(c *sqlscan.Call) bool {
	if c.Name != "count" || len(c.Args) != 1 {
		return false
	}
	owner, column := a.plan.columnOf(a.sel, a.plan.scan.Value(c.Args[0]))
	return owner == a.main && owner.table.decides(column)
}

const countDistinct = "COUNT DISTINCT"

func sumOf(at int, narrow bool) string {
	if narrow {
		return "CAST(SUM(" + hidden(at) + ") AS bigint)"
	}
	return "SUM(" + hidden(at) + ")"
}

// entitle keeps the name of an item that has changed.
func (a *aggregation) entitle(it sqlscan.Item, changed bool) bool {
	if it.Alias != "" || !changed {
		return true
	}
	e, ok := a.plan.titleEdit(a.sel, it)
	a.edits = append(a.edits, e)
	return ok
}

// titleEdit gives an item, as an alias, the name that it would have had.
func (p *Plan) titleEdit(sel *sqlscan.Select, it sqlscan.Item) (edit, bool) {
	title, ok := p.scan.Title(it.Expr)
	if _, column := p.columnOf(sel, p.scan.Value(it.Expr)); column != nil && p.top.Dialect.Embedded {
		title = column.Name
	}
	return literal(sqlscan.Span{Start: it.End, End: it.End}, " AS "+p.top.Dialect.Quote(title)), ok
}

func (a *aggregation) order(t sqlscan.Term) bool {
	item, ok := a.plan.itemOf(a.sel, t.Expr)
	if !ok {
		return false
	}
	if item < 0 {
		item = slices.IndexFunc(a.sel.Items, func(it sqlscan.Item) bool { return a.same(it.Expr, t.Expr) && !a.plan.usesAlias(a.sel, t.Span) })
	}
	value := t.Expr
	if item >= 0 {
		value = a.sel.Items[item].Expr
	}
	switch at := a.keyAt(value); {
	case at >= 0 && a.ordinal(at):
		text, ok := enumOrder(a.partials[at].column, hidden(at))
		a.replace(t.Span, text)
		return ok
	case item >= 0:
		a.replace(t.Span, strconv.Itoa(item+1))
		return true
	}
	return a.rewrite(t.Expr, true)
}

// enumOrder returns what sorts an ENUM's text as the ENUM would sort.
func enumOrder(c *catalog.Column, value string) (string, bool) {
	members, ok := strings.CutPrefix(c.Type, "enum(")
	return "(" + value + " IS NOT NULL) + FIELD(" + value + ", " + members, ok && !strings.ContainsAny(members, `\?`)
}

// arm writes one shard's groups.
func (a *aggregation) arm(w *writer, lists []list) {
	sel := a.sel
	if sel.Distinct {
		w.sql.WriteString("SELECT ")
	} else {
		w.text(sel.Head)
		if w.plan.text[sel.Head.End-1] != ' ' {
			w.sql.WriteString(" ")
		}
	}
	for i, c := range a.partials {
		w.item(i, "")
		switch c.function {
		case "":
			w.text(c.value.Span)
		case countDistinct:
			w.around("COUNT(DISTINCT ", c.value.Span, ")")
		default:
			w.around(c.function+"(", c.value.Span, ")")
		}
		// SQLite's MIN and MAX compare by a column's collation, and do not pass it on.
		if w.clause(c.filter); a.plan.top.Dialect.Embedded && c.function != "" && c.column != nil && c.column.Collate != "" {
			w.sql.WriteString(" COLLATE " + c.column.Collate)
		}
		w.sql.WriteString(" AS " + hidden(i))
	}
	w.sql.WriteString(" FROM ")
	w.statement(w.shard, sel.FromList, lists)
	if !sel.Where.Empty() {
		w.sql.WriteString(" WHERE ")
		w.statement(w.shard, sel.Where.Span, lists)
	}
	a.groupBy(w, len(a.partials), func(i int) string { return strconv.Itoa(i + 1) })
}

// groupBy groups by the keys among the first n partials.
func (a *aggregation) groupBy(w *writer, n int, name func(int) string) {
	separator := " GROUP BY "
	for i, c := range a.partials[:n] {
		if c.function == "" {
			w.sql.WriteString(separator + name(i))
			separator = ", "
		}
	}
}

// finish writes the Select over the rows that groups writes.
func (a *aggregation) finish(w *writer, groups func()) {
	sel := a.sel
	w.sql.WriteString("SELECT ")
	if sel.Distinct {
		w.sql.WriteString("DISTINCT ")
	}
	w.splice(sqlscan.Span{Start: sel.Items[0].Start, End: sel.Items[len(sel.Items)-1].AliasEnd}, a.edits)
	w.sql.WriteString(" FROM (")
	groups()
	w.sql.WriteString(") AS _snowshard")
	if sel.Group != nil {
		a.groupBy(w, a.grouped, hidden)
	}
	if !sel.Having.Empty() {
		w.sql.WriteString(" HAVING ")
		w.splice(sel.Having.Span, a.edits)
	}
	if sel.Order != nil {
		w.sql.WriteString(" ")
		w.splice(sel.OrderClause, a.edits)
	}
	w.clause(sel.Page.Span)
}

// feed returns the statement that gives a database's groups for another to finish.
func (a *aggregation) feed(lists []list, lock string, limit int64) (union, []shipped) {
	d := a.plan.top.Dialect
	var selected, extra []string
	var columns []shipped
	for i, c := range a.partials {
		value, column := hidden(i), shipped{collationAt: -1, narrowAt: -1}
		if column.Name = value; c.function != "" {
			value = strings.Replace(c.merges(), countDistinct, "SUM", 1) + "(" + value + ")"
		}
		at := len(a.partials) + len(extra)
		switch {
		case c.column != nil && (c.function == "" || c.keepsType() && !d.Embedded):
			column.Type, column.Collation = c.column.Type, c.column.Collate
		case c.column != nil && c.keepsType():
			column.Collation = c.column.Collate
		case c.keepsType() && d.CollationOf != "":
			column.collationAt, extra = at, append(extra, fill(d.CollationOf, value))
		case c.narrows: // MIN keeps the type of a shard's sum
			column.narrowAt, extra = at, append(extra, "MIN("+hidden(i)+")")
		}
		selected, columns = append(selected, fill(d.Exactly(column.Type), value)), append(columns, column)
	}
	return union{
		head: func(w *writer, _ bool) {
			w.sql.WriteString("SELECT " + strings.Join(append(selected, extra...), ", ") + " FROM (")
		},
		arm: func(w *writer, _ bool) {
			a.arm(w, lists)
			w.sql.WriteString(lock)
		},
		tail: func(w *writer, _ bool) {
			w.sql.WriteString(") AS _snowshard")
			a.groupBy(w, len(a.partials), hidden)
			w.limit(limit)
		},
	}, columns
}
