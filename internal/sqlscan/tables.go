package sqlscan

// Table is a name that stands where a table may.
type Table struct {
	// Schema is the qualifier, or "".
	Schema, Name string
	// first and last are token indexes.
	first, last int
}

// Is reports whether two Tables are the same words of the text.
func (t Table) Is(other Table) bool { return t.Name == other.Name && t.last == other.last }

// Tables returns every name that may be a table. In queries these are the
// names in table positions, so a column or alias is not taken for a table. In
// the rest of other statements they are all names that are not plainly columns.
func (s *Source) Tables() []Table {
	loose, seen := true, 0
	var tables []Table
	s.walk(run{0, len(s.tokens)}, false, func(i int, expected, bracketed bool) int {
		for ; seen <= i; seen++ {
			starts := seen == 0 || s.is(seen-1, ";")
			query := s.is(seen, "select") || starts && s.is(seen, "insert", "replace", "update", "delete", "with", "(", "set")
			loose = (loose || starts) && !query
		}
		column := s.is(i-1, "column", "add") || bracketed && s.is(i-1, "(", ",")
		last := s.dotted(i)
		if expected || loose && !column {
			tables = append(tables, s.table(i, last))
		}
		if loose && last > i {
			tables = append(tables, s.table(i, last-2)) // table.column
		}
		return last
	})
	return tables
}

func (s *Source) table(first, last int) Table {
	t := Table{Name: s.name(last), first: first, last: last}
	if last > first {
		t.Schema = s.name(last - 2)
	}
	return t
}

// tableModifiers may stand between a keyword and the table that it introduces.
var tableModifiers = []string{
	"into", "only", "lateral", "low_priority", "high_priority", "delayed", "ignore", "table",
}

// walk calls visit at each name in r, saying whether a table is expected
// there. visit returns the last token that it used.
func (s *Source) walk(r run, expected bool, visit func(i int, expected, bracketed bool) int) {
	// inList is set while a comma introduces another table.
	inList := expected
	// FROM also appears in EXTRACT(x FROM y) and its like, where no query has begun.
	inQuery := r.from == 0
	for i := r.from; i < r.to; i++ {
		switch t := s.at(i); {
		case t.kind == tokenOpen:
			s.walk(run{i + 1, t.link}, expected && !s.is(i-1, "in", "using"), visit)
			i, expected = t.link, false
		case s.is(i, "or") && s.is(i-1, "insert", "update"):
			i++ // SQLite's OR REPLACE and its like
		case expected && s.is(i, tableModifiers...):
		case s.is(i, "select", "delete"):
			inQuery, inList, expected = true, false, false
		case s.startsUpdate(i):
			inQuery, inList, expected = true, true, true
		case s.is(i, "from") && inQuery && !s.isDistinctFrom(i), s.is(i, "using") && inList:
			inList, expected = true, true
		case s.is(i, "join", "into", "table", "references"), s.is(i, "straight_join") && inList,
			s.is(i, "insert", "replace") && !s.is(i+1, "("),
			s.is(i, "in") && s.syntax.Flavor == SQLite:
			expected = true
		case s.is(i, ","):
			expected = inList
		case s.is(i, "group", "order") && s.is(i-1, "for"): // USE INDEX FOR ORDER BY
		case s.is(i, "where", "set", "group", "having", "order", "limit", "returning", "values",
			"union", "intersect", "except", "with", ";"),
			s.is(i, "duplicate", "conflict") && s.is(i-1, "on"):
			inList, expected = false, false
		case s.is(i, "for") && !s.is(i+1, "join", "order", "group"):
			inList, expected = false, false
		case s.isName(i), t.kind == tokenString && expected && s.syntax.Flavor == SQLite:
			i, expected = visit(i, expected, r.from > 0), false
		default:
			expected = false
		}
	}
}

func (s *Source) isDistinctFrom(i int) bool {
	return s.is(i-1, "distinct") && s.is(i-2, "is", "not")
}
