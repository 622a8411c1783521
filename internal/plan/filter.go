package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// filter is the part of a WHERE clause that limits one column.
type filter struct {
	op    sqlscan.Op
	terms []*filter
	// rows is an In's list, and at is the column's position in each row.
	rows []sqlscan.Row
	at   int
}

// newFilter returns nil when c allows the column any value.
func newFilter(c *sqlscan.Condition, column string) *filter {
	if c.Op == sqlscan.In {
		if at := slices.Index(c.Columns, column); at >= 0 {
			return &filter{op: c.Op, rows: c.Rows, at: at}
		}
		return nil
	}
	var terms []*filter
	for i := range c.Terms {
		if term := newFilter(&c.Terms[i], column); term != nil {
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

// only returns the value that the column must equal, if there is one.
func (f *filter) only() *sqlscan.Value {
	switch {
	case f == nil || f.op == sqlscan.Or:
		return nil
	case len(f.rows) == 1:
		return &f.rows[0].Values[f.at]
	}
	for _, term := range f.terms {
		if v := term.only(); v != nil {
			return v
		}
	}
	return nil
}

// list is a VALUES or IN list of which each shard gets only its own rows.
type list struct {
	rows    []sqlscan.Row
	byShard map[int][]int
}

// shardSet is every shard when all is set, and otherwise the sorted shards.
type shardSet struct {
	all    bool
	shards []int
}

// prune returns the shards that can hold a row which passes f, and appends the
// IN lists that can be split, in text order.
func (p *Plan) prune(f *filter, args []any, lists *[]list) shardSet {
	if f == nil {
		return shardSet{all: true}
	}
	if f.op == sqlscan.In {
		return p.pruneList(f, args, lists)
	}
	set := shardSet{all: f.op == sqlscan.And}
	for _, term := range f.terms {
		switch next := p.prune(term, args, lists); {
		case f.op == sqlscan.Or:
			set = shardSet{set.all || next.all, append(set.shards, next.shards...)}
		case set.all:
			set = next
		case !next.all:
			set.shards = slices.DeleteFunc(set.shards, func(s int) bool {
				_, found := slices.BinarySearch(next.shards, s)
				return !found
			})
		}
	}
	slices.Sort(set.shards)
	set.shards = slices.Compact(set.shards)
	return set
}

func (p *Plan) pruneList(f *filter, args []any, lists *[]list) shardSet {
	l := list{rows: f.rows, byShard: map[int][]int{}}
	for i := range f.rows {
		switch shard := p.matchedShard(&f.rows[i].Values[f.at], args); shard {
		case anyShard:
			return shardSet{all: true}
		case noShard:
		default:
			l.byShard[shard] = append(l.byShard[shard], i)
		}
	}
	if len(f.rows) > 1 {
		*lists = append(*lists, l)
	}
	return shardSet{shards: l.shards()}
}

func (l list) shards() []int {
	shards := make([]int, 0, len(l.byShard))
	for shard := range l.byShard {
		shards = append(shards, shard)
	}
	slices.Sort(shards)
	return shards
}
