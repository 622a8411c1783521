package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// filter is the part of a WHERE clause that limits one column.
type filter struct {
	op    sqlscan.Op
	terms []*filter
	// rows is an In's list, and at is the column's position in each row.
	rows []sqlscan.Row
	at   int
	// onID is set for an In on the ID of a KeyInID table, which limits the key too.
	onID bool
	// low and high are a Range's.
	low, high *sqlscan.Limit
}

// newFilter returns nil when c allows the column any value.
func (p *Plan) newFilter(c *sqlscan.Condition, column string) *filter {
	switch traits := p.Table.traits; c.Op {
	case sqlscan.In:
		if at := slices.Index(c.Columns, column); at >= 0 {
			return &filter{op: c.Op, rows: c.Rows, at: at}
		}
		if at := slices.Index(c.Columns, p.id); at >= 0 && traits.TailBits > 0 {
			return &filter{op: c.Op, rows: c.Rows, at: at, onID: true}
		}
	case sqlscan.Range:
		if traits.Ordered && c.Columns[0] == column && column == p.key {
			return &filter{op: c.Op, low: &c.Low, high: &c.High}
		}
	}
	var terms []*filter
	for i := range c.Terms {
		if term := p.newFilter(&c.Terms[i], column); term != nil {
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
	return list{rows, shards, order}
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

// prune returns the shards that can hold a row which passes f, and appends the
// IN lists that can be split, in text order.
func (p *Plan) prune(f *filter, args []any, lists *[]list) shardSet {
	switch {
	case f == nil:
		return everyShard()
	case f.op == sqlscan.In:
		return p.pruneList(f, args, lists)
	case f.op == sqlscan.Range:
		return shardSet{{p.edge(f.low, args, -1, 0), p.edge(f.high, args, 1, math.MaxInt)}}.tidy()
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
func (p *Plan) edge(limit *sqlscan.Limit, args []any, outward int64, open int) int {
	k, err := compared(&limit.Value, args, p.Table.Shape.Key)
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
	shard, err := p.Table.Rule.Shard(value)
	if err != nil {
		return open
	}
	return shard
}
