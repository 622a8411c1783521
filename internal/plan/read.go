package plan

import (
	"strconv"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Limits on one UNION ALL. SQLite allows 500 arms.
const (
	maxArms       = 256
	maxUnionBytes = 1 << 20
)

// routeRead spreads a SELECT whose answer is its shards' answers, one after another.
func (p *Plan) routeRead(shards []int, lists []list, args []any) (Route, error) {
	r, st := Route{Limit: NoLimit}, p.st
	_, pinned := p.pinned(args)
	switch combines := p.combines(); {
	case combines != "" && (!pinned || p.top.Mock):
		return Route{}, p.needsOneShard(combines)
	case pinned:
		r.Limit = 1
		// Locking every shard would lock a gap in each that lacks the row.
		if r.Confine = combines != ""; r.Confine || st.Locking {
			r.Locate = p.locator(args)
		}
	case st.Ordered:
		return Route{}, p.needsOneShard("ORDER BY, which First and Last add")
	case st.Limited && st.Locking:
		return Route{}, p.needsOneShard("both LIMIT and a lock")
	case st.Limited:
		var ok bool
		if r.Limit, ok = count(&st.Limit, args); !ok {
			return Route{}, p.needsOneShard("an OFFSET, or a LIMIT that is no plain count")
		}
	}

	unites := p.Table.Shape.Uniform && !p.top.Mock && !r.Confine && !st.Locking && !st.Alone &&
		(p.top.Dialect.BracketedArms || !st.Ordered && !st.Limited)
	for len(shards) > 0 {
		if unites && len(shards) > 1 && p.database(shards[0]) == p.database(shards[1]) {
			step, used := p.union(shards, lists, args)
			r.Steps, shards = append(r.Steps, step), shards[used:]
		} else {
			r.Steps, shards = append(r.Steps, p.step(shards[0], lists, args)), shards[1:]
		}
	}
	return r, nil
}

func count(v *sqlscan.Value, args []any) (int64, bool) {
	k, err := compared(v, args, &integerColumn)
	if err != nil {
		return 0, false
	}
	n, err := strconv.ParseUint(k.String(), 10, 63)
	return int64(n), err == nil
}

// union joins as many leading shards of one database as fit in one statement,
// which gives them one round trip and one snapshot.
func (p *Plan) union(shards []int, lists []list, args []any) (step Step, used int) {
	w := p.writer(args)
	d, body, database := p.top.Dialect, p.st.Body, p.database(shards[0])
	before, after := "", ""
	if d.BracketedArms {
		before, after = "(", ")"
	}
	w.sql.WriteString(p.text[:body.Start])
	for _, shard := range shards {
		if used > 0 {
			if p.database(shard) != database || used == maxArms ||
				len(w.args)+len(p.st.Params) > d.MaxParams || w.sql.Len() > maxUnionBytes {
				break
			}
			w.sql.WriteString(" UNION ALL ")
		}
		w.sql.WriteString(before)
		w.statement(shard, body, lists)
		w.sql.WriteString(after)
		used++
	}
	w.sql.WriteString(p.text[body.End:])
	return w.step(shards[0]), used
}

// combines names what makes a result row depend on several stored rows, or returns "".
func (p *Plan) combines() string {
	for _, call := range p.st.Calls {
		if !sqlscan.IsScalar(call) {
			return "the function " + call + ", which is or may be an aggregate"
		}
	}
	return p.st.Combines
}
