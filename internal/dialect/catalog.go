package dialect

import "strings"

// catalogQuery reads the catalog for the tables in {tables}, which lie in the
// schema that {schema} tests for.
type catalogQuery struct {
	text string
	// current tests for the connection's schema; named is followed by a placeholder.
	current, named string
}

// ColumnsQuery selects, in column order: table, column, type, collation,
// length in characters, whether it increments, whether it is computed, and the
// collation as a COLLATE clause would name it, or on SQLite the table's definition.
// An empty schema is the connection's own.
func (d *Dialect) ColumnsQuery(schema string, tables []string) (string, []any) {
	return d.fill(d.columns, schema, tables)
}

// UniquesQuery selects, index by index: table, index, column, and whether the
// index is the primary key. The column of an expression or a prefix is "".
func (d *Dialect) UniquesQuery(schema string, tables []string) (string, []any) {
	return d.fill(d.uniques, schema, tables)
}

func (d *Dialect) fill(q catalogQuery, schema string, tables []string) (string, []any) {
	args := make([]any, len(tables), len(tables)+1)
	for i, table := range tables {
		args[i] = table
	}
	test := q.current
	if schema != "" {
		test, args = q.named+d.Placeholder(len(args)), append(args, schema)
	}
	return strings.NewReplacer("{tables}", d.Placeholders(len(tables)), "{schema}", test).Replace(q.text), args
}

func mysqlCatalog(text string) catalogQuery {
	return catalogQuery{text, "table_schema = DATABASE()", "table_schema = "}
}

var mysqlColumns = mysqlCatalog(`
SELECT table_name, column_name, column_type, COALESCE(collation_name, ''),
  COALESCE(character_maximum_length, 0), extra LIKE '%auto_increment%', extra LIKE '%VIRTUAL%' OR extra LIKE '%STORED%',
  COALESCE(collation_name, '')
FROM information_schema.columns WHERE table_name IN ({tables}) AND {schema}
ORDER BY table_name, ordinal_position`)

var mysqlUniques = mysqlCatalog(`
SELECT table_name, index_name, CASE WHEN sub_part IS NULL THEN COALESCE(column_name, '') ELSE '' END, index_name = 'PRIMARY'
FROM information_schema.statistics WHERE non_unique = 0 AND table_name IN ({tables}) AND {schema}
ORDER BY table_name, index_name, seq_in_index`)

func postgresCatalog(text string) catalogQuery {
	return catalogQuery{text, "pg_table_is_visible(t.oid)", "(SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace) = "}
}

// A deterministic collation calls only identical strings equal, so it is reported as none.
var postgresColumns = postgresCatalog(`
SELECT t.relname, a.attname, format_type(a.atttypid, a.atttypmod),
  COALESCE((SELECT collname::text FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic), ''), 0,
  a.attidentity = 'd' OR COALESCE(pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%', false), a.attgenerated <> '',
  COALESCE((SELECT quote_ident(collname) FROM pg_collation WHERE oid = a.attcollation), '')
FROM pg_class t JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_attrdef d ON d.adrelid = t.oid AND d.adnum = a.attnum
WHERE t.relname IN ({tables}) AND {schema}
ORDER BY t.relname, a.attnum`)

var postgresUniques = postgresCatalog(`
SELECT t.relname, x.relname, COALESCE(a.attname, ''), i.indisprimary
FROM pg_class t JOIN pg_index i ON i.indrelid = t.oid AND i.indisunique JOIN pg_class x ON x.oid = i.indexrelid
CROSS JOIN generate_series(0, i.indnkeyatts - 1) AS k
LEFT JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = i.indkey[k]
WHERE t.relname IN ({tables}) AND {schema}
ORDER BY t.relname, x.relname, k`)

func sqliteCatalog(text string) catalogQuery { return catalogQuery{text, "1", "'main' = "} }

// SomeCollation stands for SQLite's NOCASE or RTRIM: its catalog tells only
// that a table uses one.
const SomeCollation = "collate"

var sqliteColumns = sqliteCatalog(`
SELECT t.name, c.name, c.type,
  CASE WHEN t.sql LIKE '%collate%' THEN '` + SomeCollation + `' ELSE '' END, 0,
  c.pk = 1 AND c.type LIKE 'integer' AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk = 2), c.hidden > 0,
  CASE WHEN t.sql LIKE '%collate%' THEN t.sql ELSE '' END
FROM sqlite_master t, pragma_table_xinfo(t.name) c
WHERE t.type = 'table' AND t.name IN ({tables}) AND {schema}
ORDER BY t.name, c.cid`)

var sqliteUniques = sqliteCatalog(`
WITH t AS (SELECT name FROM sqlite_master WHERE type = 'table' AND name IN ({tables}) AND {schema})
SELECT t.name, '', c.name, 1 FROM t, pragma_table_info(t.name) c WHERE c.pk > 0
UNION ALL
SELECT t.name, i.name, COALESCE(c.name, ''), 0 FROM t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
WHERE i."unique" AND i.origin <> 'pk'
ORDER BY 1, 2`)
