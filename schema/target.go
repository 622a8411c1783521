package schema

import (
	"fmt"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// target is the logical table that a Migrator call is about.
type target struct {
	name string
	// model is nil when the call gave a table's name.
	model *gormschema.Schema
	// table is nil for a table that is simply in database 0.
	table       *plan.Table
	foreignKeys []foreignKey
	// onlyKey is set when the call is about one foreign key.
	onlyKey bool
}

func (m migrator) target(value any) (*target, error) {
	if name, ok := value.(string); ok {
		return m.named(name, nil)
	}
	stmt := &gorm.Statement{DB: m.db}
	if err := stmt.ParseWithSpecialTableName(value, m.db.Statement.Table); err != nil {
		return nil, err
	}
	return m.named(stmt.Schema.Table, stmt.Schema)
}

func (m migrator) named(name string, model *gormschema.Schema) (*target, error) {
	t := &target{name: name, model: model, table: m.dialector.Engine.Table(name)}
	if t.table != nil {
		t.name = t.table.Name()
	}
	return t, t.table.Ruled()
}

func (t *target) sharded() bool { return t.table != nil && t.table.Role == plan.Sharded }

// column returns the name of the column that a field's name may stand for.
func (t *target) column(name string) string {
	if t.model != nil {
		if f := t.model.LookUpField(name); f != nil {
			return f.DBName
		}
	}
	return name
}

// check refuses a model that sharding would break, and picks those of its
// foreign keys that can hold.
func (m migrator) check(t *target, keys []*gormschema.Constraint) (err error) {
	var shape *plan.Shape
	if t.sharded() && t.model != nil {
		if shape, err = checkModel(t.table, t.model); err != nil {
			return err
		}
	}
	for _, c := range keys {
		m.keepForeignKey(t, shape, c)
	}
	return nil
}

func (m migrator) session(table string) (*engine.Session, error) {
	if session := m.dialector.Session(m.db.Statement.ConnPool); session != nil {
		return session, nil
	}
	return nil, fault.Unrouted(table)
}

// each visits t's physical tables one by one, until a visit fails.
func (m migrator) each(t *target, write bool, visit func(at router.Location, pool gorm.ConnPool) error) error {
	ctx, locations := m.db.Statement.Context, []router.Location{{Table: t.name}}
	session, err := m.session(t.name)
	if err == nil && t.table != nil {
		locations, err = session.Locations(ctx, t.name)
	}
	if err != nil {
		return err
	}
	for _, at := range locations {
		pool, err := session.Direct(ctx, at.Database, write)
		if err != nil {
			return err
		}
		if err := visit(at, pool); err != nil {
			return fmt.Errorf("snowshard: table %s in database %d: %w", at.Table, at.Database, err)
		}
	}
	return nil
}

// opening makes a visit of one that wants the table's own handle.
func (m migrator) opening(t *target, visit func(*physical) error) func(router.Location, gorm.ConnPool) error {
	return func(at router.Location, pool gorm.ConnPool) error {
		p, err := m.open(t, at, pool)
		if err != nil {
			return err
		}
		return visit(p)
	}
}

// change alters t's physical tables. The caller holds the schema lock.
func (m migrator) change(t *target, c engine.Change, alter func(*physical) error) error {
	visit := m.opening(t, alter)
	if t.table == nil || m.db.DryRun {
		return m.each(t, !m.db.DryRun, visit)
	}
	session, err := m.session(t.name)
	if err != nil {
		return err
	}
	c.Table, c.Apply = t.name, func(at router.Location, q engine.Querier) error { return visit(at, q) }
	return session.Alter(m.db.Statement.Context, c)
}

// locked runs DDL while no other process does.
func (m migrator) locked(run func() error) error {
	session := m.dialector.Session(m.db.Statement.ConnPool)
	if session == nil || m.db.DryRun {
		return run()
	}
	unlock, err := session.LockSchema(m.db.Statement.Context)
	if err != nil {
		return err
	}
	defer unlock()
	return run()
}
