package router

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/idgen"
)

// MaxShards is the most shards that one table may have.
const MaxShards = 16384

// maxName is PostgreSQL's limit on an identifier, the tightest of all.
const maxName = 63

// ErrRule reports a rule that is not valid.
var ErrRule = errors.New("router: invalid rule")

// Rule says how one logical table is spread. It is immutable.
type Rule struct {
	table     string
	strategy  Strategy
	databases int
	layout    idgen.Layout
	perShard  []string
	locations []Location
}

// Location is the place of one shard.
type Location struct {
	Shard    int
	Database int
	Table    string
}

// Option adjusts a rule.
type Option func(*Rule)

// Databases spreads the shards over n databases. The default is one. The GORM
// plugin sets it itself.
func Databases(n int) Option { return func(r *Rule) { r.databases = n } }

// IDLayout names the layout whose timestamp bits ByTimestamp and
// ByTimestampMod read. The GORM plugin takes it from its generator.
func IDLayout(layout idgen.Layout) Option { return func(r *Rule) { r.layout = layout } }

// UniquePerShard accepts unique indexes that lack the shard key, and so hold
// within each shard only. Name the index or one of its columns.
func UniquePerShard(names ...string) Option {
	return func(r *Rule) { r.perShard = append(r.perShard, names...) }
}

// NewRule checks and returns the rule for a table.
func NewRule(table string, strategy Strategy, options ...Option) (*Rule, error) {
	r := &Rule{table: table, strategy: strategy, databases: 1, layout: idgen.DefaultLayout()}
	for _, option := range options {
		if option != nil {
			option(r)
		}
	}
	if err := r.check(); err != nil {
		return nil, fmt.Errorf("%w for table %q: %w", ErrRule, table, err)
	}
	r.locations = make([]Location, strategy.shards)
	for s := range r.locations {
		r.locations[s] = Location{Shard: s, Database: s % r.databases, Table: r.shardName(s)}
	}
	return r, nil
}

func (r *Rule) shardName(shard int) string { return r.table + "_" + strconv.Itoa(shard) }

func (r *Rule) check() error {
	switch s := r.strategy; {
	case r.table == "":
		return errors.New("the name is empty")
	case strings.ContainsAny(r.table, ".`\"'[]?\x00"):
		return errors.New("the name must not hold a quote, a question mark or a dot; choose the schema in the connection settings")
	case s.function == 0:
		return errors.New("it has no strategy")
	case s.shards < 1 || s.shards > MaxShards:
		return fmt.Errorf("%s: the shard count must be from 1 to %d", s, MaxShards)
	case s.byKey && s.column == "":
		return errors.New("ByKey needs a column")
	case r.databases < 1:
		return fmt.Errorf("%d databases: there must be at least one", r.databases)
	case len(r.shardName(s.shards-1)) > maxName:
		return fmt.Errorf("the name %s is longer than %d bytes", r.shardName(s.shards-1), maxName)
	}
	return r.layout.Validate()
}

// Table returns the logical table's name.
func (r *Rule) Table() string { return r.table }

// Column returns the key column, or "" when the rule reads the ID.
func (r *Rule) Column() string { return r.strategy.column }

// Shards returns the number of shards.
func (r *Rule) Shards() int { return len(r.locations) }

// Locations returns the place of every shard, in shard order.
func (r *Rule) Locations() []Location { return slices.Clone(r.locations) }

// String returns the table and its strategy.
func (r *Rule) String() string { return r.table + " " + r.strategy.String() }

// Locate returns the place of the rows with this ID or key.
func (r *Rule) Locate(value any) (Location, error) {
	shard, err := r.Shard(value)
	if err != nil {
		return Location{}, err
	}
	return r.locations[shard], nil
}

// Shard returns the shard of the rows with this ID or key.
func (r *Rule) Shard(value any) (int, error) {
	k, err := KeyOf(value)
	if err != nil {
		return 0, err
	}
	return r.ShardOf(k)
}

// ShardOf is Shard for a value that is already normalised.
func (r *Rule) ShardOf(k Key) (int, error) { return r.strategy.shard(k, &r.layout) }

// NeedsInteger reports whether the rule reads the bits of an integer.
func (r *Rule) NeedsInteger() bool { return r.strategy.function != hashOfValue }

// Colocated reports whether both rules send every value to the same shard of
// the same database.
func (r *Rule) Colocated(other *Rule) bool {
	return r.strategy.function == other.strategy.function && r.Shards() == other.Shards() &&
		r.databases == other.databases && r.layout == other.layout
}

// IsUniquePerShard reports whether UniquePerShard was given this column or index.
func (r *Rule) IsUniquePerShard(name string) bool {
	return slices.ContainsFunc(r.perShard, func(s string) bool { return strings.EqualFold(s, name) })
}
