package sqlscan

import "strings"

// Expr is an expression. Its methods are Source's.
type Expr struct {
	Span
	run run
}

func (s *Source) expr(r run) Expr {
	if r.from >= r.to {
		return Expr{}
	}
	return Expr{s.span(r), r}
}

// Ref is what may be the name of a column. It can also be an alias, or a keyword
// that this package does not know.
type Ref struct {
	Span
	// Name is "*" for table.*, and "" where only a table is named.
	Name string
	// Of is the qualifier, or "", and Table is where that stands.
	Of    string
	Table Mention

	first, last int
}

// Expr returns the name as an expression.
func (r *Ref) Expr() Expr { return Expr{r.Span, run{r.first, r.last + 1}} }

// Call is a call of a function.
type Call struct {
	// Expr includes any FILTER.
	Expr
	Name string
	// Args are without DISTINCT. Filter is the whole FILTER clause.
	Args     []Expr
	Filter   Span
	Distinct bool
	// window is set by OVER.
	window bool
}

// Scalar reports whether the call surely reads one row alone.
func (c *Call) Scalar() bool {
	return !c.window && (scalars[c.Name] || len(c.Args) > 1 && (c.Name == "min" || c.Name == "max"))
}

// Aggregate reports whether the call surely combines the rows of a group.
func (c *Call) Aggregate() bool { return !c.window && !c.Scalar() && aggregates[c.Name] }

// Random reports whether the call gives another value each time.
func (c *Call) Random() bool { return c.Name == "rand" || c.Name == "random" }

var (
	// An operand follows these words. The infix ones may name columns elsewhere.
	prefixWords = wordSet(`all and any array between binary both by case distinct else exists from glob ilike in interval is
		leading like not or order partition regexp rlike row similar some symmetric then trailing when where xor`)
	infixWords   = wordSet(`against div escape for match mod of on placing separator to zone`)
	literalWords = wordSet(`current_date current_time current_timestamp default end false localtime localtimestamp null true unknown`)
	typeTails    = wordSet(`day hour microsecond minute month precision quarter second varying week year zone
		day_hour day_minute day_second hour_minute hour_second minute_second year_month`)
)

func (s *Source) isLiteral(i int) bool {
	t := s.at(i)
	return t.kind == tokenWord && (literalWords[t.text] || isDigit(t.text[0]))
}

// introduces reports a word that gives its type to the string after it.
func (s *Source) introduces(i int) bool {
	t, next := s.at(i), s.at(i+1)
	return t.kind == tokenWord && next.text != "" && next.text[0] == '\'' &&
		(s.syntax.Flavor == Postgres || t.text[0] == '_' || s.is(i, "date", "time", "timestamp", "x", "b", "n"))
}

// scan notes the names, calls and subqueries in the expressions of r.
func (p *parser) scan(sel *Select, r run) {
	operand := false // whether one has just ended
	for i := r.from; i < r.to; i++ {
		t, last := p.at(i), i
		if p.isName(i) {
			last = p.dotted(i)
		}
		bare := t.kind == tokenWord && last == i
		switch {
		case t.kind == tokenOpen:
			p.bracket(sel, i)
			i, operand = t.link, true
		case t.kind == tokenVariable:
			sel.odd("a variable")
			operand = true
		case !p.isName(i):
			operand = t.kind != tokenSymbol || t.text == ":" && p.is(i-1, ":") // a type follows ::
		case bare && (prefixWords[t.text] || operand && infixWords[t.text]):
			operand = false
		case bare && t.text == "select":
			p.fail("it has a SELECT where none was expected")
		case p.isCall(last) && !p.is(i-1, "as", ":"):
			p.call(sel, i, last)
			i, operand = last, false
		case bare && (p.is(i, "as", "collate", "over") || p.isLiteral(i) || p.introduces(i) || p.is(i+1, "(")), operand && last == i:
			operand = true
		default:
			i, operand = p.ref(sel, i, last), true
		}
	}
}

func (p *parser) bracket(sel *Select, open int) {
	inner := run{open + 1, p.at(open).link}
	if p.isQuery(inner) {
		p.query(inner, sel)
		return
	}
	if p.is(open-1, "extract", "timestampadd", "timestampdiff") {
		inner.from++ // a unit
	}
	p.scan(sel, inner)
}

// ref notes the dotted name from first to last, and returns its last token.
func (p *parser) ref(sel *Select, first, last int) int {
	if p.is(last+1, ".") && p.at(last+2).text == "*" {
		last += 2
	}
	r := Ref{Span: p.span(run{first, last + 1}), Name: p.name(last), first: first, last: last}
	if last > first {
		r.Of, r.Table = p.name(last-2), p.mention(first, last-2)
	}
	sel.Refs = append(sel.Refs, r)
	return last
}

// tableRef notes a mention of one of the Select's tables, and returns its last token.
func (p *parser) tableRef(sel *Select, first int) int {
	last := p.dotted(first)
	sel.Refs = append(sel.Refs, Ref{Span: p.span(run{first, last + 1}), Of: p.name(last), Table: p.mention(first, last), first: first, last: last})
	return last
}

func (p *parser) call(sel *Select, first, last int) {
	args := run{last + 2, p.at(last + 1).link}
	c, end := Call{Name: p.callName(last), Distinct: p.is(args.from, "distinct")}, args.to+1
	if !p.isQuery(args) {
		for _, part := range p.split(run{p.skip(args.from, "distinct", "all"), args.to}) {
			c.Args = append(c.Args, p.expr(part))
		}
	}
	if p.is(end, "filter") && p.is(end+1, "(") {
		c.Filter = p.span(run{end, p.after(end + 1)})
		end = p.after(end + 1)
	}
	c.Expr, c.window = p.expr(run{first, end}), p.is(end, "over") || p.is(end, "ignore", "respect") && p.is(end+1, "nulls")
	sel.Calls = append(sel.Calls, c)
}

// Bare returns e without the brackets around it.
func (s *Source) Bare(e Expr) Expr {
	for inner, ok := s.inside(e.run); ok; inner, ok = s.inside(e.run) {
		e = s.expr(inner)
	}
	return e
}

// Conjuncts returns the terms that must all hold for e to hold.
func (s *Source) Conjuncts(e Expr) (terms []Expr) {
	if e.Empty() {
		return nil
	}
	r := s.Bare(e).run
	ands, ors, ok := s.connectives(r)
	if !ok || len(ors) > 0 || len(ands) == 0 {
		return []Expr{e}
	}
	for _, cut := range append(ands, r.to) {
		terms, r.from = append(terms, s.Conjuncts(s.expr(run{r.from, cut}))...), cut+1
	}
	return terms
}

// Condition returns what is certain about e as a condition.
func (s *Source) Condition(e Expr) Condition { return s.condition(e.run) }

// Value returns what is known about e's value.
func (s *Source) Value(e Expr) Value { return s.value(e.run) }

// Has reports whether one of the words or symbols occurs in e, at any depth.
func (s *Source) Has(e Expr, texts ...string) bool {
	for i := e.run.from; i < e.run.to; i++ {
		if s.is(i, texts...) {
			return true
		}
	}
	return false
}

// Same reports whether two expressions are the same but for case and spacing.
func (s *Source) Same(a, b Expr) bool {
	x, y := s.Bare(a).run, s.Bare(b).run
	same := x.to-x.from == y.to-y.from
	for i, j := x.from, y.from; same && i < x.to; i, j = i+1, j+1 {
		switch t, u := s.at(i), s.at(j); {
		case s.isName(i) && s.isName(j):
			same = s.name(i) == s.name(j)
		case t.kind == tokenParam:
			same = u.kind == tokenParam && t.link == u.link
		default:
			same = t.text == u.text
		}
	}
	return same
}

// Membership reads column IN (query) and column = (query), and returns the
// query's text without its brackets.
func (s *Source) Membership(e Expr) (column Value, query Span, equals, ok bool) {
	r := s.Bare(e).run
	op := s.find(r.from, r.to, "in", "=")
	inner := run{op + 2, r.to - 1}
	if op == r.to || !s.is(op+1, "(") || s.after(op+1) != r.to || !s.isQuery(inner) {
		return Value{}, Span{}, false, false
	}
	column = s.value(run{r.from, op})
	return column, s.span(inner), s.is(op, "="), column.Kind == Column
}

// Compared returns the values that a column is tested against by =, <>, IN or
// LIKE, where nothing else binds to it. IS NULL gives none. It reports false
// for any other use.
func (s *Source) Compared(r Ref) (values []Value, ok bool) {
	if before := s.at(r.first - 1); before.kind == tokenSymbol && before.text != "," {
		return nil, false
	}
	i := s.skip(r.last+1, "not")
	switch {
	case s.is(i, "is"):
		return nil, s.is(s.skip(i+1, "not"), "null")
	case s.is(i, "in") && s.is(i+1, "("):
		return s.values(run{i + 2, s.at(i + 1).link}), true
	case s.is(i, "<") && s.is(i+1, ">"), s.is(i, "!") && s.is(i+1, "="):
		i++
	case !s.is(i, "=", "like"):
		return nil, false
	}
	after := s.at(i + 2)
	return []Value{s.value(run{i + 1, i + 2})}, after.kind != tokenSymbol || after.text == ","
}

// Partitions reports whether a column is the whole of a window's PARTITION BY.
func (s *Source) Partitions(r Ref) bool {
	return s.is(r.first-2, "partition") && s.is(r.last+1, "order", ")")
}

// LockOf returns a locking clause without its list of tables.
func (s *Source) LockOf(lock Span) string {
	var words []string
	listing := false
	for i := range s.tokens {
		if t := s.at(i); lock.Holds(t.Span) {
			if listing = s.is(i, "of") || listing && !s.is(i, "nowait", "skip", "for", "wait"); !listing {
				words = append(words, s.text[t.Start:t.End])
			}
		}
	}
	return strings.Join(words, " ")
}

// Names returns every name in the text, as Syntax.Name gives it, less those
// that a qualifier precedes.
func (s *Source) Names() map[string]bool {
	names := map[string]bool{}
	for i := range s.tokens {
		if s.isName(i) && !s.is(i-1, ".") {
			names[s.name(i)] = true
		}
	}
	return names
}

// Title returns the name that the server gives an item which has no alias. It
// reports false where that cannot be told.
func (s *Source) Title(e Expr) (string, bool) {
	r := s.Bare(e).run
	if v := s.value(r); v.Kind == Column && s.dotted(r.from) == r.to-1 {
		if t := s.at(r.to - 1); t.kind == tokenQuoted {
			return unquote(t.text), true
		} else if s.syntax.Flavor != Postgres {
			return s.text[t.Start:t.End], true
		}
		return v.Text, true
	}
	if s.syntax.Flavor != Postgres {
		return s.text[e.Start:e.End], e.End-e.Start <= 255 && !strings.ContainsAny(s.text[e.Start:e.End], "\x00")
	}
	return s.postgresTitle(r)
}

func (s *Source) postgresTitle(r run) (string, bool) {
	if cast := s.find(r.from, r.to, ":"); cast < r.to && !s.hasOperator(run{cast + 2, r.to}) {
		title, ok := s.Title(s.expr(run{r.from, cast}))
		return title, ok && (title != anonymous && title != "case" || s.hasOperator(run{r.from, cast}) && title == anonymous)
	}
	last := s.dotted(r.from)
	switch {
	case s.is(r.from, "case") && s.find(r.from, r.to, "end") == r.to-1:
		if otherwise := s.find(r.from, r.to, "else"); otherwise < r.to {
			if title, ok := s.Title(s.expr(run{otherwise + 1, r.to - 1})); title != anonymous || !ok {
				return title, ok
			}
		}
		return "case", true
	case s.hasOperator(r), r.to-r.from == 1 && !s.isName(r.from):
		return anonymous, s.find(r.from, r.to, "at", "collate") == r.to
	case s.is(r.from, "cast") && s.after(r.from+1) == r.to:
		title, ok := s.Title(s.expr(run{r.from + 2, s.find(r.from+2, r.to, "as")}))
		return title, ok && title != anonymous && title != "case"
	case s.isCall(last) && !s.is(last, "trim"):
		return s.name(last), s.after(last+1) == r.to || s.is(s.after(last+1), "filter", "over")
	}
	return "", false
}

const anonymous = "?column?"

func (s *Source) hasOperator(r run) bool {
	for i := r.from; i < r.to; i = s.after(i) {
		if t := s.at(i); t.kind == tokenSymbol && t.text != "." && t.text != ":" || s.is(i, "and", "or", "not", "is", "in", "like", "between") {
			return true
		}
	}
	return false
}
