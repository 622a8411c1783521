package plan

import (
	"cmp"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Limits on a statement that names a sharded table.
const (
	maxTables  = 64
	maxSelects = 256
	// These hold where it must be taken apart: for a join, a subquery, or an
	// answer that is merged. They keep that work quick.
	maxItems     = 4096
	maxTerms     = 256
	maxNames     = 16_384
	maxJoinBytes = 2 << 20
)

// source is one table, subquery or function that a statement reads or changes.
type source struct {
	*sqlscan.From
	in *sqlscan.Select
	// table is nil unless it is sharded or broadcast.
	table *Table
	// stored is set for any real table, and info if its columns are known.
	stored bool
	info   *catalog.Table
	// filter limits a sharded table's key, and so do those that other tables' conditions imply.
	filter  *filter
	implied []*filter
	// condition is all that a row must pass, and equal the joins among that.
	condition sqlscan.Condition
	equal     []equality
}

func (s *source) sharded() bool { return s.table != nil && s.table.Role == Sharded }

func (s *source) column(name string) *catalog.Column {
	if s == nil || s.info == nil {
		return nil
	}
	return s.info.Column(name)
}

// findSources lists the statement's tables, and what must be described before it can be planned.
func (p *Plan) findSources(mentioned []sqlscan.Table) error {
	if len(p.st.Selects) > maxSelects {
		return fault.New(fault.ErrLimit, p.Table.Name(), "", "it has more than %d SELECTs", maxSelects)
	}
	for _, name := range p.st.CTEs {
		if p.top.Tables[name] != nil {
			return p.unsupported("rename it", "a WITH query has the name of the table %s", name)
		}
	}
	for _, sel := range p.st.Selects {
		for _, from := range sel.From {
			p.addSource(sel, from)
		}
	}
	if len(p.sources) > maxTables {
		return fault.New(fault.ErrLimit, p.Table.Name(), "", "it reads more than %d tables", maxTables)
	}
	slices.SortFunc(p.sources, func(a, b *source) int { return cmp.Compare(a.Start, b.Start) })
	for _, ref := range mentioned {
		if t := p.top.resolve(ref); t != nil && t.Role == Sharded && !slices.ContainsFunc(p.sources, func(s *source) bool { return s.Table.Is(ref) }) {
			return fault.New(fault.ErrUnsupported, t.Name(), "name it only in FROM and JOIN", "it is named where no table was expected")
		}
	}
	return nil
}

// checkSize refuses a statement that is too large to take apart.
func (p *Plan) checkSize() error {
	items, terms, names := 0, 0, 0
	for _, sel := range p.st.Selects {
		items, terms, names = items+len(sel.Items), terms+len(sel.Order)+len(sel.Group), names+len(sel.Refs)+len(sel.Calls)
	}
	if items > maxItems || terms > maxTerms || names > maxNames || !p.simple() && len(p.text) > maxJoinBytes {
		return fault.New(fault.ErrLimit, p.Table.Name(), "send it in parts",
			"it spans tables or shards with %d items, %d terms of order or grouping, %d names and %d bytes; the limits are %d, %d, %d and, with a join or subquery, %d",
			items, terms, names, len(p.text), maxItems, maxTerms, maxNames, maxJoinBytes)
	}
	return nil
}

func (p *Plan) addSource(sel *sqlscan.Select, from *sqlscan.From) {
	s := &source{From: from, in: sel}
	p.sources = append(p.sources, s)
	name := from.Table
	if s.stored = name.Name != "" && (name.Schema != "" || !slices.Contains(p.st.CTEs, name.Name)); !s.stored {
		return
	}
	switch s.table = p.top.resolve(name); {
	case s.sharded() && s.table.Shape == nil:
		p.Undescribed = append(p.Undescribed, s.table.Name())
	case s.sharded():
		if s.info = s.table.Shape.Table; !slices.Contains(p.Sharded, s.table) {
			p.Sharded = append(p.Sharded, s.table)
		}
	case !p.top.Mock && p.top.owns(name.Schema):
		var known bool
		if s.info, known = p.top.Others[name.Name]; !known {
			written := p.text[from.Mention.Name.Start:from.Mention.Name.End]
			p.Undescribed = append(p.Undescribed, p.top.Dialect.Syntax.Spelling(written))
		}
	}
}

// Others returns the names, as Syntax.Name gives them, of the tables in the statement that are not sharded.
func (p *Plan) Others() (names []string) {
	for _, s := range p.sources {
		if s.stored && !s.sharded() {
			names = append(names, s.Table.Name)
		}
	}
	return names
}

// simple reports whether the statement has one table and no subquery.
func (p *Plan) simple() bool { return len(p.sources) == 1 && len(p.st.Selects) == 1 }

func (p *Plan) sourcesOf(sel *sqlscan.Select) (own []*source) {
	for _, s := range p.sources {
		if s.in == sel {
			own = append(own, s)
		}
	}
	return own
}

// owner returns the source that a name within a Select surely refers to, or nil.
func (p *Plan) owner(in *sqlscan.Select, of, name string) *source {
	for sel := in; sel != nil; sel = sel.Parent {
		var found *source
		matches, unknown := 0, false
		for _, s := range p.sources {
			switch {
			case s.in != sel:
			case of != "" && s.Name() == of:
				return s
			case of != "":
			case s.info == nil:
				unknown = true
			case s.column(name) != nil:
				found = s
				matches++
			}
		}
		// Beside a table whose columns are unknown, a match is right or ambiguous.
		if matches == 1 && !sel.Merged {
			return found
		}
		if matches > 0 || unknown {
			return nil
		}
	}
	return nil
}

// columnOf returns the source and the column that a value is, or nils.
func (p *Plan) columnOf(in *sqlscan.Select, v sqlscan.Value) (*source, *catalog.Column) {
	if v.Kind != sqlscan.Column {
		return nil, nil
	}
	s := p.owner(in, v.Of, v.Text)
	if c := s.column(v.Text); c != nil {
		return s, c
	}
	return nil, nil
}

// refsIn returns a Select's own names within a span.
func refsIn(sel *sqlscan.Select, span sqlscan.Span) []sqlscan.Ref {
	at := func(offset int) int {
		i, _ := slices.BinarySearchFunc(sel.Refs, offset, func(r sqlscan.Ref, offset int) int { return cmp.Compare(r.Start, offset) })
		return i
	}
	return sel.Refs[at(span.Start):max(at(span.Start), at(span.End))]
}

// callsIn returns a Select's own calls within a span, each before those in its arguments.
func callsIn(sel *sqlscan.Select, span sqlscan.Span) []sqlscan.Call {
	at := func(offset int) int {
		i, _ := slices.BinarySearchFunc(sel.Calls, offset, func(c sqlscan.Call, offset int) int { return cmp.Compare(c.Start, offset) })
		return i
	}
	return sel.Calls[at(span.Start):max(at(span.Start), at(span.End))]
}

// hasSubquery reports whether a Select lies within a span of another.
func (p *Plan) hasSubquery(of *sqlscan.Select, span sqlscan.Span) bool {
	return slices.ContainsFunc(p.st.Selects, func(sel *sqlscan.Select) bool { return sel != of && span.Holds(sel.Span) })
}

// standsAlone reports whether a subquery surely names no column from outside it.
func (p *Plan) standsAlone(query sqlscan.Span) bool {
	for _, sel := range p.st.Selects {
		for i := 0; query.Holds(sel.Span) && i < len(sel.Refs); i++ {
			r := sel.Refs[i]
			s := p.owner(sel, r.Of, r.Name)
			if (s == nil || !query.Holds(s.Span)) && (s != nil || r.Of != "" || aliased(sel, r.Name) < 0 || sel.Where.Holds(r.Span)) {
				return false
			}
		}
	}
	return true
}

// aliased returns the position of the item with this alias, or -1.
func aliased(sel *sqlscan.Select, name string) int {
	return slices.IndexFunc(sel.Items, func(it sqlscan.Item) bool { return it.Alias == name })
}

// findTarget returns the source that a write changes.
func (p *Plan) findTarget() (*source, error) {
	top := p.st.Top
	own := p.sourcesOf(top)
	var targets []*source
	for _, name := range p.st.Targets {
		targets = append(targets, p.owner(top, name, ""))
	}
	// Only MySQL lists, before its SET, tables of which any may be changed.
	if p.Verb == sqlscan.Update && len(own) > 1 && own[1].End <= p.st.Set[0].Value.Start {
		for _, a := range p.st.Set {
			targets = append(targets, p.owner(top, a.Of, a.Column))
		}
	}
	switch targets = slices.Compact(targets); {
	case len(targets) == 0:
		return own[0], nil
	case len(targets) > 1 || targets[0] == nil:
		return nil, p.unsupported("change one table in each statement, and qualify its columns", "it may change several tables")
	case targets[0].Left || top.Tangled:
		return nil, p.unsupported("put that table first, and use inner and left joins", "the table that it changes is on the outer side of a join")
	}
	return targets[0], nil
}
