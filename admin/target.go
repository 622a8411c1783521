package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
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
	// Layout is that of the IDs, if not the recorded one.
	Layout *idgen.Layout
}

// describe reads the source of a move.
func (m *move) describe(ctx context.Context) (info *catalog.Table, err error) {
	found, err := topology.Read(ctx, m.stores, m.From.Locations())
	if err != nil {
		return nil, err
	}
	if len(found) < len(m.From.Tables) {
		return nil, fault.New(fault.ErrNotMigrated, m.name, "", "%d of its %d tables exist", len(found), len(m.From.Tables))
	}
	info = found[0].Info
	for _, other := range found {
		missing := slices.ContainsFunc(info.Columns, func(c catalog.Column) bool {
			own := other.Info.Column(c.Name)
			return own == nil || own.Type != c.Type
		})
		if missing || len(other.Info.Columns) != len(info.Columns) {
			return nil, fault.New(fault.ErrNotMigrated, m.name, "run AutoMigrate", "%s and %s have different columns", found[0].Table, other.Table)
		}
		if err := m.checkDependents(ctx, other.Location); err != nil {
			return nil, err
		}
	}
	if m.From.Strategy != "" {
		if m.from, err = m.recorded(m.name, m.From, found, len(m.pools)); err != nil {
			return nil, err
		}
		m.name = m.from.Name()
		for i, u := range info.Uniques {
			info.Uniques[i].Name = m.from.LogicalName(u.Name, found[0].Location)
		}
	}
	m.source, err = m.blueprint(ctx, m.from, m.From.Locations()[0])
	return info, err
}

func (m *move) checkDependents(ctx context.Context, at router.Location) error {
	query := m.dialect.Moving.Dependents
	args := slices.Repeat([]any{at.Table}, strings.Count(query, "?"))
	var dependent string
	var all []string
	err := catalog.Each(ctx, m.pools[at.Database], m.dialect.Bind(query), args, []any{&dependent}, func() { all = append(all, dependent) })
	if all != nil {
		return fault.New(fault.ErrUnsupported, m.name, "drop that first; AutoMigrate puts back the foreign keys that can hold across shards",
			"%s has what the new tables would lack: %s", at.Table, strings.Join(all, ", "))
	}
	return failedAt(at, err)
}

// aim works out the new table, and checks that its rule suits the columns.
func (m *move) aim(ctx context.Context, target Target, info *catalog.Table) error {
	layout, err := m.Layout(ctx)
	if err != nil {
		return err
	}
	layout = *cmp.Or(target.Layout, &layout)
	strategy, options := target.Strategy, []router.Option{router.Databases(len(m.pools))}
	if m.from != nil {
		if strategy == nil {
			if strategy, err = router.ParseStrategy(m.From.Strategy, m.From.Column); err != nil {
				return fault.New(fault.ErrConfig, m.name, "pass it to package admin", "%w", topology.ErrOwnStrategy)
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
		options = append(options, router.Placement(func(shard int) int { return in[shard%len(in)] }))
	}
	rule, err := router.NewRule(m.name, strategy, slices.Concat(options, []router.Option{router.IDLayout(layout)}, target.Options)...)
	if err != nil {
		return fault.New(fault.ErrConfig, "", "", "%w", err)
	}
	if rule.Periodic() {
		return m.noPeriods()
	}
	m.to = m.table(rule, info)
	shape, err := m.to.ShapeOf(info)
	if err != nil {
		return err
	}
	if id := shape.ID; id != nil && id.Narrow() && id.Generated {
		return plan.NarrowKey(m.name, id)
	}
	m.to = m.to.WithShape(shape)

	all := make([]*catalog.Column, len(info.Columns))
	for i := range all {
		all[i] = &info.Columns[i]
	}
	if m.columns, err = newColumns(m.dialect, m.name, info, all...); err == nil {
		m.place = placer{m.to, m.columns.index(shape.Key), m.columns.index(shape.ID)}
	}
	return err
}

func (m *move) noPeriods() error {
	return fault.New(fault.ErrUnsupported, m.name, "copy the rows to a new table through the plugin", "rows cannot be moved into or out of a time rule")
}

// checkNames refuses a move that needs a name that is taken or too long.
func (m *move) checkNames(ctx context.Context) error {
	needed := slices.Concat(m.To.Locations(), topology.Staged(m.To).Locations(), topology.Retired(m.From).Locations())
	for _, at := range needed {
		if len(at.Table) > 63 {
			return fault.New(fault.ErrConfig, m.name, "", "the move needs the name %s, which is longer than 63 bytes", at.Table)
		}
	}
	taken, err := topology.Read(ctx, m.stores, needed)
	if len(taken) > 0 {
		return fault.New(fault.ErrConfig, m.name, "rename or drop that table", "the move needs the name %s, which database %d has", taken[0].Table, taken[0].Database)
	}
	return err
}
