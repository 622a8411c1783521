// Package fault holds the typed errors that the plugin exports.
package fault

import (
	"errors"
	"fmt"
)

// The kinds of Error. Package idplugin documents them.
var (
	ErrConfig        = errors.New("invalid configuration")
	ErrUnsupported   = errors.New("statement cannot be routed")
	ErrAllShards     = errors.New("statement reaches every shard")
	ErrLimit         = errors.New("statement is past a limit")
	ErrShardKey      = errors.New("row has no usable shard key")
	ErrKeyChange     = errors.New("write would leave a row in the wrong shard")
	ErrDuplicateID   = errors.New("ID is already in another shard")
	ErrUniqueIndex   = errors.New("unique index cannot hold across shards")
	ErrNarrowKey     = errors.New("column is too narrow for its IDs")
	ErrNotMigrated   = errors.New("shard tables are missing")
	ErrCrossDatabase = errors.New("write spans databases")
	ErrTxAborted     = errors.New("transaction is aborted")
	ErrTopology      = errors.New("configuration differs from the stored data")
	ErrUnshardedRows = errors.New("table still holds unsharded rows")
	ErrPeriod        = errors.New("period has no table")
	ErrSetup         = errors.New("the plugin's own tables are missing")
	ErrMigration     = errors.New("migration stopped")
	ErrClosed        = errors.New("plugin is closed")
	ErrPoolBusy      = errors.New("no connection became free")
	ErrDeadlock      = errors.New("possible deadlock across databases")
	ErrUnavailable   = errors.New("database is unavailable")
	ErrInterrupted   = errors.New("statement was interrupted")
)

// Error is a refusal: the statement wrote nothing.
type Error struct {
	// Kind is the sentinel that errors.Is matches.
	Kind error
	// Table is the logical table, if the cause lies in one.
	Table string
	// Databases lists the databases in which the cause lies, if it does.
	Databases []int
	// Cause says what was wrong. It never holds a bound value.
	Cause error
	// Remedy says what to do instead.
	Remedy string
}

// New returns a refusal whose cause is formatted as by fmt.Errorf.
func New(kind error, table, remedy, format string, args ...any) error {
	return &Error{Kind: kind, Table: table, Cause: fmt.Errorf(format, args...), Remedy: remedy}
}

// In returns a refusal whose cause lies in one database.
func In(database int, kind error, remedy string, cause error) error {
	return &Error{Kind: kind, Databases: []int{database}, Cause: cause, Remedy: remedy}
}

// Unrouted is the refusal of a statement whose connection is not the router's.
func Unrouted(table string) error {
	return New(ErrUnsupported, table, "use a *gorm.DB derived after db.Use, and WithReplicas in place of a plugin that picks connections",
		"its connection does not pass through the router")
}

func (e *Error) Error() string {
	text := "snowshard: " + e.Kind.Error() + ": "
	if e.Table != "" {
		text += fmt.Sprintf("table %q: ", e.Table)
	}
	if e.Databases != nil {
		text += databases(e.Databases) + ": "
	}
	text += e.Cause.Error()
	if e.Remedy != "" {
		text += "; " + e.Remedy
	}
	return text
}

// Unwrap returns the kind and the cause.
func (e *Error) Unwrap() []error { return []error{e.Kind, e.Cause} }
