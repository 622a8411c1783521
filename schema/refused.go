package schema

import (
	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/fault"
)

// refuse returns the error for a call that works on unsharded tables only.
func (m migrator) refuse(call string, values ...any) error {
	for _, value := range values {
		if t := m.sharded(value); t != nil {
			return fault.New(fault.ErrUnsupported, t.name, "use AutoMigrate, or run DDL on each shard through Plugin.Pools",
				"Migrator.%s does not reach shards", call)
		}
	}
	return nil
}

// unsharded runs a call unless one of its tables is sharded.
func (m migrator) unsharded(name string, value any, call func() error) error {
	if err := m.refuse(name, value); err != nil {
		return err
	}
	return call()
}

func (m migrator) RenameTable(from, to any) error {
	if err := m.refuse("RenameTable", from, to); err != nil {
		return err
	}
	return m.Migrator.RenameTable(from, to)
}

func (m migrator) TableType(value any) (gorm.TableType, error) {
	if err := m.refuse("TableType", value); err != nil {
		return nil, err
	}
	return m.Migrator.TableType(value)
}

func (m migrator) GetIndexes(value any) ([]gorm.Index, error) {
	if err := m.refuse("GetIndexes", value); err != nil {
		return nil, err
	}
	return m.Migrator.GetIndexes(value)
}

func (m migrator) DropColumn(value any, name string) error {
	return m.unsharded("DropColumn", value, func() error { return m.Migrator.DropColumn(value, name) })
}

func (m migrator) AlterColumn(value any, name string) error {
	return m.unsharded("AlterColumn", value, func() error { return m.Migrator.AlterColumn(value, name) })
}

func (m migrator) RenameColumn(value any, from, to string) error {
	return m.unsharded("RenameColumn", value, func() error { return m.Migrator.RenameColumn(value, from, to) })
}

func (m migrator) MigrateColumn(value any, f *gormschema.Field, c gorm.ColumnType) error {
	return m.unsharded("MigrateColumn", value, func() error { return m.Migrator.MigrateColumn(value, f, c) })
}

func (m migrator) MigrateColumnUnique(value any, f *gormschema.Field, c gorm.ColumnType) error {
	return m.unsharded("MigrateColumnUnique", value, func() error { return m.Migrator.MigrateColumnUnique(value, f, c) })
}

func (m migrator) CreateConstraint(value any, name string) error {
	return m.unsharded("CreateConstraint", value, func() error { return m.Migrator.CreateConstraint(value, name) })
}

func (m migrator) DropConstraint(value any, name string) error {
	return m.unsharded("DropConstraint", value, func() error { return m.Migrator.DropConstraint(value, name) })
}

func (m migrator) RenameIndex(value any, from, to string) error {
	return m.unsharded("RenameIndex", value, func() error { return m.Migrator.RenameIndex(value, from, to) })
}
