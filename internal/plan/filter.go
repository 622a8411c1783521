package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// filter is the part of a WHERE clause that limits one column.
type filter struct {
	op    sqlscan.Op
	table *Table
	terms []*filter
	// rows is an In's list, and at is the column's position in each row.
	rows []sqlscan.Row
	at   int
	// onID is set for an In on the ID of a KeyInID table, which limits the key too.
	onID bool
	// low and high are a Range's.
	low, high *sqlscan.Limit
}

// findFilters reads each source's conditions.
func (p *Plan) findFilters() {
	for _, s := range p.sources {
		s.condition.Op = sqlscan.And
		for _, e := range p.conditionsOn(s) {
			s.condition.Terms = append(s.condition.Terms, p.scan.Condition(e))
		}
		if !p.simple() {
			s.equal = p.equalities(s)
		}
	}
	for _, s := range p.sources {
		if !s.sharded() || !s.table.Shape.prunes {
			continue
		}
		key := s.table.Shape.Key
		s.filter = p.filterOn(s, s, key, key)
		for _, e := range s.equal {
			if e.other.in == s.in && e.column.Kind == catalog.Integer && e.otherColumn.Kind == catalog.Integer && s.table.decides(e.column) && (e.column == key || !s.table.Shape.spreadID) {
				s.implied = append(s.implied, p.filterOn(s, e.other, e.column, e.otherColumn))
			}
		}
	}
}

// filterOn returns the limits on a column of s that follow from those on an
// equal column of another source, or on itself. It is nil if there are none.
func (p *Plan) filterOn(s, other *source, column, otherColumn *catalog.Column) *filter {
	shape := s.table.Shape
	is := func(c *catalog.Column) func(sqlscan.Value) bool {
		return func(v sqlscan.Value) bool {
			owner, named := p.columnOf(other.in, v)
			return owner == other && named == c && (!p.top.Dialect.Numbered || v.Text == c.Name)
		}
	}
	b := filterBuilder{table: s.table, isKey: is(otherColumn), isID: func(sqlscan.Value) bool { return false }, ranges: column == shape.Key && s.table.traits.Ordered}
	switch tailed := s.table.traits.TailBits > 0; {
	case tailed && column == shape.ID:
		b.isKey, b.isID = b.isID, b.isKey
	case tailed && other == s:
		b.isID = is(shape.ID)
	}
	return b.filter(&other.condition)
}

type filterBuilder struct {
	table       *Table
	isKey, isID func(sqlscan.Value) bool
	ranges      bool
}

// filter returns nil when c allows the column any value.
func (b *filterBuilder) filter(c *sqlscan.Condition) *filter {
	switch c.Op {
	case sqlscan.In:
		if c.Rows[0].Values[0].Kind == sqlscan.Column && len(c.Rows) == 1 && len(c.Columns) == 1 {
			return nil // a join
		}
		if at := slices.IndexFunc(c.Columns, b.isKey); at >= 0 {
			return &filter{op: c.Op, table: b.table, rows: c.Rows, at: at}
		}
		if at := slices.IndexFunc(c.Columns, b.isID); at >= 0 {
			return &filter{op: c.Op, table: b.table, rows: c.Rows, at: at, onID: true}
		}
	case sqlscan.Range:
		if b.ranges && b.isKey(c.Columns[0]) {
			return &filter{op: c.Op, table: b.table, low: &c.Low, high: &c.High}
		}
	}
	var terms []*filter
	for i := range c.Terms {
		if term := b.filter(&c.Terms[i]); term != nil {
			terms = append(terms, term)
		} else if c.Op == sqlscan.Or {
			return nil
		}
	}
	switch len(terms) {
	case 0:
		return nil
	case 1:
		return terms[0]
	}
	return &filter{op: c.Op, terms: terms}
}

// only returns an In of one row that every matching row must pass, if there is one.
func (f *filter) only() *filter {
	switch {
	case f == nil || f.op == sqlscan.Or:
		return nil
	case len(f.rows) == 1:
		return f
	}
	for _, term := range f.terms {
		if only := term.only(); only != nil {
			return only
		}
	}
	return nil
}

// value returns the value of a result of only.
func (f *filter) value() *sqlscan.Value {
	if f == nil {
		return nil
	}
	return &f.rows[0].Values[f.at]
}

// list is a VALUES or IN list of which each shard gets only its own rows.
type list struct {
	rows []sqlscan.Row
	// shards holds each row's shard; order holds the rows by shard and then position.
	shards, order []int
	// width, if set, is the length that each shard's part is padded to.
	width int
}

func newList(rows []sqlscan.Row, shards []int) list {
	// Sorting plain integers is several times as fast as sorting by a function.
	keys := make([]int64, len(rows))
	for i, shard := range shards {
		keys[i] = int64(shard)<<32 | int64(i)
	}
	slices.Sort(keys)
	order := make([]int, len(rows))
	for i, key := range keys {
		order[i] = int(uint32(key))
	}
	return list{rows: rows, shards: shards, order: order}
}

// pad makes the shards' parts of a lone list of arguments equally long, by
// repeating a value. The texts of different lists are then few, and can stay prepared.
func pad(lists []list, shards []int) {
	if len(lists) != 1 || len(shards) < 4 || lists[0].rows[0].Values[0].Kind != sqlscan.Bound {
		return
	}
	l, longest := &lists[0], 0
	for _, shard := range shards {
		longest = max(longest, len(l.own(shard)))
	}
	if width := (longest + 3) &^ 3; longest > 1 && width <= 32 && width*len(shards) <= 4*len(l.rows) {
		l.width = width
	}
}

// own returns the positions of one shard's rows.
func (l list) own(shard int) []int {
	start, _ := slices.BinarySearchFunc(l.order, shard, func(i, shard int) int { return cmp.Compare(l.shards[i], shard) })
	end := start
	for end < len(l.order) && l.shards[l.order[end]] == shard {
		end++
	}
	return l.order[start:end]
}

// reach returns the shards in which rows of s can count.
func (p *Plan) reach(s *source, args []any, lists *[]list) shardSet {
	set := p.prune(s.filter, args, lists)
	for _, f := range s.implied {
		set = set.intersect(p.prune(f, args, new([]list)))
	}
	return set
}

// prune returns the shards that can hold a row which passes f, and appends the
// IN lists that can be split, in text order.
func (p *Plan) prune(f *filter, args []any, lists *[]list) shardSet {
	switch {
	case f == nil:
		return everyShard()
	case f.op == sqlscan.In:
		return p.pruneList(f, args, lists)
	case f.op == sqlscan.Range:
		return shardSet{{p.edge(f.table, f.low, args, -1, 0), p.edge(f.table, f.high, args, 1, math.MaxInt)}}.tidy()
	}
	set := p.prune(f.terms[0], args, lists)
	for _, term := range f.terms[1:] {
		if next := p.prune(term, args, lists); f.op == sqlscan.Or {
			set = append(set, next...)
		} else {
			set = set.intersect(next)
		}
	}
	return set.tidy()
}

func (p *Plan) pruneList(f *filter, args []any, lists *[]list) shardSet {
	shards := make([]int, len(f.rows))
	for i := range f.rows {
		if shards[i] = p.matchedShard(f, i, args); shards[i] == anyShard {
			return everyShard()
		}
	}
	l := newList(f.rows, shards)
	if len(f.rows) > 1 {
		*lists = append(*lists, l)
	}
	var set shardSet
	for _, i := range l.order {
		if shard := shards[i]; shard != noShard && (set == nil || set[len(set)-1].last != shard) {
			set = append(set, interval{shard, shard})
		}
	}
	return set
}

// zoneSpread is the largest difference between two zones' clocks.
const zoneSpread = 26 * time.Hour

// edge returns the outermost shard that one end of a range can reach, or open.
// outward is -1 for the low end and 1 for the high end.
func (p *Plan) edge(table *Table, limit *sqlscan.Limit, args []any, outward int64, open int) int {
	k, err := compared(&limit.Value, args, table.Shape.Key)
	if err != nil {
		return open
	}
	var inward int64
	if limit.Strict {
		inward = -outward
	}
	var value any
	if n, ok := k.Int64(); ok && n > math.MinInt64 && n < math.MaxInt64 {
		value = n + inward
	} else if t, ok := k.Time(); ok && p.top.Dialect.TimesAreText {
		value = t.Add(time.Duration(outward) * zoneSpread)
	} else if ok && outward > 0 {
		// A driver may round the bound up to the first instant of the next period.
		value = slices.MaxFunc([]time.Time{t, t.Round(time.Microsecond)}, time.Time.Compare).Add(time.Duration(inward))
	} else if ok {
		value = t
	}
	shard, err := table.Rule.Shard(value)
	if err != nil {
		return open
	}
	return shard
}
