package sqlscan

import "strings"

// Op is the shape of a Condition.
type Op uint8

// The shapes of Condition.
const (
	// Unknown may hold for any row.
	Unknown Op = iota
	And
	Or
	// In holds only for rows whose Columns equal one of its Rows.
	In
	// Range holds only for rows whose one column lies from Low to High.
	Range
)

// Condition is what is certain about a WHERE clause. Anything under a NOT is
// Unknown, so making a part of a Condition truer never makes the whole falser.
type Condition struct {
	Op    Op
	Terms []Condition
	// Columns holds a Value of another Kind for an item that is no plain column.
	Columns   []Value
	Rows      []Row
	Low, High Limit
}

// Limit is one end of a Range. An Opaque value leaves the end open.
type Limit struct {
	Value
	// Strict is set when the value itself lies outside.
	Strict bool
}

func (s *Source) condition(r run) Condition {
	ands, ors, ok := s.connectives(r)
	switch {
	case !ok:
		return Condition{}
	case len(ors) > 0:
		return s.junction(Or, r, ors)
	case len(ands) > 0:
		return s.junction(And, r, ands)
	}
	if inner, ok := s.inside(r); ok {
		return s.condition(inner)
	}
	return s.comparison(r)
}

func (s *Source) junction(op Op, r run, cuts []int) Condition {
	c := Condition{Op: op}
	for _, cut := range append(cuts, r.to) {
		c.Terms = append(c.Terms, s.condition(run{r.from, cut}))
		r.from = cut + 1
	}
	return c
}

// connectives finds the ANDs and ORs that join r's terms. It fails when r
// holds another operator that binds as loosely.
func (s *Source) connectives(r run) (ands, ors []int, ok bool) {
	betweens := 0
	for i := r.from; i < r.to; i = s.after(i) {
		switch {
		case s.is(i, "case"):
			// END is a legal column name, so only the last one surely closes the CASE.
			for j := i; j < r.to; j = s.after(j) {
				if s.is(j, "end") {
					i = j
				}
			}
			if s.is(i, "case") {
				return nil, nil, false
			}
		case s.is(i, "between"):
			betweens++
		case s.is(i, "and") && betweens > 0:
			betweens--
		case s.is(i, "and"):
			ands = append(ands, i)
		case s.is(i, "or"):
			ors = append(ors, i)
		case s.isLoose(i), s.is(i, ","):
			return nil, nil, false
		}
	}
	return ands, ors, true
}

// isLoose reports what may be an operator that binds more loosely than AND,
// other than a plain OR.
func (s *Source) isLoose(i int) bool {
	if t := s.at(i); t.kind == tokenWord && strings.HasSuffix(t.text, "or") {
		// Some servers read 1or and 1.e5or as a number and an OR.
		if isDigit(t.text[0]) || s.at(i-1).kind == tokenOpaque && s.at(i-1).End == t.Start {
			return true
		}
	}
	return s.syntax.Flavor == MySQL && s.is(i, "xor", "||", ":=")
}

// comparison reads col = v, col < v and their like either way round,
// col BETWEEN v AND v, col IN (…) and (col, …) IN ((…), …).
func (s *Source) comparison(r run) Condition {
	op := s.find(r.from, r.to, "=", "==", "<", "<=", ">", ">=", "between", "in")
	if op == r.from || op >= r.to-1 {
		return Condition{}
	}
	left, right := run{r.from, op}, run{op + 1, r.to}
	switch operator := s.at(op).text; operator {
	case "in":
	case "between":
		and := s.find(right.from, right.to, "and")
		column, low, high := s.value(left), s.value(run{right.from, and}), s.value(run{and + 1, right.to})
		if column.Kind != Column || low.Kind == Opaque || high.Kind == Opaque {
			return Condition{}
		}
		return Condition{Op: Range, Columns: []Value{column}, Low: Limit{Value: low}, High: Limit{Value: high}}
	default:
		return binary(s.value(left), operator, s.value(right))
	}

	list, ok := s.inside(right)
	if !ok {
		return Condition{}
	}
	if inner, ok := s.inside(left); ok {
		left = inner
	}
	columns := s.values(left)
	rows, ok := s.rows(list, len(columns), len(columns) == 1)
	if !ok || len(columns) == 0 {
		return Condition{}
	}
	return Condition{Op: In, Columns: columns, Rows: rows}
}

func binary(column Value, operator string, value Value) Condition {
	below := operator[0] == '<'
	if column.Kind != Column {
		column, value, below = value, column, !below
	}
	// An opaque side may hide a looser operator, as in a = b IS FALSE.
	if column.Kind != Column || value.Kind == Opaque {
		return Condition{}
	}
	c := Condition{Op: Range, Columns: []Value{column}}
	switch limit := (Limit{value, len(operator) == 1}); {
	case operator[0] == '=':
		c.Op, c.Rows = In, []Row{{value.Span, []Value{value}}}
	case below:
		c.High = limit
	default:
		c.Low = limit
	}
	return c
}
