package idplugin

import (
	"context"
	"database/sql"
	"slices"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

// startSharding builds the engine and, last of all, puts it under db.
func (p *Plugin) startSharding(ctx context.Context, db *gorm.DB) error {
	if p.dialect == nil {
		return configError("", "sharding works on MySQL, MariaDB, PostgreSQL and SQLite, not on %s", db.Name())
	}
	pool := &db.ConnPool
	for prepared, ok := (*pool).(*gorm.PreparedStmtDB); ok; prepared, ok = (*pool).(*gorm.PreparedStmtDB) {
		pool = &prepared.ConnPool
	}
	if _, ok := (*pool).(*sql.DB); !ok {
		return needsSQLDB(*pool)
	}
	if err := p.openDatabases(ctx, db); err != nil {
		return err
	}
	if err := p.startEngine(ctx, db); err != nil {
		return err
	}

	p.root = &rootPool{conn{session: &p.engine.Session}}
	if prepared, ok := db.ConnPool.(*gorm.PreparedStmtDB); ok {
		prepared.Close() // its statements belong to the unrouted pool
	}
	*pool = p.root
	if db.Statement != nil {
		db.Statement.ConnPool = db.ConnPool
	}
	wrapper := &schema.Dialector{Dialector: db.Dialector, Engine: p.engine, Session: func(pool gorm.ConnPool) *engine.Session {
		return p.unwrap(pool).session
	}}
	for _, d := range p.databases {
		wrapper.Databases = append(wrapper.Databases, d.dialector)
	}
	db.Dialector = wrapper
	return nil
}

func (p *Plugin) startEngine(ctx context.Context, db *gorm.DB) error {
	top := plan.Topology{Dialect: p.dialect, Mock: p.databases[0].mock, Tables: map[string]*plan.Table{}}
	if !top.Mock {
		top.Dialect = p.dialect.WithModes(p.databases[0].modes)
	}
	for _, d := range p.databases {
		top.Schemas = append(top.Schemas, d.schema)
	}
	schemes := map[string]scheme{}
	for _, option := range p.options.shards {
		table, ids, err := p.declare(db, option)
		if err != nil {
			return err
		}
		name := p.dialect.Syntax.Name(table.Name())
		if top.Tables[name] != nil {
			return configError(name, "it has two rules")
		}
		top.Tables[name], schemes[table.Name()] = table, ids
	}
	for _, table := range top.Tables {
		for _, at := range table.Rule.Locations() {
			if top.Tables[p.dialect.Syntax.Name(at.Table)] != nil {
				return configError(at.Table, "it has a rule, and is also a shard of %s", table.Name())
			}
		}
	}

	p.engine = engine.New(engine.Config{
		Topology: top,
		Pools:    p.Pools(),
		NewIDs:   func(table string, n int) ([]any, error) { return schemes[table].values(n) },
		OnClose:  p.Close,
	})
	p.onClose(p.engine.Close)
	for _, table := range top.Tables {
		if err := p.engine.Describe(ctx, table.Name()); err != nil {
			return err
		}
	}
	return nil
}

// declare turns a Shard option into a table and the scheme of its IDs.
func (p *Plugin) declare(db *gorm.DB, option shardOption) (*plan.Table, scheme, error) {
	name, model, err := parseModel(db, option.model)
	if err != nil {
		return nil, scheme{}, err
	}
	k := p.findKey(model, name, true)
	if k.err != nil {
		return nil, scheme{}, k.err
	}
	rule, err := router.NewRule(name, option.strategy, slices.Concat(
		[]router.Option{router.IDLayout(p.layoutOf(k.integers))}, option.options,
		[]router.Option{router.Databases(len(p.databases))})...)
	if err != nil {
		return nil, scheme{}, fault.New(ErrConfig, "", "", "%w", err)
	}

	spec := plan.Spec{Rule: rule, NoIDs: !k.generates(), TextIDs: k.strings != nil}
	declared := guessColumns(rule)
	if model != nil {
		declared = schema.Declared(model)
		spec.IDColumn, spec.KeyColumn = columnOf(k.field), columnOf(model.LookUpField(rule.Column()))
	}
	shape, err := spec.Shape(declared)
	if err != nil {
		return nil, scheme{}, err
	}
	table := plan.NewTable(spec, p.dialect)
	if p.databases[0].mock {
		table.Shape = shape
	}
	return table, k.scheme, nil
}

func columnOf(f *gormschema.Field) string {
	if f == nil {
		return ""
	}
	return f.DBName
}

// guessColumns stands in for a model where a mock has no catalog to read.
func guessColumns(rule *router.Rule) *catalog.Table {
	return &catalog.Table{
		Columns: []catalog.Column{{Name: "id", Kind: catalog.Unknown}, {Name: rule.Column(), Kind: catalog.Unknown}},
		Uniques: []catalog.Unique{{Columns: []string{"id"}, Primary: true}},
	}
}

// parseModel returns a table's name, and its schema unless only the name was given.
func parseModel(db *gorm.DB, model any) (string, *gormschema.Schema, error) {
	if name, ok := model.(string); ok {
		return name, nil, nil
	}
	stmt := &gorm.Statement{DB: db}
	if err := stmt.Parse(model); err != nil {
		return "", nil, configError("", "%T is neither a model nor a table's name", model)
	}
	return stmt.Schema.Table, stmt.Schema, nil
}

func (p *Plugin) shardedTable(name string) *plan.Table {
	if p.engine == nil {
		return nil
	}
	return p.engine.Table(name)
}
