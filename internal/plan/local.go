package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// A statement is local when each row of its main table meets only sharded rows
// of its own shard. It can then run shard by shard, as one on a single table does.

// conditionsOn returns the conditions that a row of s must pass to count. With
// Left set, WHERE is among them only in so far as it rejects NULLs.
func (p *Plan) conditionsOn(s *source) (conditions []sqlscan.Expr) {
	for _, from := range s.in.From {
		if !s.in.Tangled && (!from.Left || from == s.From) {
			conditions = append(conditions, p.scan.Conjuncts(from.On)...)
		}
	}
	return append(conditions, p.scan.Conjuncts(s.in.Where)...)
}

// equality is a condition that a column of one source equals another's.
type equality struct {
	sqlscan.Expr
	// own is where the first column is written.
	own           sqlscan.Span
	column        *catalog.Column
	other         *source
	otherColumn   *catalog.Column
	otherSpelling sqlscan.Span
}

func (p *Plan) equalities(s *source) (found []equality) {
	for _, e := range p.conditionsOn(s) {
		c := p.scan.Condition(e)
		if c.Op != sqlscan.In || len(c.Columns) != 1 || len(c.Rows) != 1 {
			continue
		}
		sides := [2]sqlscan.Value{c.Columns[0], c.Rows[0].Values[0]}
		for i, side := range sides {
			own, column := p.columnOf(s.in, side)
			if other, otherColumn := p.columnOf(s.in, sides[1-i]); own == s && other != nil && other != s {
				found = append(found, equality{e, side.Span, column, other, otherColumn, sides[1-i].Span})
			}
		}
	}
	return found
}

// findLocal reports whether the statement is local.
func (p *Plan) findLocal() bool {
	top := p.st.Top
	if p.simple() {
		return true
	}
	tied := []*source{p.main}
	if !p.main.sharded() || p.main.in != top || p.main.Left || top.Tangled || p.Verb == sqlscan.Insert && p.st.Query != nil {
		return false
	}
	for at := 0; at < len(tied); at++ {
		for _, s := range p.sources {
			if s.sharded() && !slices.Contains(tied, s) && p.Verb != sqlscan.Insert && p.ties(s, tied[at]) {
				tied = append(tied, s)
			}
		}
	}
	return !slices.ContainsFunc(p.sources, func(s *source) bool { return s.sharded() && !slices.Contains(tied, s) })
}

// ties reports whether the only rows of s that count are in the shard of other's row.
func (p *Plan) ties(s, other *source) bool {
	if s.in.Tangled {
		return false
	}
	for _, e := range s.equal {
		if e.other == other && colocated(s.table, e.column, other.table, e.otherColumn) {
			return true
		}
	}
	if s.in == other.in || s.in.Parent != other.in || len(s.in.Items) != 1 || s.in.Odd != "" || !s.in.Page.Empty() || p.combines(s.in) && !p.groupsByKey(s) {
		return false
	}
	item, selected := p.columnOf(s.in, p.scan.Value(s.in.Items[0].Expr))
	return item == s && slices.ContainsFunc(p.scan.Conjuncts(other.in.Where), func(e sqlscan.Expr) bool {
		tested, query, equals, ok := p.scan.Membership(e)
		owner, column := p.columnOf(other.in, tested)
		return ok && !equals && query == s.in.Span && owner == other && colocated(s.table, selected, other.table, column)
	})
}

// colocated reports whether rows in which two columns are equal share a shard.
func colocated(a *Table, x *catalog.Column, b *Table, y *catalog.Column) bool {
	if x.Kind != y.Kind || !a.Shape.prunes || !b.Shape.prunes || a.Periodic() || b.Periodic() {
		return false
	}
	switch aKey, bKey := x == a.Shape.Key, y == b.Shape.Key; {
	case aKey && bKey:
		return a.Rule.Colocated(b.Rule)
	case aKey && y == b.Shape.ID:
		return a.Rule.ColocatedWithID(b.Rule)
	case bKey && x == a.Shape.ID:
		return b.Rule.ColocatedWithID(a.Rule)
	}
	return a == b && x == y && a.decides(x)
}

// decides reports whether rows that are equal in a column are in one shard.
func (t *Table) decides(c *catalog.Column) bool {
	shape := t.Shape
	return c == shape.Key && shape.prunes || c == shape.ID && (shape.spreadID || t.traits.TailBits > 0)
}

// outputs returns the parts of a Select that are computed after its WHERE.
func outputs(sel *sqlscan.Select) []sqlscan.Span {
	spans := []sqlscan.Span{{}, sel.Having.Span, sel.OrderClause}
	if n := len(sel.Items); n > 0 {
		spans[0] = sqlscan.Span{Start: sel.Items[0].Start, End: sel.Items[n-1].End}
	}
	return spans
}

func hasCall(sel *sqlscan.Select, is func(*sqlscan.Call) bool) bool {
	for _, span := range outputs(sel) {
		if slices.ContainsFunc(callsIn(sel, span), func(c sqlscan.Call) bool { return is(&c) }) {
			return true
		}
	}
	return false
}

func groups(sel *sqlscan.Select) bool {
	return sel.Group != nil || !sel.Having.Empty() || hasCall(sel, (*sqlscan.Call).Aggregate)
}

// combines reports whether a result row may depend on several rows of the Select's tables.
func (p *Plan) combines(sel *sqlscan.Select) bool {
	return sel.Distinct || groups(sel) || p.opaque(sel)
}

// opaque reports whether a Select does something with its rows that only a server
// that has them all can do: a window, or a function that may be an aggregate.
func (p *Plan) opaque(sel *sqlscan.Select) bool {
	if sel.Odd != "" || hasCall(sel, func(c *sqlscan.Call) bool { return !c.Scalar() && !c.Aggregate() }) {
		return true
	}
	// A subquery's aggregate of this Select's columns alone is this Select's.
	for _, inner := range p.st.Selects {
		for i := 0; inner != sel && sel.Holds(inner.Span) && i < len(inner.Calls); i++ {
			c := &inner.Calls[i]
			refs := refsIn(inner, c.Span)
			if !c.Scalar() && len(refs) > 0 && inner.Parent != nil && !slices.ContainsFunc(refs, func(r sqlscan.Ref) bool {
				s := p.owner(inner, r.Of, r.Name)
				return s != nil && s.in == inner
			}) {
				return true
			}
		}
	}
	return false
}

// groupsByKey reports whether each group, or set of equal rows under DISTINCT,
// of s's Select lies in one shard of s.
func (p *Plan) groupsByKey(s *source) bool {
	sel := s.in
	decides := func(e sqlscan.Expr) bool {
		owner, column := p.columnOf(sel, p.scan.Value(e))
		// In a local statement, an inner join's table is in the main one's shard.
		return owner != nil && (owner == s || s == p.main && owner.in == sel && owner.sharded()) && !owner.Left && owner.table.decides(column)
	}
	keys, ok := p.groupKeys(sel)
	if p.opaque(sel) || groups(sel) && (!ok || !slices.ContainsFunc(keys, decides)) {
		return false
	}
	return !sel.Distinct || slices.ContainsFunc(sel.Items, func(it sqlscan.Item) bool {
		return it.Star && (it.Of == "" || it.Of == s.Name()) && !s.Left && s.table.Shape.prunes || !it.Star && decides(it.Expr)
	})
}

// groupKeys returns the expressions that GROUP BY stands for.
func (p *Plan) groupKeys(sel *sqlscan.Select) (keys []sqlscan.Expr, ok bool) {
	for _, e := range sel.Group {
		v := p.scan.Value(e)
		at, ok := p.itemOf(sel, e)
		if owner, _ := p.columnOf(sel, v); owner != nil { // a column goes before an alias
			at, ok = -1, true
		} else if at >= 0 && v.Kind == sqlscan.Column && !p.knowsColumns(sel) {
			ok = false
		}
		if !ok {
			return nil, false
		}
		if at >= 0 {
			e = sel.Items[at].Expr
		}
		keys = append(keys, e)
	}
	return keys, true
}

func (p *Plan) knowsColumns(sel *sqlscan.Select) bool {
	return !sel.Merged && !slices.ContainsFunc(p.sources, func(s *source) bool { return s.in == sel && s.info == nil })
}

// itemOf returns the item that a term of ORDER BY or GROUP BY names, or -1 for an
// expression of its own. It reports false where servers might read it otherwise.
func (p *Plan) itemOf(sel *sqlscan.Select, e sqlscan.Expr) (at int, ok bool) {
	switch v := p.scan.Value(e); {
	case v.Kind == sqlscan.Integer:
		n, _ := count(&v, nil)
		ok = n >= 1 && n <= int64(len(sel.Items)) && p.scan.Bare(e) == e
		return int(n) - 1, ok && !slices.ContainsFunc(sel.Items[:n], func(it sqlscan.Item) bool { return it.Star })
	case v.Kind != sqlscan.Column || v.Of != "":
		return -1, v.Kind == sqlscan.Opaque || v.Kind == sqlscan.Column
	default:
		at = -1
		for i, it := range sel.Items {
			if it.Star || p.nameOf(it) != v.Text {
				continue
			}
			if at >= 0 && !p.scan.Same(it.Expr, sel.Items[at].Expr) {
				return -1, false
			}
			at = i
		}
		// A star may give a column of the same name.
		owner, _ := p.columnOf(sel, v)
		return at, at < 0 || !hasStar(sel) || owner == nil && p.knowsColumns(sel) || p.scan.Value(sel.Items[at].Expr).Text == v.Text
	}
}

func hasStar(sel *sqlscan.Select) bool {
	return slices.ContainsFunc(sel.Items, func(it sqlscan.Item) bool { return it.Star })
}

// nameOf returns the name by which ORDER BY can refer to an item, or "".
func (p *Plan) nameOf(it sqlscan.Item) string {
	if it.Alias != "" {
		return it.Alias
	}
	title, _ := p.scan.Title(it.Expr)
	return p.top.Dialect.Syntax.Name(title)
}

// usesAlias reports whether an expression may name one of its Select's aliases.
func (p *Plan) usesAlias(sel *sqlscan.Select, span sqlscan.Span) bool {
	return slices.ContainsFunc(refsIn(sel, span), func(r sqlscan.Ref) bool { return p.isAlias(sel, r) })
}

func (p *Plan) isAlias(sel *sqlscan.Select, r sqlscan.Ref) bool {
	at := aliased(sel, r.Name)
	if r.Of != "" || at < 0 {
		return false
	}
	v := p.scan.Value(sel.Items[at].Expr)
	return v.Kind != sqlscan.Column || v.Text != r.Name
}
