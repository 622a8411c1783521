package router

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// ErrRule reports a rule that is not valid.
var ErrRule = errors.New("router: invalid rule")

// Rule says how one logical table is spread. It is immutable.
type Rule struct {
	table    string
	strategy Strategy
	// builtin is the strategy, with the rule's layout, or zero for a program's own.
	builtin   builtin
	locations []Location

	databases, generation      int
	layout                     idgen.Layout
	perShard                   []string
	keyInID, padded, exactKeys bool
	names                      func(int) string
	placement                  func(int) int
	past, future               time.Duration
}

// Location is the place of one shard.
type Location struct {
	Shard    int
	Database int
	Table    string
}

// NewRule checks and returns the rule for a table.
func NewRule(table string, strategy Strategy, options ...Option) (*Rule, error) {
	const day = 24 * time.Hour
	r := &Rule{table: table, strategy: strategy, databases: 1, layout: idgen.DefaultLayout(), past: 366 * day, future: 62 * day}
	for _, option := range options {
		if option != nil {
			option(r)
		}
	}
	if s, ok := strategy.(*builtin); ok {
		r.builtin, r.strategy = *s, &r.builtin
	}
	r.builtin.layout = r.layout
	if err := r.build(); err != nil {
		return nil, fmt.Errorf("%w for table %q: %w", ErrRule, table, err)
	}
	return r, nil
}

// Table returns the logical table's name.
func (r *Rule) Table() string { return r.table }

// Column returns the key column, or "" when the rule reads the ID.
func (r *Rule) Column() string { return r.strategy.Column() }

// Shards returns the number of shards.
func (r *Rule) Shards() int { return len(r.locations) }

// Locations returns the place of every shard, in shard order.
func (r *Rule) Locations() []Location { return slices.Clone(r.locations) }

// String returns the strategy and its parameters.
func (r *Rule) String() string { return r.strategy.String() }

// Locate returns the place of the rows with this value in the rule's column.
func (r *Rule) Locate(value any) (Location, error) {
	shard, err := r.Shard(value)
	if err != nil {
		return Location{}, err
	}
	return r.At(shard), nil
}

// At returns the place of a shard. For a time rule it is where the period
// would be created now; shard 0 is the empty table that periods are copied from.
func (r *Rule) At(shard int) Location {
	if shard >= 0 && shard < len(r.locations) {
		return r.locations[shard]
	}
	at := Location{Shard: shard, Table: r.table + r.Suffix(shard)}
	if r.names != nil && r.generation == 0 {
		at.Table = r.names(shard)
	}
	switch {
	case r.Periodic() && shard == 0:
	case r.placement != nil:
		at.Database = r.placement(shard)
	case r.Periodic():
		_, count := r.builtin.date(shard)
		at.Database = (count%r.databases + r.databases) % r.databases
	default:
		at.Database = shard % r.databases
	}
	return at
}

// Suffix returns what follows the logical name in a shard's default name.
func (r *Rule) Suffix(shard int) string {
	width, generation := 1, ""
	switch {
	case r.builtin.function == months:
		width = 6
	case r.builtin.function == days:
		width = 8
	case r.padded && r.generation == 0:
		width = len(strconv.Itoa(r.strategy.Shards()))
	}
	if r.generation > 0 {
		generation = "_g" + strconv.Itoa(r.generation)
	}
	return fmt.Sprintf("%s_%0*d", generation, width, shard)
}

// Shard returns the shard of the rows with this value in the rule's column.
func (r *Rule) Shard(value any) (int, error) {
	k, err := KeyOf(value)
	if err != nil {
		return 0, err
	}
	return r.ShardOf(k)
}

// ShardOf is Shard for a value that is already normalised.
func (r *Rule) ShardOf(k Key) (int, error) {
	if r.builtin.function != usersOwn {
		return r.builtin.Shard(k)
	}
	shard, err := r.strategy.Shard(k)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrKey, err)
	}
	if shard < 0 || shard >= len(r.locations) {
		return 0, fmt.Errorf("%w: %s gave shard %d of %d", ErrKey, r, shard, len(r.locations))
	}
	return shard, nil
}

// Traits is what a planner must know of a rule besides its shards.
type Traits struct {
	// Integer and Time say which kind of column the rule needs, if any.
	Integer, Time bool
	// Ordered is set when a larger value never has a smaller shard.
	Ordered bool
	// Folds is set when strings that a collation calls equal share a shard.
	Folds bool
	// TailBits is the number of an ID's low bits that equal those of its key's
	// Hash under KeyInID, and otherwise 0. The ID mod Shards is then the shard.
	TailBits int
	// Layout is set when the rule reads an ID's timestamp.
	Layout *idgen.Layout
	// Padded and Placed report the options PaddedNames and Placement.
	Padded, Placed bool
	// Generation reports the option of that name.
	Generation int
}

// Traits returns the rule's traits.
func (r *Rule) Traits() Traits {
	f := r.builtin.function
	t := Traits{
		Time:    r.Periodic() && r.builtin.byKey,
		Ordered: f == ranges || r.Periodic(),
		Folds:   f == hashOfValue || r.exactKeys,
		Padded:  r.padded && r.generation == 0, Placed: r.placement != nil, Generation: r.generation,
	}
	t.Integer = f != usersOwn && f != hashOfValue && f != keyModulo && !t.Time
	if r.keyInID {
		t.TailBits = r.layout.TailBits
	}
	if t.Integer && f != valueModulo && f != ranges {
		t.Layout = new(r.layout)
	}
	return t
}

// Colocated reports whether rows that have equal values in the two rules'
// columns share a shard and a database.
func (r *Rule) Colocated(other *Rule) bool {
	a, b := &r.builtin, &other.builtin
	same := a.function == b.function && slices.Equal(a.bounds, b.bounds) &&
		(a.function != usersOwn || r.String() == other.String()) &&
		(r.Traits().Layout == nil || r.layout == other.layout)
	return r.placedAs(other) && (same || r.modulo() && other.modulo())
}

// ColocatedWithID is Colocated for a column that holds the IDs of a KeyInID parent.
func (r *Rule) ColocatedWithID(parent *Rule) bool {
	return parent.keyInID && r.modulo() && r.placedAs(parent)
}

func (r *Rule) modulo() bool {
	return r.builtin.function == valueModulo || r.builtin.function == keyModulo
}

func (r *Rule) placedAs(other *Rule) bool {
	return !r.Periodic() && slices.EqualFunc(r.locations, other.locations, func(a, b Location) bool { return a.Database == b.Database })
}

// IsUniquePerShard reports whether UniquePerShard was given this column or index.
func (r *Rule) IsUniquePerShard(name string) bool {
	return slices.ContainsFunc(r.perShard, func(s string) bool { return strings.EqualFold(s, name) })
}

// With returns the rule with further options.
func (r *Rule) With(options ...Option) (*Rule, error) {
	inherit := func(next *Rule) {
		*next = *r
		next.locations, next.perShard = nil, slices.Clone(r.perShard)
	}
	return NewRule(r.table, r.strategy, append([]Option{inherit}, options...)...)
}
