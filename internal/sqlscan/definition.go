package sqlscan

import "errors"

// Action is what a Definition does.
type Action uint8

// The actions.
const (
	CreateTable Action = iota + 1
	DropTable
	// AlterTable also stands for DDL on an index and for COMMENT ON.
	AlterTable
	// Maintain is TRUNCATE, ANALYZE and their like, which can safely run twice.
	Maintain
)

// Definition is DDL on one table or index.
type Definition struct {
	Action Action
	// Table has no Name when only an index is named, which is then Objects[0].
	Table   Table
	Mention Mention
	// Objects are the names of indexes and constraints, in text order.
	Objects []Object
	Uniques []Unique
	// Columns are those of a new table. Changed are those that are dropped,
	// renamed or given another type.
	Columns, Changed []string
	// Increments is set when an ALTER adds a column that counts by itself.
	// DropsPrimary is set when it drops the primary key.
	Increments, DropsPrimary bool
}

// Object is the name of an index or a constraint.
type Object struct {
	Span
	// Name is as the server will store it.
	Name  string
	Index bool
}

// Unique is a unique index or primary key that DDL makes.
type Unique struct {
	Name    string
	Columns []string
	Primary bool
}

var errNotDefinition = errors.New("it is neither a plain SELECT, INSERT, UPDATE or DELETE nor DDL on one table")

// Definition analyses the text as DDL that concerns a single table.
func (s *Source) Definition() (*Definition, error) {
	n := len(s.tokens)
	if s.conditional || s.find(0, n, ";") < n {
		return nil, errNotDefinition
	}
	for i := range s.tokens {
		// LIKE also compares, but then it follows a value.
		copies := s.is(i, "like") && (s.is(i-1, "(", ",") || s.is(i-2, "table", "exists"))
		if copies || s.is(i, "references", "select", "inherit", "inherits", "exchange", "attach") || s.is(i, "of") && s.is(i-1, "partition") {
			return nil, errors.New("it is DDL that ties one table to another")
		}
	}

	d := &Definition{Action: AlterTable}
	at := -1
	switch index := s.find(1, min(n, 3), "index"); {
	case s.is(0, "create") && s.is(1, "table"):
		d.Action, at = CreateTable, 2
	case s.is(0, "drop") && s.is(1, "table"):
		d.Action, at = DropTable, 2
	case s.is(0, "alter") && s.is(1, "table"):
		at = 2
	case s.is(0, "comment") && s.is(2, "table", "column"):
		at = 3
	case s.is(0, "truncate", "analyze", "optimize", "vacuum"):
		d.Action, at = Maintain, 1
	case s.is(0, "create", "drop", "alter") && s.is(index, "index"):
		return d, s.indexDefinition(d, index)
	}
	at = s.skip(at, "table", "if", "not", "exists", "only")
	if !s.isName(at) {
		return nil, errNotDefinition
	}
	end := s.dotted(at)
	if s.is(2, "column") && s.is(0, "comment") {
		end = max(end-2, at)
	}
	s.setTable(d, at, end)

	switch rest := (run{end + 1, n}); {
	case s.is(rest.from, ","):
		return nil, errors.New("it names several tables")
	case d.Action == CreateTable && s.is(rest.from, "("):
		return d, s.items(d, run{rest.from + 1, s.at(rest.from).link})
	case d.Action == CreateTable:
		return nil, errNotDefinition
	case s.is(0, "alter"):
		return d, s.items(d, rest)
	}
	return d, nil
}

// skip returns the first index from i whose token is none of the words.
func (s *Source) skip(i int, words ...string) int {
	for s.is(i, words...) {
		i++
	}
	return i
}

func (s *Source) setTable(d *Definition, first, last int) {
	d.Table, d.Mention = s.table(first, last), s.mention(first, last)
}

// object notes token i as an index's or constraint's name, if it is a name.
func (s *Source) object(d *Definition, i int, index bool) string {
	t := s.at(i)
	if !s.isName(i) || s.is(i, "on", "using", "check", "unique", "primary", "nulls") {
		return ""
	}
	name := s.text[t.Start:t.End]
	if t.kind == tokenQuoted {
		name = unquote(name)
	} else if s.syntax.Flavor == Postgres {
		name = t.text
	}
	d.Objects = append(d.Objects, Object{t.Span, name, index})
	return name
}

// indexDefinition reads CREATE, DROP and ALTER INDEX.
func (s *Source) indexDefinition(d *Definition, index int) error {
	n := len(s.tokens)
	at := s.dotted(s.skip(index+1, "concurrently", "if", "not", "exists"))
	name := s.object(d, at, true)
	if s.is(at+1, "rename") {
		s.object(d, n-1, true)
	}
	on := s.find(at, n, "on")
	if s.is(at+1, ",") || on == n && name == "" {
		return errNotDefinition
	}
	if on < n {
		table := s.skip(on+1, "only")
		s.setTable(d, table, s.dotted(table))
	}
	if s.is(index-1, "unique") {
		d.Uniques = append(d.Uniques, Unique{Name: name, Columns: s.indexed(run{on, n})})
	}
	return nil
}

// indexed returns the columns in r's first brackets, with "" for an expression
// or a prefix.
func (s *Source) indexed(r run) []string {
	open := s.find(r.from, r.to, "(")
	if open == r.to {
		return nil
	}
	var columns []string
	for _, part := range s.split(run{open + 1, s.at(open).link}) {
		for s.is(part.to-1, "asc", "desc") {
			part.to--
		}
		columns = append(columns, s.columns(part)...)
	}
	return columns
}

// items reads the comma-separated parts of a CREATE TABLE or an ALTER TABLE.
func (s *Source) items(d *Definition, r run) error {
	for _, item := range s.split(r) {
		verb, i := "add", item.from
		if d.Action == AlterTable {
			verb, i = s.at(i).text, i+1
		}
		if inner, ok := s.inside(run{s.skip(i, "column"), item.to}); ok && verb == "add" { // ADD (a int, b int)
			for _, part := range s.split(inner) {
				s.item(d, verb, part)
			}
			continue
		}
		if verb == "rename" && (s.is(i, "to", "as") || s.dotted(i) == item.to-1) || verb == "set" && s.is(i, "schema") {
			return errors.New("it renames the table")
		}
		s.item(d, verb, run{i, item.to})
	}
	return nil
}

func (s *Source) item(d *Definition, verb string, r run) {
	i := s.skip(r.from, "column", "if", "not", "exists")
	column := ""
	if !s.is(r.from, "constraint", "index", "key", "unique", "primary", "check", "fulltext", "spatial", "foreign") {
		column = s.name(i)
	}
	switch {
	case column == "":
		d.DropsPrimary = d.DropsPrimary || verb == "drop" && s.is(r.from, "primary")
	case verb == "add":
		d.Columns = append(d.Columns, column)
	case verb == "drop", verb == "rename", verb == "change", verb == "modify", verb == "alter" && s.find(i+1, r.to, "type") < r.to:
		d.Changed = append(d.Changed, column)
	}

	name := ""
	for ; i < r.to; i = s.after(i) {
		named := s.skip(i+1, "if", "not", "exists")
		switch {
		case s.is(i, "constraint"), s.is(i, "check") && i == r.from:
			// MySQL keeps a unique constraint as an index.
			name = s.object(d, named, s.is(named+1, "unique"))
		case s.is(i, "index", "key") && column == "" && !s.is(i-1, "primary"):
			s.object(d, named, true)
		case s.is(i, "to") && column == "" && len(d.Objects) > 0:
			s.object(d, named, d.Objects[len(d.Objects)-1].Index)
		case s.is(i, "unique", "primary") && verb != "drop":
			u := Unique{Name: name, Columns: []string{column}, Primary: s.is(i, "primary")}
			if column == "" {
				u.Columns = s.indexed(run{i, r.to})
			}
			if own := s.skip(i+1, "key", "index"); column == "" && s.isName(own) {
				u.Name = s.name(own)
			}
			d.Uniques = append(d.Uniques, u)
		case s.is(i, "auto_increment", "serial", "bigserial", "identity") && verb == "add" && d.Action == AlterTable && s.name(i) != column:
			d.Increments = true
		}
	}
}

// CollationIn returns a column's collation as a CREATE TABLE writes it, or "".
func CollationIn(definition, column string, syntax Syntax) string {
	s, err := Scan(definition, syntax)
	if err != nil {
		return ""
	}
	open := s.find(0, len(s.tokens), "(")
	for _, item := range s.split(run{open + 1, s.at(open).link}) {
		if at := s.find(item.from, item.to, "collate"); at < item.to && s.name(item.from) == syntax.Name(column) {
			return definition[s.at(at+1).Start:s.at(at+1).End]
		}
	}
	return ""
}
