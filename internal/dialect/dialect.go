// Package dialect holds what differs between MySQL, MariaDB, PostgreSQL and
// SQLite, as data.
package dialect

import (
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// MaxName is the most bytes in an identifier that every server takes.
const MaxName = 63

// Dialect describes one kind of server.
type Dialect struct {
	// Name is GORM's name for it.
	Name   string
	Syntax sqlscan.Syntax
	// Numbered is set when placeholders are $1, $2 and so on.
	Numbered bool
	// MaxParams is the most placeholders in one statement.
	MaxParams int

	// SharedIndexNames is set when index names must differ between tables.
	SharedIndexNames bool
	// BracketedArms is set when the arms of a UNION may stand in brackets, and
	// so have an ORDER BY and a LIMIT of their own.
	BracketedArms bool
	// WrapsLocks is set when an arm of a UNION can lock only from within a subquery,
	// and a statement that reads a UNION cannot lock at all.
	WrapsLocks bool
	// CountsSelected is set when the rows of a SELECT count as affected.
	CountsSelected bool
	// UnionsRetype is set when a UNION may change the type of a column that all its arms agree on.
	UnionsRetype bool
	// GroupsByItem is set when an expression in GROUP BY may be selected only as a whole item.
	GroupsByItem bool
	// MisreadsUnions is set where some statements give wrong answers on a derived table.
	MisreadsUnions bool
	// NullsFirst is set when NULL sorts before every value.
	NullsFirst bool
	// CollationOf gives the collation of the expression {}.
	CollationOf string
	Combining   Combining
	// SharedRead is the clause that makes a SELECT read as it would within a write.
	SharedRead string
	// ErrorsAbort is set when a failed statement aborts its transaction.
	ErrorsAbort bool
	// RolledBack and NewerTable, where set, occur in the text of an error that
	// has ended the transaction, and of one for a table newer than its snapshot.
	RolledBack, NewerTable string
	// NoRoom and BadSyntax occur in the text of an error for one prepared statement
	// too many, and of one for text that the server cannot read.
	NoRoom, BadSyntax string
	// PreparedHeld and PreparedAllowed, where there is such a limit, select how many prepared
	// statements all clients hold, after a name, and how many they may.
	PreparedHeld, PreparedAllowed string
	// Nothing is a statement with one argument that does nothing, or "" where
	// the driver's way with arguments does not matter.
	Nothing string
	// Autocommits is set when a statement outside any transaction commits.
	Autocommits bool
	// CountsFromMax is set when auto-increment goes on from the largest stored key.
	CountsFromMax bool
	// Embedded is set when a database is a file with a single writer.
	Embedded bool
	// ZeroGenerates is set when inserting 0 asks for a generated key.
	ZeroGenerates bool
	// ReportsLastRow is set when LastInsertId is a batch's last key, not its first.
	ReportsLastRow bool
	// Lenient is set when the server cuts a value to fit its column.
	Lenient bool
	// CurrentRead is the clause that makes a SELECT see rows newer than the
	// transaction's snapshot, as an upsert does.
	CurrentRead string
	// NotDeleted, where there is no CurrentRead, selects in a transaction a further condition
	// for another connection. It passes over rows that the transaction has surely deleted, if it cannot see them.
	NotDeleted string
	// TimesAreText is set when times are compared as text, zone offset and all.
	TimesAreText bool
	// RowIDs are other names for an integer primary key.
	RowIDs []string

	// Settings selects the connection's schema and the modes that WithModes reads.
	Settings string

	Own      Own
	Moving   *Moving
	LockWait LockWait
	// TwoPhase is nil where a transaction cannot be prepared.
	TwoPhase *TwoPhase

	quote            string
	columns, uniques catalogQuery
}

var dialects = []Dialect{
	{
		Name:            "mysql",
		Syntax:          sqlscan.Syntax{Flavor: sqlscan.MySQL, BackslashEscapes: true, DoubleQuotedStrings: true},
		MaxParams:       65535,
		BracketedArms:   true,
		ZeroGenerates:   true,
		RolledBack:      "Error 1213",
		NewerTable:      "Error 1412",
		CountsFromMax:   true,
		CurrentRead:     " FOR UPDATE",
		RowIDs:          []string{"_rowid"},
		Settings:        "SELECT COALESCE(DATABASE(), ''), CONCAT(@@sql_mode, IF(@@autocommit, '', ',NO_AUTOCOMMIT'))",
		quote:           "`",
		columns:         mysqlColumns,
		Own:             mysqlOwn,
		Moving:          mysqlMoving,
		LockWait:        mysqlLockWait,
		NullsFirst:      true,
		CollationOf:     "COLLATION({})",
		Combining:       mysqlCombining,
		UnionsRetype:    true,
		GroupsByItem:    true,
		MisreadsUnions:  true,
		NoRoom:          "Error 1461",
		BadSyntax:       "Error 1064",
		PreparedHeld:    "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'",
		PreparedAllowed: "SELECT @@max_prepared_stmt_count",
		Nothing:         "DO ?",
		SharedRead:      " LOCK IN SHARE MODE",
		TwoPhase:        mysqlTwoPhase,
		uniques:         mysqlUniques,
	},
	{
		Name:             "postgres",
		Syntax:           sqlscan.Syntax{Flavor: sqlscan.Postgres},
		Numbered:         true,
		MaxParams:        65535,
		SharedIndexNames: true,
		BracketedArms:    true,
		NotDeleted:       postgresNotDeleted,
		ErrorsAbort:      true,
		Settings:         "SELECT COALESCE(current_schema(), ''), current_setting('standard_conforming_strings')",
		quote:            `"`,
		columns:          postgresColumns,
		Own:              postgresOwn,
		Moving:           postgresMoving,
		LockWait:         postgresLockWait,
		CountsSelected:   true,
		WrapsLocks:       true,
		CollationOf:      "pg_collation_for(CAST({} AS text))",
		Combining:        postgresCombining,
		TwoPhase:         postgresTwoPhase,
		uniques:          postgresUniques,
	},
	{
		Name:             "sqlite",
		Syntax:           sqlscan.Syntax{Flavor: sqlscan.SQLite},
		MaxParams:        32766,
		SharedIndexNames: true,
		Embedded:         true,
		CountsFromMax:    true,
		TimesAreText:     true,
		ReportsLastRow:   true,
		RowIDs:           []string{"rowid", "oid", "_rowid_"},
		Settings:         "SELECT name, file FROM pragma_database_list WHERE seq = 0",
		quote:            "`",
		columns:          sqliteColumns,
		Own:              sqliteOwn,
		Moving:           sqliteMoving,
		LockWait:         sqliteLockWait,
		NullsFirst:       true,
		Combining:        sqliteCombining,
		uniques:          sqliteUniques,
	},
}

// Named returns the dialect with this GORM name, on default settings.
func Named(name string) (*Dialect, bool) {
	for _, d := range dialects {
		if d.Name == name {
			return &d, true
		}
	}
	return nil, false
}

// WithModes returns the dialect of a connection whose Settings gave these modes.
func (d Dialect) WithModes(modes string) *Dialect {
	d.Autocommits = d.Embedded || !strings.Contains(modes, "NO_AUTOCOMMIT")
	switch d.Syntax.Flavor {
	case sqlscan.MySQL:
		d.Syntax.BackslashEscapes = !strings.Contains(modes, "NO_BACKSLASH_ESCAPES")
		d.Syntax.DoubleQuotedStrings = !strings.Contains(modes, "ANSI_QUOTES")
		d.Lenient = !strings.Contains(modes, "STRICT_")
		d.ZeroGenerates = !strings.Contains(modes, "NO_AUTO_VALUE_ON_ZERO")
	case sqlscan.Postgres:
		d.Syntax.BackslashEscapes = modes == "off"
	}
	return &d
}

// InMemory reports whether the modes that Settings gave belong to a database
// that no other process can open.
func (d *Dialect) InMemory(modes string) bool { return d.Embedded && modes == "" }

// Quote returns name as a quoted identifier.
func (d *Dialect) Quote(name string) string {
	return d.quote + strings.ReplaceAll(name, d.quote, d.quote+d.quote) + d.quote
}

// Placeholders returns n placeholders joined by commas, for the first n arguments.
func (d *Dialect) Placeholders(n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = d.Placeholder(i)
	}
	return strings.Join(list, ",")
}

// Bind turns each ? of one of our own statements into a placeholder.
func (d *Dialect) Bind(statement string) string {
	for arg := 0; d.Numbered && strings.Contains(statement, "?"); arg++ {
		statement = strings.Replace(statement, "?", d.Placeholder(arg), 1)
	}
	return statement
}

// Placeholder returns the placeholder of one argument.
func (d *Dialect) Placeholder(arg int) string {
	if d.Numbered {
		return "$" + strconv.Itoa(arg+1)
	}
	return "?"
}
