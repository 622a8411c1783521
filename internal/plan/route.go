package plan

import (
	"cmp"
	"slices"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

// Step is one physical statement.
type Step struct {
	Database int
	// Shard is the first shard that the statement names.
	Shard int
	SQL   string
	Args  []any
	// Rows are the positions, in the caller's VALUES list, of the rows it inserts.
	Rows []int
	// Strands is set when any row that it changes would be left in the wrong shard.
	Strands     bool
	Temporaries []Temporary
}

// Kind is a way to run a statement. The manual uses the same words.
type Kind uint8

// The kinds of Route.
const (
	// Single is one statement on one shard of each table.
	Single Kind = iota
	// Scatter runs on each shard, and gives their answers one after another.
	Scatter
	// Merge interleaves the shards' ordered answers.
	Merge
	// Aggregate has a server finish the shards' partial aggregates.
	Aggregate
	// Gather has a server run the statement over all the rows that it needs.
	Gather
	// Staged first runs a query, whose rows become part of the statement.
	Staged
)

func (k Kind) String() string {
	return [...]string{"single", "scatter", "merge", "aggregate", "gather", "staged"}[k]
}

// Route is what one call must run.
type Route struct {
	Kind Kind
	// Stage is set, with nothing else, for a Staged route.
	Stage *Stage
	// Feeds, if any, must be read and given to Finish, which returns the real route.
	Feeds   []Feed
	Expects []Expectation
	Finish  func([]Load) (Route, error)
	// MayKeepOwn is set when Hints.KeepOwn would make the feeds smaller.
	MayKeepOwn bool
	// Merging is set when the steps' rows are not simply given one after another.
	Merging *Merging

	// Only is the whole statement when Steps is nil.
	Only  Step
	Steps []Step
	// Empty is set when Only can match no row.
	Empty bool
	// Limit is the number of rows, read or changed, after which the remaining
	// steps are not needed, or NoLimit.
	Limit int64
	// Locate, when set, is an ID. Only the shard that holds it can match, so its
	// step should go first; with Confine, no other step may run.
	Locate  any
	Confine bool
	// Claims must hold in no other shard before an INSERT runs.
	Claims []Claim
	// Unknown is set, with no steps, when the statement may touch a period that
	// is not known to exist. Periods lists them unless there are too many.
	// Creates is set when it inserts into them.
	Unknown, Creates bool
	Periods          []int
}

// NoLimit is the Limit of a route that needs every step.
const NoLimit = -1

// Claim is an ID that a caller chose for a row bound for Shard.
type Claim struct {
	ID    any
	Key   router.Key
	Shard int
}

// Hints is what the caller knows besides the text and its arguments.
type Hints struct {
	// SomeFresh and AllFresh say that IDs come straight from the generator.
	SomeFresh, AllFresh bool
	// ConflictOnID says that an upsert is aimed at the primary key.
	ConflictOnID bool
	// Current says that a period which is not known does not exist.
	Current bool

	// On names a table of which the statement sees only Shard. Each names one on
	// each of whose shards it runs as it is. Both are as Syntax.Name gives them.
	On, Each string
	Shard    int
	// AllShards lifts Topology.RefusesAll.
	AllShards bool
	// Lanes is the number of statements that may read one database at once.
	Lanes int

	InTransaction, HasWritten bool
	// StaleCopies says that only database 0 has the broadcast tables' latest rows.
	StaleCopies bool
	// KeepOwn says that the finishing database is to read its own shards itself.
	KeepOwn bool
	// Narrowed counts the stages that led to this statement, and Settled allows no more.
	Narrowed int
	Settled  bool
}

func (h *Hints) pins(t *Table) bool { return h.On != "" && h.On == t.dialect.Syntax.Name(t.name) }

// Direct is Route for the usual call: one value of the key, one shard, and
// nothing to check. It reports false for any other.
func (p *Plan) Direct(args []any, hints Hints, step *Step) bool {
	if p.direct == nil || len(args) != p.arity || p.Verb == sqlscan.Insert && !hints.AllFresh || hints.On != "" {
		return false
	}
	shard := p.matchedShard(p.direct, 0, args)
	if !p.Table.has(shard) {
		return false
	}
	step.Database, step.Shard, step.SQL, step.Args = p.database(shard), shard, p.physical(shard), args
	return true
}

// directFilter returns the value that alone decides a call's route, or nil.
func (p *Plan) directFilter() *filter {
	traits, st := &p.Table.traits, p.st
	switch {
	case p.newKey != nil || p.newID != nil || !p.simple():
		return nil
	case p.Verb != sqlscan.Insert:
		return p.filter.only()
	case len(st.Rows) > 1 || p.keyAt < 0 || st.Upsert || p.top.Dialect.Lenient || traits.Time || traits.TailBits > 0:
		return nil
	}
	return &filter{op: sqlscan.In, table: p.Table, rows: st.Rows, at: p.keyAt}
}

// Route picks the shards for one call. The plan must have a Table.
func (p *Plan) Route(args []any, hints Hints) (Route, error) {
	if len(args) != p.arity {
		return Route{}, p.unsupported("", "it has %d placeholders and %d arguments", p.arity, len(args))
	}
	if p.main.sharded() && p.Table.traits.Time {
		args = p.settleTimes(args)
	}
	switch {
	case p.Verb == sqlscan.Insert && p.st.Query != nil && p.main.sharded():
		return p.insertSelect(args)
	case p.simple():
		return p.routeOwn(args, hints)
	case !p.local || hints.On != "" && !hints.pins(p.Table):
		return p.gather(args, hints)
	case p.needsFirst(hints):
		// Other tables are in database 0 alone.
		if shards, _ := p.choose(p.Table, p.shards(args, new([]list)), Hints{On: hints.On, Shard: hints.Shard, AllShards: true}); p.Verb == sqlscan.Insert && len(p.top.Schemas) > 1 ||
			p.Table.Periodic() && len(p.top.Schemas) > 1 || slices.ContainsFunc(shards, func(shard int) bool { return p.database(shard) != 0 }) {
			return p.gather(args, hints)
		}
	}
	return p.routeOwn(args, hints)
}

// needsFirst reports whether the statement names a table that only database 0 has.
func (p *Plan) needsFirst(hints Hints) bool {
	return slices.ContainsFunc(p.sources, func(s *source) bool { return s.stored && (s.table == nil || !s.sharded() && hints.StaleCopies) })
}

// shards returns where the main table's rows can count.
func (p *Plan) shards(args []any, lists *[]list) shardSet {
	set := p.reach(p.main, args, lists)
	for _, s := range p.sources {
		if p.local && s != p.main && s.sharded() && s.in == p.st.Top && !s.Left {
			set = set.intersect(p.reach(s, args, new([]list)))
		}
	}
	return set
}

// choose returns the shards of t in a set, in order of database. If none can
// match, it returns one all the same, since any table gives the right empty answer.
func (p *Plan) choose(t *Table, set shardSet, hints Hints) ([]int, error) {
	if hints.pins(t) {
		if !t.has(hints.Shard) {
			return nil, fault.New(fault.ErrConfig, t.Name(), "", "OnShard names shard %d, which it does not have", hints.Shard)
		}
		return []int{hints.Shard}, nil
	}
	shards := t.within(set)
	if p.top.RefusesAll && !hints.AllShards && hints.Each == "" && len(shards) > 1 && slices.Equal(set, everyShard()) {
		return nil, fault.New(fault.ErrAllShards, t.Name(), "add a condition on "+t.Shape.Key.Name+", or the clause AllShards", "nothing in it limits the shard key")
	}
	if len(shards) == 0 {
		return []int{t.locations[max(0, slices.IndexFunc(t.locations, func(at location) bool { return at.Database == 0 }))].Shard}, nil
	}
	// Visiting databases in one order keeps concurrent statements from deadlocking.
	if !p.top.Mock && len(p.top.Schemas) > 1 {
		slices.SortStableFunc(shards, func(a, b int) int { return cmp.Compare(t.database(a), t.database(b)) })
	}
	return shards, nil
}

// routeOwn routes the statement by its main table, as if it were local.
func (p *Plan) routeOwn(args []any, hints Hints) (Route, error) {
	if p.Verb == sqlscan.Insert {
		return p.routeInsert(args, hints)
	}
	dest, err := p.destination(args)
	if err != nil {
		return Route{}, err
	}
	var lists []list
	set := p.shards(args, &lists)
	if missing, incomplete := p.Table.missing(set); incomplete && !hints.Current {
		return Route{Unknown: true, Periods: missing}, nil
	}
	shards, err := p.choose(p.Table, set, hints)
	switch {
	case err != nil:
		return Route{}, err
	case len(shards) == 1 && !set.holds(shards[0]):
		r := p.single(shards[0], args)
		r.Empty = true
		return r, nil
	case dest != anyShard && !slices.Contains(shards, dest):
		return Route{}, p.Stranded()
	case len(shards) == 1:
		return p.single(shards[0], args), nil
	}

	if err := p.checkFanOut(len(shards), lists); err != nil {
		return Route{}, err
	}
	if hints.Each != "" && hints.Each != p.top.Dialect.Syntax.Name(p.Table.name) {
		hints.Each = ""
	}
	if p.Verb == sqlscan.Read {
		return p.routeRead(shards, lists, args, hints)
	}
	return p.routeChange(shards, dest, lists, args, hints)
}

// maxFanOutBytes bounds the text that one call repeats over its shards.
const maxFanOutBytes = 128 << 20

func (p *Plan) checkFanOut(shards int, lists []list) error {
	repeated := len(p.text)
	for _, l := range lists {
		repeated -= l.rows[len(l.rows)-1].End - l.rows[0].End
	}
	if repeated > maxFanOutBytes/shards {
		return fault.New(fault.ErrLimit, p.Table.Name(), "send it in parts",
			"%d bytes for each of %d shards are more than %d", repeated, shards, maxFanOutBytes)
	}
	return nil
}

// Stranded is the error for a statement that would move a row's key to another shard.
func (p *Plan) Stranded() error {
	return p.keyChange("the new value of %s belongs in another shard than the row", p.key)
}

func (p *Plan) database(shard int) int { return p.Table.database(shard) }

func (p *Plan) single(shard int, args []any) Route {
	if p.rewrite != nil {
		return Route{Only: p.step(shard, nil, args)}
	}
	return Route{Only: Step{Database: p.database(shard), Shard: shard, SQL: p.physical(shard), Args: args}}
}

// destination returns the shard of the key that the SET list assigns, or anyShard.
func (p *Plan) destination(args []any) (int, error) {
	if p.Table.traits.TailBits > 0 {
		return anyShard, p.checkNewTail(args)
	}
	if p.newID != nil {
		old, pinned := p.pinned(args)
		next, err := p.stored(p.newID, args, p.Table.Shape.ID)
		if !pinned || err != nil || next.String() != old.String() {
			return 0, p.keyChange("it changes the ID %s, which could then repeat in another shard", p.id)
		}
	}
	if p.newKey == nil {
		return anyShard, nil
	}
	shard, err := p.storedShard(p.newKey, args)
	if err != nil {
		return 0, p.keyChange("it assigns %s, and %w", p.key, err)
	}
	return shard, nil
}

// pinned returns the ID that the WHERE clause asks for. At most one row, in
// all shards together, can then match.
func (p *Plan) pinned(args []any) (router.Key, bool) {
	if p.pin == nil {
		return router.Key{}, false
	}
	k, err := compared(p.pin, args, p.Table.Shape.ID)
	return k, err == nil
}

// locator returns the pinned ID for Route.Locate.
func (p *Plan) locator(args []any) any {
	if p.top.Mock {
		return nil
	}
	id, _ := argument(p.pin, args)
	return id
}

// Holds returns a query that finds the row of a route with a Limit of 1, if it
// is in this shard, whether or not it passes the statement's other conditions.
func (p *Plan) Holds(shard int, args []any) (string, []any) {
	d := p.top.Dialect
	return "SELECT 1 FROM " + p.Table.quoted[p.Table.index(shard)] + " WHERE " + d.Quote(p.Table.Shape.ID.Name) + " = " +
		d.Placeholder(0) + d.CurrentRead, []any{p.locator(args)}
}

// routeChange spreads an UPDATE or DELETE.
func (p *Plan) routeChange(shards []int, dest int, lists []list, args []any, hints Hints) (Route, error) {
	r := Route{Kind: Scatter, Limit: NoLimit}
	switch _, pinned := p.pinned(args); {
	case pinned && dest == anyShard:
		r.Limit, r.Locate = 1, p.locator(args)
	case pinned:
		r.Limit = 1
	case !p.st.Top.Page.Empty() && hints.Each == "":
		return p.limitedChange(args)
	}
	for _, shard := range shards {
		step := p.step(shard, lists, args)
		step.Strands = dest != anyShard && shard != dest
		switch {
		case shard == dest && r.Limit == 1:
			r.Steps = slices.Insert(r.Steps, 0, step)
		case !step.Strands || !p.top.Mock:
			r.Steps = append(r.Steps, step)
		}
	}
	return r, nil
}
