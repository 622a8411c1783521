package catalog

import (
	"strings"
	"time"
)

// Kind is a family of column types that compare alike.
type Kind uint8

// The kinds of column.
const (
	// Other is a type that cannot be a shard key.
	Other Kind = iota
	Integer
	// Text includes binary strings.
	Text
	UUID
	// Time holds an instant.
	Time
	// Unknown is a column of a mock, which is taken to suit any value.
	Unknown
)

// Column is what a server says about one column.
type Column struct {
	Name, Type, Collation string
	// Collate is the collation as a COLLATE clause names it, also where Collation is "".
	Collate string
	// Length is the most characters in a MySQL string, or 0.
	Length int64
	// Generated is set for AUTO_INCREMENT and its equivalents.
	Generated bool
	// Computed is set for a column that cannot be written.
	Computed bool

	Kind Kind
	// Bits and Unsigned give the range of an Integer.
	Bits     int
	Unsigned bool
	// Unit is what a Time is rounded to.
	Unit time.Duration
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "integer": 32, "bigint": 64}

// Narrow reports whether the column is an integer too small for a snowflake ID.
func (c *Column) Narrow() bool { return c.Kind == Integer && c.Bits < 64 }

// Bytewise reports whether only identical values are equal in the column.
func (c *Column) Bytewise() bool {
	if c.Kind != Text {
		return c.Kind != UUID
	}
	t := strings.ToLower(c.Type)
	padded := strings.HasPrefix(t, "char(") || strings.HasPrefix(t, "character(") || strings.HasPrefix(t, "binary(")
	return !padded && t != "citext" &&
		(c.Collation == "" || strings.HasSuffix(c.Collation, "_0900_bin") || strings.HasSuffix(c.Collation, "nopad_bin"))
}

func unitOf(timeType string) time.Duration {
	digits := 0
	if _, after, ok := strings.Cut(timeType, "("); ok && after != "" {
		digits = int(after[0] - '0')
	} else if strings.Contains(timeType, "time zone") {
		digits = 6
	}
	unit := time.Second
	for range min(digits, 9) {
		unit /= 10
	}
	return unit
}

// classify derives the fields that follow from Type.
func (c *Column) classify() {
	full := strings.ToLower(c.Type)
	base := full
	if i := strings.IndexAny(full, "( "); i >= 0 {
		base = full[:i]
	}
	c.Kind, c.Bits, c.Unsigned, c.Unit = Other, integerBits[base], strings.Contains(full, "unsigned"), 0
	switch {
	case c.Bits > 0:
		c.Kind = Integer
	case (base == "decimal" || base == "numeric") && strings.Contains(full, "(20,0)"):
		c.Kind, c.Bits = Integer, 64 // the usual home of a uint64 on PostgreSQL
	case (base == "datetime" || base == "timestamp") && !strings.Contains(full, "without time zone"):
		c.Kind, c.Unit = Time, unitOf(full)
	case base == "uuid":
		c.Kind = UUID
	case base == "bytea", base == "character":
		c.Kind = Text
	default:
		for _, suffix := range []string{"char", "text", "binary", "blob"} {
			if strings.HasSuffix(base, suffix) {
				c.Kind = Text
			}
		}
	}
}
