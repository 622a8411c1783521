package schema

import (
	"fmt"
	"slices"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/engine"
)

// This file has the Migrator calls that change part of a table.

type alteration func(gorm.Migrator, *physical) error

// alter runs one call on an unsharded table, or on every physical table of
// another. once names a call that fails when made twice; gone is the column
// that it takes away, if any.
func (m migrator) alter(value any, once string, call alteration, gone ...string) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	if t.table == nil {
		return call(m.Migrator, &physical{value: value})
	}
	if t.sharded() && len(gone) > 0 {
		session, err := m.session(t.name)
		if err != nil {
			return err
		}
		shape, err := session.Shape(m.db.Statement.Context, t.name)
		if err == nil {
			err = t.table.WithShape(shape).CheckChange(t.column(gone[0]))
		}
		if err != nil {
			return err
		}
	} else if err := m.check(t, nil); err != nil {
		return err
	}
	return m.apply(t, once, call)
}

func (m migrator) apply(t *target, once string, call alteration) error {
	return m.locked(func() error {
		return m.change(t, engine.Change{Once: once}, func(p *physical) error { return call(p.db.Migrator(), p) })
	})
}

func (m migrator) AddColumn(value any, name string) error {
	return m.alter(value, "AddColumn "+name, func(on gorm.Migrator, p *physical) error { return on.AddColumn(p.value, name) })
}

func (m migrator) DropColumn(value any, name string) error {
	return m.alter(value, "DropColumn "+name, func(on gorm.Migrator, p *physical) error { return on.DropColumn(p.value, name) }, name)
}

func (m migrator) RenameColumn(value any, from, to string) error {
	return m.alter(value, "RenameColumn "+from+" "+to, func(on gorm.Migrator, p *physical) error {
		return on.RenameColumn(p.value, from, to)
	}, from)
}

func (m migrator) AlterColumn(value any, name string) error {
	return m.alter(value, "", func(on gorm.Migrator, p *physical) error { return on.AlterColumn(p.value, name) })
}

func (m migrator) MigrateColumn(value any, f *gormschema.Field, c gorm.ColumnType) error {
	return m.alter(value, "", withOwn(f, c, gorm.Migrator.MigrateColumn))
}

func (m migrator) MigrateColumnUnique(value any, f *gormschema.Field, c gorm.ColumnType) error {
	return m.alter(value, "", withOwn(f, c, gorm.Migrator.MigrateColumnUnique))
}

// withOwn gives a call each physical table's own field and column.
func withOwn(f *gormschema.Field, c gorm.ColumnType, call func(gorm.Migrator, any, *gormschema.Field, gorm.ColumnType) error) alteration {
	return func(on gorm.Migrator, p *physical) error {
		if p.model == nil {
			return call(on, p.value, f, c)
		}
		columns, err := on.ColumnTypes(p.value)
		if err != nil {
			return err
		}
		own, at := p.model.LookUpField(f.DBName), slices.IndexFunc(columns, func(c gorm.ColumnType) bool { return c.Name() == f.DBName })
		if own == nil || at < 0 {
			return fmt.Errorf("%w: %s", gorm.ErrInvalidField, f.DBName)
		}
		p.model.ParseIndexes() // tells the field of its unique index
		return call(on, p.value, own, columns[at])
	}
}

func (m migrator) CreateIndex(value any, name string) error {
	return m.alter(value, "CreateIndex "+name, func(on gorm.Migrator, p *physical) error {
		return on.CreateIndex(p.value, p.rename(name, p.names.index))
	})
}

func (m migrator) DropIndex(value any, name string) error {
	return m.alter(value, "DropIndex "+name, func(on gorm.Migrator, p *physical) error {
		return on.DropIndex(p.value, p.rename(name, p.names.index))
	})
}

func (m migrator) RenameIndex(value any, from, to string) error {
	return m.alter(value, "RenameIndex "+from+" "+to, func(on gorm.Migrator, p *physical) error {
		return on.RenameIndex(p.value, p.names.index(from), p.names.index(to))
	})
}

// constraintTarget returns the table that has, or would have, a constraint, and
// the constraint's name there. The table is nil if GORM's own migrator will do.
func (m migrator) constraintTarget(value any, name string) (*target, string, error) {
	t, err := m.target(value)
	if err != nil {
		return nil, name, err
	}
	c := relationKey(t.model, name)
	if c == nil {
		if t.table == nil {
			return nil, name, nil
		}
		return t, name, m.check(t, nil)
	}
	if t, err = m.named(c.Schema.Table, c.Schema); err != nil || t.table == nil && m.dialector.Engine.Table(c.ReferenceSchema.Table) == nil {
		return nil, name, err
	}
	t.onlyKey = true
	return t, c.Name, m.check(t, []*gormschema.Constraint{c})
}

// constraint returns the physical table's name for a constraint.
func (p *physical) constraint(name string) string {
	if p.model != nil {
		if _, isUnique := p.model.ParseUniqueConstraints()[p.names.index(name)]; isUnique {
			return p.names.index(name)
		}
	}
	return p.rename(name, p.names.constraint)
}

func (m migrator) alterConstraint(verb string, value any, name string, call func(gorm.Migrator, any, string) error) error {
	t, name, err := m.constraintTarget(value, name)
	switch {
	case err != nil:
		return err
	case t == nil:
		return call(m.Migrator, value, name)
	case t.onlyKey && t.foreignKeys == nil: // left out, and logged
		return nil
	}
	return m.apply(t, verb+name, func(on gorm.Migrator, p *physical) error { return call(on, p.value, p.constraint(name)) })
}

func (m migrator) CreateConstraint(value any, name string) error {
	return m.alterConstraint("CreateConstraint ", value, name, gorm.Migrator.CreateConstraint)
}

func (m migrator) DropConstraint(value any, name string) error {
	return m.alterConstraint("DropConstraint ", value, name, gorm.Migrator.DropConstraint)
}
