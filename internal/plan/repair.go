package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// repairs returns the edits that make a statement mean the same once a UNION
// stands for the table s.
func (p *Plan) repairs(s *source, n *need, args []any) (edits []edit, err error) {
	for _, e := range n.dropped {
		edits = append(edits, literal(e.Span, "1 = 1"))
	}
	if c := p.sortsByExtreme(s.in); c != nil {
		return nil, p.ordinalLost(c)
	}
	edits = append(edits, p.dependents(s)...)
	if p.top.Dialect.MisreadsUnions {
		more, err := p.avoidFaults(s)
		if edits = append(edits, more...); err != nil {
			return nil, err
		}
	}
	for _, sel := range p.st.Selects {
		for _, r := range sel.Refs {
			c := s.column(r.Name)
			if c == nil || !p.top.Dialect.Ordinal(c.Type) || slices.ContainsFunc(n.dropped, func(e sqlscan.Expr) bool { return e.Holds(r.Span) }) {
				continue
			}
			// A name that cannot be resolved may have come through a subquery's star.
			if owner := p.owner(sel, r.Of, r.Name); owner != s && owner != nil && owner.stored {
				continue
			}
			if !p.usedAsText(sel, r, args) && !slices.ContainsFunc(sel.Order, func(t sqlscan.Term) bool { return t.Span == r.Span && sel == s.in }) {
				return nil, p.ordinalLost(c)
			}
		}
	}
	for _, t := range s.in.Order {
		c := p.sortedColumn(s, t)
		if at, ok := p.itemOf(s.in, t.Expr); !ok && at >= 0 { // a position beyond a star
			c = s.ordinalColumn(p)
		}
		if c != nil && p.top.Dialect.Ordinal(c.Type) {
			text, ok := enumOrder(c, p.text[s.Label.Start:s.Label.End]+"."+p.top.Dialect.Quote(c.Name))
			if !ok || c != p.sortedColumn(s, t) || s.in.Odd == "a UNION" {
				return nil, p.ordinalLost(c)
			}
			edits = append(edits, literal(t.Span, text))
		}
	}
	return edits, nil
}

// avoidFaults steers clear of wrong answers that MySQL 9.6 and MariaDB 10.11
// give for a derived table, and not for a real one.
func (p *Plan) avoidFaults(s *source) (edits []edit, err error) {
	for _, sel := range p.st.Selects {
		conditions := p.scan.Conjuncts(sel.Where)
		for _, from := range sel.From {
			conditions = append(conditions, p.scan.Conjuncts(from.On)...)
		}
		// MariaDB cuts the bounds of a BETWEEN to a DATE as it pushes that into a UNION,
		// which it does not do with a condition that calls RAND.
		for _, e := range conditions {
			for _, r := range refsIn(sel, e.Span) {
				c, owner := s.column(r.Name), p.owner(sel, r.Of, r.Name)
				if c != nil && c.Type == "date" && (owner == s || owner == nil || !owner.stored) && p.scan.Has(e, "between") {
					edits = append(edits, edit{r.Span, func(w *writer) { w.around("CASE WHEN RAND() < 2 THEN ", r.Span, " END") }})
				}
			}
		}
		// MySQL indexes the integers, and looks a subquery's 3.2 up as 3.
		for _, e := range conditions {
			if _, _, equals, isMembership := p.scan.Membership(e); isMembership && !equals || !p.hasSubquery(sel, e.Span) {
				continue
			}
			for _, r := range refsIn(sel, e.Span) {
				if c := s.column(r.Name); c != nil && c.Kind == catalog.Integer && p.owner(sel, r.Of, r.Name) == s {
					edits = append(edits, edit{r.Span, func(w *writer) { w.around("(", r.Span, " + 0)") }})
				}
			}
		}
	}
	// MariaDB confuses the columns of GROUP_CONCAT(a.n ORDER BY b.n).
	for _, c := range s.in.Calls {
		if c.Name != "group_concat" || !p.scan.Has(c.Expr, "order") {
			continue
		}
		tables := map[string]string{}
		for _, r := range refsIn(s.in, c.Span) {
			if of, seen := tables[r.Name]; seen && of != r.Of && len(s.in.From) > 1 {
				return nil, p.unsupported("give one of them another name in a subquery", "its GROUP_CONCAT uses the column %s of two tables", r.Name)
			}
			tables[r.Name] = r.Of
		}
	}
	return edits, nil
}

// sortsByExtreme returns an ENUM or SET column by whose MIN or MAX a Select
// sorts, or nil. MySQL does that by number or by text, as its plan happens to go.
func (p *Plan) sortsByExtreme(sel *sqlscan.Select) *catalog.Column {
	for _, t := range sel.Order {
		if at, ok := p.itemOf(sel, t.Expr); ok && at >= 0 {
			t.Expr = sel.Items[at].Expr
		}
		for _, c := range callsIn(sel, t.Span) {
			if (c.Name == "min" || c.Name == "max") && len(c.Args) == 1 {
				if _, column := p.columnOf(sel, p.scan.Value(c.Args[0])); column != nil && p.top.Dialect.Ordinal(column.Type) {
					return column
				}
			}
		}
	}
	return nil
}

func (s *source) ordinalColumn(p *Plan) *catalog.Column {
	for i := range s.info.Columns {
		if p.top.Dialect.Ordinal(s.info.Columns[i].Type) {
			return &s.info.Columns[i]
		}
	}
	return nil
}

func (p *Plan) ordinalLost(c *catalog.Column) error {
	return p.unsupported("compare it with strings, or sort by it in the outermost ORDER BY",
		"it uses the ENUM or SET column %s by its number, which is lost where shards are united", c.Name)
}

// usedAsText reports whether a use of an ENUM or SET column depends on its text alone.
func (p *Plan) usedAsText(sel *sqlscan.Select, r sqlscan.Ref, args []any) bool {
	is := func(e sqlscan.Expr) bool { return p.scan.Bare(e).Span == r.Span }
	if at := slices.IndexFunc(sel.Items, func(it sqlscan.Item) bool { return is(it.Expr) }); at >= 0 {
		// Under another name, its uses could not be followed.
		alias := sel.Items[at].Alias
		return alias == "" || alias == r.Name || sel == p.st.Top && !slices.ContainsFunc(sel.Refs, func(use sqlscan.Ref) bool {
			return use.Name == alias && !slices.ContainsFunc(sel.Order, func(t sqlscan.Term) bool { return t.Span == use.Span }) && !slices.ContainsFunc(sel.Group, func(e sqlscan.Expr) bool { return e.Span == use.Span })
		})
	}
	textual := []string{"count", "min", "max", "concat", "lower", "upper", "length", "coalesce", "ifnull", "find_in_set", "group_concat"}
	if slices.ContainsFunc(sel.Group, is) || p.scan.Partitions(r) || slices.ContainsFunc(sel.Calls, func(c sqlscan.Call) bool {
		return slices.Contains(textual, c.Name) && slices.ContainsFunc(c.Args, is) && !p.scan.Has(c.Expr, "order")
	}) {
		return true
	}
	values, ok := p.scan.Compared(r)
	return ok && !slices.ContainsFunc(values, func(v sqlscan.Value) bool {
		_, err := compared(&v, args, &catalog.Column{Kind: catalog.Text})
		return err != nil && v.Kind != sqlscan.Null
	})
}

// dependents adds to a GROUP BY that holds s's primary key the other columns of
// s that the Select gives. A server cannot see that key through a UNION.
func (p *Plan) dependents(s *source) []edit {
	sel := s.in
	keys, _ := p.groupKeys(sel)
	grouped := map[*catalog.Column]bool{}
	for _, key := range keys {
		if owner, c := p.columnOf(sel, p.scan.Value(key)); owner == s {
			grouped[c] = true
		}
	}
	primary := s.info.Primary()
	if p.top.Dialect.Embedded || primary == nil || slices.ContainsFunc(primary, func(name string) bool { return !grouped[s.column(name)] }) {
		return nil
	}
	text := ""
	add := func(c *catalog.Column) {
		if c != nil && !grouped[c] {
			grouped[c] = true
			text += ", " + p.text[s.Label.Start:s.Label.End] + "." + p.top.Dialect.Quote(c.Name)
		}
	}
	for i := 0; i < len(s.info.Columns) && slices.ContainsFunc(sel.Items, func(it sqlscan.Item) bool { return it.Star && (it.Of == "" || it.Of == s.Name()) }); i++ {
		add(&s.info.Columns[i])
	}
	for _, span := range outputs(sel) {
		for _, r := range refsIn(sel, span) {
			if p.owner(sel, r.Of, r.Name) == s && !slices.ContainsFunc(sel.Calls, func(c sqlscan.Call) bool { return c.Aggregate() && c.Holds(r.Span) }) {
				add(s.column(r.Name))
			}
		}
	}
	end := sel.Group[len(sel.Group)-1].End
	return []edit{literal(sqlscan.Span{Start: end, End: end}, text)}
}
