package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

func (m *move) findSource(ctx context.Context, imports bool) error {
	records, err := m.stores[0].Tables(ctx)
	if err != nil {
		return err
	}
	m.From = records[m.dialect.Syntax.Name(m.name)]
	switch inUse, err := m.From.InUse(ctx, m.stores); {
	case err != nil:
		return err
	case inUse && m.From.Broadcasts():
		return fault.New(fault.ErrUnsupported, m.name, "", "it is a broadcast table")
	case inUse:
	case imports:
		m.From = topology.Record{Tables: []string{m.name}, Databases: []int{0}}
	default:
		return fault.New(fault.ErrConfig, m.name, "check its name, or import it", "it is not recorded as sharded")
	}
	return nil
}

// list reads which tables the move empties and fills. One that is on both sides stays as it is.
func (m *move) list(ctx context.Context) (err error) {
	if m.sources, err = m.stores[0].Locations(ctx, m.From, len(m.stores)); err != nil {
		return err
	}
	if m.targets, err = m.stores[0].Locations(ctx, m.To, len(m.stores)); err != nil {
		return err
	}
	sides := map[router.Location]int{}
	for _, at := range slices.Concat(m.sources, m.targets) {
		sides[at]++
	}
	stays := func(at router.Location) bool { return sides[at] > 1 }
	m.sources, m.targets = slices.DeleteFunc(m.sources, stays), slices.DeleteFunc(m.targets, stays)
	return nil
}

// isTemplate reports whether a source is a time rule's template, which has no rows and is in every database.
func (m *move) isTemplate(source router.Location) bool { return m.From.Periodic && source.Shard == 0 }

// existing returns those of the tables that exist, as a set.
func (m *move) existing(ctx context.Context, tables []router.Location) (map[router.Location]*catalog.Table, error) {
	found, err := topology.Read(ctx, m.stores, tables)
	set := map[router.Location]*catalog.Table{}
	for _, table := range found {
		set[table.Location] = table.Info
	}
	return set, err
}

// describe lists the move's tables, and reads and checks its sources.
func (m *move) describe(ctx context.Context) (info *catalog.Table, err error) {
	if err := m.list(ctx); err != nil {
		return nil, err
	}
	found, err := m.existing(ctx, m.sources)
	if err != nil {
		return nil, err
	}
	// A database that has been added has no template until it is migrated.
	m.sources = slices.DeleteFunc(m.sources, func(at router.Location) bool {
		return m.isTemplate(at) && at.Database > 0 && found[at] == nil
	})
	if len(found) < len(m.sources) {
		return nil, fault.New(fault.ErrNotMigrated, m.name, "", "%d of its %d tables exist", len(found), len(m.sources))
	}
	first := m.sources[0]
	info = found[first]
	for _, other := range m.sources {
		missing := slices.ContainsFunc(info.Columns, func(c catalog.Column) bool {
			own := found[other].Column(c.Name)
			return own == nil || own.Type != c.Type
		})
		if missing || len(found[other].Columns) != len(info.Columns) {
			return nil, fault.New(fault.ErrNotMigrated, m.name, "run AutoMigrate", "%s and %s have different columns", first.Table, other.Table)
		}
		if err := m.checkDependents(ctx, other); err != nil {
			return nil, err
		}
	}
	if m.From.Strategy != "" {
		if m.from, err = m.recorded(m.name, m.From, info, len(m.databases)); err != nil {
			return nil, err
		}
		m.name = m.from.Name()
		for i, u := range info.Uniques {
			info.Uniques[i].Name = m.from.LogicalName(u.Name, first)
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
	err := catalog.Each(ctx, m.databases[at.Database].Pool, m.dialect.Bind(query), args, []any{&dependent}, func() { all = append(all, dependent) })
	if all != nil {
		return fault.New(fault.ErrUnsupported, m.name, "drop that first; AutoMigrate puts back the foreign keys that can hold across shards",
			"%s has what the new tables would lack: %s", at.Table, strings.Join(all, ", "))
	}
	return failedAt(at, err)
}
