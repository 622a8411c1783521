package sqlscan

// From is one table, subquery or function among those that a Select reads.
type From struct {
	// Span runs from its first word to its alias and hints.
	Span
	// Table has no Name unless it is a table or a common table expression.
	Table Table
	// Mention is where the table is named.
	Mention Mention
	// Alias is "" if it has none. Label is the alias as written, or else the name.
	Alias string
	Label Span
	// Odd is set when anything but an alias and MySQL's index hints follows the name.
	Odd bool
	// Left is set for the right side of a LEFT JOIN.
	Left bool
	On   Expr
}

// Name returns what qualifies its columns.
func (f *From) Name() string {
	if f.Alias != "" {
		return f.Alias
	}
	return f.Table.Name
}

// from reads a list of tables and joins.
func (p *parser) from(sel *Select, r run) {
	sel.FromList = p.span(r)
	p.joins(sel, r)
}

func (p *parser) joins(sel *Select, r run) {
	for i, left := r.from, false; i < r.to; {
		end := p.nextJoin(i, r.to)
		on := p.find(i, end, "on", "using")
		f := p.factor(sel, run{i, on})
		f.Left = left
		switch {
		case p.is(on, "using") && on < end:
			sel.Merged = true
		case on < end:
			f.On = p.expr(run{on + 1, end})
			p.scan(sel, f.On.run)
			sel.Tangled = sel.Tangled || p.find(on+1, end, "on", "using") < end
		case left && !sel.Merged: // a LEFT JOIN b JOIN c ON … ON …
			sel.Tangled = true
		}

		for i, left = end, false; i < r.to; {
			left = left || p.is(i, "left")
			sel.Tangled = sel.Tangled || p.is(i, "right", "full")
			sel.Merged = sel.Merged || p.is(i, "natural")
			if i++; p.is(i-1, ",", "join", "straight_join") {
				break
			}
		}
	}
}

// nextJoin returns the first word of the next join, or the next comma, or end.
func (s *Source) nextJoin(i, end int) int {
	for ; i < end; i = s.after(i) {
		last := s.skip(i, "natural", "left", "right", "full", "inner", "cross", "outer")
		if s.is(i, ",", "straight_join") || s.is(last, "join") && !s.is(i-1, "for") {
			return i
		}
		i = max(i, last-1)
	}
	return end
}

// factor reads what stands between two joins, less its ON.
func (p *parser) factor(sel *Select, r run) *From {
	f := &From{Span: p.span(r)}
	i := p.skip(r.from, "only", "lateral")
	sees := sel.Parent
	if p.is(i-1, "lateral") {
		sees = sel
	}
	switch last := p.dotted(i); {
	case i >= r.to:
		p.fail("a table is missing in it")
	case p.is(i, "("):
		inner := run{i + 1, p.at(i).link}
		if !p.isQuery(inner) && !p.is(inner.from, "values") {
			sel.Tangled = true
			p.joins(sel, inner)
			if inner.to+1 == r.to {
				return f
			}
		} else {
			p.query(inner, sees)
		}
		i = inner.to + 1
	case p.isName(i) && p.is(last+1, "(") && last+1 < r.to:
		i = p.after(last + 1)
		p.scan(sel, run{last + 1, i})
	case p.isName(i), p.at(i).kind == tokenString && p.syntax.Flavor == SQLite:
		f.Table, f.Mention, f.Label = p.table(i, last), p.mention(i, last), p.at(last).Span
		i = last + 1
	default:
		p.fail("a table in it has no plain name")
	}

	hints := []string{"use", "force", "ignore"}
	if alias := p.skip(i, "as"); alias < r.to && p.isName(alias) && !p.is(alias, append(hints, "partition", "tablesample", "for", "not", "with")...) {
		f.Alias, f.Label, i = p.name(alias), p.at(alias).Span, alias+1
	}
	if i < r.to {
		f.Odd = !p.is(i, hints...)
	}
	sel.From = append(sel.From, f)
	return f
}
