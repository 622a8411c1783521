// Package catalog reads the columns and unique indexes of tables from a server.
package catalog

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Table is what a server says about one table.
type Table struct {
	Columns []Column
	Uniques []Unique
}

// Unique is a unique index or the primary key.
type Unique struct {
	Name string
	// Columns holds "" for an expression or a prefix.
	Columns []string
	Primary bool
}

// Column returns the column with this name in any case, or nil.
func (t *Table) Column(name string) *Column {
	for i := range t.Columns {
		if strings.EqualFold(t.Columns[i].Name, name) {
			return &t.Columns[i]
		}
	}
	return nil
}

// Primary returns the columns of the primary key.
func (t *Table) Primary() []string {
	for _, u := range t.Uniques {
		if u.Primary {
			return u.Columns
		}
	}
	return nil
}

// Has reports whether the index holds this column, in any case.
func (u Unique) Has(column string) bool {
	return column != "" && slices.ContainsFunc(u.Columns, func(c string) bool { return strings.EqualFold(c, column) })
}

// Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Read describes those of the tables that exist, by lower-case name. An empty
// schema is the connection's own.
func Read(ctx context.Context, q Querier, d *dialect.Dialect, schema string, names ...string) (map[string]*Table, error) {
	tables, err := read(ctx, q, d, schema, names)
	// A table that seems to have no key may have gone just after its columns were read.
	keyless := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		t := tables[strings.ToLower(name)]
		return t == nil || t.Uniques != nil
	})
	if err != nil || len(keyless) == 0 {
		return tables, err
	}
	for _, name := range keyless {
		delete(tables, strings.ToLower(name))
	}
	again, err := read(ctx, q, d, schema, keyless)
	maps.Copy(tables, again)
	return tables, err
}

func read(ctx context.Context, q Querier, d *dialect.Dialect, schema string, names []string) (map[string]*Table, error) {
	tables := map[string]*Table{}
	var (
		name, index, column string
		primary             bool
		c                   Column
	)
	query, args := d.ColumnsQuery(schema, names)
	err := Each(ctx, q, query, args, []any{&name, &c.Name, &c.Type, &c.Collation, &c.Length, &c.Generated, &c.Computed, &c.Collate}, func() {
		// Every SQLite integer is 64 bits wide, whatever its declared type.
		if c.classify(); d.Embedded && strings.Contains(strings.ToLower(c.Type), "int") {
			c.Kind, c.Bits, c.Unsigned = Integer, 64, false
		}
		if d.Embedded && c.Collate != "" {
			c.Collate = sqlscan.CollationIn(c.Collate, c.Name, d.Syntax)
		}
		name = strings.ToLower(name)
		if tables[name] == nil {
			tables[name] = &Table{}
		}
		tables[name].Columns = append(tables[name].Columns, c)
	})
	if err != nil || len(tables) == 0 {
		return tables, err
	}

	query, args = d.UniquesQuery(schema, names)
	return tables, Each(ctx, q, query, args, []any{&name, &index, &column, &primary}, func() {
		t := tables[strings.ToLower(name)]
		if t == nil { // created since the columns were read
			return
		}
		if n := len(t.Uniques); n == 0 || t.Uniques[n-1].Name != index {
			t.Uniques = append(t.Uniques, Unique{Name: index, Primary: primary})
		}
		u := &t.Uniques[len(t.Uniques)-1]
		u.Columns = append(u.Columns, column)
	})
}

// Each runs a query, scanning each row into dest and then calling visit.
func Each(ctx context.Context, q Querier, query string, args, dest []any, visit func()) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}
