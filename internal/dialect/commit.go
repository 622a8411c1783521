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
	// Owned, where set, selects whether the connection that prepared a part may still
	// have it. Once it does not, Grace must run before another connection finishes the part.
	Owned, Grace string
	// List selects, in its last column, the name of each prepared part.
	List string
	// Stamped is the server's time in seconds, less {age}, joined to the string {text}.
	Stamped string
	// Deciding goes before the INSERT of a decision, in the same text.
	Deciding string
}

const xid = " '{id}','{branch}'"

// Where a prepared part stays with its connection, the server offers it to others
// a moment before InnoDB lets go of it, as that connection closes. An XA COMMIT in
// that moment reports success and commits nothing, and the part is then hidden,
// with its locks, until the server restarts.
//
// MySQL can detach a part as it is prepared, and Lack demands that. On MariaDB,
// which alone reads /*M! */, the owner holds a named lock from End until it has
// finished. The server frees that lock within the same moment, which Grace then
// outlasts. It sleeps twice, since a stall of the whole server can use up one sleep.
const (
	ownerLock    = "'{id}{branch}'"
	beforeFinish = "/*M! BEGIN NOT ATOMIC */ "
	afterFinish  = " /*M! ; DO RELEASE_LOCK(" + ownerLock + "); END */"
)

var mysqlTwoPhase = &TwoPhase{
	Lack: `SELECT CASE WHEN VERSION() REGEXP '^10[.][0-4][.]' THEN 'it forgets a prepared transaction when its client goes; MariaDB 10.5 does not'
  /*M! WHEN TRUE THEN '' */ /*!80029 WHEN @@xa_detach_on_prepare THEN '' */
  ELSE 'it can lose a commit after a lost connection without xa_detach_on_prepare=ON, the default since MySQL 8.0.29' END`,
	Start:     "XA START" + xid,
	Taken:     "Error 1440",
	Isolation: "SET TRANSACTION ISOLATION LEVEL ",
	OnePhase:  []string{"XA END" + xid, "XA COMMIT" + xid + " ONE PHASE"},
	Abort:     []string{"XA END" + xid, "XA ROLLBACK" + xid},
	End:       "/*M! BEGIN NOT ATOMIC DO GET_LOCK(" + ownerLock + ", 0); */ XA END" + xid + " /*M! ; END */",
	Prepare:   "XA PREPARE" + xid,
	Commit:    beforeFinish + "XA COMMIT" + xid + afterFinish,
	Rollback:  beforeFinish + "XA ROLLBACK" + xid + afterFinish,
	Owned:     "SELECT FALSE /*M! OR IS_USED_LOCK(" + ownerLock + ") IS NOT NULL */",
	Grace:     "DO 0 /*M! , SLEEP(0.1), SLEEP(0.1) */",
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
