package plan

import (
	"cmp"
	"math"
	"slices"
)

// interval is the shards from first to last. They need not all exist.
type interval struct{ first, last int }

// shardSet is a sorted list of intervals that do not overlap.
type shardSet []interval

func everyShard() shardSet { return shardSet{{0, math.MaxInt}} }

// tidy makes a shardSet of any intervals.
func (s shardSet) tidy() shardSet {
	slices.SortFunc(s, func(a, b interval) int { return cmp.Compare(a.first, b.first) })
	merged := s[:0]
	for _, next := range s {
		switch n := len(merged); {
		case next.first > next.last:
		case n > 0 && next.first <= merged[n-1].last:
			merged[n-1].last = max(merged[n-1].last, next.last)
		default:
			merged = append(merged, next)
		}
	}
	return merged
}

func (s shardSet) intersect(other shardSet) (both shardSet) {
	for len(s) > 0 && len(other) > 0 {
		if shared := (interval{max(s[0].first, other[0].first), min(s[0].last, other[0].last)}); shared.first <= shared.last {
			both = append(both, shared)
		}
		if s[0].last < other[0].last {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

func (s shardSet) holds(shard int) bool {
	return slices.ContainsFunc(s, func(span interval) bool { return span.first <= shard && shard <= span.last })
}

// within returns the table's shards that lie in the set, in order.
func (t *Table) within(set shardSet) []int {
	shards := make([]int, 0, len(set))
	rest := t.Shards()
	for _, span := range set {
		start, _ := slices.BinarySearchFunc(rest, span.first, byShard)
		for rest = rest[start:]; len(rest) > 0 && rest[0].Shard <= span.last; rest = rest[1:] {
			shards = append(shards, rest[0].Shard)
		}
	}
	return shards
}

// maxListed bounds the periods that missing lists.
const maxListed = 400

// missing reports whether the set holds a period that the table is not known
// to have, and lists those periods if they are few.
func (t *Table) missing(set shardSet) (periods []int, incomplete bool) {
	if !t.Periodic() {
		return nil, false
	}
	for _, span := range set {
		if span.first == 0 || span.last == math.MaxInt {
			return nil, true
		}
		for period := span.first; period <= span.last; period = t.Rule.NextPeriod(period) {
			if t.has(period) {
				continue
			}
			if periods = append(periods, period); len(periods) > maxListed {
				return nil, true
			}
		}
	}
	return periods, periods != nil
}
