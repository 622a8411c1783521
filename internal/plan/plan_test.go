package plan

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

var update = flag.Bool("update", false, "rewrite the routes in testdata")

// topology has two databases. An event's shard is its ID mod 4. Users 1, 0
// and 42 have their orders in shards 0, 0 and 1, and so their payments, whose
// IDs end in 84, 108 and 57. There are logs from November 2026 to January 2027.
func topology(t testing.TB, name string) *Topology {
	d, ok := dialect.Named(name)
	require.True(t, ok, name)
	top := &Topology{Dialect: d, Schemas: []string{"shop", "shop1"}, Tables: map[string]*Table{}, RowLimit: 1000}
	info := &catalog.Table{
		Columns: []catalog.Column{
			{Name: "id", Type: "bigint", Kind: catalog.Integer, Bits: 64},
			{Name: "user_id", Type: "int", Kind: catalog.Integer, Bits: 32},
			{Name: "email", Type: "varchar(60)", Kind: catalog.Text, Collation: "utf8mb4_general_ci", Collate: "utf8mb4_general_ci"},
			{Name: "at", Type: "datetime(3)", Kind: catalog.Time, Unit: time.Millisecond},
			{Name: "state", Type: "enum('new','done')", Collate: "utf8mb4_bin"},
		},
		Uniques: []catalog.Unique{{Columns: []string{"id"}, Primary: true}},
	}
	for table, strategy := range map[string]router.Strategy{
		"events": router.ByTail(4), "orders": router.ByKey("user_id", 2), "accounts": router.ByKey("email", 2),
		"payments": router.ByKey("user_id", 2), "tiers": router.ByRange("user_id", 10, 20), "legacy": router.ByKeyMod("email", 2),
		"logs": router.ByMonthOf("at", time.UTC),
	} {
		options := []router.Option{router.Databases(2)}
		if table == "payments" {
			options = append(options, router.KeyInID())
		}
		rule, err := router.NewRule(table, strategy, options...)
		require.NoError(t, err)
		sharded := NewTable(Spec{Rule: rule}, d)
		if sharded.Periodic() {
			sharded = sharded.WithPeriods([]router.Location{rule.At(202611), rule.At(202612), rule.At(202701)})
		}
		sharded.Shape, err = sharded.ShapeOf(info)
		require.NoError(t, err)
		sharded.Shape.Uniform = true
		top.Tables[table] = sharded
	}
	top.Tables["countries"] = NewBroadcast("countries", 2, d)
	top.Others = map[string]*catalog.Table{"users": info, "countries": info}
	return top
}

// describe prints what a statement would run.
func describe(top *Topology, text string, args []any) []string {
	p, err := top.Build(text)
	if err != nil {
		return []string{err.Error()}
	}
	if p.Undescribed != nil {
		known := *top
		known.Others = maps.Clone(top.Others)
		for _, name := range p.Undescribed {
			known.Others[top.Dialect.Syntax.Name(name)] = nil
		}
		return describe(&known, text, args)
	}
	if p.Table == nil {
		return []string{"unchanged"}
	}
	if p.Definition != nil {
		if err := p.CheckDefinition(p.Table); err != nil {
			return []string{err.Error()}
		}
		shards := p.Table.Shards()
		return []string{"each shard, such as: " + p.Define(p.Table, shards[len(shards)-1])}
	}
	if rows := p.WithoutID(args); rows != nil {
		tails, err := p.Tails(rows, args)
		if err != nil {
			return []string{err.Error()}
		}
		ids := make([]any, len(rows))
		for i := range ids {
			if ids[i] = 100 + 4*i; tails != nil {
				ids[i] = 128000 + tails[i]
			}
		}
		text, args, _ = p.WithIDs(args, rows, ids)
		return describe(top, text, args)
	}
	r, err := p.Route(args, Hints{})
	if err != nil {
		return []string{err.Error()}
	}
	var direct Step
	if p.Direct(args, Hints{AllFresh: true}, &direct) && !reflect.DeepEqual(direct, r.Only) {
		return []string{"Direct differs from Route: " + direct.SQL}
	}
	var lines []string
	if r.Unknown {
		lines = append(lines, fmt.Sprint("look for the periods ", r.Periods))
	}
	e, stage, err := p.Explain(args, Hints{Current: true, InTransaction: true})
	if err != nil {
		return []string{err.Error()}
	}
	if e.Kind != "single" {
		lines = append(lines, e.Kind)
	}
	lines = append(lines, e.Notes...)
	if stage != nil {
		lines = append(lines, fmt.Sprintf("%s: %s %v", stage.Why, stage.Text, stage.Args))
	}
	for _, s := range e.Statements {
		lines = append(lines, strings.TrimPrefix(fmt.Sprintf("%s %d: %s %v", s.Purpose, s.Database, s.SQL, s.Args), "run "))
	}
	return lines
}

// Each file holds statements, each with optional JSON arguments after " | " and
// followed by its indented route. A line such as [mysql] sets the dialect.
func TestRoutes(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			var got bytes.Buffer
			var top *Topology
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, "\t") {
					continue
				}
				got.WriteString(line)
				switch line = strings.TrimSpace(line); {
				case line == "" || line[0] == '#':
				case line[0] == '[':
					top = topology(t, strings.Trim(line, "[]"))
				default:
					var args []any
					text, list, ok := strings.Cut(line, " | ")
					if ok {
						args = parseArguments(t, list)
					}
					route := describe(top, text, args)
					require.Equal(t, strings.Contains(file, "refus"), strings.HasPrefix(route[0], "snowshard:"), "%s\n%s", line, route)
					got.WriteString("\t" + strings.Join(route, "\n\t") + "\n")
				}
			}
			if *update {
				require.NoError(t, os.WriteFile(file, got.Bytes(), 0o644))
				return
			}
			require.Equal(t, string(want), got.String())
		})
	}
}

func parseArguments(t *testing.T, list string) (args []any) {
	require.NoError(t, json.Unmarshal([]byte(list), &args), list)
	for i, arg := range args {
		if instant, err := time.Parse(time.RFC3339Nano, fmt.Sprint(arg)); err == nil {
			args[i] = instant
		}
	}
	return args
}

func TestLimits(t *testing.T) {
	top := topology(t, "mysql")
	deep := strings.Repeat("(", sqlscan.MaxDepth+1) + "1" + strings.Repeat(")", sqlscan.MaxDepth+1)
	long := "'" + strings.Repeat("x", sqlscan.MaxBytes) + "'"
	for _, expression := range []string{deep, long} {
		_, err := top.Build("SELECT * FROM events WHERE " + expression)
		require.ErrorIs(t, err, fault.ErrLimit)
		p, err := top.Build("SELECT * FROM users WHERE " + expression)
		require.NoError(t, err)
		require.Nil(t, p.Table)
	}

	rule, err := router.NewRule("events", router.ByTail(router.MaxShards))
	require.NoError(t, err)
	wide := NewTable(Spec{Rule: rule}, top.Dialect)
	wide.Shape, top.Tables["events"] = top.Tables["events"].Shape, wide
	p, err := top.Build("DELETE FROM events WHERE email = " + long[:1<<20] + "'")
	require.NoError(t, err)
	_, err = p.Route(nil, Hints{})
	require.ErrorIs(t, err, fault.ErrLimit)
}

// Each repeats one part as often as the limits allow, and far more often. The
// test's time-out is what fails if planning is quadratic.
func TestLargeStatementsEnd(t *testing.T) {
	top := topology(t, "mysql")
	for _, shape := range []string{
		"SELECT <id + 1, >1 FROM orders ORDER BY at", "SELECT <sum(id) + >1 FROM orders", "SELECT <id AS n, >1 FROM orders ORDER BY <n, >1",
		"SELECT 1 FROM orders GROUP BY <id + 1, >email", "SELECT 1 FROM orders o JOIN users u ON <o.at = u.at AND >1", "SELECT rank() OVER () FROM orders WHERE <state = 'a' AND >1",
		"SELECT 1 FROM orders WHERE <id IN (SELECT id FROM users) AND >1", "SELECT 1 FROM <orders, >users", "SELECT <1, >1 FROM orders UNION SELECT 1",
		"SELECT 1 FROM orders o JOIN users u WHERE <1 AND >1", "SELECT 1 FROM orders WHERE <CASE >1", "SELECT 1 FROM orders <LEFT >users",
		"SELECT count(*) FROM orders HAVING <count(DISTINCT id + 1) + >1", "SELECT <min(state) + >rank() OVER () FROM orders", "SELECT 1 FROM orders <FOR UPDATE >",
	} {
		for _, n := range []int{60, 250, 4000, 30_000} {
			text := regexp.MustCompile("<.*?>").ReplaceAllStringFunc(shape, func(part string) string { return strings.Repeat(part[1:len(part)-1], n) })
			require.NotEmpty(t, describe(top, text, nil))
		}
	}
}
