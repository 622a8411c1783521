package idplugin

import (
	"slices"
	"strconv"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/catalog"
)

// An upsert that meets an existing row on a secondary unique key never stores
// the ID that its row was given. This file finds those rows and their real IDs.

// unstored returns the fresh rows that an upsert without RETURNING did not insert.
func (in *insertion) unstored() ([]int, error) {
	var fresh []int
	for i, r := range in.rows {
		if r.fresh {
			fresh = append(fresh, i)
		}
	}
	switch affected := in.db.RowsAffected; {
	case affected == 0:
		return fresh, nil
	case in.plugin.databases[0].Mock, affected == int64(len(in.rows)) && !in.mayConflict():
		return nil, nil
	}
	// The count cannot tell: MySQL counts an update as 2, and one that changes
	// nothing as 0 or 1.
	stored, err := in.find([]string{in.column}, fresh, "")
	return slices.DeleteFunc(fresh, func(i int) bool { return stored[i] != nil }), err
}

// mayConflict reports whether the table is known to have a secondary unique key.
func (in *insertion) mayConflict() bool {
	info := in.info()
	return info == nil || len(info.Uniques) > 1 || in.key.declaresUnique ||
		len(in.conflict.Columns) > 0 && in.conflict.Columns[0].Name != in.column
}

// recoverIDs gives each row the ID of the row that it conflicted with. Under
// DoNothing, as in plain GORM, it is left without one.
func (in *insertion) recoverIDs(rows []int) error {
	for _, i := range rows {
		if err := in.setID(i, nil); err != nil {
			return err
		}
	}
	if in.conflict.DoNothing || in.plugin.databases[0].Mock || in.plugin.dialect == nil {
		return nil
	}

	var target []string
	for _, c := range in.conflict.Columns {
		target = append(target, c.Name)
	}
	rows, err := in.recoverBy(target, rows)
	if err != nil || len(rows) == 0 {
		return err
	}
	// MySQL ignores the target, and takes whichever unique key conflicts.
	info, err := in.plugin.describe(in.db.Statement, in.key)
	for i := 0; err == nil && info != nil && i < len(info.Uniques); i++ {
		rows, err = in.recoverBy(info.Uniques[i].Columns, rows)
	}
	return err
}

// recoverBy looks rows up by one unique key, and returns those still not found.
func (in *insertion) recoverBy(columns []string, rows []int) ([]int, error) {
	if len(columns) == 0 || len(rows) == 0 || slices.Contains(columns, in.column) {
		return rows, nil
	}
	lock := in.plugin.dialect.CurrentRead
	ids, err := in.find(columns, rows, lock)
	var missing []int
	for n := 0; err == nil && n < len(rows); n++ {
		i := rows[n]
		id := ids[i]
		if id == nil && len(rows) > 1 {
			// The server may hold another spelling, which only it can match.
			var one map[int]any
			one, err = in.find(columns, []int{i}, lock)
			id = one[i]
		}
		if id == nil {
			missing = append(missing, i)
		} else if err == nil {
			err = in.setID(i, id)
		}
	}
	return missing, err
}

// find returns, by row, the ID of the stored row whose columns have the values
// that the INSERT gave them.
func (in *insertion) find(columns []string, rows []int, lock string) (map[int]any, error) {
	stmt := in.db.Statement
	if table := in.plugin.shardedTable(in.key.table); table != nil && table.Shape != nil &&
		table.Shape.Key != table.Shape.ID && !slices.Contains(columns, table.Shape.Key.Name) {
		columns = append(slices.Clip(columns), table.Shape.Key.Name)
	}
	inserted, _ := stmt.Clauses["VALUES"].Expression.(clause.Values)
	quoted, tuples := make([]clause.Column, len(columns)), make([][]any, len(rows))
	for c, name := range columns {
		at := slices.IndexFunc(inserted.Columns, func(c clause.Column) bool { return strings.EqualFold(c.Name, name) })
		if at < 0 {
			return nil, nil
		}
		quoted[c] = clause.Column{Name: name}
		for n, i := range rows {
			tuples[n] = append(tuples[n], inserted.Values[i][at])
		}
	}

	// GORM's statement numbers the placeholders and expands the values.
	vars := &gorm.Statement{DB: in.db, Context: stmt.Context}
	items, wanted := make([]any, len(tuples)), map[string][]int{}
	for n, tuple := range tuples {
		if items[n] = tuple; len(tuple) == 1 {
			items[n] = tuple[0]
		}
		if text := spellAll(tuple); text != "" {
			wanted[text] = append(wanted[text], rows[n])
		}
	}
	vars.AddVar(vars, items)
	list := stmt.Quote(quoted)
	query := "SELECT " + stmt.Quote(in.column) + "," + list[1:len(list)-1] + " FROM " + stmt.Quote(in.key.table) +
		" WHERE " + list + " IN " + vars.SQL.String() + lock

	values, dest := make([]any, 1+len(columns)), make([]any, 1+len(columns))
	for c := range values {
		dest[c] = &values[c]
	}
	ids := map[int]any{}
	return ids, catalog.Each(stmt.Context, stmt.ConnPool, query, vars.Vars, dest, func() {
		matches := rows
		if len(rows) > 1 {
			matches = wanted[spellAll(values[1:])]
		}
		for _, i := range matches {
			ids[i] = in.key.scanned(values[0])
		}
	})
}

// spellAll returns a tuple as text, or "" if a value of it has no spelling.
func spellAll(values []any) string {
	var text strings.Builder
	for _, v := range values {
		s := spell(v)
		if s == "" {
			return ""
		}
		text.WriteString(strconv.Quote(s))
	}
	return text.String()
}

// scanned returns an ID read from the server as the generator would give it.
func (s scheme) scanned(id any) any {
	text := spell(id)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && s.integers != nil {
		return n
	}
	return text
}
