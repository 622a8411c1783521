package plan

import (
	"cmp"
	"slices"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// A gathering runs a statement whole in one database. In the place of each
// sharded table stands a UNION of its shards there, and of the rows that were
// read from its shards elsewhere.
type gathering struct {
	*Plan
	args  []any
	hints Hints
	parts []*part
	feeds []Feed
	loads []Load
}

// part is a table, or a Select that aggregates one, whose rows lie in several places.
type part struct {
	// repairs hold only where it is united: elsewhere nothing else tests the conditions that they drop.
	repairs []edit
	*source
	need *need
	// whole is set for a Select.
	whole  *aggregation
	shards []int
	lists  []list
	// shipsAll is set when rows are read beforehand even from the statement's own database.
	shipsAll bool
	// feeds holds positions in the gathering's, by the database that is read.
	feeds   map[int]int
	columns []shipped
}

func (t *part) databaseOf(shard int) int {
	if !t.sharded() {
		return 0
	}
	return t.table.database(shard)
}

// own returns the shards that a statement in this database reads by itself.
func (t *part) own(database int) []int {
	return slices.DeleteFunc(slices.Clone(t.shards), func(shard int) bool { return t.shipsAll || t.databaseOf(shard) != database })
}

// gather routes a statement that no shard can answer a share of by itself.
func (p *Plan) gather(args []any, hints Hints) (Route, error) {
	if hints.Each != "" && slices.ContainsFunc(p.sources, func(s *source) bool { return s.Table.Name == hints.Each }) {
		return Route{}, p.unsupported("join only co-located and broadcast tables", "EachShard needs a statement that each shard can run by itself")
	}
	g := &gathering{Plan: p.aliasing(), args: args, hints: hints}
	if r, err := g.findParts(); err != nil || r.Unknown {
		return r, err
	}
	databases, finish := []int{g.home()}, g.finishRead
	if p.main.sharded() && p.Writes() {
		dry := *p // only its steps' databases are wanted
		dry.rewrite = func(*writer, []list) {}
		r, err := dry.routeOwn(args, hints)
		if err != nil || r.Unknown || r.Stage != nil {
			return r, err
		}
		databases, finish = g.prepareWrite(r), g.finishWrite
	}
	if stage := g.narrow(databases); stage != nil {
		return Route{Kind: Staged, Stage: stage}, nil
	}
	return g.route(Gather, databases, finish)
}

// gatherWhole routes a local Select that aggregates.
func (p *Plan) gatherWhole(a *aggregation, shards []int, lists []list, args []any, hints Hints) (Route, error) {
	t := &part{source: a.main, whole: a, shards: shards, lists: lists}
	g := &gathering{Plan: p, args: args, hints: hints, parts: []*part{t}}
	database := g.home()
	// Reading all at once takes as long as the slowest, and not the sum of two.
	t.shipsAll = !hints.KeepOwn && !p.top.Dialect.Embedded && (hints.Lanes > 1 || len(t.own(database)) < len(shards))
	r, err := g.route(Aggregate, []int{database}, g.finishRead)
	r.MayKeepOwn = t.shipsAll
	return r, err
}

func (g *gathering) findParts() (Route, error) {
	needs := g.needs()
	for _, s := range g.sources {
		if !s.stored || s == g.main && g.Writes() || s.table != nil && !s.sharded() && !g.hints.StaleCopies {
			continue
		}
		t := &part{source: s, need: needs[s], shards: []int{0}}
		if s.sharded() {
			set := g.reach(s, g.args, &t.lists)
			if missing, incomplete := s.table.missing(set); incomplete && !g.hints.Current {
				return Route{Unknown: true, Periods: missing}, nil
			}
			var err error
			if t.shards, err = g.choose(s.table, set, g.hints); err != nil {
				return Route{}, err
			}
			if len(t.shards) > 1 {
				t.whole = g.subquery(s)
			}
		}
		g.parts = append(g.parts, t)
	}
	return Route{}, nil
}

// subquery returns the aggregation of a subquery on s alone, or nil.
func (g *gathering) subquery(s *source) *aggregation {
	if sel := s.in; sel == g.st.Top || len(sel.From) > 1 || !sel.Distinct && !groups(sel) || g.hasSubquery(sel, sel.Span) || !g.standsAlone(sel.Span) {
		return nil
	}
	a := g.aggregation(s)
	if a != nil && slices.ContainsFunc(a.partials, func(c partial) bool {
		return c.function == "" && c.column != nil && g.top.Dialect.Ordinal(c.column.Type)
	}) {
		return nil // its uses outside are checked only for plain tables
	}
	return a
}

// home returns the database in which a read, or a write to an unsharded table, runs.
func (g *gathering) home() int {
	if g.Writes() || g.needsFirst(g.hints) {
		return 0
	}
	shards := make([]int, len(g.top.Schemas))
	for _, t := range g.parts {
		for _, shard := range t.shards {
			shards[t.databaseOf(shard)]++
		}
	}
	return slices.Index(shards, slices.Max(shards))
}

// prepareWrite returns the databases in which the write runs. Its later steps
// must not see what its earlier ones, or their cascades, have changed.
func (g *gathering) prepareWrite(r Route) (databases []int) {
	if r.Steps == nil {
		return []int{r.Only.Database}
	}
	for _, step := range r.Steps {
		databases = append(databases, step.Database)
	}
	for _, t := range g.parts {
		t.shipsAll = t.table == g.Table || g.Verb == sqlscan.Delete && t.sharded() && !t.table.Periodic() && !g.Table.Periodic() &&
			(t.table.Rule.Colocated(g.Table.Rule) || t.table.Rule.ColocatedWithID(g.Table.Rule))
	}
	slices.Sort(databases)
	return slices.Compact(databases)
}

// united reports whether a part is anything but one table in a database.
func (t *part) united(database int) bool { return len(t.shards) != 1 || len(t.own(database)) != 1 }

// route plans the feeds that statements in these databases need.
func (g *gathering) route(kind Kind, databases []int, finish func() (Route, error)) (Route, error) {
	r := Route{Kind: kind}
	for _, t := range g.parts {
		if !slices.ContainsFunc(databases, t.united) {
			continue
		}
		if err := g.check(t); err != nil {
			return Route{}, err
		}
		if err := g.addFeeds(t, databases); err != nil {
			return Route{}, err
		}
		if t.feeds != nil && t.whole == nil && t.need.all {
			r.Expects = append(r.Expects, g.expectation(t))
		}
	}
	if g.feeds == nil {
		r, err := finish()
		if r.Kind = kind; !slices.ContainsFunc(g.parts, func(t *part) bool { return t.united(databases[0]) }) && r.Steps == nil {
			r.Kind = Single
		}
		return r, err
	}
	if g.top.Mock {
		return Route{}, g.notMocked()
	}
	r.Feeds, r.Finish = g.feeds, func(loads []Load) (Route, error) {
		g.loads = loads
		r, err := finish()
		r.Kind = kind
		return r, err
	}
	return r, nil
}

// check refuses a part whose rows cannot be united, and repairs what can be.
func (g *gathering) check(t *part) error {
	name, d := t.Table.Name, g.top.Dialect
	switch sel := t.in; {
	case g.top.Mock:
		return g.notMocked()
	case g.st.CountsRows:
		return g.unsupported("use a separate Count", "it spans shards and has SQL_CALC_FOUND_ROWS")
	case t.whole != nil:
		return nil
	case t.info == nil:
		return fault.New(fault.ErrUnsupported, name, "read it first, and pass its values", "its rows are needed in another database, and its columns are not in the catalog")
	case t.Odd:
		return fault.New(fault.ErrUnsupported, name, "limit it to one shard", "its shards must be united, and it has a PARTITION, a sample or a column list")
	case !sel.Lock.Empty() && (d.WrapsLocks || sel.SkipsLocked && !sel.Page.Empty()):
		return fault.New(fault.ErrUnsupported, name, "lock its rows in a statement of their own, or join only co-located and broadcast tables",
			"it locks rows of several shards within a join or subquery that spans them")
	}
	var err error
	t.repairs, err = g.repairs(t.source, t.need, g.args)
	return err
}

// lock returns the clause that an arm of a part ends in.
func (g *gathering) lock(t *part) string {
	if lock := t.in.Lock; !lock.Empty() {
		if t.whole != nil {
			return " " + g.text[lock.Start:lock.End]
		}
		return " " + g.scan.LockOf(lock)
	}
	if g.Writes() {
		return g.top.Dialect.SharedRead
	}
	return ""
}

func (g *gathering) finishRead() (Route, error) {
	w := g.writer(g.args)
	w.database = g.home()
	w.splice(sqlscan.Span{End: len(g.text)}, g.editsIn(w.database))
	return Route{Only: w.step(0)}, g.checkWritten(&w)
}

func (g *gathering) finishWrite() (Route, error) {
	p, failure := *g.Plan, error(nil)
	edits := map[int][]edit{}
	p.rewrite = func(w *writer, lists []list) {
		if edits[w.database] == nil {
			edits[w.database] = g.editsIn(w.database)
		}
		w.lists = lists
		w.splice(sqlscan.Span{End: len(g.text)}, edits[w.database])
		failure = cmp.Or(failure, g.checkWritten(w))
	}
	r, err := p.routeOwn(g.args, g.hints)
	return r, cmp.Or(err, failure)
}

func (g *gathering) checkWritten(w *writer) error {
	if len(w.args) > g.top.Dialect.MaxParams || w.sql.Len() > sqlscan.MaxBytes {
		return fault.New(fault.ErrLimit, g.Table.Name(), "send it in parts, or limit it to fewer shards",
			"repeated for each shard, it has %d bytes and %d arguments", w.sql.Len(), len(w.args))
	}
	return w.err
}

// editsIn returns the edits that make the statement one for a database.
func (g *gathering) editsIn(database int) []edit {
	var edits []edit
	for _, t := range g.parts {
		if t.united(database) {
			edits = append(edits, t.repairs...)
		}
		span := t.Span
		if t.whole != nil {
			span = t.in.Span
		} else if !t.sharded() && !t.united(database) {
			continue
		}
		edits = append(edits, edit{span, func(w *writer) {
			shard, lists := w.shard, w.lists
			w.lists = nil
			g.write(w, t)
			w.shard, w.lists = shard, lists
		}})
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End)) })
	return edits
}

// write writes what stands for a part.
func (g *gathering) write(w *writer, t *part) {
	switch {
	case t.whole != nil:
		w.narrow = g.narrowSums(t)
		t.whole.finish(w, func() { g.writeRows(w, t) })
	case !t.united(w.database):
		w.shard = t.shards[0]
		w.text(t.Span)
	default:
		w.sql.WriteString("(")
		g.writeRows(w, t)
		w.sql.WriteString(") AS " + g.text[t.Label.Start:t.Label.End])
	}
}

// writeRows writes the UNION of a part's rows.
func (g *gathering) writeRows(w *writer, t *part) {
	own, u := t.own(w.database), g.arms(t, false, NoLimit)
	load, shipping := g.loadFor(t, w.database)
	for chunk := range slices.Chunk(own, maxArms) {
		if chunk[0] != own[0] {
			w.sql.WriteString(" UNION ALL ")
		}
		nested := len(own) > maxArms && !g.top.Dialect.BracketedArms
		if nested {
			w.sql.WriteString("SELECT * FROM (")
		}
		for i, shard := range chunk {
			w.arm(u, shard, i, len(own) == 1 && !shipping)
		}
		if nested {
			w.sql.WriteString(")")
		}
	}
	if shipping || len(own) == 0 {
		if len(own) > 0 {
			w.sql.WriteString(" UNION ALL ")
		}
		// MariaDB loses rows and names when it merges a JSON_TABLE into the outer query.
		if g.ship(w, t, load); len(own) == 0 && g.top.Dialect.MisreadsUnions {
			w.sql.WriteString(" LIMIT 18446744073709551615")
		}
	}
}

// arms returns the arms that give a part's rows, to be shipped or not.
func (g *gathering) arms(t *part, shipping bool, limit int64) union {
	lock := g.lock(t)
	if t.whole != nil {
		return union{locks: lock != "", arm: func(w *writer, _ bool) {
			t.whole.arm(w, t.lists)
			w.sql.WriteString(lock)
		}}
	}
	first := int64(NoLimit)
	if page, plain := pageOf(t.in, g.args); plain && t.need.leads {
		first = page.end()
	}
	u := union{locks: lock != "", pages: first != NoLimit}
	u.arm = func(w *writer, alone bool) {
		g.writeScan(w, t, shipping)
		if first != NoLimit {
			g.writeOrder(w, t.source)
			w.limit(first)
		} else if alone {
			w.limit(limit)
		}
		w.sql.WriteString(lock)
	}
	u.tail = func(w *writer, alone bool) {
		if !alone {
			w.limit(limit)
		}
	}
	return u
}

// writeScan selects what is needed of one shard, or of an unsharded table.
func (g *gathering) writeScan(w *writer, t *part, shipping bool) {
	d := g.top.Dialect
	w.sql.WriteString("SELECT ")
	if t.need.all && t.feeds == nil && !shipping && t.table.Shape.Uniform && len(t.shards) > 0 {
		w.sql.WriteString("*")
	} else {
		for i, c := range t.need.columns {
			if shipping {
				w.item(i, fill(d.Exactly(c.Type), d.Quote(c.Name)))
			} else {
				w.item(i, d.Quote(c.Name))
			}
		}
	}
	w.sql.WriteString(" FROM ")
	w.text(t.Span)
	separator := g.writeConditions(w, t.need, t.lists)
	// The server would otherwise read every row of the shard before it joins them.
	if e := g.narrowing(t); e != nil && w.database == 0 && !e.other.sharded() && e.other.Name() != t.Name() && !g.needs()[e.other].leads {
		w.around(separator, e.own, " IN (SELECT ")
		w.text(e.otherSpelling)
		w.sql.WriteString(" FROM ")
		w.text(e.other.Span)
		g.writeConditions(w, g.needs()[e.other], nil)
		w.sql.WriteString(")")
	}
}

// writeConditions returns the word that a further condition begins with.
func (g *gathering) writeConditions(w *writer, n *need, lists []list) string {
	separator := " WHERE "
	for _, e := range n.conditions {
		w.sql.WriteString(separator + "(")
		w.statement(w.shard, e.Span, lists)
		w.sql.WriteString(")")
		separator = " AND "
	}
	return separator
}

func (g *gathering) writeOrder(w *writer, s *source) {
	for i, t := range s.in.Order {
		if i == 0 {
			w.sql.WriteString(" ORDER BY ")
		}
		w.item(i, g.text[s.Label.Start:s.Label.End]+"."+g.top.Dialect.Quote(g.sortedColumn(s, t).Name))
		w.direction(t)
	}
}
