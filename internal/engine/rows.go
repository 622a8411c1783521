package engine

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"slices"

	"github.com/snowshard/snowshard/internal/fault"
)

// header describes the columns of a result that several shards make up.
type header struct {
	names []string
	types []*sql.ColumnType
	// order maps each column of the current shard to its place in the result.
	order []int
	dest  []any
}

// adopt takes the result's columns from rows.
func (h *header) adopt(rows *sql.Rows) error {
	types, err := rows.ColumnTypes()
	h.take(types)
	return err
}

func (h *header) take(types []*sql.ColumnType) {
	h.types, h.names, h.order, h.dest = types, make([]string, len(types)), make([]int, len(types)), make([]any, len(types))
	for i, t := range types {
		h.names[i], h.order[i] = t.Name(), i
	}
}

// align matches a further shard's columns to the result's by name, since a *
// follows each shard's own column order.
func (h *header) align(rows *sql.Rows) error {
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	free := slices.Clone(h.names)
	same := len(names) == len(free)
	for i := 0; same && i < len(names); i++ {
		if h.order[i] = slices.Index(free, names[i]); h.order[i] < 0 {
			same = false
		} else {
			free[h.order[i]] = "\x00"
		}
	}
	if !same {
		return fault.New(fault.ErrNotMigrated, "", "run AutoMigrate", "one shard gives the columns %v and another %v", h.names, names)
	}
	return nil
}

// scan copies the current row of rows.
func (h *header) scan(rows *sql.Rows, row []driver.Value) error {
	for i, at := range h.order {
		h.dest[i] = (*any)(&row[at])
	}
	return rows.Scan(h.dest...)
}

func (h *header) Columns() []string { return slices.Clone(h.names) }

func (h *header) ColumnTypeScanType(i int) reflect.Type { return h.types[i].ScanType() }

func (h *header) ColumnTypeDatabaseTypeName(i int) string { return h.types[i].DatabaseTypeName() }

func (h *header) ColumnTypeLength(i int) (int64, bool) { return h.types[i].Length() }

func (h *header) ColumnTypeNullable(i int) (bool, bool) { return h.types[i].Nullable() }

func (h *header) ColumnTypePrecisionScale(i int) (int64, int64, bool) {
	return h.types[i].DecimalSize()
}
