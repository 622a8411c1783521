package idplugin

import "github.com/snowshard/snowshard/internal/fault"

// Error is a refusal: the statement wrote nothing. Its Kind is one of the
// errors below, Table is the logical table, Cause says what was wrong and
// Remedy what to do instead. Databases is set when the cause lies in one. A
// server's own answer to a statement is not wrapped in an Error.
type Error = fault.Error

// The kinds of Error, for errors.Is.
var (
	// ErrConfig reports options, rules, tags or tables that cannot work together.
	ErrConfig = fault.ErrConfig
	// ErrUnsupported reports a statement that has no exact answer across shards.
	ErrUnsupported = fault.ErrUnsupported
	// ErrAllShards reports a statement that RefuseAllShards forbids.
	ErrAllShards = fault.ErrAllShards
	// ErrLimit reports a statement that is too long or too deeply nested, or needs too many rows.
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
	// ErrCrossDatabase reports a write to a second database under OneDatabase,
	// or in a transaction that holds DDL which commits by itself.
	ErrCrossDatabase = fault.ErrCrossDatabase
	// ErrTxAborted reports a transaction that can only be rolled back.
	ErrTxAborted = fault.ErrTxAborted
	// ErrPoolBusy reports a long wait for a second database's connection. Retry.
	ErrPoolBusy = fault.ErrPoolBusy
	// ErrDeadlock reports a long wait for a lock in a transaction that is on
	// several databases. Roll back and retry.
	ErrDeadlock = fault.ErrDeadlock
	// ErrUnavailable reports a database that cannot be reached, or a lost connection.
	ErrUnavailable = fault.ErrUnavailable
	// ErrInterrupted reports a context that ended. It matches the context's error too.
	ErrInterrupted = fault.ErrInterrupted
	// ErrClosed reports a statement on a sharded table after Plugin.Close.
	ErrClosed = fault.ErrClosed
)

// CommitError is a failure after which something has been written, or may have.
// Its Kind is one of the errors below, and Committed and Failed list databases.
type CommitError = fault.CommitError

// The kinds of CommitError. OutcomeOf sorts any error.
var (
	// ErrInDoubt reports a write or a COMMIT whose answer was lost.
	ErrInDoubt = fault.ErrInDoubt
	// ErrCommitted reports an atomic commit that one database will show only
	// after recovery. Do not repeat it.
	ErrCommitted = fault.ErrCommitted
	// ErrPartialCommit reports a BestEffort commit that some databases missed.
	ErrPartialCommit = fault.ErrPartialCommit
	// ErrStaleCopy reports a committed write that did not reach one copy of a
	// broadcast table, which cannot happen under Atomic. Do not repeat it.
	ErrStaleCopy = fault.ErrStaleCopy
)

// ErrMigration reports DDL that stopped at the table it names, and wraps the
// cause. Running it again finishes it.
var ErrMigration = fault.ErrMigration

func configError(table, format string, args ...any) error {
	return fault.New(ErrConfig, table, "", format, args...)
}
