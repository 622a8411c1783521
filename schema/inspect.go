package schema

import (
	"cmp"
	"errors"

	"gorm.io/gorm"
	gormmigrator "gorm.io/gorm/migrator"
)

// This file has the Migrator calls that only read.

var errStop = errors.New("stop")

// all reports whether a test holds for every physical table of value.
func (m migrator) all(value any, test func(gorm.Migrator, *physical) bool) bool {
	t, err := m.target(value)
	if t == nil || t.table == nil {
		return test(m.Migrator, &physical{value: value})
	}
	return err == nil && m.holds(t, test)
}

func (m migrator) holds(t *target, test func(gorm.Migrator, *physical) bool) bool {
	return m.each(t, false, m.opening(t, func(p *physical) error {
		if !test(p.db.Migrator(), p) {
			return errStop
		}
		return nil
	})) == nil
}

// first asks one physical table of value.
func (m migrator) first(value any, ask func(gorm.Migrator, *physical) error) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	if t.table == nil {
		return ask(m.Migrator, &physical{value: value})
	}
	err = m.each(t, false, m.opening(t, func(p *physical) error { return cmp.Or(ask(p.db.Migrator(), p), errStop) }))
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

func (m migrator) HasTable(value any) bool {
	return m.all(value, func(on gorm.Migrator, p *physical) bool { return on.HasTable(p.value) })
}

func (m migrator) HasColumn(value any, name string) bool {
	return m.all(value, func(on gorm.Migrator, p *physical) bool { return on.HasColumn(p.value, name) })
}

func (m migrator) HasIndex(value any, name string) bool {
	return m.all(value, func(on gorm.Migrator, p *physical) bool { return on.HasIndex(p.value, p.rename(name, p.names.index)) })
}

func (m migrator) HasConstraint(value any, name string) bool {
	t, name, err := m.constraintTarget(value, name)
	if t == nil && err == nil {
		return m.Migrator.HasConstraint(value, name)
	}
	return err == nil && m.holds(t, func(on gorm.Migrator, p *physical) bool { return on.HasConstraint(p.value, p.constraint(name)) })
}

func (m migrator) ColumnTypes(value any) (types []gorm.ColumnType, err error) {
	err = m.first(value, func(on gorm.Migrator, p *physical) error {
		types, err = on.ColumnTypes(p.value)
		return err
	})
	return types, err
}

func (m migrator) GetIndexes(value any) (indexes []gorm.Index, err error) {
	err = m.first(value, func(on gorm.Migrator, p *physical) error {
		indexes, err = p.indexes(on)
		return err
	})
	return indexes, err
}

// indexes returns the table's indexes under the logical table's names.
func (p *physical) indexes(on gorm.Migrator) ([]gorm.Index, error) {
	indexes, err := on.GetIndexes(p.value)
	for i, index := range indexes {
		if own, ok := index.(*gormmigrator.Index); ok && p.names.target != nil {
			logical := *own
			logical.TableName, logical.NameValue = p.names.target.name, p.names.target.table.LogicalName(own.NameValue, p.names.at)
			indexes[i] = &logical
		}
	}
	return indexes, err
}

func (m migrator) TableType(value any) (tableType gorm.TableType, err error) {
	err = m.first(value, func(on gorm.Migrator, p *physical) error {
		if tableType, err = on.TableType(p.value); err == nil && p.names.target != nil {
			tableType = logicalType{tableType, p.names.target.name}
		}
		return err
	})
	return tableType, err
}

type logicalType struct {
	gorm.TableType
	name string
}

func (l logicalType) Name() string { return l.name }
