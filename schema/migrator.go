package schema

import (
	"cmp"
	"slices"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// migrator applies each call on a sharded or broadcast table to all of its
// physical tables, and leaves the other calls to database 0's own migrator.
// This file has the calls on whole tables.
type migrator struct {
	gorm.Migrator
	// db has the unwrapped dialector and the routed pool.
	db        *gorm.DB
	dialector *Dialector
}

func (m migrator) targets(values []any) ([]*target, error) {
	targets := make([]*target, len(values))
	for i, value := range values {
		var err error
		if targets[i], err = m.target(value); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// ordered returns the tables of values, those referred to first, and whether
// GORM's own migrator could handle them and all that they depend on.
func (m migrator) ordered(values []any, withDependencies bool) (targets []*target, plain bool, err error) {
	// GORM's ordering panics on a value that is no model.
	if _, err := m.targets(values); err != nil {
		return nil, false, err
	}
	related := values
	if orderer, ok := m.Migrator.(interface{ ReorderModels([]any, bool) []any }); ok {
		related, values = orderer.ReorderModels(values, true), orderer.ReorderModels(values, withDependencies)
	}
	all, err := m.targets(related)
	if err != nil {
		return nil, false, err
	}
	if targets, err = m.targets(values); err != nil {
		return nil, false, err
	}
	position := func(t *target) int { return slices.IndexFunc(all, func(o *target) bool { return o.name == t.name }) }
	slices.SortStableFunc(targets, func(a, b *target) int { return position(a) - position(b) })
	return targets, !slices.ContainsFunc(all, func(t *target) bool { return t.table != nil }), nil
}

// checkAll refuses the models before any of them has been touched.
func (m migrator) checkAll(targets []*target) error {
	for _, t := range targets {
		if t.model == nil {
			return fault.New(fault.ErrConfig, t.name, "", "creating it needs a model, not a name")
		}
		if err := m.check(t, m.declaredKeys(t.model)); err != nil {
			return err
		}
	}
	return nil
}

func (m migrator) build(targets []*target, c engine.Change, apply func(*physical) error) error {
	if err := m.checkAll(targets); err != nil {
		return err
	}
	// A transaction refuses a second database here, before anything has changed.
	for _, t := range targets {
		if err := m.each(t, !m.db.DryRun, func(router.Location, gorm.ConnPool) error { return nil }); err != nil {
			return err
		}
	}
	err := m.locked(func() error {
		for _, t := range targets {
			if err := m.change(t, c, apply); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; err == nil && i < len(targets); i++ {
		err = m.fill(targets[i].table)
	}
	return err
}

// fill gives a new time rule its first periods, and a broadcast table's copies their rows.
func (m migrator) fill(table *plan.Table) error {
	switch session := m.dialector.Session(m.db.Statement.ConnPool); {
	case table == nil || m.db.DryRun || session.InTransaction():
	case table.Periodic():
		return session.CreateAhead(m.db.Statement.Context, table.Name())
	case table.Role == plan.Broadcast:
		return session.Recopy(m.db.Statement.Context, table)
	}
	return nil
}

func (m migrator) AutoMigrate(values ...any) error {
	targets, plain, err := m.ordered(values, true)
	switch {
	case err != nil:
		return err
	case plain:
		return m.locked(func() error { return m.Migrator.AutoMigrate(values...) })
	}
	return m.build(targets, engine.Change{}, (*physical).migrate)
}

func (m migrator) CreateTable(values ...any) error {
	targets, plain, err := m.ordered(values, false)
	switch {
	case err != nil:
		return err
	case plain:
		return m.Migrator.CreateTable(values...)
	}
	return m.build(targets, engine.Change{Once: "CreateTable"}, (*physical).create)
}

func (m migrator) DropTable(values ...any) error {
	targets, plain, err := m.ordered(values, false)
	switch {
	case err != nil:
		return err
	case plain:
		return m.Migrator.DropTable(values...)
	}
	return m.locked(func() error {
		for _, t := range slices.Backward(targets) {
			err := m.change(t, engine.Change{Drops: true}, func(p *physical) error { return p.db.Migrator().DropTable(p.value) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (m migrator) RenameTable(from, to any) error {
	targets, err := m.targets([]any{from, to})
	if err != nil {
		return err
	}
	for _, t := range targets {
		if t.table != nil {
			return fault.New(fault.ErrUnsupported, t.name, "create the new table and copy the rows",
				"its rule and its record go by its name, so it cannot be renamed")
		}
	}
	return m.Migrator.RenameTable(from, to)
}

// GetTables lists each sharded table once, by its logical name.
func (m migrator) GetTables() ([]string, error) {
	tables, err := m.Migrator.GetTables()
	if err != nil {
		return nil, err
	}
	logical := map[string]string{}
	for table := range m.dialector.Engine.Tables() {
		if table.Role != plan.Sharded {
			continue
		}
		session, err := m.session(table.Name())
		if err != nil {
			return nil, err
		}
		locations, err := session.Locations(m.db.Statement.Context, table.Name())
		if err != nil {
			return nil, err
		}
		for _, at := range locations {
			logical[at.Table] = table.Name()
		}
		if table.Shape != nil { // none of its shards need be in database 0
			tables = append(tables, table.Name())
		}
	}
	for i, name := range tables {
		tables[i] = cmp.Or(logical[name], name)
	}
	slices.Sort(tables)
	return slices.Compact(tables), nil
}
