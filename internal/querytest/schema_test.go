package querytest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

type class uint8

const (
	integer class = iota
	decimal
	float
	text
	instant
	enum
	blob
)

type column struct {
	name, declared string
	class          class
	// values are SQL literals.
	values []string
}

type table struct {
	name    string
	columns []column
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

var words = strings.Split("'a'|'A'|'a '|'b'|'B'|'ab'|'Ab  '|'é'|'E'|'e'|'z'|'_'|''|' '|'10'|'9'|'it''s'|'a\tb'|'a\"{,}'|'日本'", "|")

// newWorld makes five tables with random column types and rules. Rows of b belong
// to those of a by r, and are co-located with them more often than not. c is
// sharded in another way, u not at all, and w is broadcast.
func newWorld(t *testing.T, r *rand.Rand, mode difftest.Mode) (*difftest.Pair, []table, widths) {
	n := pick(r, 2, 3, 4, 7, 16)
	var placed []router.Option
	if mode.Databases > 1 && r.IntN(4) == 0 { // database 0 has no shard
		placed = append(placed, router.Placement(func(shard int) int { return 1 + shard%(mode.Databases-1) }))
	}
	rules := pick(r,
		[2]router.Strategy{router.ByID(n), router.ByKey("r", n)}, [2]router.Strategy{router.ByID(n), router.ByKey("r", n)},
		[2]router.Strategy{router.ByTail(n), router.ByKeyMod("r", n)}, [2]router.Strategy{router.ByKey("k", n), router.ByKey("k", n)},
		[2]router.Strategy{router.ByRange("k", 2, 5, 100), router.ByID(n)})
	p := difftest.NewPair(t, mode, nil, idplugin.Shard("a", rules[0], placed...), idplugin.Shard("b", rules[1], placed...),
		idplugin.Shard("c", pick(r, router.ByID(5), router.ByKey("k", 3), router.ByKeyMod("k", 12))), idplugin.Broadcast("w"))

	columns := randomColumns(r, mode.Kind)
	var tables []table
	for _, name := range []string{"a", "b", "c", "u", "w"} {
		tb := table{name, columns}
		var definitions, names []string
		for _, c := range columns {
			definitions, names = append(definitions, c.name+" "+c.declared), append(names, c.name)
		}
		p.Create(t, "CREATE TABLE "+name+" ("+strings.Join(definitions, ", ")+")")
		var rows []string
		for id := range pick(r, 1, 6, 12, 20, 20, 30) {
			rows = append(rows, tb.row(r, id+1))
		}
		insert := "INSERT INTO " + name + " (" + strings.Join(names, ", ") + ") VALUES " + strings.Join(rows, ", ")
		require.NoError(t, p.Plain.Exec(insert).Error)
		require.NoError(t, p.Sharded.Exec(insert).Error)
		tables = append(tables, tb)
	}
	switch {
	case !mode.IsMySQL():
		return p, tables, exact
	case placed == nil:
		return p, tables, computedMayDiffer
	}
	return p, tables, allMayDiffer
}

func (tb table) row(r *rand.Rand, id int) string {
	values := []string{fmt.Sprint(id)}
	for _, c := range tb.columns[1:] {
		values = append(values, c.value(r))
	}
	return "(" + strings.Join(values, ", ") + ")"
}

func (c column) value(r *rand.Rand) string {
	if r.IntN(6) == 0 && !strings.Contains(c.declared, "NOT NULL") {
		return "NULL"
	}
	return pick(r, c.values...)
}

func randomColumns(r *rand.Rand, kind testserver.Kind) []column {
	numbers := func(from, to int) (values []string) {
		for n := from; n <= to; n++ {
			values = append(values, fmt.Sprint(n))
		}
		return values
	}
	of := func(mysql, postgres, sqlite string) string {
		return pick(r, strings.Split(map[testserver.Kind]string{
			testserver.MySQL: mysql, testserver.MariaDB: mysql, testserver.Postgres: postgres, testserver.SQLite: sqlite,
		}[kind], "|")...)
	}
	columns := []column{
		{"id", "bigint NOT NULL PRIMARY KEY", integer, numbers(1, 20)},
		{"k", of("int|bigint|smallint", "int|bigint|smallint", "integer") + " NOT NULL", integer, numbers(0, 7)},
		{"r", "bigint NOT NULL", integer, numbers(1, 14)},
		{"n", of("int|bigint|tinyint", "int|bigint|smallint", "integer"), integer, numbers(-3, 9)},
		{"d", of("decimal(10,2)|decimal(30,6)", "numeric(10,2)|numeric", "real"), decimal, strings.Fields("0 0.25 -0.5 1.75 9.5 10.25 100 -10.75")},
		// Sums of these are exact in any order, and MySQL prints a FLOAT's six digits.
		{"f", of("double|float", "double precision|real", "real"), float, strings.Fields("0 0.5 -1.25 3 512.25 -7")},
		{"s", of("varchar(20)|varchar(20) COLLATE utf8mb4_bin|varchar(20) COLLATE utf8mb4_unicode_ci|text|char(8)|varchar(20) COLLATE utf8mb4_general_ci",
			`text|varchar(20)|text COLLATE "und-x-icu"|char(8)|varchar(20) COLLATE "C"`, "text|text|varchar(20)|text COLLATE NOCASE|text COLLATE RTRIM"), text, words},
		{"t", of("datetime(3)|datetime|date|timestamp(6) NULL", "timestamptz|timestamp|date", "datetime"), instant,
			[]string{"'2026-01-02 00:00:00'", "'2026-01-02 10:20:30'", "'2025-12-31 23:59:59'", "'2026-03-01 01:00:00.25'", "'1999-07-04 12:00:00'"}},
		{"e", of("enum('new','paid','done')", "varchar(8)", "text"), enum, []string{"'new'", "'paid'", "'done'"}},
		{"y", of("varbinary(8)|blob", "bytea", "blob"), blob, nil},
	}
	columns[len(columns)-1].values = []string{"x'00'", "x'ff00'", "x'41'", "x'61'", "x''"}
	if kind == testserver.Postgres {
		columns[len(columns)-1].values = []string{`'\x00'`, `'\xff00'`, `'\x41'`, `'\x61'`, `'\x'`}
	}
	return columns
}
