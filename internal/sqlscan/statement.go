package sqlscan

import "errors"

// Statement is a SELECT, INSERT, UPDATE or DELETE.
type Statement struct {
	// Body runs from the first token to the last, without a closing semicolon.
	Body   Span
	Whole  Expr
	Params []Param
	// Top gives the statement's rows, or is the frame of its write, whose first
	// From is the table that an INSERT or a plain UPDATE or DELETE changes.
	Top *Select
	// Selects holds Top and every other, each before those within it.
	Selects []*Select
	CTEs    []string
	// Targets are the tables that a DELETE lists before its FROM.
	Targets []string
	Set     []Assignment
	// CountsRows is set by SQL_CALC_FOUND_ROWS.
	CountsRows bool
	Returning  bool

	// Query gives the rows of an INSERT that has no VALUES. QueryText includes any WITH.
	Query     *Select
	QueryText Span
	// Columns and Rows are an INSERT's. ColumnsEnd is the offset of the column
	// list's closing bracket, or 0 if there is no list.
	Columns    []string
	ColumnsEnd int
	Rows       []Row
	// Upsert is set when a duplicate key is no error. Target holds the columns
	// of ON CONFLICT, if any.
	Upsert bool
	Target []string
	// Lenient is set by IGNORE, under which MySQL cuts values to fit.
	Lenient bool
}

// Mention is one occurrence of the table's name.
type Mention struct {
	Name Span
	// Schema is the qualifier before it, if any.
	Schema Span
}

// Assignment is one item of a SET list.
type Assignment struct {
	Column, Of string
	Value      Value
}

// Statement analyses the text. The error says what keeps it from being one.
func (s *Source) Statement() (*Statement, error) {
	verb, _ := s.Verb()
	if err := s.checkPlain(verb); err != nil {
		return nil, err
	}
	all := run{0, len(s.tokens)}
	p := &parser{Source: s, st: &Statement{Body: s.span(all), Whole: s.expr(all), Params: s.params}}
	if verb == Read {
		p.st.Top = p.query(all, nil)
		return p.st, p.err
	}

	top := p.newSelect(all, nil)
	p.st.Top = top
	start := p.with(all, nil)
	table := start + 1
	for ; s.is(table, "low_priority", "high_priority", "delayed", "quick", "ignore", "into", "or") || s.is(table-1, "or"); table++ {
		p.st.Lenient = p.st.Lenient || s.is(table, "ignore")
	}
	if start > 0 {
		top.odd("WITH")
	}
	switch verb {
	case Insert:
		p.insert(top, start, table)
	case Delete:
		p.delete(top, table)
	default:
		set := s.nextClause(table, all.to)
		p.from(top, run{table, set})
		if p.clauses(top, run{set, all.to}); len(p.st.Set) == 0 {
			p.fail("its SET list was not found")
		}
	}
	if len(top.From) == 0 {
		p.fail("it names no table")
	}
	return p.st, p.err
}

func (s *Source) checkPlain(verb Verb) error {
	switch {
	case s.conditional:
		return errors.New("it holds a /*! */ comment, which the server may or may not run")
	case s.find(0, len(s.tokens), ";") < len(s.tokens):
		return errors.New("it holds several statements")
	case verb != Read && verb != Insert && verb != Update && verb != Delete:
		return errors.New("it is not a plain SELECT, INSERT, UPDATE or DELETE")
	}
	for i := 1; i < len(s.tokens); i++ {
		switch t := s.at(i); {
		case t.kind == tokenVariable && s.syntax.Flavor == SQLite:
			return errors.New("it has a named or numbered parameter")
		case t.kind != tokenWord:
		case s.is(i, "indexed") && s.is(i+1, "by"), s.is(i, "constraint") && s.is(i-1, "on"):
			return errors.New("it names an index or constraint, whose name differs in each shard")
		}
	}
	return nil
}

// delete reads DELETE [targets] FROM tables [USING tables] and its clauses.
func (p *parser) delete(top *Select, i int) {
	n := len(p.tokens)
	from := p.find(i, n, "from")
	end := p.nextClause(from+1, n)
	targets, tables := run{i, from}, run{from + 1, end}
	if using := p.find(from, end, "using"); using < p.find(from, end, "join") {
		if tables.from = using + 1; p.syntax.Flavor == MySQL {
			targets = run{from + 1, using}
		} else {
			p.joins(top, run{from + 1, using})
		}
	}
	for _, target := range p.split(targets) {
		p.st.Targets = append(p.st.Targets, p.name(p.tableRef(top, target.from)))
	}
	p.from(top, tables)
	p.clauses(top, run{end, n})
}

// mention returns the dotted name of a table. What stands before first is no part of it, even with a dot between.
func (s *Source) mention(first, last int) Mention {
	m := Mention{Name: s.at(last).Span}
	if last > first {
		m.Schema = s.at(last - 2).Span
	}
	return m
}

func (p *parser) assignments(r run) {
	for _, part := range p.split(r) {
		equals := p.find(part.from, part.to, "=", ":=")
		if equals == part.from || equals == part.to {
			p.fail("an item of its SET list is not column = value")
			return
		}
		// Anything but a plain column, such as (a, b) = … or a[1] = …, assigns
		// something unknown to each name in it.
		if target := p.value(run{part.from, equals}); target.Kind == Column {
			p.st.Set = append(p.st.Set, Assignment{target.Text, target.Of, p.value(run{equals + 1, part.to})})
			continue
		}
		for i := part.from; i < equals; i++ {
			p.st.Set = append(p.st.Set, Assignment{Column: p.name(i)})
		}
	}
}
