package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Retypes reports whether a route of this kind may give its columns other types
// than one table would. MySQL widens them in a UNION, and makes text of an ENUM.
func (p *Plan) Retypes(kind Kind) bool {
	if !p.top.Dialect.UnionsRetype || p.top.Mock || p.Verb != sqlscan.Read || kind == Single || p.st.Top.Items == nil {
		return false
	}
	return kind == Aggregate || kind == Gather || p.forms().hasOrdinal
}

// Probe returns the statement on one shard of each table, with no rows. It
// reports false if no database has them all.
func (p *Plan) Probe(args []any) (Step, bool) {
	q, top := p.aliasing(), p.st.Top
	end := top.End
	for _, clause := range []sqlscan.Span{top.Page.Span, top.Lock} {
		if !clause.Empty() {
			end = min(end, clause.Start)
		}
	}
	for database := range p.top.Schemas {
		var edits []edit
		found := database == 0 || !p.needsFirst(Hints{})
		for _, s := range p.sources {
			if !s.sharded() {
				continue
			}
			at := slices.IndexFunc(s.table.locations, func(at location) bool { return at.Database == database })
			found, edits = found && at >= 0, append(edits, edit{s.Span, func(w *writer) {
				w.shard = s.table.locations[at].Shard
				w.text(s.Span)
			}})
		}
		if found {
			w := q.writer(args)
			w.database = database
			w.splice(sqlscan.Span{End: end}, edits)
			w.sql.WriteString(" LIMIT 0")
			return w.step(0), true
		}
	}
	return Step{}, false
}
