package plan

import (
	"slices"
	"strconv"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Merging says how to make one answer of steps that each give their rows in order.
type Merging struct {
	Keys []Key
	// Hidden is the number of trailing columns that are not the caller's.
	Hidden int
	// Offset rows are passed over, and Route.Limit are then given.
	Offset int64
	// Locks is set when the steps must run one after another.
	Locks bool
	// Adds is set, under a mock, when the steps' single rows are to be added up.
	Adds bool
}

// Key is one term of the order.
type Key struct {
	// At is its position among the hidden columns, and CollationAt that of its
	// collation, or -1. Under a mock, it is the caller's column of this Name.
	At, CollationAt int
	Name            string
	// Type is what the catalog says, if the key is a plain column.
	Type                   string
	Descending, NullsFirst bool
}

// sortKey is a term of ORDER BY, as an expression that can be selected.
type sortKey struct {
	sqlscan.Term
	value  sqlscan.Expr
	column *catalog.Column
	// output is the name under which the statement selects it anyway, or "".
	output string
	random bool
	// whole is the pattern that selects it.
	whole string
}

// sortKeys returns nil if the order cannot be told from added columns.
func (p *Plan) sortKeys() []sortKey {
	top, keys := p.st.Top, []sortKey{}
	if top.Alone || p.sortsByExtreme(top) != nil {
		return nil
	}
	for _, term := range top.Order {
		k := sortKey{Term: term, value: term.Expr, whole: "{}"}
		at, ok := p.itemOf(top, term.Expr)
		if ok && at >= 0 {
			k.value = top.Items[at].Expr
		}
		k.random = slices.ContainsFunc(callsIn(top, k.value.Span), func(c sqlscan.Call) bool { return c.Random() })
		if !ok || at < 0 && p.usesAlias(top, term.Span) || at >= 0 && k.random {
			return nil
		}
		v := p.scan.Value(k.value)
		if _, k.column = p.columnOf(top, v); v.Kind == sqlscan.Column && p.selects(v.Text) {
			k.output = v.Text
		}
		// MySQL does not see that a part of another item is an expression that it groups by.
		if p.top.Dialect.GroupsByItem && top.Group != nil && v.Kind != sqlscan.Column &&
			!slices.ContainsFunc(callsIn(top, k.value.Span), func(c sqlscan.Call) bool { return c.Aggregate() }) {
			k.whole = "MIN({})"
		}
		// An added column would make rows distinct that are not.
		if top.Distinct && at < 0 && k.output == "" && !slices.ContainsFunc(top.Items, func(it sqlscan.Item) bool {
			owner, _ := p.columnOf(top, v)
			return p.scan.Same(it.Expr, k.value) || it.Star && owner != nil && (it.Of == "" || it.Of == owner.Name())
		}) {
			return nil
		}
		keys = append(keys, k)
	}
	return keys
}

// selects reports whether a simple statement gives a column under its own name, and only once.
func (p *Plan) selects(name string) bool {
	items := p.st.Top.Items
	return p.simple() && p.distinctNames() && (items[0].Star || slices.ContainsFunc(items, func(it sqlscan.Item) bool {
		v := p.scan.Value(it.Expr)
		return v.Kind == sqlscan.Column && v.Text == name && p.nameOf(it) == name
	}))
}

func (p *Plan) distinctNames() bool {
	items, names := p.st.Top.Items, map[string]bool{}
	for _, it := range items {
		if it.Star {
			return len(items) == 1 && (it.Of != "" || len(p.st.Top.From) == 1)
		}
		names[p.nameOf(it)] = true
	}
	return len(names) == len(items)
}

func hidden(i int) string { return "_snowshard" + strconv.Itoa(i) }

// merge has each shard give its first rows in order. It reports false where
// their order cannot be reproduced.
func (p *Plan) merge(shards []int, lists []list, args []any, page page, hints Hints) (Route, bool) {
	top, d := p.st.Top, p.top.Dialect
	if !p.uniform() && (!p.simple() || len(top.Items) > 1) {
		return Route{}, false
	}
	m := merger{Plan: p, keys: p.forms().keys, lists: lists, page: page}
	if p.database(shards[0]) == p.database(shards[len(shards)-1]) && hints.Lanes <= 1 {
		m.final = true
		m.direct = !slices.ContainsFunc(m.keys, func(k sortKey) bool { return k.output == "" || k.column == nil || d.Ordinal(k.column.Type) })
		if steps := p.unions(shards, args, m.union(1)); len(steps) == 1 && (m.direct || len(m.keys) == 0) {
			return Route{Kind: Merge, Only: steps[0]}, true
		} else if len(steps) == 1 {
			return Route{Kind: Merge, Steps: steps, Limit: NoLimit, Merging: &Merging{Hidden: len(m.keys)}}, true
		}
		m.final, m.direct = false, false
	}
	if d.Embedded && slices.ContainsFunc(m.keys, p.collated) {
		return Route{}, false
	}

	merging := &Merging{Hidden: len(m.keys), Offset: page.offset, Locks: !top.Lock.Empty()}
	for i, k := range m.keys {
		key := p.keyOf(k)
		if key.At = i; k.column != nil {
			if d.Sortably(k.column.Type, true) == "{}" {
				key.Type = k.column.Type
			}
		}
		if m.needsCollation(k) {
			key.CollationAt = merging.Hidden
			merging.Hidden++
		}
		merging.Keys = append(merging.Keys, key)
	}
	return Route{Kind: Merge, Steps: p.unions(shards, args, m.union(hints.Lanes)), Limit: page.count, Merging: merging}, true
}

func (p *Plan) keyOf(k sortKey) Key {
	nullsFirst := k.NullsFirst || !k.NullsLast && p.top.Dialect.NullsFirst != k.Descending
	return Key{CollationAt: -1, Descending: k.Descending, NullsFirst: nullsFirst}
}

// collated reports whether SQLite may sort a key otherwise than byte by byte.
func (p *Plan) collated(k sortKey) bool {
	top := p.st.Top
	return p.scan.Has(k.value, "collate", "select") || slices.ContainsFunc(refsIn(top, k.value.Span), func(r sqlscan.Ref) bool {
		c := p.owner(top, r.Of, r.Name).column(r.Name)
		return c == nil || c.Collate != ""
	})
}

// merger writes the statements of a merge.
type merger struct {
	*Plan
	keys  []sortKey
	lists []list
	page  page
	// final is set when one statement gives the whole answer, and direct when it
	// needs no added column for that.
	final, direct bool
}

func (m *merger) needsCollation(k sortKey) bool {
	return !m.final && m.top.Dialect.CollationOf != "" && (k.column == nil || k.column.Collate != "")
}

func (m *merger) union(lanes int) union {
	// SQLite renames the equal names in a subquery, and merges plain arms well.
	pages := m.page.end() != NoLimit && (m.top.Dialect.BracketedArms || m.distinctNames())
	return union{
		locks: !m.st.Top.Lock.Empty(), pages: pages, lanes: lanes,
		head: func(w *writer, _ bool) { w.sql.WriteString(m.text[:m.st.Body.Start]) },
		arm:  func(w *writer, alone bool) { m.arm(w, alone || pages) },
		tail: m.tail,
	}
}

func (m *merger) arm(w *writer, ordered bool) {
	top := m.st.Top
	itemsEnd := top.Items[len(top.Items)-1].AliasEnd
	if m.uniform() {
		w.statement(w.shard, sqlscan.Span{Start: top.Start, End: itemsEnd}, nil)
	} else {
		w.text(top.Head)
		for i, c := range m.Table.Shape.Columns {
			w.item(i, m.top.Dialect.Quote(c.Name))
		}
	}
	if !m.direct {
		m.addKeys(w)
	}
	end := top.End
	for _, clause := range []sqlscan.Span{top.OrderClause, top.Page.Span, top.Lock} {
		if !clause.Empty() {
			end = min(end, clause.Start)
		}
	}
	w.statement(w.shard, sqlscan.Span{Start: itemsEnd, End: end}, m.lists)
	if ordered {
		m.orderBy(w, func(i int, k sortKey) {
			if k.random { // another call would give another order
				w.sql.WriteString(hidden(i))
			} else {
				w.text(k.Span)
			}
		})
		w.limit(m.page.end())
	}
	w.clause(top.Lock)
}

func (m *merger) addKeys(w *writer) {
	d := m.top.Dialect
	for i, k := range m.keys {
		declared := ""
		if k.column != nil {
			declared = k.column.Type
		}
		w.fill(", "+fill(d.Sortably(declared, !m.final), k.whole)+" AS "+hidden(i), k.value.Span)
	}
	for _, k := range m.keys {
		if m.needsCollation(k) {
			w.fill(", "+fill(d.CollationOf, k.whole)+" AS _snowshard", k.value.Span)
		}
	}
}

func (m *merger) orderBy(w *writer, write func(int, sortKey)) {
	for i, k := range m.keys {
		if i == 0 {
			w.sql.WriteString(" ORDER BY ")
		}
		w.item(i, "")
		write(i, k)
		w.direction(k.Term)
	}
}

func (m *merger) tail(w *writer, alone bool) {
	if !alone {
		m.orderBy(w, func(i int, k sortKey) {
			if m.direct {
				w.sql.WriteString(m.top.Dialect.Quote(k.column.Name))
			} else {
				w.sql.WriteString(hidden(i))
			}
		})
		if m.final {
			w.clause(m.st.Top.Page.Span)
		} else {
			w.limit(m.page.end())
		}
	}
	w.sql.WriteString(m.text[m.st.Body.End:])
}

// mockMerge sends each shard the statement that GORM wrote, and leaves the rest to Go.
func (p *Plan) mockMerge(shards []int, lists []list, args []any, page page, plain bool) (Route, error) {
	top, forms := p.st.Top, p.forms()
	r := Route{Kind: Merge, Limit: page.count, Merging: &Merging{Offset: page.offset, Locks: true}}
	r.Merging.Adds = forms.whole != nil && top.Group == nil && top.Having.Empty() && page.offset == 0 && !slices.ContainsFunc(top.Items, func(it sqlscan.Item) bool {
		calls := callsIn(top, it.Span)
		return len(calls) == 0 || calls[0].Span != it.Span || calls[0].Distinct || calls[0].Name != "count" && calls[0].Name != "sum"
	})
	if !plain || !r.Merging.Adds && (forms.keys == nil || slices.ContainsFunc(forms.keys, func(k sortKey) bool { return k.output == "" })) {
		return Route{}, p.notMocked()
	}
	for _, k := range forms.keys {
		key := p.keyOf(k)
		key.Name = k.output
		r.Merging.Keys = append(r.Merging.Keys, key)
	}
	for _, shard := range shards {
		w := p.writer(args)
		w.database = p.database(shard)
		if page.offset == 0 {
			w.statement(shard, sqlscan.Span{End: len(p.text)}, lists)
		} else {
			w.statement(shard, sqlscan.Span{End: top.Page.Start - 1}, lists)
			w.limit(page.end())
			w.copy(top.Page.End, len(p.text))
		}
		r.Steps = append(r.Steps, w.step(shard))
	}
	return r, nil
}

func (p *Plan) notMocked() error {
	return p.unsupported("test it on SQLite", "a server must finish its answer, and a mock cannot")
}
