package dialect

import (
	"regexp"
	"strings"
)

// Moving is the SQL for copying a table and its rows to another database.
type Moving struct {
	// Session is run on each connection, so that all read and write values alike.
	Session []string
	// Definition is like Own.Definition, but needs nothing from the original.
	Definition string
	// Dependents selects what a copy would lack or leave behind. Each ? is the table's name.
	Dependents string
	// Zoneless is set when a stored time's zone is whichever the program's DSN says.
	Zoneless bool

	// rewrites take self-counting and version comments out of a definition.
	rewrites []*regexp.Regexp
	// raw matches the types that a driver gives as they are stored.
	raw *regexp.Regexp
}

// Plain returns one statement of a Definition as a shard should have it.
func (m *Moving) Plain(statement string) string {
	for _, pattern := range m.rewrites {
		statement = pattern.ReplaceAllString(statement, "$1")
	}
	return statement
}

// WallClock goes before a time column's type, to have Moved read it as a program's connection does.
const WallClock = "wall clock "

// Moved is Exactly for a column that is copied within a Moving.Session. It also
// reports whether bytes that come back must be sent as bytes.
func (d *Dialect) Moved(declared string) (pattern string, binary bool) {
	declared, asProgram := strings.CutPrefix(strings.ToLower(declared), WallClock)
	switch {
	case asProgram && baseType(declared) == "timestamp":
		return "CAST(CONVERT_TZ({}, '+00:00', @snowshard_zone) AS CHAR)", false
	case !d.Embedded && d.Moving.raw.MatchString(declared):
		return "{}", true
	}
	return d.Exactly(declared), d.Embedded
}

var mysqlMoving = &Moving{
	Session: []string{
		"SET NAMES utf8mb4",
		"SET @snowshard_zone = @@time_zone",
		"SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO', autocommit = 1, lock_wait_timeout = 10",
	},
	Zoneless:   true,
	Definition: mysqlOwn.Definition,
	Dependents: `
SELECT CONCAT('foreign key ', constraint_name) FROM information_schema.referential_constraints
WHERE constraint_schema = DATABASE() AND table_name = ? OR unique_constraint_schema = DATABASE() AND referenced_table_name = ?
UNION ALL SELECT CONCAT('trigger ', trigger_name) FROM information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = ?`,
	rewrites: []*regexp.Regexp{
		regexp.MustCompile("(?m)^(  `[^\n']*`[^\n'`]*) AUTO_INCREMENT"),
		regexp.MustCompile(`(?m)^(\) ENGINE=\w+) AUTO_INCREMENT=\d+`),
		regexp.MustCompile(`(?s)/\*!\d{5,6}(.*?)\*/`),
	},
	raw: regexp.MustCompile(`^(\w*(binary|blob|point|linestring|polygon)|geom|bit|vector)`),
}

var postgresMoving = &Moving{
	Session: []string{"SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'; SET extra_float_digits = 3; SET lock_timeout = '10s'"},
	Definition: postgresDefinition(`(
  SELECT string_agg(quote_ident(attname) || ' ' || format_type(atttypid, atttypmod)
    || COALESCE((SELECT ' COLLATE ' || quote_ident(collname) FROM pg_collation WHERE oid = attcollation AND collname <> 'default'), '')
    || CASE WHEN attgenerated <> '' THEN ' GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid) || ') STORED'
         WHEN pg_get_expr(adbin, adrelid) NOT LIKE 'nextval(%' THEN ' DEFAULT ' || pg_get_expr(adbin, adrelid) ELSE '' END
    || CASE WHEN attnotnull THEN ' NOT NULL' ELSE '' END, ', ' ORDER BY attnum)
  FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped)`) + ", 2",
	Dependents: `
WITH t AS (SELECT oid, relrowsecurity FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid))
SELECT 'foreign key ' || conname FROM t, pg_constraint WHERE contype = 'f' AND t.oid IN (conrelid, confrelid)
UNION SELECT 'trigger ' || tgname FROM t, pg_trigger WHERE tgrelid = t.oid AND NOT tgisinternal
UNION SELECT 'view ' || ev_class::regclass FROM t, pg_depend, pg_rewrite r WHERE refobjid = t.oid AND objid = r.oid AND classid = 'pg_rewrite'::regclass
UNION SELECT 'row security' FROM t WHERE relrowsecurity`,
	raw: regexp.MustCompile(`^(bytea|smallint|integer|bigint)$`),
}

var sqliteMoving = &Moving{
	Session:    []string{"PRAGMA busy_timeout = 10000"},
	Definition: sqliteOwn.Definition + ", name",
	Dependents: `
SELECT 'a foreign key of ' || m.name FROM sqlite_master m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table' AND lower(?) IN (lower(m.name), lower(f."table"))
UNION SELECT type || ' ' || name FROM sqlite_master WHERE type IN ('trigger', 'view') AND lower(sql) || ' ' GLOB '*[^a-z0-9_]' || lower(?) || '[^a-z0-9_]*'`,
	rewrites: []*regexp.Regexp{regexp.MustCompile(`(?i)(PRIMARY\s+KEY(?:\s+ASC)?)\s+AUTOINCREMENT`)},
}
