package idgen

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strconv"
)

// ID is a 64-bit key. It is an integer in SQL and a string in JSON, because
// JavaScript rounds numbers above 2^53.
type ID int64

// String returns the ID in decimal.
func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// MarshalText writes the ID in decimal, which JSON encoders quote.
func (id ID) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(id), 10), nil }

// UnmarshalText reads a decimal integer.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return fmt.Errorf("%w: %.40q is not a 64-bit decimal integer", ErrInvalidID, text)
	}
	*id = ID(n)
	return nil
}

// UnmarshalJSON reads a string or a number. Null leaves the ID as it is.
func (id *ID) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	if rest, ok := bytes.CutPrefix(data, []byte{'"'}); ok {
		data = bytes.TrimSuffix(rest, []byte{'"'})
	}
	return id.UnmarshalText(data)
}

// Value implements driver.Valuer.
func (id ID) Value() (driver.Value, error) { return int64(id), nil }

// Scan implements sql.Scanner. NULL reads as zero, as it does for an int64
// field in GORM. A float too large to be exact is refused.
func (id *ID) Scan(src any) error {
	var n sql.NullInt64
	if f, ok := src.(float64); ok && f == float64(int64(f)) && -1<<53 < f && f < 1<<53 {
		src = int64(f)
	}
	if err := n.Scan(src); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidID, err)
	}
	*id = ID(n.Int64)
	return nil
}
