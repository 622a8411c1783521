package schema

import (
	"errors"
	"slices"
	"strings"

	"gorm.io/gorm"
)

// migrator applies each call on a sharded table to all of its shards, and
// leaves the other calls to database 0's own migrator.
type migrator struct {
	gorm.Migrator
	// db has the unwrapped dialector and the routed pool.
	db        *gorm.DB
	dialector *Dialector
}

// ordered returns the tables of values, those referred to first, or nil when
// none of them is sharded or depends on one that is.
func (m migrator) ordered(values []any, withDependencies bool) ([]*target, error) {
	for _, value := range values {
		if _, err := m.target(value); err != nil {
			return nil, err
		}
	}
	related := values
	if orderer, ok := m.Migrator.(interface{ ReorderModels([]any, bool) []any }); ok {
		related, values = orderer.ReorderModels(values, true), orderer.ReorderModels(values, withDependencies)
	}
	if !slices.ContainsFunc(related, func(value any) bool { return m.sharded(value) != nil }) {
		return nil, nil
	}
	targets := make([]*target, len(values))
	for i, value := range values {
		var err error
		if targets[i], err = m.target(value); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (m migrator) build(values []any, withDependencies bool, plain func(...any) error, apply func(*physical) error) error {
	targets, err := m.ordered(values, withDependencies)
	if err != nil {
		return err
	}
	if targets == nil {
		return plain(values...)
	}
	for _, t := range targets {
		if err := m.check(t); err != nil {
			return err
		}
	}
	for _, t := range targets {
		if err := m.change(t, apply); err != nil {
			return err
		}
	}
	return nil
}

func (m migrator) AutoMigrate(values ...any) error {
	return m.build(values, true, m.Migrator.AutoMigrate, (*physical).migrate)
}

func (m migrator) CreateTable(values ...any) error {
	return m.build(values, false, m.Migrator.CreateTable, func(p *physical) error {
		return p.db.Migrator().CreateTable(p.value)
	})
}

func (m migrator) DropTable(values ...any) error {
	targets, err := m.ordered(values, false)
	if err != nil {
		return err
	}
	if targets == nil {
		return m.Migrator.DropTable(values...)
	}
	for _, t := range slices.Backward(targets) {
		if err := m.change(t, func(p *physical) error { return p.db.Migrator().DropTable(p.value) }); err != nil {
			return err
		}
	}
	return nil
}

// GetTables lists each sharded table once, by its logical name.
func (m migrator) GetTables() ([]string, error) {
	tables, err := m.Migrator.GetTables()
	for i, name := range tables {
		logical := name[:max(strings.LastIndexByte(name, '_'), 0)]
		if t := m.sharded(logical); t != nil && t.has(name) {
			tables[i] = t.name
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables), err
}

// alter runs one call on an unsharded table, or on every shard of a sharded one.
func (m migrator) alter(value any, call func(gorm.Migrator, *physical) error) error {
	t := m.sharded(value)
	if t == nil {
		return call(m.Migrator, &physical{value: value})
	}
	if err := m.check(t); err != nil {
		return err
	}
	return m.change(t, func(p *physical) error { return call(p.db.Migrator(), p) })
}

var errStop = errors.New("stop")

// all reports whether a test holds for every physical table of value.
func (m migrator) all(value any, test func(gorm.Migrator, *physical) bool) bool {
	t := m.sharded(value)
	if t == nil {
		return test(m.Migrator, &physical{value: value})
	}
	return m.each(t, false, func(p *physical) error {
		if !test(p.db.Migrator(), p) {
			return errStop
		}
		return nil
	}) == nil
}

func (m migrator) HasTable(value any) bool {
	return m.all(value, func(on gorm.Migrator, p *physical) bool { return on.HasTable(p.value) })
}

func (m migrator) HasColumn(value any, name string) bool {
	return m.all(value, func(on gorm.Migrator, p *physical) bool { return on.HasColumn(p.value, name) })
}

func (m migrator) HasIndex(value any, name string) bool {
	return m.all(value, func(on gorm.Migrator, p *physical) bool {
		return on.HasIndex(p.value, p.rename(name, p.names.index))
	})
}

func (m migrator) HasConstraint(value any, name string) bool {
	return m.all(value, func(on gorm.Migrator, p *physical) bool {
		// MySQL keeps a unique constraint as an index.
		return on.HasConstraint(p.value, p.rename(name, p.names.constraint)) ||
			on.HasConstraint(p.value, p.rename(name, p.names.index))
	})
}

func (m migrator) ColumnTypes(value any) (types []gorm.ColumnType, err error) {
	t := m.sharded(value)
	if t == nil {
		return m.Migrator.ColumnTypes(value)
	}
	t.locations = t.locations[:1]
	err = m.each(t, false, func(p *physical) (err error) {
		types, err = p.db.Migrator().ColumnTypes(p.value)
		return err
	})
	return types, err
}

func (m migrator) AddColumn(value any, name string) error {
	return m.alter(value, func(on gorm.Migrator, p *physical) error { return on.AddColumn(p.value, name) })
}

func (m migrator) CreateIndex(value any, name string) error {
	return m.alter(value, func(on gorm.Migrator, p *physical) error {
		return on.CreateIndex(p.value, p.rename(name, p.names.index))
	})
}

func (m migrator) DropIndex(value any, name string) error {
	return m.alter(value, func(on gorm.Migrator, p *physical) error {
		return on.DropIndex(p.value, p.rename(name, p.names.index))
	})
}
