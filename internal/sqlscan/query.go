package sqlscan

import (
	"errors"
	"slices"
	"strings"
)

// Select is one SELECT. It also stands for the frame of an UPDATE, a DELETE or
// an INSERT, and for what follows the arms of a UNION.
type Select struct {
	Span
	// Parent is the Select whose tables this one's names may also refer to.
	Parent *Select
	// Head runs from the first word up to the items, hints and all.
	Head     Span
	Distinct bool
	Items    []Item
	From     []*From
	FromList Span
	// Tangled is set for joins other than a chain of inner and left ones.
	// Merged is set when USING or NATURAL makes one column of two.
	Tangled, Merged bool
	Where, Having   Expr
	Group           []Expr
	Order           []Term
	// OrderClause and Lock are empty where the clause is absent.
	OrderClause, Lock Span
	SkipsLocked       bool
	Page              Page

	// Odd names the first thing that keeps the Select from being taken apart, or is "".
	Odd string
	// Alone is set when it cannot be an arm of a UNION.
	Alone bool
	// Refs and Calls are its own, not its subqueries', in text order.
	Refs  []Ref
	Calls []Call
}

// Item is one entry of a select list.
type Item struct {
	Expr
	// Alias is in the form of Syntax.Name, or "". End is the offset past it.
	Alias    string
	AliasEnd int
	// Star is set for * and, with Of, for table.*.
	Star bool
	Of   string
}

// Term is one entry of an ORDER BY.
type Term struct {
	Expr
	Descending bool
	// NullsFirst and NullsLast are set where the text says so.
	NullsFirst, NullsLast bool
}

// Page is LIMIT and OFFSET in any spelling. A part that is absent has no Span.
type Page struct {
	Span
	Count, Offset Value
}

// Empty reports whether the span holds nothing.
func (s Span) Empty() bool { return s.End <= s.Start }

// Holds reports whether the other span lies within this one.
func (s Span) Holds(other Span) bool { return s.Start <= other.Start && other.End <= s.End }

func (sel *Select) odd(what string) {
	if sel.Odd == "" {
		sel.Odd = what
	}
}

// parser builds a Statement. It stops at nothing, and keeps its first error.
type parser struct {
	*Source
	st  *Statement
	err error
}

func (p *parser) fail(what string) {
	if p.err == nil {
		p.err = errors.New(what)
	}
}

func (p *parser) newSelect(r run, parent *Select) *Select {
	sel := &Select{Span: p.span(r), Parent: parent}
	p.st.Selects = append(p.st.Selects, sel)
	return sel
}

// isQuery reports whether the content of a pair of brackets is a query.
func (s *Source) isQuery(r run) bool {
	return s.is(r.from, "select", "with", "table") ||
		s.is(r.from, "(") && s.is(s.after(r.from), "union", "intersect", "except") && s.after(r.from) < r.to
}

// query reads a whole query, and returns the Select that gives its rows.
func (p *parser) query(r run, parent *Select) *Select {
	body := run{p.with(r, parent), r.to}
	var sel *Select
	if p.is(body.from, "select") && p.find(body.from, body.to, setOperators...) == body.to {
		sel = p.selectCore(body, parent)
	} else {
		sel = p.compound(body, parent)
	}
	if body.from > r.from {
		sel.odd("WITH")
	}
	return sel
}

var setOperators = []string{"union", "intersect", "except"}

func (p *parser) compound(r run, parent *Select) *Select {
	whole := p.newSelect(r, parent)
	whole.odd("a UNION or brackets")
	for from := r.from; from < r.to; {
		arm := run{from, p.find(from, r.to, setOperators...)}
		switch {
		case p.is(from, "("):
			p.query(run{from + 1, p.at(from).link}, parent)
			p.clauses(whole, run{p.after(from), arm.to})
		case p.is(from, "select"):
			p.selectCore(arm, parent).odd("a UNION") // its last clauses may be the whole's
		case p.is(from, "values"):
			p.scan(whole, run{from + 1, arm.to})
		default:
			p.fail("a query in it does not begin with SELECT")
		}
		from = p.skip(arm.to+1, "all", "distinct")
	}
	return whole
}

// with reads the common table expressions that r may begin with, and returns
// the token after them.
func (p *parser) with(r run, parent *Select) int {
	return p.eachCTE(r, func(name int, body run) {
		p.st.CTEs = append(p.st.CTEs, p.name(name))
		p.query(body, parent)
	})
}

func (s *Source) eachCTE(r run, visit func(name int, body run)) int {
	i := r.from
	for more := s.is(i, "with"); more; more = s.is(i, ",") {
		name := s.skip(i+1, "recursive")
		open := s.skip(s.find(name, r.to, "as")+1, "not", "materialized")
		if open >= r.to || !s.is(open, "(") {
			return r.from
		}
		visit(name, run{open + 1, s.at(open).link})
		i = s.after(open)
	}
	return i
}

func (p *parser) selectCore(r run, parent *Select) *Select {
	sel := p.newSelect(r, parent)
	i := r.from + 1
	for modifier := true; modifier && i < r.to; {
		switch {
		case p.is(i, "distinct") && p.is(i+1, "on") && p.is(i+2, "("):
			sel.odd("DISTINCT ON")
			p.scan(sel, run{i + 2, p.after(i + 2)})
			i = p.after(i + 2)
		case p.is(i, "distinct", "distinctrow"):
			sel.Distinct = true
			i++
		case p.is(i, "sql_calc_found_rows"):
			p.st.CountsRows = true
			fallthrough
		case p.is(i, "high_priority", "sql_cache", "sql_no_cache", "sql_buffer_result"):
			sel.Alone = true
			fallthrough
		case p.is(i, "all", "straight_join", "sql_small_result", "sql_big_result"):
			i++
		default:
			modifier = false
		}
	}
	end := p.nextClause(i, r.to)
	sel.Head = Span{sel.Start, p.at(i).Start}
	for _, part := range p.split(run{i, end}) {
		sel.Items = append(sel.Items, p.item(sel, part))
	}
	if len(sel.Items) == 0 {
		p.fail("a SELECT in it selects nothing")
	}
	p.clauses(sel, run{end, r.to})
	return sel
}

func (p *parser) item(sel *Select, r run) Item {
	if r.from >= r.to {
		p.fail("a list in it has an empty item")
		return Item{}
	}
	last := r.to - 1
	p.scan(sel, r)
	it := Item{AliasEnd: p.at(last).End}
	switch isRef := len(sel.Refs) > 0 && sel.Refs[len(sel.Refs)-1].End == it.AliasEnd; {
	case p.at(last).text == "*" && (last == r.from || isRef && sel.Refs[len(sel.Refs)-1].Start == p.at(r.from).Start):
		if it.Star = true; last > r.from {
			it.Of = p.name(last - 2)
		}
	case last > r.from+1 && p.is(last-1, "as"):
		it.Alias, r.to = p.name(last), last-1
	case last > r.from && !isRef && p.endsInAlias(r):
		it.Alias, r.to = p.name(last), last
	}
	it.Expr = p.expr(r)
	return it
}

// endsInAlias reports whether an item's last token, which is no column, is an alias without AS.
func (s *Source) endsInAlias(r run) bool {
	t, before := s.at(r.to-1), s.at(r.to-2)
	switch {
	case t.kind == tokenString: // but not DATE '…', LIKE '…' or 'a' 'b'
		return s.syntax.Flavor != Postgres && (before.kind == tokenClose || before.kind == tokenQuoted || before.kind == tokenNumber ||
			before.kind == tokenWord && !s.introduces(r.to-2) && !prefixWords[before.text] && !infixWords[before.text])
	case !s.isName(r.to - 1), before.kind == tokenSymbol, s.is(r.to-2, "collate", "over"):
		return false
	case t.kind == tokenQuoted:
		return true
	}
	typed := s.find(r.from, r.to, "interval", ":") < r.to
	return !s.isLiteral(r.to-1) && !s.is(r.to-1, "isnull", "notnull") && (!typed || !typeTails[t.text])
}

var clauseOrder = []string{"set", "from", "where", "group", "having", "order"}

// clauses reads the clauses in r, which begins with one.
func (p *parser) clauses(sel *Select, r run) {
	for i, reached := p.nextClause(r.from, r.to), -1; i < r.to; {
		body, keyword := run{i + 1, p.nextClause(i+1, r.to)}, p.at(i).text
		rank := slices.Index(clauseOrder, keyword)
		if rank < 0 && keyword != "returning" && keyword != "window" && keyword != "qualify" {
			rank = len(clauseOrder) // the clauses that page and lock come in any order
		}
		if rank >= 0 && (rank < reached || rank == reached && rank < len(clauseOrder)) || p.skip(body.from, "by") >= body.to && keyword != "for" {
			p.fail("its " + strings.ToUpper(keyword) + " is empty or out of place")
			return
		}
		switch reached = max(reached, rank); keyword {
		case "from":
			p.from(sel, body)
		case "set":
			p.assignments(body)
			p.scan(sel, body)
		case "where":
			p.where(sel, body, r.to)
		case "group":
			for _, part := range p.split(run{body.from + 1, body.to}) {
				if sel.Group = append(sel.Group, p.expr(part)); part.from >= part.to {
					p.fail("a list in it has an empty item")
				}
				if p.is(part.to-1, "rollup", "cube", "asc", "desc") || p.is(part.from, "rollup", "cube", "grouping", "distinct", "all") {
					sel.odd("grouping sets")
				}
			}
			p.scan(sel, body)
		case "having":
			sel.Having = p.expr(body)
			p.scan(sel, body)
		case "order":
			sel.OrderClause = p.span(run{i, body.to})
			for _, part := range p.split(run{body.from + 1, body.to}) {
				sel.Order = append(sel.Order, p.term(sel, part))
			}
		case "limit", "offset", "fetch":
			p.page(sel, i, body)
		case "for", "lock":
			p.lock(sel, run{i, body.to})
		case "returning":
			p.st.Returning = true
			p.scan(sel, body)
		default:
			sel.odd("a window")
			p.scan(sel, body)
		}
		i = body.to
	}
}

func (p *parser) where(sel *Select, body run, end int) {
	// If a column was taken for the next clause, an OR may lie beyond it.
	if p.is(body.to, softClauses...) {
		for j := body.to; j < end; j = p.after(j) {
			if p.is(j, "or") || p.isLoose(j) {
				sel.odd("a column named like a keyword")
				p.scan(sel, body)
				return
			}
		}
	}
	sel.Where = p.expr(body)
	p.scan(sel, body)
}

func (p *parser) term(sel *Select, r run) (t Term) {
	if r.to-r.from > 2 && p.is(r.to-2, "nulls") {
		t.NullsFirst, t.NullsLast = p.is(r.to-1, "first"), p.is(r.to-1, "last")
		r.to -= 2
	}
	if r.to-r.from > 1 && p.is(r.to-1, "asc", "desc") {
		t.Descending = p.is(r.to-1, "desc")
		r.to--
	}
	if r.from >= r.to {
		p.fail("a list in it has an empty item")
	} else if p.find(r.from, r.to, "using", "with") < r.to {
		sel.odd("an unusual ORDER BY")
	}
	t.Expr = p.expr(r)
	p.scan(sel, r)
	return t
}

func (p *parser) page(sel *Select, keyword int, body run) {
	if sel.Page.Empty() {
		sel.Page.Start = p.at(keyword).Start
	} else if sel.Lock.Start > sel.Page.Start {
		sel.odd("a lock between LIMIT and OFFSET")
	}
	sel.Page.End = p.at(body.to - 1).End
	p.scan(sel, body)
	switch comma := p.find(body.from, body.to, ","); {
	case p.is(keyword, "offset"):
		sel.Page.Offset = p.value(run{body.from, p.find(body.from+1, body.to, "row", "rows")})
	case p.is(keyword, "fetch") && body.to-body.from == 4 && p.is(body.to-1, "only"):
		sel.Page.Count = p.value(run{body.from + 1, body.from + 2})
	case p.is(keyword, "fetch"):
		sel.odd("FETCH")
	case comma < body.to:
		sel.Page.Offset, sel.Page.Count = p.value(run{body.from, comma}), p.value(run{comma + 1, body.to})
	case !p.is(body.from, "all"):
		sel.Page.Count = p.value(body)
	}
}

func (p *parser) lock(sel *Select, r run) {
	if sel.Lock.Empty() {
		sel.Lock.Start = p.at(r.from).Start
	}
	sel.Lock.End = p.at(r.to - 1).End
	sel.SkipsLocked = sel.SkipsLocked || p.find(r.from, r.to, "skip") < r.to
	for i := p.find(r.from, r.to, "of") + 1; i < r.to && p.isName(i); i += 2 {
		i = p.tableRef(sel, i)
		if !p.is(i+1, ",") {
			break
		}
	}
}

// softClauses begin clauses, and on some servers may also name columns.
var softClauses = []string{"offset", "window", "returning", "fetch", "lock", "qualify", "procedure"}

// nextClause returns the keyword that starts the next clause, or end.
func (s *Source) nextClause(i, end int) int {
	for ; i < end; i = s.after(i) {
		switch {
		case s.at(i).kind != tokenWord:
		case s.is(i, "where", "having", "limit"),
			s.is(i, "from") && !s.isDistinctFrom(i),
			s.is(i, "set") && !s.is(i-1, "character"),
			s.is(i, "group", "order") && s.is(i+1, "by") && !s.is(i-1, "for"),
			s.is(i, "for") && s.is(i+1, "update", "share", "no", "key"),
			s.is(i, softClauses...) && !s.wantsOperand(i-1):
			return i
		}
	}
	return end
}

func (s *Source) wantsOperand(i int) bool {
	return s.at(i).kind == tokenSymbol && !s.is(i, "*") || s.is(i, "select", "distinct", "as", "where", "set", "by", "and", "or", "xor", "not",
		"between", "like", "case", "when", "then", "else") || s.is(i, "update") && !s.is(i-1, "for", "key") ||
		s.is(i, "*") && !s.is(i-1, "select", ".", ",")
}
