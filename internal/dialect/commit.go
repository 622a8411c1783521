package dialect

import (
	"strconv"
	"strings"
	"time"
)

// TwoPhase is the SQL that commits one database's part of a transaction in two
// steps. In it, {id} and {branch} are the two halves of that part's name.
type TwoPhase struct {
	// Lack selects what keeps the server from doing so, or ''.
	Lack string
	// Start is set where a plain transaction cannot be prepared. Such a part is
	// begun, after Isolation, by Start, and ended by OnePhase, by Abort, or by End and Prepare.
	Start, Isolation, End string
	OnePhase, Abort       []string
	// Taken occurs in the text of Start's error when another connection has the name.
	Taken string

	Prepare          string
	Commit, Rollback string
	// List selects, in its last column, the name of each prepared part.
	List string
	// Stamped is the server's time in seconds, less {age}, joined to the string {text}.
	Stamped string
	// Deciding goes before the INSERT of a decision, in the same text.
	Deciding string
}

const xid = " '{id}','{branch}'"

var mysqlTwoPhase = &TwoPhase{
	Lack: `SELECT IF(VERSION() REGEXP '^(5[.][0-6][.]|10[.][0-4][.])',
  'it forgets a prepared transaction when its client goes; MySQL 5.7 and MariaDB 10.5 do not', '')`,
	Start:     "XA START" + xid,
	Taken:     "Error 1440",
	Isolation: "SET TRANSACTION ISOLATION LEVEL ",
	OnePhase:  []string{"XA END" + xid, "XA COMMIT" + xid + " ONE PHASE"},
	Abort:     []string{"XA END" + xid, "XA ROLLBACK" + xid},
	End:       "XA END" + xid,
	Prepare:   "XA PREPARE" + xid,
	Commit:    "XA COMMIT" + xid,
	Rollback:  "XA ROLLBACK" + xid,
	List:      "XA RECOVER",
	Stamped:   "CONCAT(UNIX_TIMESTAMP() - {age}, '{text}')",
}

var postgresTwoPhase = &TwoPhase{
	Lack: "SELECT CASE current_setting('max_prepared_transactions') WHEN '0' THEN 'its max_prepared_transactions is 0' ELSE '' END",
	// In an aborted transaction PREPARE would report success, and the SELECT does
	// not. The BEGIN leaves the driver a transaction to end.
	Prepare:  "SELECT 1; PREPARE TRANSACTION '{id}{branch}'; BEGIN",
	Commit:   "COMMIT PREPARED '{id}{branch}'",
	Rollback: "ROLLBACK PREPARED '{id}{branch}'",
	List:     "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()",
	Stamped:  "(extract(epoch FROM clock_timestamp())::bigint - {age}) || '{text}'",
	// Recovery waits for this transaction, which a host that lost power never ends.
	Deciding: "SET LOCAL idle_in_transaction_session_timeout = '10s'; ",
}

// LockWait is the SQL that limits a transaction's waits for locks to {seconds}.
type LockWait struct {
	// Bound is empty where the connection's own limit must do.
	Bound string
	// Restore is empty where Bound ends with the transaction, or with a
	// rollback to an earlier savepoint.
	Restore string
	// Expired occurs in the text of the error that ends such a wait.
	Expired string
}

// For returns Bound for a wait of whole seconds.
func (l LockWait) For(wait time.Duration) string {
	return strings.ReplaceAll(l.Bound, "{seconds}", strconv.Itoa(int(wait/time.Second)))
}

var mysqlLockWait = LockWait{
	Bound: "SET @snowshard_rows = @@innodb_lock_wait_timeout, @snowshard_tables = @@lock_wait_timeout, " +
		"innodb_lock_wait_timeout = CAST(LEAST(@@innodb_lock_wait_timeout, {seconds}) AS UNSIGNED), " +
		"lock_wait_timeout = CAST(LEAST(@@lock_wait_timeout, {seconds}) AS UNSIGNED)",
	Restore: "SET innodb_lock_wait_timeout = @snowshard_rows, lock_wait_timeout = @snowshard_tables",
	Expired: "Error 1205",
}

var postgresLockWait = LockWait{
	Bound: "SELECT set_config('lock_timeout', '{seconds}s', true) " +
		"WHERE current_setting('lock_timeout')::interval NOT BETWEEN '1ms' AND '{seconds}s'",
	Expired: "SQLSTATE 55P03",
}

var sqliteLockWait = LockWait{Expired: "database is locked"}
