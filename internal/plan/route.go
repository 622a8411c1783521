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
	Strands bool
}

// Route is what one call must run.
type Route struct {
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
	Unknown bool
	Periods []int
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
}

// Direct is Route for the usual call: one value of the key, one shard, and
// nothing to check. It reports false for any other.
func (p *Plan) Direct(args []any, hints Hints, step *Step) bool {
	if p.direct == nil || len(args) != p.arity || p.Verb == sqlscan.Insert && !hints.AllFresh {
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
	case p.newKey != nil || p.newID != nil:
		return nil
	case p.Verb != sqlscan.Insert:
		return p.filter.only()
	case len(st.Rows) > 1 || p.keyAt < 0 || st.Upsert || p.top.Dialect.Lenient || traits.Time || traits.TailBits > 0:
		return nil
	}
	return &filter{op: sqlscan.In, rows: st.Rows, at: p.keyAt}
}

// Route picks the shards for one call. The plan must have a Table.
func (p *Plan) Route(args []any, hints Hints) (Route, error) {
	if len(args) != p.arity {
		return Route{}, p.unsupported("", "it has %d placeholders and %d arguments", p.arity, len(args))
	}
	if p.Table.traits.Time {
		args = p.settleTimes(args)
	}
	if p.Verb == sqlscan.Insert {
		return p.routeInsert(args, hints)
	}
	dest, err := p.destination(args)
	if err != nil {
		return Route{}, err
	}
	var lists []list
	set := p.prune(p.filter, args, &lists)
	if missing, incomplete := p.Table.missing(set); incomplete && !hints.Current {
		return Route{Unknown: true, Periods: missing}, nil
	}
	shards := p.Table.within(set)
	switch {
	case len(shards) == 0:
		// No row matches, and any one table gives the right empty answer.
		r := p.single(0, args)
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
	// Visiting databases in one order keeps concurrent statements from deadlocking.
	if !p.top.Mock {
		slices.SortStableFunc(shards, func(a, b int) int { return cmp.Compare(p.database(a), p.database(b)) })
	}
	if p.Verb == sqlscan.Select {
		return p.routeRead(shards, lists, args)
	}
	return p.routeChange(shards, dest, lists, args)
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

func (p *Plan) database(shard int) int { return p.Table.locations[p.Table.index(shard)].Database }

func (p *Plan) single(shard int, args []any) Route {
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
func (p *Plan) routeChange(shards []int, dest int, lists []list, args []any) (Route, error) {
	r := Route{Limit: NoLimit}
	switch _, pinned := p.pinned(args); {
	case pinned && dest == anyShard:
		r.Limit, r.Locate = 1, p.locator(args)
	case pinned:
		r.Limit = 1
	case p.st.Ordered || p.st.Limited:
		return Route{}, p.needsOneShard("ORDER BY or LIMIT")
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

func (p *Plan) needsOneShard(what string) error {
	return fault.New(fault.ErrUnsupported, p.Table.Name(), "limit it to one shard with "+p.key+" = ?",
		"it spans shards and has %s", what)
}
