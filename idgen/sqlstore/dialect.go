package sqlstore

import (
	"errors"
	"strconv"
	"strings"
)

// dialect is what differs between the databases. Statements elsewhere are
// written once, with ? for arguments.
type dialect struct {
	// now is the server's Unix time in milliseconds, in any session time zone.
	now string
	// autocommit is false on a session whose writes would stay uncommitted.
	autocommit string
	greatest   string
	// keepExisting ends an INSERT that does nothing if the key exists.
	// @key stands for the key column.
	keepExisting string
	// text is a column type that compares byte for byte.
	text         string
	tableOptions string
	numbered     bool // arguments are $1, $2 and so on
	returning    bool
	// missingTable and retryable are parts of error texts or SQLSTATEs. The
	// drivers' error types cannot be used without importing the drivers.
	missingTable, retryable []string
}

var dialects = map[string]*dialect{
	"mysql": {
		now:          "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(3)) DIV 1000",
		autocommit:   "@@autocommit",
		greatest:     "GREATEST",
		keepExisting: " ON DUPLICATE KEY UPDATE @key = @key",
		text:         "VARBINARY(255)",
		tableOptions: " ENGINE=InnoDB",
		// An account with rights on single tables is denied a missing one (1142).
		missingTable: []string{"Error 1146", "Error 1142"},
		retryable:    []string{"Error 1213"},
	},
	"postgres": {
		now:          "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
		autocommit:   "TRUE",
		greatest:     "GREATEST",
		keepExisting: " ON CONFLICT DO NOTHING",
		text:         "TEXT",
		numbered:     true,
		returning:    true,
		missingTable: []string{"42P01"},
		retryable:    []string{"40001", "40P01"},
	},
	"sqlite": {
		now:          "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
		autocommit:   "1",
		greatest:     "MAX",
		keepExisting: " ON CONFLICT DO NOTHING",
		text:         "TEXT",
		returning:    true,
		missingTable: []string{"no such table"},
		retryable:    []string{"is locked", "SQLITE_BUSY"},
	},
}

// bind rewrites a statement's placeholders for the dialect.
func (d *dialect) bind(statement string) string {
	for n := 1; d.numbered && strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", "$"+strconv.Itoa(n), 1)
	}
	return statement
}

func (d *dialect) unlessExists(key string) string {
	return strings.ReplaceAll(d.keepExisting, "@key", key)
}

// matches reports whether an error bears one of the marks.
func matches(err error, marks []string) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		text = coded.SQLState()
	}
	for _, mark := range marks {
		if strings.Contains(text, mark) {
			return true
		}
	}
	return false
}
