package schema

import (
	"maps"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	"gorm.io/gorm/clause"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/router"
)

// physical is one real table, with a GORM handle of its own. The handle is
// unrouted and shares no schema cache, so its copy of the model can be edited.
type physical struct {
	db    *gorm.DB
	names names
	// value is what to pass to the Migrator: a model or the table's name.
	value       any
	model       *gormschema.Schema
	foreignKeys []string
}

// opened is a dialector whose database is already open.
type opened struct {
	gorm.Dialector
	pool     gorm.ConnPool
	builders map[string]clause.ClauseBuilder
}

func (o opened) Initialize(db *gorm.DB) error {
	callbacks.RegisterDefaultCallbacks(db, &callbacks.Config{})
	maps.Copy(db.ClauseBuilders, o.builders)
	db.ConnPool = o.pool
	return nil
}

// open prepares the table of t at one location, reached through pool.
func (m migrator) open(t *target, at router.Location, pool gorm.ConnPool) (*physical, error) {
	p := &physical{value: at.Table, names: names{m.db.NamingStrategy, t, at}}
	dialector := m.dialector.Databases[at.Database]
	db, err := gorm.Open(opened{dialector, pool, m.db.ClauseBuilders}, &gorm.Config{
		NamingStrategy: p.names, Logger: m.db.Logger, NowFunc: m.db.NowFunc, DryRun: m.db.DryRun,
		DisableAutomaticPing: true,
	})
	if err != nil {
		return nil, err
	}
	db.Dialector = dialector
	db = db.WithContext(m.db.Statement.Context).Table(at.Table)
	if options, ok := m.db.Get("gorm:table_options"); ok {
		db = db.Set("gorm:table_options", options)
	}
	p.db = db.Session(&gorm.Session{})
	if t.model == nil {
		return p, nil
	}

	p.value = reflect.New(t.model.ModelType).Interface()
	stmt := &gorm.Statement{DB: p.db}
	if err := stmt.ParseWithSpecialTableName(p.value, p.db.Statement.Table); err != nil {
		return nil, err
	}
	p.model = stmt.Schema
	p.copyFields(t)
	p.model.Relationships.Relations = map[string]*gormschema.Relationship{}
	for _, fk := range t.foreignKeys {
		p.addForeignKey(fk, at.Shard)
	}
	return p, nil
}

// copyFields takes the fields from the program's own schema, where GORM has
// given each foreign key the type of the column that it refers to.
func (p *physical) copyFields(t *target) {
	for i, f := range p.model.Fields {
		*f = *t.model.Fields[i]
		f.Schema, f.TagSettings, f.UniqueIndex = p.model, maps.Clone(f.TagSettings), ""
		p.names.retag(f)
		if t.sharded() {
			f.AutoIncrement = false
		}
	}
}

// migrate creates the table or brings it up to date. GORM's own AutoMigrate
// would also create the tables that it refers to, under this table's name.
func (p *physical) migrate() error {
	reader := p.db.Session(&gorm.Session{})
	reader.DryRun = false
	if !reader.Migrator().HasTable(p.value) {
		return p.create()
	}
	alone := p.db.Session(&gorm.Session{})
	alone.IgnoreRelationshipsWhenMigrating = true
	if err := alone.AutoMigrate(p.value); err != nil {
		return err
	}
	for _, name := range p.foreignKeys {
		if !reader.Migrator().HasConstraint(p.value, name) {
			if err := p.db.Migrator().CreateConstraint(p.value, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// rename returns the shard's name for an index or constraint. A field's name,
// which GORM accepts in its place, is left alone.
func (p *physical) rename(name string, to func(string) string) string {
	if p.model != nil && p.model.FieldsByName[name] != nil {
		return name
	}
	return to(name)
}

func (p *physical) create() error { return p.db.Migrator().CreateTable(p.value) }
