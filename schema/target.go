package schema

import (
	"fmt"
	"slices"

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
	// model is nil when the call gave a table's name; table is nil when unsharded.
	model       *gormschema.Schema
	table       *plan.Table
	locations   []router.Location
	foreignKeys []foreignKey
}

func (m migrator) target(value any) (*target, error) {
	t := &target{}
	if name, ok := value.(string); ok {
		t.name = name
	} else {
		stmt := &gorm.Statement{DB: m.db}
		if err := stmt.ParseWithSpecialTableName(value, m.db.Statement.Table); err != nil {
			return nil, err
		}
		t.name, t.model = stmt.Schema.Table, stmt.Schema
	}
	t.locations = []router.Location{{Table: t.name}}
	if t.table = m.dialector.Engine.Table(t.name); t.table != nil {
		t.name, t.locations = t.table.Name(), t.table.Rule.Locations()
	}
	return t, nil
}

func (t *target) has(physical string) bool {
	return slices.ContainsFunc(t.locations, func(at router.Location) bool { return at.Table == physical })
}

// sharded returns nil for a value that GORM's own migrator should handle.
func (m migrator) sharded(value any) *target {
	if t, err := m.target(value); err == nil && t.table != nil {
		return t
	}
	return nil
}

// check refuses a model that sharding would break, and picks its foreign keys.
func (m migrator) check(t *target) (err error) {
	if t.model == nil {
		return nil
	}
	var shape *plan.Shape
	if t.table != nil {
		if shape, err = checkModel(t.table, t.model); err != nil {
			return err
		}
	}
	m.keepForeignKeys(t, shape)
	return nil
}

func (m migrator) session(t *target) (*engine.Session, error) {
	if session := m.dialector.Session(m.db.Statement.ConnPool); session != nil {
		return session, nil
	}
	return nil, fault.Unrouted(t.name)
}

// each visits t's physical tables in shard order, until one fails.
func (m migrator) each(t *target, write bool, visit func(*physical) error) error {
	session, err := m.session(t)
	if err != nil {
		return err
	}
	// A transaction refuses a second database here, before anything has changed.
	pools := make([]engine.Querier, len(t.locations))
	for i, at := range t.locations {
		if pools[i], err = session.Direct(m.db.Statement.Context, at.Database, write); err != nil {
			return err
		}
	}
	for i, at := range t.locations {
		p, err := m.open(t, at, pools[i])
		if err == nil {
			err = visit(p)
		}
		if err != nil {
			return fmt.Errorf("snowshard: table %s in database %d: %w", at.Table, at.Database, err)
		}
	}
	return nil
}

// change alters t's physical tables, and then has the engine read them again.
func (m migrator) change(t *target, alter func(*physical) error) error {
	if err := m.each(t, true, alter); err != nil || t.table == nil {
		return err
	}
	session, err := m.session(t)
	if err != nil {
		return err
	}
	return session.Describe(m.db.Statement.Context, t.name)
}
