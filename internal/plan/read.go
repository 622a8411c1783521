package plan

import (
	"math"
	"slices"
	"strconv"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// routeRead spreads a local SELECT over several shards.
func (p *Plan) routeRead(shards []int, lists []list, args []any, hints Hints) (Route, error) {
	top := p.st.Top
	// A long condition alone costs nothing more to scatter.
	if err := p.checkSize(); err != nil && (top.Order != nil || groups(top) || top.Distinct || len(top.Items) > maxItems || p.opaque(top)) {
		return Route{}, err
	}
	forms := p.forms()
	_, pinned := p.pinned(args)
	switch pinned = pinned && p.simple(); {
	case hints.Each != "":
		return p.scatter(shards, lists, args, Route{Limit: NoLimit}, false), nil
	case p.st.CountsRows:
		return Route{}, p.unsupported("use a separate Count", "it spans shards and has SQL_CALC_FOUND_ROWS")
	case pinned && (!forms.combines || !p.top.Mock):
		r := Route{Limit: 1, Confine: forms.combines}
		// Locking every shard would lock a gap in each that lacks the row.
		if r.Confine || !top.Lock.Empty() {
			r.Locate = p.locator(args)
		}
		return p.scatter(shards, lists, args, r, !r.Confine), nil
	}

	if !p.top.Mock {
		pad(lists, shards)
	}
	page, plain := pageOf(top, args)
	switch {
	case forms.perShard && plain && top.Order == nil && page.offset == 0 && top.Lock.Empty():
		return p.scatter(shards, lists, args, Route{Limit: page.count}, true), nil
	// A scatter would leave the later shards unlocked if its rows were closed early.
	case p.top.Mock:
		return p.mockMerge(shards, lists, args, page, plain)
	case forms.keys != nil && plain:
		if stage := p.skipLocked(args, hints, page); stage != nil {
			return Route{Kind: Staged, Stage: stage}, nil
		}
		if r, ok := p.merge(shards, lists, args, page, hints); ok {
			return r, nil
		}
	case forms.whole != nil:
		return p.gatherWhole(forms.whole, shards, lists, args, hints)
	}
	return p.gather(args, hints)
}

// scatter gives the shards' answers one after another.
func (p *Plan) scatter(shards []int, lists []list, args []any, r Route, unite bool) Route {
	top := p.st.Top
	r.Kind = Scatter
	if !unite || !p.uniform() || p.top.Mock || !top.Lock.Empty() || top.Alone || top.Odd != "" ||
		!p.top.Dialect.BracketedArms && (top.Order != nil || !top.Page.Empty()) {
		for _, shard := range shards {
			r.Steps = append(r.Steps, p.step(shard, lists, args))
		}
		return r
	}
	r.Steps = p.unions(shards, args, union{
		arm:  func(w *writer, _ bool) { w.statement(w.shard, p.st.Body, lists) },
		head: func(w *writer, _ bool) { w.sql.WriteString(p.text[:p.st.Body.Start]) },
		tail: func(w *writer, _ bool) { w.sql.WriteString(p.text[p.st.Body.End:]) },
	})
	return r
}

// uniform reports whether the statement has the same columns in every shard.
func (p *Plan) uniform() bool {
	return !hasStar(p.st.Top) || !slices.ContainsFunc(p.Sharded, func(t *Table) bool { return !t.Shape.Uniform })
}

// page is the rows that LIMIT and OFFSET ask for.
type page struct{ offset, count int64 }

// end returns the number of rows up to the page's last, or NoLimit.
func (g page) end() int64 {
	if g.count == NoLimit || g.count > math.MaxInt64-g.offset {
		return NoLimit
	}
	return g.offset + g.count
}

// pageOf reports false where only the server can tell.
func pageOf(sel *sqlscan.Select, args []any) (g page, ok bool) {
	g, ok = page{count: NoLimit}, true
	if v := &sel.Page.Offset; !v.Empty() {
		g.offset, ok = count(v, args)
	}
	// SQLite and MySQL have no OFFSET without a LIMIT, and these stand for none.
	if v := &sel.Page.Count; ok && !v.Empty() && (v.Kind != sqlscan.Integer || v.Text != "-1" && v.Text != "18446744073709551615") {
		g.count, ok = count(v, args)
	}
	return g, ok
}

func count(v *sqlscan.Value, args []any) (int64, bool) {
	k, err := compared(v, args, &integerColumn)
	if err != nil {
		return 0, false
	}
	n, err := strconv.ParseUint(k.String(), 10, 63)
	return int64(n), err == nil
}

// forms is what can be done with a statement that spans shards. It is worked
// out on first need, which most statements never have.
type forms struct {
	// combines is set when a result row may depend on several stored rows, and
	// perShard when those are all in one shard.
	combines, perShard bool
	// hasOrdinal is set when one of its tables has an ENUM or SET column.
	hasOrdinal bool
	// keys is not nil when ordered answers of the shards can be merged.
	keys []sortKey
	// whole is set when the shards' partial aggregates can be finished.
	whole *aggregation
}

func (p *Plan) findForms() (f forms) {
	top := p.st.Top
	f.combines = p.combines(top)
	f.hasOrdinal = slices.ContainsFunc(p.sources, func(s *source) bool { return s.info != nil && s.ordinalColumn(p) != nil })
	if f.perShard = !f.combines || p.groupsByKey(p.main); f.perShard {
		f.keys = p.sortKeys()
	} else {
		f.whole = p.aggregation(p.main)
	}
	return f
}
