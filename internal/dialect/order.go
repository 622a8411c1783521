package dialect

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Order is how values of one type compare.
type Order uint8

// The orders.
const (
	// ByServer is any order that only a server can reproduce.
	ByServer Order = iota
	// ByValue is that of Go's numbers, times and bytes, and of SQLite's storage classes.
	ByValue
	// ByDecimal is that of numbers that a driver may give as text.
	ByDecimal
)

// OrderOf returns the order of a result's column. On SQLite, it must have no collation.
func (d *Dialect) OrderOf(t ResultType) Order {
	if d.Syntax.Flavor == sqlscan.SQLite {
		return ByValue
	}
	switch strings.TrimPrefix(t.Name, "UNSIGNED ") {
	case "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "INT2", "INT4", "INT8", "DECIMAL", "NUMERIC", "YEAR":
		return ByDecimal
	case "FLOAT", "DOUBLE", "FLOAT4", "FLOAT8", "BOOL", "DATE", "DATETIME", "TIMESTAMP", "TIMESTAMPTZ", "BYTEA", "UUID", "NULL":
		return ByValue
	}
	return ByServer
}

// Combining is the SQL that finishes an aggregate from those of several shards.
// In it, {count} and {sum} stand for their columns.
type Combining struct {
	Count, Average string
	// AverageSum is the function that sums for an average.
	AverageSum string
	// WidensSums is set when a sum of 64-bit sums has another type.
	WidensSums bool
	// RoundsQuotients is set when a quotient has more digits within a sum than in a result.
	RoundsQuotients bool
}

var (
	mysqlCombining = Combining{
		Count: "CAST(COALESCE(SUM({count}), 0) AS SIGNED)", Average: "(SUM({sum}) / SUM({count}))", AverageSum: "SUM", RoundsQuotients: true,
	}
	postgresCombining = Combining{
		Count: "CAST(COALESCE(SUM({count}), 0) AS bigint)", Average: "(SUM({sum}) / NULLIF(SUM({count}), 0))", AverageSum: "SUM", WidensSums: true,
	}
	sqliteCombining = Combining{Count: "COALESCE(SUM({count}), 0)", Average: "(TOTAL({sum}) / SUM({count}))", AverageSum: "TOTAL"}
)
