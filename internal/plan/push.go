package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// need is the part of one table that a statement can use.
type need struct {
	columns []*catalog.Column
	// all is set when a star asks for whatever columns there are.
	all bool
	// conditions can be tested on the table alone. The statement keeps them too,
	// except those that are dropped.
	conditions, dropped []sqlscan.Expr
	// selective is set when one of them lists values.
	selective bool
	// leads is set when the Select's page can come only from the table's own first rows.
	leads bool
}

func (p *Plan) findNeeds() map[*source]*need {
	needs, names := map[*source]*need{}, p.scan.Names()
	for _, s := range p.sources {
		if s.stored {
			needs[s] = &need{}
			p.findConditions(s, needs[s])
			p.findColumns(s, needs[s], names)
		}
	}
	return needs
}

func (p *Plan) findConditions(s *source, n *need) {
	sel, outside := s.in, 0
	for _, e := range p.conditionsOn(s) {
		c := p.scan.Condition(e)
		// Where a join makes up a row of NULLs for s, taking its rows away is
		// safe only if that row then fails too.
		sure := !s.Left && !sel.Tangled || s.On.Holds(e.Span) && s.Left
		if !p.readsOnly(s, e) || !sure && !rejectsNull(&c) {
			if sel.Where.Holds(e.Span) {
				outside++
			}
			continue
		}
		n.conditions, n.selective = append(n.conditions, e), n.selective || c.Op == sqlscan.In
		// These work only on the table itself.
		if sure && (p.scan.Has(e, "match") || slices.ContainsFunc(refsIn(sel, e.Span), func(r sqlscan.Ref) bool {
			return p.top.Dialect.Ordinal(s.column(r.Name).Type)
		})) {
			n.dropped = append(n.dropped, e)
		}
	}
	n.leads = s.From == sel.From[0] && outside == 0 && !sel.Tangled && !sel.Page.Count.Empty() && sel.Items != nil && !p.combines(sel) &&
		!slices.ContainsFunc(sel.From[1:], func(f *sqlscan.From) bool { return !f.Left }) &&
		!slices.ContainsFunc(sel.Order, func(t sqlscan.Term) bool { return p.sortedColumn(s, t) == nil })
}

// sortedColumn returns the column of s that a term of its Select's ORDER BY is, or nil.
func (p *Plan) sortedColumn(s *source, t sqlscan.Term) *catalog.Column {
	at, ok := p.itemOf(s.in, t.Expr)
	if ok && at >= 0 {
		t.Expr = s.in.Items[at].Expr
	}
	if owner, column := p.columnOf(s.in, p.scan.Value(t.Expr)); ok && owner == s {
		return column
	}
	return nil
}

// readsOnly reports whether a condition depends on a row of s and on nothing else.
func (p *Plan) readsOnly(s *source, e sqlscan.Expr) bool {
	return !p.hasSubquery(s.in, e.Span) && s.in.Odd != "a variable" &&
		!slices.ContainsFunc(refsIn(s.in, e.Span), func(r sqlscan.Ref) bool { return p.owner(s.in, r.Of, r.Name) != s || s.column(r.Name) == nil }) &&
		!slices.ContainsFunc(callsIn(s.in, e.Span), func(c sqlscan.Call) bool { return !c.Scalar() || c.Random() })
}

func rejectsNull(c *sqlscan.Condition) bool {
	rejects := func(term sqlscan.Condition) bool { return rejectsNull(&term) }
	switch c.Op {
	case sqlscan.And:
		return slices.ContainsFunc(c.Terms, rejects)
	case sqlscan.Or:
		return !slices.ContainsFunc(c.Terms, func(term sqlscan.Condition) bool { return !rejects(term) })
	}
	return slices.ContainsFunc(c.Columns, func(v sqlscan.Value) bool { return v.Kind == sqlscan.Column })
}

// findColumns errs on the side of more: any name in the text may be a column.
func (p *Plan) findColumns(s *source, n *need, names map[string]bool) {
	if s.info == nil {
		return
	}
	qualified := map[string]bool{}
	n.all = s.in.Merged || slices.ContainsFunc(s.in.Items, func(it sqlscan.Item) bool { return it.Star && it.Of == "" }) ||
		s.in.Items == nil && p.st.Returning && p.scan.Has(p.st.Whole, "*")
	for _, sel := range p.st.Selects {
		for _, r := range sel.Refs {
			if r.Of == s.Name() {
				qualified[r.Name] = true
			}
			n.all = n.all || r.Of == "" && r.Name == s.Name() && s.column(r.Name) == nil // the whole row
		}
	}
	n.all = n.all || qualified["*"]
	for i := range s.info.Columns {
		c := &s.info.Columns[i]
		if name := p.top.Dialect.Syntax.Name(c.Name); n.all || names[name] || qualified[name] {
			n.columns = append(n.columns, c)
		}
	}
	if n.columns == nil {
		n.columns = []*catalog.Column{&s.info.Columns[0]}
	}
}
