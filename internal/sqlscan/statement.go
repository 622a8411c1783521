package sqlscan

import "errors"

// Statement is a SELECT, INSERT, UPDATE or DELETE on one table.
type Statement struct {
	Verb Verb
	// Body runs from the first token to the last, without a closing semicolon.
	Body   Span
	Params []Param
	// Mentions are the table's name and the qualifiers that repeat it, in order.
	Mentions []Mention
	Where    Condition
	Set      []Assignment

	// Combines names the first thing that makes a result row depend on several
	// stored rows, such as DISTINCT or GROUP BY, or is "".
	Combines string
	// Alone is set for a SELECT that cannot be part of a UNION.
	Alone bool
	// Calls are the functions in a SELECT's list and ORDER BY.
	Calls []string
	// Ordered, Limited and Locking report those clauses. Limit is Opaque unless
	// the clause is a bare count, without an offset.
	Ordered, Limited, Locking bool
	Limit                     Value
	Returning                 bool

	// Columns and Rows are an INSERT's. ColumnsEnd is the offset of the column
	// list's closing bracket.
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
	Column string
	Value  Value
}

// Statement analyses the text as a statement on table, which comes from Tables.
// The error says what keeps it from being one.
func (s *Source) Statement(table Table) (*Statement, error) {
	verb, _ := s.Verb()
	if err := s.checkSimple(verb); err != nil {
		return nil, err
	}
	st := &Statement{Verb: verb, Body: s.span(run{0, len(s.tokens)}), Params: s.params}
	st.Lenient = s.find(0, table.first, "ignore") < table.first

	var err error
	switch verb {
	case Insert:
		err = s.insert(st, table)
	case Select:
		s.selectList(st, run{1, table.first - 1})
		err = s.clauses(st, table.last+1)
	case Delete:
		for i := 1; i < table.first; i++ {
			if !s.is(i, "from", "low_priority", "quick", "ignore", "only") {
				return nil, errors.New("it is a multi-table DELETE")
			}
		}
		fallthrough
	default:
		err = s.clauses(st, table.last+1)
	}
	if err != nil {
		return nil, err
	}
	st.Mentions = s.mentions(table)
	return st, nil
}

func (s *Source) checkSimple(verb Verb) error {
	switch {
	case s.conditional:
		return errors.New("it holds a /*! */ comment, which the server may or may not run")
	case s.find(0, len(s.tokens), ";") < len(s.tokens):
		return errors.New("it holds several statements")
	case verb != Select && verb != Insert && verb != Update && verb != Delete:
		return errors.New("it is not a plain SELECT, INSERT, UPDATE or DELETE")
	}
	for i := 1; i < len(s.tokens); i++ {
		switch {
		case s.is(i, "select", "union", "intersect", "except"):
			return errors.New("it holds a subquery or a UNION")
		case s.is(i, "indexed") && s.is(i+1, "by"), s.is(i, "constraint") && s.is(i-1, "on"):
			return errors.New("it names an index or constraint, whose name differs in each shard")
		case s.at(i).kind == tokenVariable && s.syntax.Flavor == SQLite:
			return errors.New("it has a named or numbered parameter")
		}
	}
	if len(s.Tables()) > 1 {
		return errors.New("it joins tables")
	}
	return nil
}

// mentions finds the table's name and, unless an alias of the same name hides
// it, each qualifier that repeats it.
func (s *Source) mentions(table Table) []Mention {
	alias := table.last + 1
	if s.is(alias, "as") {
		alias++
	}
	hidden := s.isName(alias) && s.name(alias) == table.Name

	var mentions []Mention
	lockedOf := false
	for i := range s.tokens {
		lockedOf = lockedOf || s.is(i, "of") && s.is(i-1, "update", "share")
		qualifies := s.is(i+1, ".") && !s.is(i+3, ".") && (i < table.first || i > table.last)
		if i != table.last && (hidden || !qualifies && !lockedOf || !s.isName(i) || s.name(i) != table.Name) {
			continue
		}
		mentions = append(mentions, s.mention(i))
	}
	return mentions
}

func (s *Source) mention(i int) Mention {
	m := Mention{Name: s.at(i).Span}
	if s.is(i-1, ".") {
		m.Schema = s.at(i - 2).Span
	}
	return m
}

func (s *Source) selectList(st *Statement, r run) {
	for i := r.from; i < r.to; i++ {
		switch {
		case s.is(i, "distinct", "distinctrow") && !s.isDistinctFrom(i+1):
			st.combines("DISTINCT")
		case s.is(i, "over"):
			st.combines("a window function")
		case s.is(i, "high_priority", "sql_cache", "sql_no_cache", "sql_buffer_result"):
			st.Alone = true
		case s.is(i, "sql_calc_found_rows"):
			st.combines("SQL_CALC_FOUND_ROWS")
		case s.at(i).kind == tokenVariable:
			st.combines("a variable")
		case s.isCall(i):
			st.Calls = append(st.Calls, s.callName(i))
		}
	}
}

func (st *Statement) combines(what string) {
	if st.Combines == "" {
		st.Combines = what
	}
}

// clauses reads everything after the table of a SELECT, UPDATE or DELETE.
func (s *Source) clauses(st *Statement, from int) error {
	n, filtered := len(s.tokens), false
	for i := s.nextClause(from); i < n; {
		body := run{i + 1, s.nextClause(i + 1)}
		switch s.at(i).text {
		case "set":
			if err := s.assignments(st, body); err != nil {
				return err
			}
		case "where":
			if filtered {
				return errors.New("it has two WHERE clauses")
			}
			st.Where, filtered = s.condition(body), true
			// If a column was taken for the next clause, an OR may lie beyond it.
			if s.is(body.to, "offset", "window", "returning", "fetch", "lock", "qualify", "procedure") {
				for j := body.to; j < n; j = s.after(j) {
					if s.is(j, "or") || s.isLoose(j) {
						st.Where = Condition{}
					}
				}
			}
		case "group":
			st.combines("GROUP BY")
		case "having", "window", "qualify", "procedure":
			st.combines("HAVING or a window")
		case "order":
			st.Ordered = true
			s.selectList(st, run{body.from + 1, body.to})
		case "limit", "offset", "fetch":
			if st.Limit = (Value{}); s.is(i, "limit") && !st.Limited {
				st.Limit = s.value(body)
			}
			st.Limited = true
		case "for", "lock":
			st.Locking = true
		case "returning":
			st.Returning = true
		}
		i = body.to
	}
	if st.Verb == Update && len(st.Set) == 0 {
		return errors.New("its SET list was not found")
	}
	return nil
}

// nextClause returns the keyword that starts the next clause, or the end.
func (s *Source) nextClause(i int) int {
	for ; i < len(s.tokens); i = s.after(i) {
		switch {
		case s.is(i, "where", "having", "limit"),
			s.is(i, "set") && !s.is(i-1, "character"),
			s.is(i, "group", "order") && s.is(i+1, "by") && !s.is(i-1, "for"),
			s.is(i, "for") && s.is(i+1, "update", "share", "no", "key"):
			return i
		case s.is(i, "offset", "window", "returning", "fetch", "lock", "qualify", "procedure") && !s.wantsOperand(i-1):
			// Some servers let columns have these names.
			return i
		}
	}
	return len(s.tokens)
}

func (s *Source) wantsOperand(i int) bool {
	return s.at(i).kind == tokenSymbol || s.is(i, "where", "set", "by", "and", "or", "xor", "not",
		"between", "like", "case", "when", "then", "else", "update")
}

func (s *Source) assignments(st *Statement, r run) error {
	for _, part := range s.split(r) {
		equals := s.find(part.from, part.to, "=", ":=")
		if equals == part.from || equals == part.to {
			return errors.New("an item of its SET list is not column = value")
		}
		// Anything but a plain column, such as (a, b) = … or a[1] = …, assigns
		// something unknown to each name in it.
		if target := s.value(run{part.from, equals}); target.Kind == Column {
			st.Set = append(st.Set, Assignment{target.Text, s.value(run{equals + 1, part.to})})
			continue
		}
		for i := part.from; i < equals; i++ {
			st.Set = append(st.Set, Assignment{Column: s.name(i)})
		}
	}
	return nil
}
