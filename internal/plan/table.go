package plan

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/router"
)

// Topology is everything that planning reads. It is immutable.
type Topology struct {
	Dialect *dialect.Dialect
	// Schemas holds each database's own schema name, or "" when it is unknown.
	Schemas []string
	// Tables is keyed by Syntax.Name of the logical name.
	Tables map[string]*Table
	// Others holds the columns of those other tables that have been looked for,
	// and nil for one that was not found.
	Others map[string]*catalog.Table
	// RowLimit is the most rows that one statement brings from database to database.
	RowLimit int64
	// RefusesAll is set when a statement must have a condition that prunes.
	RefusesAll bool
	// Mock asks for one statement per shard and none that GORM would not send.
	Mock bool
}

// DefaultRowLimit is the RowLimit of a program that sets none.
const DefaultRowLimit = 100_000

// Spec is what a program declares about a sharded table.
type Spec struct {
	Rule *router.Rule
	// IDColumn and KeyColumn come from a model. Without one they are empty, and
	// the primary key and the rule's column are used.
	IDColumn, KeyColumn string
	// NoIDs is set when the program supplies every ID itself.
	NoIDs bool
	// TextIDs is set when the generated IDs are strings.
	TextIDs bool
}

// Role is how a table is kept.
type Role uint8

// The roles.
const (
	Sharded Role = iota
	// Broadcast is a table of database 0 with a copy in every other.
	Broadcast
	// Unruled is a table that others shard or broadcast, and this program does not.
	Unruled
)

// Table is a table that is not simply in database 0. It is immutable. Only a
// Sharded one has a Spec and, once its shards have been seen, a Shape.
type Table struct {
	Spec
	Role  Role
	Shape *Shape

	name    string
	dialect *dialect.Dialect
	traits  router.Traits
	// locations are in shard order. A time rule's begin with its template in
	// database 0, which is shard 0 and always empty.
	locations []router.Location
	quoted    []string
	// shardOf gives the shard of each physical name. Only an observer needs it.
	shardOf func() map[string]int
}

// NewTable returns a sharded table of which no shape and no period is known yet.
func NewTable(spec Spec, d *dialect.Dialect) *Table {
	t := &Table{Spec: spec, name: spec.Rule.Table(), dialect: d, traits: spec.Rule.Traits()}
	if spec.Rule.Periodic() {
		return t.WithPeriods(nil)
	}
	return t.at(spec.Rule.Locations())
}

// NewBroadcast returns a table that is kept in each of the databases.
func NewBroadcast(name string, databases int, d *dialect.Dialect) *Table {
	copies := make([]router.Location, databases)
	for database := range copies {
		copies[database] = router.Location{Database: database, Table: name}
	}
	return (&Table{Role: Broadcast, name: name, dialect: d}).at(copies)
}

// NewUnruled returns a table on which every statement is refused.
func NewUnruled(name string) *Table { return &Table{Role: Unruled, name: name} }

func (t Table) at(locations []router.Location) *Table {
	t.locations, t.quoted = locations, make([]string, len(locations))
	for i, at := range locations {
		t.quoted[i] = t.dialect.Quote(at.Table)
	}
	t.shardOf = sync.OnceValue(func() map[string]int {
		shards := make(map[string]int, len(locations))
		for _, at := range locations {
			shards[at.Table] = at.Shard
		}
		return shards
	})
	return &t
}

// WithPeriods returns a time rule's table with exactly these periods.
func (t *Table) WithPeriods(periods []router.Location) *Table {
	locations := append([]router.Location{t.Rule.At(0)}, periods...)
	slices.SortFunc(locations, func(a, b router.Location) int { return cmp.Compare(a.Shard, b.Shard) })
	return t.at(locations)
}

// WithShape returns the table with this shape, or with nil as missing.
func (t Table) WithShape(shape *Shape) *Table {
	t.Shape = shape
	return &t
}

// Name returns the logical name.
func (t *Table) Name() string { return t.name }

// Traits returns those of the rule.
func (t *Table) Traits() router.Traits { return t.traits }

// Periodic reports whether the table has a time rule.
func (t *Table) Periodic() bool { return t.Rule != nil && t.Rule.Periodic() }

// Shards returns the physical tables that hold rows. The caller must not change it.
func (t *Table) Shards() []router.Location {
	if t.Periodic() {
		return t.locations[1:]
	}
	return t.locations
}

// ShardsIn returns, in order, the shards that a physical statement names.
func (t *Table) ShardsIn(sql string) (shards []int) {
	if t == nil || t.Role != Sharded {
		return nil
	}
	for piece := range strings.SplitSeq(sql, t.quoted[0][:1]) {
		if shard, ok := t.shardOf()[piece]; ok {
			shards = append(shards, shard)
		}
	}
	slices.Sort(shards)
	return slices.Compact(shards)
}

// Templates returns the empty table, in each database, that a time rule's
// periods are copied from.
func (t *Table) Templates(databases int) (templates []router.Location) {
	for database := 0; database < databases && t.Periodic(); database++ {
		templates = append(templates, router.Location{Database: database, Table: t.locations[0].Table})
	}
	return templates
}

// index returns a shard's position in locations, or -1.
func (t *Table) index(shard int) int {
	if shard >= 0 && shard < len(t.locations) && t.locations[shard].Shard == shard {
		return shard
	}
	if i, found := slices.BinarySearchFunc(t.locations, shard, byShard); found {
		return i
	}
	return -1
}

func byShard(at router.Location, shard int) int { return cmp.Compare(at.Shard, shard) }

type location = router.Location

func (t *Table) database(shard int) int { return t.locations[t.index(shard)].Database }

func (t *Table) has(shard int) bool { return t.index(shard) >= 0 }

// Ruled fails for an Unruled table.
func (t *Table) Ruled() error {
	if t == nil || t.Role != Unruled {
		return nil
	}
	return fault.New(fault.ErrTopology, t.name, "give this program the same Shard or Broadcast option as the others",
		"it is recorded as sharded or broadcast, and this program has no rule for it")
}
