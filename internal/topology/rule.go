package topology

import (
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/router"
)

// ErrOwnStrategy is what a rule made from a record says of a key, if its strategy is a program's own.
var ErrOwnStrategy = errors.New("only the program knows this strategy")

// ownStrategy stands in for a strategy of which the record has only the name.
type ownStrategy struct{ record Record }

func (s ownStrategy) String() string                { return s.record.Strategy }
func (s ownStrategy) Column() string                { return s.record.Column }
func (s ownStrategy) Shards() int                   { return len(s.record.Tables) }
func (s ownStrategy) Shard(router.Key) (int, error) { return 0, ErrOwnStrategy }

// Broadcasts reports whether the record is that of a broadcast table.
func (r Record) Broadcasts() bool { return r.Strategy == broadcast }

// Locations returns the recorded tables.
func (r Record) Locations() (locations []router.Location) {
	for shard, table := range r.Tables {
		locations = append(locations, router.Location{Shard: shard, Database: r.Databases[shard], Table: table})
	}
	return locations
}

// Same reports whether two records put every row in the same table.
func (r Record) Same(other Record) bool { return r.difference(other) == "" }

// SameRule is Same, whatever the tables are called and wherever they are.
func (r Record) SameRule(other Record) bool {
	if len(r.Tables) == len(other.Tables) {
		r.Tables, r.Databases = other.Tables, other.Databases
	}
	return r.Same(other)
}

// Rule returns a rule that routes as the recorded one does.
func (r Record) Rule(table string, databases int) (*router.Rule, error) {
	strategy, err := router.ParseStrategy(r.Strategy, r.Column)
	if err != nil {
		strategy = ownStrategy{r}
	}
	layout, shift := idgen.DefaultLayout(), 0
	if _, err := fmt.Sscanf(r.Layout, layoutFormat, &layout.Epoch, &layout.TimestampBits, &shift); err == nil {
		layout.DatacenterBits, layout.WorkerBits = 0, min(max(shift-12, 1), 16)
		layout.SequenceBits = shift - layout.WorkerBits
	}
	if layout.TailBits = r.TailBits; r.TailBits > layout.SequenceBits {
		layout.DatacenterBits, layout.WorkerBits, layout.SequenceBits, layout.TimestampBits = 0, 1, r.TailBits, 38
	}
	options := []router.Option{router.IDLayout(layout), router.Databases(databases), router.Generation(r.Generation)}
	if r.TailBits > 0 {
		options = append(options, router.KeyInID())
	}
	if r.Periodic {
		return router.NewRule(table, strategy, options...)
	}
	if strategy.Shards() != len(r.Tables) {
		return nil, fault.New(fault.ErrTopology, table, "restore "+recordTable+" from a backup", "its record is damaged")
	}
	options = append(options, router.Placement(func(shard int) int { return r.Databases[shard] }))
	for _, naming := range []router.Option{nil, router.PaddedNames()} {
		if rule, err := router.NewRule(table, strategy, append(options, naming)...); err == nil && slices.Equal(rule.Locations(), r.Locations()) {
			return rule, nil
		}
	}
	return router.NewRule(table, strategy, append(options, router.Names(func(shard int) string { return r.Tables[shard] }))...)
}
