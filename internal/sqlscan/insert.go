package sqlscan

// insert reads table [(columns)] {VALUES rows | query} [upsert] [RETURNING …].
func (p *parser) insert(top *Select, verb, table int) {
	st, n, i := p.st, len(p.tokens), p.dotted(table)+1
	if p.is(i, "as") {
		i += 2
	}
	p.from(top, run{table, min(i, n)})
	if p.is(i, "(") && !p.isQuery(run{i + 1, p.at(i).link}) {
		closing := p.at(i).link
		st.Columns, st.ColumnsEnd = p.columns(run{i + 1, closing}), p.at(closing).Start
		p.scan(top, run{i + 1, closing})
		i = closing + 1
	}
	if p.is(i, "overriding") {
		i += 3
	}

	end := p.nextUpsert(i, n)
	switch {
	case p.is(i, "values", "value"):
		end = p.find(i+1, end, "as")
		var ok bool
		if st.Rows, ok = p.rows(run{i + 1, end}, len(st.Columns), false); !ok {
			st.Rows = nil
		}
		p.scan(top, run{i + 1, end})
	case p.is(i, "select", "with", "("):
		st.Query, st.QueryText = p.query(run{i, end}, nil), p.span(run{i, end})
	default:
		p.scan(top, run{i, end})
	}

	returning := p.find(end, n, "returning")
	st.Returning = returning < n
	st.Upsert = p.find(verb, table, "ignore", "replace") < table
	p.proposed = "excluded"
	if p.is(end, "as") {
		p.proposed = p.name(end + 1)
	}
	p.scan(top, run{end, n})
	// SQLite allows several ON CONFLICT clauses.
	for on := p.find(end, returning, "on"); on < returning; {
		next := p.find(on+1, returning, "on")
		p.upsert(run{on, next})
		on = next
	}
}

func (s *Source) nextUpsert(i, end int) int {
	for i = s.find(i, end, "on", "returning"); s.is(i, "on") && i < end && !s.is(i+1, "duplicate", "conflict"); {
		i = s.find(i+1, end, "on", "returning")
	}
	return i
}

func (p *parser) upsert(r run) {
	if target := r.from + 2; p.is(target, "(") && !p.st.Upsert {
		p.st.Target = p.columns(run{target + 1, p.at(target).link})
	} else {
		p.st.Target = nil
	}
	p.st.Upsert = true

	set := p.find(r.from, r.to, "update") + 1
	if p.is(set, "set") {
		set++
	}
	p.assignments(run{set, p.find(set, r.to, "where")})
}
