package querytest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/testserver"
)

// statement is generated SQL whose answer SQL leaves open in no way but these.
type statement struct {
	text string
	args []any
	// ordered is set when the order of its rows is settled, and loose when one of
	// several spellings may stand for a group.
	ordered, loose bool
	writes, rows   bool
	widths         widths
}

// widths says which columns' types need agree only in their family.
type widths uint8

const (
	exact widths = iota
	computedMayDiffer
	// allMayDiffer is for MySQL where no database has every table of a statement.
	allMayDiffer
)

// generator writes statements. Its methods append arguments, so their results
// must be used in the order of the calls.
type generator struct {
	*rand.Rand
	kind   testserver.Kind
	tables []table
	lastID int
	world  widths
	statement
	aliases int
}

// scope is the qualifiers that a clause may use. A lone table's may be "".
type scope []string

func (g *generator) one(choices ...string) string { return pick(g.Rand, choices...) }
func (g *generator) chance(percent int) bool      { return g.IntN(100) < percent }
func (g *generator) mysql() bool                  { return g.kind == testserver.MySQL || g.kind == testserver.MariaDB }

func (g *generator) column(classes ...class) column {
	for {
		if c := pick(g.Rand, g.tables[0].columns...); classes == nil || slices.Contains(classes, c.class) {
			return c
		}
	}
}

func (g *generator) ref(s scope, name string) string { return qualify(g.one(s...), name) }

func qualify(table, name string) string { return strings.TrimPrefix(table+"."+name, ".") }

// value is a literal or an argument for a column, at times of a type that the server must convert.
func (g *generator) value(c column) string {
	v := g.one(c.values...)
	switch n, _ := strconv.Atoi(v); {
	case c.class == integer && g.chance(8):
		return "'" + v + "'"
	case c.class == integer && g.chance(5):
		return v + ".0"
	case c.class == integer && g.mysql() && !g.writes && g.chance(3):
		return "'" + v + "x'"
	case c.class == integer && g.chance(50):
		g.args = append(g.args, n)
	case (c.class == text || c.class == enum) && g.chance(50):
		g.args = append(g.args, strings.ReplaceAll(v[1:len(v)-1], "''", "'"))
	default:
		return v
	}
	return "?"
}

func (g *generator) number(s scope) string {
	ref := g.ref(s, g.column(integer, decimal, float).name)
	switch g.IntN(12) {
	case 0:
		return ref + " + " + g.ref(s, g.column(integer).name)
	case 1:
		return "abs(" + ref + ")"
	case 2:
		return "coalesce(" + ref + ", -1)"
	case 3:
		return ref + " * 2"
	case 4:
		return "CASE WHEN " + g.condition(s, 0) + " THEN " + g.ref(s, "n") + " ELSE 0 END"
	}
	return ref
}

// expression is a value of any class.
func (g *generator) expression(s scope) string {
	switch g.IntN(12) {
	case 0, 1, 2:
		return g.number(s)
	case 3:
		return g.one("lower", "upper", "trim") + "(" + g.ref(s, "s") + ")"
	case 4:
		return g.one(g.ref(s, "k")+" % 3", "date("+g.ref(s, "t")+")", "coalesce("+g.ref(s, "s")+", 'none')")
	}
	return g.ref(s, g.column().name)
}

func (g *generator) condition(s scope, depth int) string {
	if depth > 0 {
		switch g.IntN(8) {
		case 0, 1:
			return g.condition(s, depth-1) + " AND " + g.condition(s, depth-1)
		case 2:
			return "(" + g.condition(s, depth-1) + " OR " + g.condition(s, depth-1) + ")"
		case 3:
			return "NOT (" + g.condition(s, depth-1) + ")"
		case 4:
			if s[0] != "" {
				return g.subcondition(s, depth-1)
			}
		}
	}
	c := g.column()
	if g.chance(45) {
		c = g.tables[0].columns[g.IntN(3)]
	}
	ref := g.ref(s, c.name)
	switch n := g.IntN(10); {
	case n == 0:
		return ref + g.one(" IS NULL", " IS NOT NULL")
	case n < 4:
		list := g.value(c)
		for range g.IntN(6) {
			list += ", " + g.value(c)
		}
		return ref + g.one(" IN (", " IN (", " NOT IN (") + list + ")"
	case n == 4 && c.class != enum:
		return ref + " BETWEEN " + g.value(c) + " AND " + g.value(c)
	case n == 5 && c.class == text:
		return ref + " LIKE " + g.one("'a%'", "'%b%'", "'_'")
	case c.class == enum:
		return ref + g.one(" = ", " <> ") + g.value(c)
	}
	return ref + g.one(" = ", " <> ", " < ", " >= ", " > ", " <= ") + g.value(c)
}

func (g *generator) table() string { return g.one("a", "a", "b", "b", "c", "u", "w") }

func (g *generator) alias() string {
	g.aliases++
	return fmt.Sprint("t", g.aliases)
}

func (g *generator) where(s scope, percent, depth int) string {
	if !g.chance(percent) {
		return ""
	}
	return " WHERE " + g.condition(s, depth)
}

// joining is an equality that often follows the tables' keys.
func (g *generator) joining(outer scope, inner string) string {
	pair := pick(g.Rand, [2]string{"id", "r"}, [2]string{"id", "r"}, [2]string{"r", "id"}, [2]string{"r", "id"},
		[2]string{"k", "k"}, [2]string{"id", "id"}, [2]string{"n", "k"}, [2]string{"s", "s"})
	return g.ref(outer, pair[0]) + " = " + inner + "." + pair[1]
}

func (g *generator) subcondition(outer scope, depth int) string {
	name := g.alias()
	from, inner := " FROM "+g.table()+" "+name, scope{name}
	switch g.IntN(5) {
	case 0, 1:
		return g.ref(outer, g.one("id", "r", "k", "n")) + g.one(" IN", " IN", " NOT IN") + " (SELECT " + g.ref(inner, g.one("id", "r", "k", "n")) + from + g.where(inner, 70, depth) + ")"
	case 2:
		return g.ref(outer, g.one("id", "n", "d")) + g.one(" > ", " = ", " <= ") + "(SELECT " + g.one("avg", "max", "min", "count") + "(" + g.ref(inner, g.one("id", "n", "d")) + ")" + from + g.where(inner, 50, depth) + ")"
	case 3:
		return g.ref(outer, "k") + " IN (SELECT " + name + ".k" + from + " GROUP BY " + name + ".k HAVING count(*) > " + g.one("1", "2") + ")"
	}
	text := g.one("", "NOT ") + "EXISTS (SELECT 1" + from + " WHERE " + g.joining(outer, name)
	if g.chance(50) {
		text += " AND " + g.condition(inner, depth)
	}
	return text + ")"
}

// source is a FROM clause, whose ON conditions are written when it is used.
type source struct {
	scope scope
	write func() string
}

func (g *generator) from() source {
	first := g.one("a", "a", "b", "c")
	if g.chance(50) {
		name := g.one("", first, "x")
		return source{scope{name}, func() string { return " FROM " + first + strings.Repeat(" x", strings.Count(name, "x")) }}
	}
	if g.chance(15) {
		first = g.table()
	}
	s := scope{first}
	tables := []string{first}
	for range 1 + g.IntN(5)/4 {
		tables, s = append(tables, g.table()), append(s, g.alias())
	}
	return source{s, func() string {
		text := " FROM " + first
		for i := 1; i < len(s); i++ {
			join := g.one(" JOIN ", " JOIN ", " LEFT JOIN ", " LEFT JOIN ", " LEFT JOIN ", " INNER JOIN ", " RIGHT JOIN ")
			if join == " RIGHT JOIN " && g.kind == testserver.Postgres && g.chance(50) {
				join = " FULL JOIN "
			}
			if text += join + tables[i] + " AS " + s[i] + " ON " + g.joining(s[:i], s[i]); g.chance(30) {
				text += " AND " + g.condition(s[:i+1], 0)
			}
		}
		return text
	}}
}

func (g *generator) direction() string {
	text := g.one("", " DESC", " ASC")
	if !g.mysql() && g.chance(15) {
		text += g.one(" NULLS FIRST", " NULLS LAST")
	}
	return text
}

func (g *generator) page() string {
	count := func() string {
		n := pick(g.Rand, 0, 1, 1, 2, 3, 5, 10, 2000)
		if g.chance(50) {
			return fmt.Sprint(n)
		}
		g.args = append(g.args, n)
		return "?"
	}
	switch g.IntN(6) {
	case 0, 1:
		return " LIMIT " + count()
	case 2:
		return " LIMIT " + count() + " OFFSET " + g.one("1", "3", "8")
	case 3:
		if g.kind == testserver.Postgres {
			return g.one(" OFFSET 2", " OFFSET 1 ROWS FETCH FIRST 3 ROWS ONLY")
		}
		return " LIMIT 2, " + count()
	}
	return ""
}

// item gives an item an alias at times, and returns what may stand for it in ORDER BY.
func (g *generator) item(text string, position int) (item, name string) {
	if g.chance(35) {
		name = fmt.Sprint("o", position)
		return text + g.one(" AS ", " ") + name, name
	}
	if g.chance(50) && !strings.Contains(text, "?") {
		return text, text
	}
	return text, fmt.Sprint(position)
}

func (g *generator) plain() string {
	from := g.from()
	s := from.scope
	var items, names []string
	if g.chance(25) {
		items = []string{g.one("*", qualify(s[0], "*"))}
	}
	for i := range (1 + g.IntN(3)) * (1 - len(items)) {
		var text string
		switch {
		case s[0] != "" && g.chance(8):
			name := g.alias()
			text = "(SELECT " + g.one("count(*)", "max("+name+".n)") + " FROM " + g.table() + " " + name + " WHERE " + g.joining(s, name) + ")"
		case g.chance(5):
			text = g.one("rank()", "count(*)", "sum("+g.ref(s, "n")+")") + " OVER (PARTITION BY " + g.ref(s, g.one("k", "s", "e")) + " ORDER BY " + g.ref(s, "r") + ")"
		default:
			text = g.expression(s)
		}
		item, name := g.item(text, i+1)
		items, names = append(items, item), append(names, name)
	}
	text := "SELECT " + strings.Join(items, ", ") + from.write() + g.where(s, 75, 2)
	if g.ordered = g.chance(75); !g.ordered {
		return text
	}
	var terms []string
	for range g.IntN(3) {
		if names != nil && g.chance(50) {
			terms = append(terms, g.one(names...)+g.direction())
		} else {
			terms = append(terms, g.expression(s)+g.direction())
		}
	}
	for _, table := range s {
		terms = append(terms, qualify(table, "id")+g.direction())
	}
	text += " ORDER BY " + strings.Join(terms, ", ") + g.page()
	if g.kind != testserver.SQLite && len(s) == 1 && !strings.Contains(text, "(SELECT") && !strings.Contains(text, "OVER") && g.chance(10) {
		text += " FOR UPDATE" + g.one("", " SKIP LOCKED")
	}
	return text
}

func (g *generator) aggregate(s scope) string {
	switch g.IntN(12) {
	case 0, 1:
		return "count(*)"
	case 2:
		return "count(" + g.one("", "DISTINCT ") + g.expression(s) + ")"
	case 3, 4, 5:
		return g.one("sum(", "SUM(", "avg(") + g.one("", "", "DISTINCT ") + g.number(s) + ")"
	case 6:
		return g.one("coalesce(sum("+g.ref(s, "d")+"), 0)", "max("+g.ref(s, "n")+") - min("+g.ref(s, "k")+")", "round(avg("+g.ref(s, "d")+"), 1)")
	case 7:
		if g.mysql() {
			return g.one("bit_or("+g.ref(s, "k")+")", "sum("+g.ref(s, "n")+" / 4)", "group_concat("+qualify(s[0], "k")+" ORDER BY "+qualify(s[0], "k")+" DESC)")
		}
		return "count(*) FILTER (WHERE " + g.condition(s, 0) + ")"
	}
	return g.one("min(", "max(") + g.ref(s, g.column(integer, decimal, float, text, instant, enum).name) + ")"
}

// key is an expression without arguments, so that it can be repeated.
func (g *generator) key(s scope) string {
	for args := g.args; ; g.args = args {
		if text := g.expression(s); len(g.args) == len(args) {
			return text
		}
	}
}

func (g *generator) grouped() string {
	from := g.from()
	s := from.scope
	var items, names, keys []string
	distinct := g.chance(25)
	for i := range max(g.IntN(3), map[bool]int{true: 1}[distinct]) {
		key := g.key(s)
		item, name := g.item(key, i+1)
		items, names, keys = append(items, item), append(names, name), append(keys, g.one(key, name))
	}
	for range (1 + g.IntN(3)) * map[bool]int{false: 1}[distinct] {
		item, name := g.item(g.aggregate(s), len(items)+1)
		items, names = append(items, item), append(names, name)
	}
	g.loose = true
	text := "SELECT " + map[bool]string{true: "DISTINCT "}[distinct] + strings.Join(items, ", ") + from.write() + g.where(s, 60, 2)
	if keys != nil && !distinct {
		text += " GROUP BY " + strings.Join(keys, ", ")
	}
	if !distinct && g.chance(30) {
		text += " HAVING " + g.one("count(*)", "sum("+g.ref(s, "n")+")", "count(DISTINCT "+g.ref(s, "k")+")") + g.one(" > 1", " <= 4", " <> 2")
	}
	if g.ordered = g.chance(70); !g.ordered {
		return text
	}
	// The keys settle the order. A spelling must not, as it would by min(s).
	terms := slices.Clone(names[:max(len(keys), 1)])
	if last := len(items) - 1; last >= len(keys) && keys != nil && !strings.Contains(items[last], "s)") && g.chance(50) {
		terms = append([]string{names[last]}, terms...)
	}
	for i := range terms {
		terms[i] += g.direction()
	}
	return text + " ORDER BY " + strings.Join(terms, ", ") + g.page()
}

func (g *generator) nested() string {
	one, other := g.alias(), g.alias()
	c := g.column(integer, decimal, text, instant).name
	arm := func(name string) string {
		return "SELECT " + name + ".k, " + name + "." + c + " AS v FROM " + g.one("a", "b", "c", "u") + " " + name + g.where(scope{name}, 70, 1)
	}
	g.loose = true
	switch g.IntN(5) {
	case 0:
		g.ordered = true
		return arm(one) + g.one(" UNION ", " UNION ALL ", " EXCEPT ", " INTERSECT ") + arm(other) + " ORDER BY 2, 1" + g.page()
	case 1:
		return "WITH q AS (" + arm(one) + ") SELECT q.k, count(*), max(p.v) FROM q JOIN q p ON p.k = q.k GROUP BY q.k"
	case 2:
		return "SELECT count(*), sum(total) FROM (SELECT k, sum(n) AS total FROM " + g.one("a", "b", "c") + g.where(scope{""}, 50, 1) + " GROUP BY k) q"
	case 3:
		return "SELECT q.v, u.id FROM (" + arm(one) + " ORDER BY " + one + ".n DESC, " + one + ".id LIMIT 4) q LEFT JOIN u ON u.k = q.k"
	}
	return "SELECT a.id, a.s, a.e, count(" + one + ".id) FROM a LEFT JOIN " + g.table() + " " + one + " ON " + g.joining(scope{"a"}, one) + " GROUP BY a.id"
}

func (g *generator) write() string {
	g.writes = true
	target := g.one("a", "a", "b", "b", "c", "u", "w")
	s, tb := scope{target}, g.tables[0]
	var text string
	switch n := g.IntN(10); {
	case n < 2:
		var rows []string
		for range 1 + g.IntN(4) {
			g.lastID++
			rows = append(rows, tb.row(g.Rand, g.lastID))
		}
		return "INSERT INTO " + target + " (id, k, r, n, d, f, s, t, e, y) VALUES " + strings.Join(rows, ", ")
	case n == 2:
		name := g.alias()
		g.lastID += 30
		return fmt.Sprintf("INSERT INTO %s (id, k, r, n, d, f, s, t, e, y) SELECT id + %d, k, r, n, d, f, s, t, e, y FROM %s %s WHERE %[4]s.id <= 30 AND %s ORDER BY id LIMIT 3",
			target, g.lastID-30, g.table(), name, g.condition(scope{name}, 1))
	case n < 5:
		text = "DELETE FROM " + target + " WHERE " + target + ".id > 12 AND " + g.condition(s, 2)
	case n == 5:
		name := g.alias()
		other := g.table() + " " + name
		on := target + ".r = " + name + ".id"
		if g.mysql() {
			// MySQL itself lets a self-join see the rows that it has changed.
			return "UPDATE " + target + " JOIN " + other + " ON " + on + " SET " + target + ".n = " + name + ".k WHERE " + g.condition(scope{name}, 0) + " AND '" + other[:1] + "' <> '" + target + "'"
		}
		return "UPDATE " + target + " SET n = " + name + ".k FROM " + other + " WHERE " + on + " AND " + g.condition(scope{name}, 0)
	case n == 6:
		name := g.alias()
		text = "UPDATE " + target + " SET n = (SELECT min(" + name + ".k) FROM " + g.table() + " " + name + " WHERE " + g.joining(s, name) + ")" + g.where(s, 80, 0)
	default:
		c := tb.columns[3+g.IntN(7)]
		text = "UPDATE " + target + " SET " + c.name + " = " + c.value(g.Rand) + " WHERE " + g.condition(s, 2)
	}
	switch returns := !g.mysql() || g.kind == testserver.MariaDB && text[0] == 'D'; {
	case g.mysql() && g.chance(30):
		text += " ORDER BY " + g.column().name + g.direction() + ", id LIMIT " + g.one("1", "3")
	case returns && g.chance(30):
		text, g.rows = text+" RETURNING id, n", true
	}
	return text
}

func (g *generator) next() statement {
	g.statement, g.aliases = statement{widths: g.world}, 0
	switch n := g.IntN(100); {
	case n < 45:
		g.text = g.plain()
	case n < 80:
		g.text = g.grouped()
	case n < 88:
		g.text = g.nested()
	default:
		g.text = g.write()
	}
	g.rows = g.rows || !g.writes
	return g.statement
}
