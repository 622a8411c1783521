package admin

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/router"
)

// A page ends early at pageBytes. A write has at most writeRows rows, and ends early at writeBytes.
const (
	defaultBatch = 10_000
	pageBytes    = 16 << 20
	writeRows    = 500
	writeBytes   = 1 << 20
)

// row holds nil, int64, uint64, float64, string and []byte values.
type row []any

func (r row) size() (n int) {
	for _, value := range r {
		switch v := value.(type) {
		case string:
			n += len(v)
		case []byte:
			n += len(v)
		}
		n += 32
	}
	return n
}

// columns reads and writes the same columns of several physical tables, in the order of their primary key.
type columns struct {
	dialect *dialect.Dialect
	list    []*catalog.Column
	// primary is the number of columns, at the start of list, that are the primary key.
	primary int
}

// newColumns takes the primary key and the others that are not nil.
func newColumns(d *dialect.Dialect, table string, info *catalog.Table, others ...*catalog.Column) (*columns, error) {
	c := &columns{dialect: d, primary: len(info.Primary())}
	for _, name := range info.Primary() {
		c.list = append(c.list, info.Column(name))
	}
	if c.primary == 0 || slices.Contains(c.list, nil) {
		return nil, fault.New(fault.ErrUnsupported, table, "give it one", "it has no primary key of whole columns, by which to read it in batches")
	}
	for _, column := range others {
		if column != nil && c.index(column) < 0 {
			c.list = append(c.list, column)
		}
	}
	return c, nil
}

func (c *columns) index(column *catalog.Column) int {
	return slices.IndexFunc(c.list, func(own *catalog.Column) bool { return column != nil && own.Name == column.Name })
}

// pages visits a table's rows after a key, or with nil all of them. It reads one page ahead, and holds no lock between pages.
func (c *columns) pages(ctx context.Context, s sessions, at router.Location, after row, batch int, visit func([]row) error) error {
	var reading sync.WaitGroup
	defer reading.Wait()
	next, err := c.page(ctx, s[at.Database].reader, at.Table, after, batch)
	for ; err == nil && len(next) > 0; reading.Wait() {
		page, last := next, slices.Clone(next[len(next)-1][:c.primary])
		if after != nil && fmt.Sprint(last) == fmt.Sprint(after) {
			return fault.New(fault.ErrUnsupported, at.Table, "", "its primary key does not compare as it sorts")
		}
		after = last
		reading.Go(func() { next, err = c.page(ctx, s[at.Database].reader, at.Table, last, batch) })
		if err := visit(page); err != nil {
			return err
		}
	}
	return failedAt(at, err)
}

func (c *columns) page(ctx context.Context, conn *sql.Conn, table string, after row, batch int) (page []row, err error) {
	d := c.dialect
	items, binary := make([]string, len(c.list)), make([]bool, len(c.list))
	var order []string
	for i, column := range c.list {
		name := "t." + d.Quote(column.Name)
		items[i], binary[i] = d.Moved(column.Type)
		if items[i] = strings.ReplaceAll(items[i], "{}", name); i < c.primary {
			order = append(order, name)
		}
	}
	var args []any
	bind := func(value any) string {
		args = append(args, value)
		return d.Placeholder(len(args) - 1)
	}
	where := ""
	for i, value := range after { // a >= ? AND (a > ? OR b > ?), which every server reads as a range
		if i == len(after)-1 {
			where = " WHERE " + where + order[i] + " > " + bind(value) + strings.Repeat(")", i)
		} else {
			where += order[i] + " >= " + bind(value) + " AND (" + order[i] + " > " + bind(value) + " OR "
		}
	}
	query := "SELECT " + strings.Join(items, ", ") + " FROM " + d.Quote(table) + " t" + where + " ORDER BY " + strings.Join(order, ", ") + " LIMIT " + bind(batch)
	rows, err := conn.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	dest := make([]any, len(c.list))
	for size := 0; size < pageBytes && rows.Next(); {
		r := make(row, len(dest))
		for i := range r {
			dest[i] = &r[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return nil, err
		}
		for i, column := range c.list {
			r[i] = normal(d.Unmark(r[i]), binary[i], column.Kind == catalog.Integer && !d.Embedded)
		}
		page, size = append(page, r), size+r.size()
	}
	return page, rows.Err()
}

// normal gives a value one Go type, whichever the driver chose.
func normal(value any, binary, integer bool) any {
	if bytes, ok := value.([]byte); ok && !binary {
		value = string(bytes)
	} else if ok && bytes == nil {
		return []byte{}
	}
	if text, ok := value.(string); ok && integer {
		value, _ = parseKey(&catalog.Column{Kind: catalog.Integer}, text)
		if strings.TrimLeft(fmt.Sprint(value), "0") != strings.TrimLeft(text, "0") {
			return text // a decimal past 64 bits
		}
	}
	if n, ok := value.(uint64); ok && int64(n) >= 0 {
		return int64(n)
	}
	return value
}

// appendTo adds a form of the row that differs whenever a value or its type does.
func (r row) appendTo(b []byte) []byte {
	for _, value := range r {
		switch v := value.(type) {
		case int64:
			b = strconv.AppendInt(append(b, 'i'), v, 10)
		case string:
			b = append(append(strconv.AppendInt(append(b, 's'), int64(len(v)), 10), ':'), v...)
		case []byte:
			b = append(append(strconv.AppendInt(append(b, 'b'), int64(len(v)), 10), ':'), v...)
		default:
			b = fmt.Appendf(b, "%T %v;", v, v)
		}
	}
	return b
}

// insert writes rows. With lenient set, it passes over those that a unique index rejects.
func (c *columns) insert(ctx context.Context, tx *sql.Tx, table string, rows []row, lenient bool) error {
	var names []string
	var written []int
	for i, column := range c.list {
		if !column.Computed {
			names, written = append(names, c.dialect.Quote(column.Name)), append(written, i)
		}
	}
	verb, tail := "INSERT", ""
	if lenient {
		verb, tail = c.dialect.Own.InsertIgnoring, c.dialect.Own.IgnoreSuffix
	}
	head := verb + " INTO " + c.dialect.Quote(table) + " (" + strings.Join(names, ", ") + ") VALUES ("
	return c.write(ctx, tx, rows, written, head, func(int) string { return "" }, ",", "),(", ")"+tail)
}

// delete removes rows by their primary key.
func (c *columns) delete(ctx context.Context, tx *sql.Tx, table string, rows []row) error {
	primary := make([]int, c.primary)
	for i := range primary {
		primary[i] = i
	}
	equals := func(i int) string { return c.dialect.Quote(c.list[i].Name) + " = " }
	return c.write(ctx, tx, rows, primary, "DELETE FROM "+c.dialect.Quote(table)+" WHERE ", equals, " AND ", " OR ", "")
}

// write sends some columns of the rows, in as many statements as the limits ask for.
func (c *columns) write(ctx context.Context, tx *sql.Tx, rows []row, some []int, head string, before func(int) string, betweenValues, betweenRows, tail string) error {
	for len(rows) > 0 {
		var text strings.Builder
		var args []any
		n, separator := 0, head
		for size := 0; n < min(len(rows), writeRows, c.dialect.MaxParams/len(some)) && size < writeBytes; n++ {
			for _, i := range some {
				text.WriteString(separator)
				text.WriteString(before(i))
				text.WriteString(c.dialect.Placeholder(len(args)))
				args, separator = append(args, rows[n][i]), betweenValues
			}
			size, separator = size+rows[n].size(), betweenRows
		}
		if _, err := tx.ExecContext(ctx, text.String()+tail, args...); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}
