package idplugin

import "github.com/snowshard/snowshard/internal/fault"

// Error is a refusal: the statement wrote nothing. Its Kind is one of the
// errors below, Table is the logical table, Cause says what was wrong and
// Remedy what to do instead. Errors from a server are never wrapped in one.
type Error = fault.Error

// The kinds of Error, for errors.Is.
var (
	// ErrConfig reports options, rules, tags or tables that cannot work together.
	ErrConfig = fault.ErrConfig
	// ErrUnsupported reports a statement that has no exact answer across shards.
	ErrUnsupported = fault.ErrUnsupported
	// ErrLimit reports a statement that is too long or too deeply nested.
	ErrLimit = fault.ErrLimit
	// ErrShardKey reports a new row whose key is missing or has no single shard.
	ErrShardKey = fault.ErrShardKey
	// ErrKeyChange reports a change of key or ID that would strand a row.
	ErrKeyChange = fault.ErrKeyChange
	// ErrDuplicateID reports a supplied ID that another shard holds. With
	// TranslateError it matches gorm.ErrDuplicatedKey too.
	ErrDuplicateID = fault.ErrDuplicateID
	// ErrUniqueIndex reports a unique index that lacks the shard key.
	ErrUniqueIndex = fault.ErrUniqueIndex
	// ErrNarrowKey reports a column or field that cannot hold its IDs.
	ErrNarrowKey = fault.ErrNarrowKey
	// ErrNotMigrated reports shards that are missing or differ in their columns.
	ErrNotMigrated = fault.ErrNotMigrated
	// ErrTopology reports rules or databases that differ from those recorded.
	ErrTopology = fault.ErrTopology
	// ErrUnshardedRows reports a rule for a table that holds rows under its own name.
	ErrUnshardedRows = fault.ErrUnshardedRows
	// ErrSetup reports that the plugin cannot create its own tables. It gives the SQL.
	ErrSetup = fault.ErrSetup
	// ErrPeriod reports a row whose day or month has no table and cannot be given one.
	ErrPeriod = fault.ErrPeriod
	// ErrCrossDatabase reports a statement or transaction that would change
	// rows in two databases.
	ErrCrossDatabase = fault.ErrCrossDatabase
	// ErrTxAborted reports a transaction that can only be rolled back.
	ErrTxAborted = fault.ErrTxAborted
	// ErrPoolBusy reports a long wait for a second database's connection. Retry.
	ErrPoolBusy = fault.ErrPoolBusy
	// ErrClosed reports a statement on a sharded table after Plugin.Close.
	ErrClosed = fault.ErrClosed
)

// Errors after which something has been written. They are no Error.
var (
	// ErrMigration reports DDL that stopped at the table it names, and wraps the
	// cause. Running it again finishes it.
	ErrMigration = fault.ErrMigration
	// ErrStaleCopy reports a committed write that did not reach one copy of a
	// broadcast table. Do not repeat it.
	ErrStaleCopy = fault.ErrStaleCopy
)

func configError(table, format string, args ...any) error {
	return fault.New(ErrConfig, table, "", format, args...)
}
