package sqlstore

import (
	"context"
	"fmt"
	"strings"
)

// table is a stored format. In columns, @text stands for the dialect's text type.
type table struct{ name, columns string }

var (
	layoutTable  = table{"snowshard_id_layout", "id INTEGER NOT NULL PRIMARY KEY, layout @text NOT NULL"}
	workerTable  = table{"snowshard_id_workers", "slot INTEGER NOT NULL PRIMARY KEY, owner @text NOT NULL, reserved_until BIGINT NOT NULL, writes BIGINT NOT NULL"}
	counterTable = table{"snowshard_id_counters", "name @text NOT NULL PRIMARY KEY, stripe @text NOT NULL, taken BIGINT NOT NULL"}

	leaseTables   = []table{workerTable, layoutTable}
	counterTables = []table{counterTable}
)

// SetupError reports that the store's tables are missing and that it could not
// create them, usually because the account lacks the right.
type SetupError struct {
	// SQL creates the tables.
	SQL string
	// Err is the database's answer.
	Err error
}

func (e *SetupError) Error() string {
	return fmt.Sprintf("sqlstore: cannot create the ID tables: %v\nRun this as an administrator, and grant SELECT, INSERT and UPDATE on them:\n%s", e.Err, e.SQL)
}

// Unwrap returns the database's answer.
func (e *SetupError) Unwrap() error { return e.Err }

// SetupSQL returns the statements that create the tables for leases and
// counters, one to a line. They can be run again.
func SetupSQL(dialect string) (string, error) {
	d, err := dialectNamed(dialect)
	if err != nil {
		return "", err
	}
	return d.script(leaseTables) + d.script(counterTables), nil
}

func (d *dialect) create(t table) string {
	return "CREATE TABLE IF NOT EXISTS " + t.name + " (" + strings.ReplaceAll(t.columns, "@text", d.text) + ")" + d.tableOptions
}

func (d *dialect) script(tables []table) (script string) {
	for _, t := range tables {
		script += d.create(t) + ";\n"
	}
	return script
}

func (s *Store) createTables(ctx context.Context, tables []table) error {
	for _, t := range tables {
		_, err := s.db.ExecContext(ctx, s.dialect.create(t))
		if err == nil {
			continue
		}
		if ctx.Err() != nil || matches(err, s.dialect.retryable) {
			return err
		}
		// On PostgreSQL, IF NOT EXISTS fails for the loser of a race.
		var rows int
		if s.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+t.name).Scan(&rows) != nil {
			return &SetupError{SQL: s.dialect.script(tables), Err: err}
		}
	}
	return nil
}
