package dialect

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// This file makes a table of rows that were read from another database, with
// the types and collations that they had there.

// Column is one column of such rows.
type Column struct {
	// Name is quoted.
	Name string
	// Type is as the catalog has it. It is "" for an expression, and Result then decides.
	Type, Collation string
	Result          ResultType
}

// ResultType is what a driver says of a result's column.
type ResultType struct {
	Name             string
	Precision, Scale int64
}

func baseType(declared string) string {
	declared = strings.ToLower(declared)
	if i := strings.IndexAny(declared, "( "); i >= 0 {
		return declared[:i]
	}
	return declared
}

// Ordinal reports a type that sorts and counts by number, and that a UNION turns into text.
func (d *Dialect) Ordinal(declared string) bool {
	base := baseType(declared)
	return d.Syntax.Flavor == sqlscan.MySQL && (base == "enum" || base == "set")
}

// Exactly returns how to select {}, an expression of this declared type or of
// none, so that the driver gives its value without loss. Unmark must follow.
func (d *Dialect) Exactly(declared string) string {
	switch base := baseType(declared); {
	case d.Embedded: // the mark keeps the driver from taking text for a time
		return "CASE typeof({}) WHEN 'text' THEN 't' || ({}) ELSE {} END"
	case declared == "":
	case d.Syntax.Flavor == sqlscan.Postgres:
		return "CAST({} AS text)"
	case base == "float":
		return "({}+0e0)"
	case base == "date", base == "datetime", base == "timestamp":
		return "CAST({} AS CHAR)"
	}
	return "{}"
}

// Unmark returns a value that was selected Exactly as it is stored.
func (d *Dialect) Unmark(value any) any {
	if text, ok := value.(string); ok && d.Embedded {
		return text[1:]
	}
	return value
}

// Sortably is Exactly for a sort key, which with inGo set is compared outside the server.
func (d *Dialect) Sortably(declared string, inGo bool) string {
	switch base := baseType(declared); {
	case d.Ordinal(declared), d.Syntax.Flavor == sqlscan.MySQL && base == "bit":
		return "({}+0)"
	case inGo && (d.Embedded || d.Syntax.Flavor == sqlscan.MySQL && base == "float"):
		return d.Exactly(declared)
	}
	return "{}"
}

// Ship returns a SELECT that gives the rows. bind adds an argument and returns
// its placeholder. It is not for a dialect that is Embedded.
func (d *Dialect) Ship(columns []Column, rows [][]any, bind func(string) string) (string, error) {
	if d.Syntax.Flavor == sqlscan.Postgres {
		return shipArrays(columns, rows, bind)
	}
	return shipJSON(columns, rows, bind)
}

func shipArrays(columns []Column, rows [][]any, bind func(string) string) (string, error) {
	var selected, arrays, names []string
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for i, c := range columns {
		declared := c.Type
		if declared == "" {
			if c.Result.Name == "" || c.Result.Name[0] <= '9' {
				return "", errors.New("an expression in it has a type of the program's own")
			}
			declared = `"` + strings.ToLower(c.Result.Name) + `"`
		}
		var array strings.Builder
		array.WriteByte('{')
		for n, row := range rows {
			if n > 0 {
				array.WriteByte(',')
			}
			if row[i] == nil {
				array.WriteString("NULL")
			} else {
				array.WriteString(`"` + escape.Replace(postgresText(row[i], c.Result.Name)) + `"`)
			}
		}
		name, collate := "c"+strconv.Itoa(i), ""
		if c.Collation != "" && c.Collation != `"default"` { // only text has any other
			collate = " COLLATE " + c.Collation
		}
		selected = append(selected, "CAST("+name+" AS "+declared+")"+collate+" AS "+c.Name)
		arrays, names = append(arrays, "CAST("+bind(array.String()+"}")+" AS text[])"), append(names, name)
	}
	return "SELECT " + strings.Join(selected, ", ") + " FROM unnest(" + strings.Join(arrays, ", ") + ") AS shipped (" + strings.Join(names, ", ") + ")", nil
}

func postgresText(value any, resultType string) string {
	switch v := value.(type) {
	case []byte:
		if resultType == "BYTEA" {
			return `\x` + hex.EncodeToString(v)
		}
	case time.Time:
		layout := map[string]string{"DATE": "-01-02", "TIMESTAMP": "-01-02 15:04:05.999999"}[resultType]
		if layout == "" {
			v, layout = v.UTC(), "-01-02 15:04:05.999999+00"
		}
		if v.Year() < 1 {
			return fmt.Sprintf("%04d%s BC", 1-v.Year(), v.Format(layout))
		}
		return fmt.Sprintf("%04d%s", v.Year(), v.Format(layout))
	}
	return plainText(value)
}

func plainText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case []byte:
		return string(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case float32:
		return strconv.FormatFloat(float64(v), 'g', -1, 64)
	case time.Time:
		return v.Format("2006-01-02 15:04:05.999999")
	}
	return fmt.Sprint(value)
}

func isBinary(base string) bool {
	return strings.HasSuffix(base, "binary") || strings.HasSuffix(base, "blob")
}

// Rebind returns a value that was read as one to bind in its place.
func (d *Dialect) Rebind(value any, t ResultType) any {
	bytes, isBytes := value.([]byte)
	switch flavor := d.Syntax.Flavor; {
	case value == nil, flavor == sqlscan.SQLite:
	case flavor == sqlscan.Postgres && t.Name != "BYTEA" && t.Name != "TIMESTAMPTZ":
		return postgresText(value, t.Name) // text suits a column of any type
	case flavor == sqlscan.MySQL && isBytes && !isBinary(strings.ToLower(t.Name)) && t.Name != "BIT" && t.Name != "GEOMETRY":
		return string(bytes)
	}
	return value
}

func shipJSON(columns []Column, rows [][]any, bind func(string) string) (string, error) {
	kinds, longest := make([]string, len(columns)), make([]int, len(columns))
	for i, c := range columns {
		kinds[i] = baseType(mysqlType(c, 0))
	}
	document := append(make([]byte, 0, 2+16*len(rows)*len(columns)), '[')
	for n, row := range rows {
		if n > 0 {
			document = append(document, ',')
		}
		for i, kind := range kinds {
			document = append(document, "[,"[min(i, 1)])
			switch v := row[i].(type) {
			case nil:
				document = append(document, "null"...)
			case int64:
				document = strconv.AppendInt(document, v, 10)
			default:
				text := plainText(v)
				if longest[i] = max(longest[i], len(text)); isBinary(kind) {
					text = hex.EncodeToString([]byte(text))
				} else if kind == "date" {
					text = text[:min(len(text), len(time.DateOnly))]
				} else if !utf8.ValidString(text) {
					return "", errors.New("it holds text that is not UTF-8")
				}
				quoted, _ := json.Marshal(text) // a string always encodes
				document = append(document, quoted...)
			}
		}
		document = append(document, ']')
	}

	var selected, declared []string
	for i, c := range columns {
		name := "c" + strconv.Itoa(i)
		column, value, err := mysqlColumn(c, name, longest[i])
		if err != nil {
			return "", err
		}
		selected = append(selected, value+" AS "+c.Name)
		declared = append(declared, fmt.Sprintf("%s %s PATH '$[%d]' ERROR ON ERROR", name, column, i))
	}
	return "SELECT " + strings.Join(selected, ", ") + " FROM JSON_TABLE(" + bind(string(append(document, ']'))) + ", '$[*]' COLUMNS (" +
		strings.Join(declared, ", ") + ")) AS shipped", nil
}

// mysqlType returns a type that holds the column's values, the longest of which has so many bytes.
func mysqlType(c Column, longest int) string {
	room := 1 << bits.Len(uint(max(longest, 63))) // few sizes, so that texts repeat
	name := strings.ToLower(c.Result.Name)
	switch base := baseType(c.Type); {
	case base == "enum", base == "set":
		name = "varchar"
	case c.Type != "":
		return strings.TrimSuffix(c.Type, " zerofill")
	}
	switch name {
	case "decimal":
		return fmt.Sprintf("decimal(%d,%d)", min(max(c.Result.Precision+1, c.Result.Scale), 65), c.Result.Scale)
	case "datetime", "timestamp", "time":
		return fmt.Sprintf("%s(%d)", name, min(c.Result.Scale, 6))
	case "char", "varchar", "enum", "set", "null":
		if room > 2048 {
			return "longtext"
		}
		return fmt.Sprintf("varchar(%d)", room)
	case "binary", "varbinary":
		return fmt.Sprintf("varbinary(%d)", room)
	}
	if signed, ok := strings.CutPrefix(name, "unsigned "); ok {
		return signed + " unsigned"
	}
	return name
}

var plainTypes = strings.Fields("tinyint smallint mediumint int bigint decimal float double date datetime timestamp time year")

// mysqlColumn returns a column's type in a JSON_TABLE, and how to select it from there.
func mysqlColumn(c Column, name string, longest int) (declared, value string, err error) {
	declared = mysqlType(c, longest)
	switch base := baseType(declared); {
	case isBinary(base):
		if longest < 1024 {
			return "varchar(2048) CHARACTER SET ascii", "UNHEX(" + name + ")", nil
		}
		// Of a LONGTEXT, MariaDB makes a column with no room.
		return "mediumtext CHARACTER SET ascii", "UNHEX(" + name + ")", nil
	case base == "json":
		return "longtext CHARACTER SET utf8mb4", "CAST(" + name + " AS JSON)", nil
	case strings.HasSuffix(base, "char"), strings.HasSuffix(base, "text"):
		if c.Collation != "" && c.Collation != "binary" {
			charset, _, _ := strings.Cut(c.Collation, "_")
			declared += " CHARACTER SET " + charset + " COLLATE " + c.Collation
		}
	case !slices.Contains(plainTypes, base):
		return "", "", fmt.Errorf("it needs a column of type %s", base)
	}
	return declared, name, nil
}
