package dialect

// Own is the SQL for the plugin's own tables and for copying a table's definition.
type Own struct {
	// NameType and RecordType are column types: a short exact string, and a long one.
	NameType, RecordType string
	// InsertIgnoring and IgnoreSuffix surround an INSERT that skips a duplicate.
	InsertIgnoring, IgnoreSuffix string
	// ClaimSuffix ends an INSERT into snowshard_claims that waits for, and then
	// locks, a row of the same id. Unclaim deletes the rows in {ids}, which
	// UnclaimJoin separates, and locks no others.
	ClaimSuffix, Unclaim, UnclaimJoin string

	// Definition selects, in its last column, the statements that create the
	// table whose name is the argument or, quoted, stands for {table}.
	Definition string
	// IndexOwners selects the tables that have the indexes in {names}. It is
	// empty where DDL names an index's table.
	IndexOwners string
	// TransactionalDDL is set when DDL can be rolled back.
	TransactionalDDL bool
}

var mysqlOwn = Own{
	NameType:       "VARCHAR(160) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
	RecordType:     "MEDIUMTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
	InsertIgnoring: "INSERT IGNORE",
	ClaimSuffix:    " ON DUPLICATE KEY UPDATE id = id",
	// A list would be read as ranges, which lock their neighbours.
	Unclaim:     "DELETE c FROM (SELECT CAST({ids} AS SIGNED) id) own STRAIGHT_JOIN snowshard_claims c FORCE INDEX (PRIMARY) ON c.id = own.id",
	UnclaimJoin: " AS SIGNED) id UNION ALL SELECT CAST(",
	Definition:  "SHOW CREATE TABLE {table}",
}

var postgresOwn = Own{
	NameType:       "TEXT",
	RecordType:     "TEXT",
	InsertIgnoring: "INSERT",
	IgnoreSuffix:   " ON CONFLICT DO NOTHING",
	ClaimSuffix:    " ON CONFLICT DO NOTHING",
	Unclaim:        "DELETE FROM snowshard_claims WHERE id IN ({ids})",
	UnclaimJoin:    ",",
	// The first statement is the only one that must still name the original.
	Definition:       postgresDefinition("'LIKE {original} INCLUDING ALL EXCLUDING INDEXES EXCLUDING CONSTRAINTS'"),
	IndexOwners:      "SELECT tablename FROM pg_indexes WHERE schemaname = current_schema() AND indexname IN ({names})",
	TransactionalDDL: true,
}

func postgresDefinition(columns string) string {
	return `
WITH t AS (SELECT oid, quote_ident(relname) AS name FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid))
SELECT 1, 'CREATE TABLE ' || name || ' (' || ` + columns + ` || ')' FROM t
UNION ALL
SELECT 2, 'ALTER TABLE ' || name || ' ADD CONSTRAINT ' || quote_ident(conname) || ' ' || pg_get_constraintdef(c.oid)
FROM t JOIN pg_constraint c ON conrelid = t.oid AND contype IN ('c', 'f', 'p', 'u', 'x')
UNION ALL
SELECT 3, pg_get_indexdef(indexrelid) FROM t JOIN pg_index ON indrelid = t.oid
WHERE NOT EXISTS (SELECT 1 FROM pg_constraint WHERE conrelid = t.oid AND conindid = indexrelid)
ORDER BY 1`
}

var sqliteOwn = Own{
	NameType:         "TEXT",
	RecordType:       "TEXT",
	InsertIgnoring:   "INSERT OR IGNORE",
	Unclaim:          "DELETE FROM snowshard_claims WHERE id IN ({ids})",
	UnclaimJoin:      ",",
	Definition:       "SELECT type, sql FROM sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY type <> 'table'",
	IndexOwners:      "SELECT tbl_name FROM sqlite_master WHERE type = 'index' AND name IN ({names})",
	TransactionalDDL: true,
}

// At READ COMMITTED a transaction sees every row that it has not deleted. Above that, it
// has deleted those that it is the deleter of, and those that are older than its snapshot.
const postgresNotDeleted = `
SELECT CASE WHEN current_setting('transaction_isolation') LIKE 'read %' THEN ' AND false'
  ELSE format(' AND xmax::text <> %L AND age(xmin) <= age(%L::xid)',
    txid_current() % 4294967296, txid_snapshot_xmin(txid_current_snapshot()) % 4294967296) END`
