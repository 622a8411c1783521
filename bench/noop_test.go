package bench

import (
	"context"
	"database/sql/driver"
	"io"
	"strings"
	"time"
)

// noop is a MySQL driver that does no work, so that only the client's CPU time
// is measured. It has the shards of orders, and every query finds one row.
type noop struct {
	// topology holds the plugin's records by scope and name.
	topology map[[2]driver.Value]driver.Value
}

func (n noop) Connect(context.Context) (driver.Conn, error) { return n, nil }
func (n noop) Open(string) (driver.Conn, error)             { return n, nil }
func (n noop) Driver() driver.Driver                        { return n }
func (n noop) Begin() (driver.Tx, error)                    { return n, nil }
func (noop) Prepare(query string) (driver.Stmt, error)      { return statement{query}, nil }
func (noop) Close() error                                   { return nil }
func (noop) Commit() error                                  { return nil }
func (noop) Rollback() error                                { return nil }
func (noop) LastInsertId() (int64, error)                   { return 1, nil }
func (noop) RowsAffected() (int64, error)                   { return 1, nil }

func (n noop) ExecContext(_ context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if strings.HasPrefix(query, "DO ?;") {
		return nil, driver.ErrSkip
	}
	if strings.HasPrefix(query, "INSERT IGNORE") {
		n.topology[[2]driver.Value{args[0].Value, args[1].Value}] = args[2].Value
	}
	return n, nil
}

var (
	orderColumns = []string{"id", "user_id", "status", "amount", "created_at", "updated_at"}
	orderTypes   = []string{"bigint", "bigint", "text", "bigint", "datetime", "datetime"}
	oneOrder     = [][]driver.Value{{int64(1) << 60, int64(7), "paid", int64(100), time.Unix(1, 0), time.Unix(1, 0)}}
)

func (n noop) QueryContext(_ context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch {
	case strings.HasPrefix(query, "SELECT *"), query[0] == '(':
		return &rows{orderColumns, oneOrder}, nil
	case query[0] == '\n':
		return describe(query, args), nil
	case strings.HasPrefix(query, "SELECT name, record"):
		return n.records(args), nil
	case strings.HasPrefix(query, "SELECT COALESCE"):
		return &rows{make([]string, 2), [][]driver.Value{{"bench", "STRICT_TRANS_TABLES"}}}, nil
	}
	return &rows{}, nil
}

func (n noop) records(args []driver.NamedValue) *rows {
	r := &rows{columns: make([]string, 2)}
	for key, record := range n.topology {
		if key[0] == args[0].Value {
			r.values = append(r.values, []driver.Value{key[1], record})
		}
	}
	return r
}

// describe answers the plugin's questions about the catalog.
func describe(query string, tables []driver.NamedValue) *rows {
	r := &rows{}
	for _, table := range tables {
		if name, _ := table.Value.(string); !strings.HasPrefix(name, "orders") {
			continue
		}
		if strings.Contains(query, "statistics") {
			r.values = append(r.values, []driver.Value{table.Value, "PRIMARY", "id", true})
			continue
		}
		for i, column := range orderColumns {
			r.values = append(r.values, []driver.Value{table.Value, column, orderTypes[i], "", int64(0), false, false, ""})
		}
	}
	if r.values != nil {
		r.columns = make([]string, len(r.values[0]))
	}
	return r
}

type statement struct{ query string }

func (statement) Close() error                               { return nil }
func (statement) NumInput() int                              { return -1 }
func (statement) Exec([]driver.Value) (driver.Result, error) { return noop{}, nil }
func (s statement) Query([]driver.Value) (driver.Rows, error) {
	return noop{}.QueryContext(context.Background(), s.query, nil)
}

type rows struct {
	columns []string
	values  [][]driver.Value
}

func (r *rows) Columns() []string { return r.columns }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(dest []driver.Value) error {
	if len(r.values) == 0 {
		return io.EOF
	}
	copy(dest, r.values[0])
	r.values = r.values[1:]
	return nil
}
