package sqlscan

// ValueKind says how much is known about an expression.
type ValueKind uint8

// The kinds of Value.
const (
	// Opaque is any expression that only the server can evaluate.
	Opaque ValueKind = iota
	// Bound is the argument Value.Arg.
	Bound
	// Integer is the decimal literal Value.Text.
	Integer
	// String is the literal whose content is Value.Text.
	String
	// Null is NULL or DEFAULT.
	Null
	// Column is the column Value.Text of the stored row.
	Column
	// Proposed is the column Value.Text of the row that an upsert would insert.
	Proposed
)

// Value is an expression.
type Value struct {
	Span
	Kind ValueKind
	Arg  int
	Text string
	// Of is the qualifier of a Column, or "".
	Of string
}

func (s *Source) value(r run) Value {
	v := Value{Span: s.span(r)}
	for inner, ok := s.inside(r); ok; inner, ok = s.inside(r) {
		r = inner
	}
	first, n := s.at(r.from), r.to-r.from
	switch {
	case n == 1 && first.kind == tokenParam:
		v.Kind, v.Arg = Bound, first.link
	case n == 1 && first.kind == tokenNumber:
		v.Kind, v.Text = Integer, first.text
	case n == 2 && first.text == "-" && s.at(r.from+1).kind == tokenNumber:
		v.Kind, v.Text = Integer, "-"+s.at(r.from+1).text
	case n == 1 && first.kind == tokenString:
		v.Kind, v.Text = String, unquote(first.text)
	case n == 1 && s.is(r.from, "null", "default"):
		v.Kind = Null
	case n > 0 && s.isName(r.from) && (n > 1 || !s.isLiteral(r.from)) && s.dotted(r.from) == r.to-1:
		v.Kind, v.Text = Column, s.name(r.to-1)
		if n > 1 {
			v.Of = s.name(r.to - 3)
		}
		if n == 3 && v.Of == s.proposed {
			v.Kind = Proposed
		}
	case n == 4 && s.is(r.from+1, "(") && s.isName(r.from+2):
		if s.is(r.from, "values", "value") {
			v.Kind, v.Text = Proposed, s.name(r.from+2)
		} else if s.is(r.from, "last_insert_id") { // returns its argument
			v.Kind, v.Text = Column, s.name(r.from+2)
		}
	}
	return v
}

// values reads the items of a list.
func (s *Source) values(r run) []Value {
	parts := s.split(r)
	values := make([]Value, len(parts))
	for i, part := range parts {
		values[i] = s.value(part)
	}
	return values
}

// columns reads a list of names. An item that is no plain column gives "".
func (s *Source) columns(r run) []string {
	var names []string
	for _, v := range s.values(r) {
		if v.Kind != Column {
			v.Text = ""
		}
		names = append(names, v.Text)
	}
	return names
}

// Row is one item of a VALUES or IN list.
type Row struct {
	Span
	Values []Value
}

// rows reads a list of tuples of the given width. With bare set, the items are
// single values without brackets.
func (s *Source) rows(r run, width int, bare bool) ([]Row, bool) {
	parts := s.split(r)
	rows := make([]Row, len(parts))
	for i, part := range parts {
		inner, ok := s.inside(part)
		if bare {
			inner, ok = part, true
		}
		if !ok {
			return nil, false
		}
		if rows[i] = (Row{s.span(part), s.values(inner)}); len(rows[i].Values) != width {
			return nil, false
		}
	}
	return rows, len(rows) > 0
}
