package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// Target is the rule that a table is to have. Programs must then give Shard the same.
type Target struct {
	// Strategy may be nil in a reshard, to keep the recorded one.
	Strategy router.Strategy
	// Options are the rule's. While the key stays the same, a reshard keeps
	// KeyInID and what UniquePerShard has accepted.
	Options []router.Option
	// Databases lists those that take shards, in turn. The default is all.
	Databases []int
	// Shards, if set, are the only shards or periods to be placed anew. The rule must then stay the same.
	Shards []int
	// Layout is that of the IDs, if not the recorded one.
	Layout *idgen.Layout
}

// aim works out the new table, and checks that its rule suits the columns.
func (m *move) aim(ctx context.Context, target Target, info *catalog.Table) error {
	rule, err := m.rule(ctx, target, info)
	if err == nil {
		rule, err = m.placed(rule, target, info)
	}
	if errors.Is(err, router.ErrRule) {
		return fault.New(fault.ErrConfig, "", "", "%w", err)
	} else if err != nil {
		return err
	}
	m.to = m.table(rule, info)
	shape, err := m.to.ShapeOf(info)
	switch {
	case err != nil:
		return err
	case shape.ID != nil && shape.ID.Narrow() && shape.ID.Generated:
		return plan.NarrowKey(m.name, shape.ID)
	case shape.Key.Kind == catalog.Time && m.dialect.Moving.Zoneless && m.Zone == nil:
		return fault.New(fault.ErrConfig, m.name, "", "%w", errNoZone)
	}
	m.to, m.width = m.to.WithShape(shape), len(info.Columns)
	all := make([]*catalog.Column, len(info.Columns))
	for i := range all {
		all[i] = &info.Columns[i]
	}
	if m.columns, err = newColumns(m.dialect, m.name, info, all...); err == nil {
		m.place = m.placer(m.to, m.columns)
	}
	return err
}

// rule returns the target's rule, with what it keeps of the source's.
func (m *move) rule(ctx context.Context, target Target, info *catalog.Table) (*router.Rule, error) {
	layout, err := m.Layout(ctx)
	if err != nil {
		return nil, err
	}
	layout = *cmp.Or(target.Layout, &layout)
	strategy, options := target.Strategy, []router.Option{router.Databases(len(m.databases))}
	if m.from != nil {
		if strategy == nil {
			if strategy, err = router.ParseStrategy(m.From.Strategy, m.From.Column); err != nil {
				return nil, fault.New(fault.ErrConfig, m.name, "pass it to package admin", "%w", topology.ErrOwnStrategy)
			}
		}
		traits := m.from.Traits()
		options = append(options, router.Generation(traits.Generation+1))
		if traits.Layout != nil && target.Layout == nil {
			layout = *traits.Layout
		}
		sameKey := strings.EqualFold(strategy.Column(), m.From.Column)
		if sameKey {
			options = append(options, acceptUniques(info))
		}
		if sameKey && traits.TailBits > 0 && strings.HasPrefix(strategy.String(), "ByKey(") {
			layout.TailBits, options = traits.TailBits, append(options, router.KeyInID())
		}
	}
	if in := target.Databases; len(in) > 0 {
		if slices.Min(in) < 0 || slices.Max(in) >= len(m.databases) {
			return nil, fault.New(fault.ErrConfig, m.name, "give the address of each", "it is to be in the databases %v, and the last is database %d", in, len(m.databases)-1)
		}
		options = append(options, router.Placement(func(shard int) int { return in[shard%len(in)] }))
	}
	return router.NewRule(m.name, strategy, slices.Concat(options, []router.Option{router.IDLayout(layout)}, target.Options)...)
}

// placed returns the rule with the shards that stay where they are. If only
// the placement changes, shards keep their names, so those that stay need no copy.
// Periods do not: programs follow their records, and would write to a copy too early.
func (m *move) placed(rule *router.Rule, target Target, info *catalog.Table) (*router.Rule, error) {
	if m.from == nil || !topology.RecordOf(m.table(rule, info)).SameRule(m.From) {
		if len(target.Shards) > 0 {
			return nil, fault.New(fault.ErrConfig, m.name, "change the rule in a move of its own", "single shards can move only under the recorded rule")
		}
		return rule, nil
	}
	databases := map[int]int{}
	for _, at := range slices.Concat(m.From.Locations(), m.sources) {
		if len(target.Shards) > 0 && !m.isTemplate(at) {
			databases[at.Shard] = at.Database
		}
	}
	for i, shard := range target.Shards {
		if _, ok := databases[shard]; !ok || len(target.Databases) == 0 {
			return nil, fault.New(fault.ErrConfig, m.name, "", "to move shard %d, it must have one, and a database must be named", shard)
		}
		databases[shard] = target.Databases[i%len(target.Databases)]
	}
	placement := router.Placement(func(shard int) int {
		if database, ok := databases[shard]; ok {
			return database
		}
		return rule.At(shard).Database
	})
	if rule.Periodic() {
		return rule.With(placement)
	}
	return m.from.Rule.With(placement, acceptUniques(info))
}

// arrived reports whether every row is already where the target, whose record is to, would put it.
func (m *move) arrived(to topology.Record) bool {
	return m.from != nil && to.SameRule(m.From) && !slices.ContainsFunc(m.sources, func(at router.Location) bool {
		return !m.isTemplate(at) && m.to.Rule.At(at.Shard).Database != at.Database
	})
}

// checkNames refuses a move that needs a name that is taken or too long.
func (m *move) checkNames(ctx context.Context, targets, sources []router.Location) error {
	needed := slices.Concat(targets, topology.Staged(targets), topology.Retired(sources))
	if m.From.Strategy != "" && m.To.Generation == m.From.Generation { // what a shard left here before still has its indexes' names
		needed = append(needed, topology.Retired(targets)...)
	}
	for _, at := range needed {
		if len(at.Table) > dialect.MaxName {
			return fault.New(fault.ErrConfig, m.name, "", "the move needs the name %s, which is longer than %d bytes", at.Table, dialect.MaxName)
		}
	}
	taken, err := topology.Read(ctx, m.stores, needed)
	if len(taken) > 0 {
		return fault.New(fault.ErrConfig, m.name, "rename or drop that table", "the move needs the name %s, which database %d has", taken[0].Table, taken[0].Database)
	}
	return err
}
