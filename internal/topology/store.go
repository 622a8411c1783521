// Package topology keeps, in the databases themselves, the record of which
// databases and tables there are, and refuses a program that disagrees with it.
// The records are a stored format, described in docs/formats.md.
package topology

import (
	"context"
	"database/sql"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	catalog.Querier
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Store is one database's snowshard_topology: a record under a scope and a name.
type Store struct {
	Querier
	Dialect *dialect.Dialect
}

const (
	recordTable = "snowshard_topology"
	claimTable  = "snowshard_claims"
)

// SetupSQL returns the statements that create the package's tables in one database.
func SetupSQL(d *dialect.Dialect) []string {
	return []string{
		"CREATE TABLE IF NOT EXISTS " + recordTable + " (scope " + d.Own.NameType + " NOT NULL, name " + d.Own.NameType +
			" NOT NULL, record " + d.Own.RecordType + " NOT NULL, PRIMARY KEY (scope, name))",
		"CREATE TABLE IF NOT EXISTS " + claimTable + " (id BIGINT NOT NULL PRIMARY KEY)",
	}
}

// Exists reports whether the database has the tables.
func (s Store) Exists(ctx context.Context) (bool, error) {
	tables, err := catalog.Read(ctx, s, s.Dialect, "", recordTable, claimTable)
	return len(tables) == 2, err
}

func (s Store) create(ctx context.Context, database int) error {
	var failure error
	statements := SetupSQL(s.Dialect)
	for _, statement := range statements {
		// On PostgreSQL, IF NOT EXISTS fails for the loser of a race.
		if _, err := s.ExecContext(ctx, statement); failure == nil {
			failure = err
		}
	}
	if failure == nil {
		return nil
	}
	if exists, _ := s.Exists(ctx); exists {
		return nil
	}
	return fault.New(fault.ErrSetup, "",
		"run this there as an administrator, and grant SELECT, INSERT, UPDATE and DELETE on the tables:\n"+strings.Join(statements, ";\n")+";",
		"they cannot be created in database %d: %w", database, failure)
}

// Definition returns the statements that create a table, by one of the dialect's queries for that.
func (s Store) Definition(ctx context.Context, query, table string) (statements []string, err error) {
	args := []any{table}
	if strings.Contains(query, "{table}") {
		query, args = strings.Replace(query, "{table}", s.Dialect.Quote(table), 1), nil
	}
	var statement string
	err = catalog.Each(ctx, s, query, args, []any{new(any), &statement}, func() { statements = append(statements, statement) })
	return statements, err
}

// list returns a scope's records by name.
func (s Store) list(ctx context.Context, scope string) (map[string]string, error) {
	return s.read(ctx, "", scope)
}

// get returns a record, or "".
func (s Store) get(ctx context.Context, scope, name string) (string, error) {
	records, err := s.read(ctx, " AND name = ?", scope, name)
	return records[name], err
}

func (s Store) read(ctx context.Context, condition string, args ...any) (map[string]string, error) {
	var name, record string
	records := map[string]string{}
	query := s.Dialect.Bind("SELECT name, record FROM " + recordTable + " WHERE scope = ?" + condition)
	return records, catalog.Each(ctx, s, query, args, []any{&name, &record}, func() { records[name] = record })
}

// swap replaces a record if it is still old, where "" stands for none, and
// returns the record that is there afterwards.
func (s Store) swap(ctx context.Context, scope, name, old, record string) (string, error) {
	const where = " WHERE scope = ? AND name = ? AND record = ?"
	var err error
	switch own := s.Dialect.Own; {
	case old == record:
	case old == "":
		err = s.exec(ctx, own.InsertIgnoring+" INTO "+recordTable+" (scope, name, record) VALUES (?, ?, ?)"+own.IgnoreSuffix, scope, name, record)
	case record == "":
		err = s.exec(ctx, "DELETE FROM "+recordTable+where, scope, name, old)
	default:
		err = s.exec(ctx, "UPDATE "+recordTable+" SET record = ?"+where, record, scope, name, old)
	}
	if err != nil {
		return "", err
	}
	return s.get(ctx, scope, name)
}

func (s Store) exec(ctx context.Context, statement string, args ...any) error {
	_, err := s.ExecContext(ctx, s.Dialect.Bind(statement), args...)
	return err
}
