package idplugin

import (
	"context"
	"database/sql"
	"slices"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dbopen"
	"github.com/snowshard/snowshard/internal/declared"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

// startSharding builds the engine and, last of all, puts it under db. Without
// rules or replicas it does so only to guard the tables that others have recorded.
func (p *Plugin) startSharding(ctx context.Context, db *gorm.DB) error {
	if !p.options.hasRules() && p.options.replicas == nil {
		if recorded, err := p.hasRecords(ctx); !recorded {
			return err
		}
	}
	if p.dialect == nil {
		return configError("", "sharding works on MySQL, MariaDB, PostgreSQL and SQLite, not on %s", db.Name())
	}
	pool := &db.ConnPool
	for prepared, ok := (*pool).(*gorm.PreparedStmtDB); ok; prepared, ok = (*pool).(*gorm.PreparedStmtDB) {
		pool = &prepared.ConnPool
	}
	if _, ok := (*pool).(*sql.DB); !ok {
		return dbopen.NeedsSQLDB(*pool)
	}
	if err := p.openDatabases(ctx); err != nil {
		return err
	}
	if err := p.openReplicas(); err != nil {
		return err
	}
	if err := p.startEngine(ctx, db); err != nil {
		return err
	}

	p.root = &rootPool{conn{session: &p.engine.Session}}
	p.prepared = &rootPool{conn{&p.engine.Session, engine.Options{Prepared: true}}}
	if prepared, ok := db.ConnPool.(*gorm.PreparedStmtDB); ok {
		prepared.Close() // its statements belong to the unrouted pool
	}
	*pool = p.root
	if db.Statement != nil {
		db.Statement.ConnPool = db.ConnPool
	}
	sharding := &schema.Dialector{Dialector: db.Dialector, Engine: p.engine, Session: func(pool gorm.ConnPool) *engine.Session {
		return p.unwrap(pool).session
	}}
	for _, d := range p.databases {
		sharding.Databases = append(sharding.Databases, d.Dialector)
	}
	db.Dialector = sharding
	return nil
}

func (p *Plugin) startEngine(ctx context.Context, db *gorm.DB) error {
	server, err := p.databases[0].Dialect(p.dialect)
	if err != nil {
		return err
	}
	top := plan.Topology{
		Dialect: server, Mock: p.databases[0].Mock, Tables: map[string]*plan.Table{}, RowLimit: p.options.rowLimit, RefusesAll: p.options.refusesAll,
	}
	for _, d := range p.databases {
		top.Schemas = append(top.Schemas, d.Schema)
	}
	schemes, err := p.declareAll(db, top.Tables)
	if err != nil {
		return err
	}
	if !top.Mock {
		if err := p.reconcile(ctx, top); err != nil {
			return err
		}
	}

	config := engine.Config{
		Topology: top, Mode: p.options.mode, LockWait: p.options.lockWait, Lanes: p.options.lanes, Coalesces: p.options.coalesces && !top.Mock,
		InMemory: p.inMemory(), Now: db.NowFunc, OnClose: p.Close, Observe: p.statementObserver(db),
		NewIDs: func(table string, n int, tails []uint64) ([]any, error) {
			return schemes[table].values(n, p.engine.Table(table).Traits().TailBits, tails)
		},
	}
	for _, d := range p.databases {
		abilities, err := p.abilities(ctx, d.Database)
		if err != nil {
			return err
		}
		var replicas []*engine.Replica
		for _, r := range d.replicas {
			replicas = append(replicas, &r.Replica)
		}
		config.Databases = append(config.Databases, engine.Database{Pool: d.Pool, Side: d.side, Spare: d.spare, Replicas: replicas, Abilities: abilities})
	}
	if err := p.findCluster(ctx, &config); err != nil {
		return err
	}
	p.engine = engine.New(config)
	p.onClose(p.engine.Close)
	for _, table := range top.Tables {
		if err := p.engine.Describe(ctx, table.Name()); err != nil {
			return err
		}
	}
	return p.startReplicas(ctx, db.Logger)
}

func (p *Plugin) inMemory() bool {
	return slices.ContainsFunc(p.databases, func(d *database) bool { return p.dialect.InMemory(d.Modes) })
}

// declareAll adds the options' tables, and returns the scheme of each one's IDs.
func (p *Plugin) declareAll(db *gorm.DB, tables map[string]*plan.Table) (map[string]scheme, error) {
	var all []*plan.Table
	schemes := map[string]scheme{}
	for _, option := range p.options.shards {
		table, ids, err := p.declare(db, option)
		if err != nil {
			return nil, err
		}
		all, schemes[table.Name()] = append(all, table), ids
	}
	for _, model := range p.options.copies {
		name, _, err := parseModel(db, model)
		if err != nil {
			return nil, err
		}
		all = append(all, plan.NewBroadcast(name, len(p.databases), p.dialect))
	}

	normal, owners := p.dialect.Syntax.Name, map[string]*plan.Table{}
	for _, table := range all {
		if tables[normal(table.Name())] != nil {
			return nil, configError(table.Name(), "it has two rules")
		}
		tables[normal(table.Name())], owners[normal(table.Name())] = table, table
	}
	for _, table := range all {
		for _, at := range table.Shards() {
			if owner := owners[normal(at.Table)]; owner != nil && owner != table {
				return nil, configError(owner.Name(), "its table %s is also a shard of %s", at.Table, table.Name())
			}
			owners[normal(at.Table)] = table
		}
	}
	return schemes, nil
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
	info := guessColumns(rule)
	if model != nil {
		info = declared.Table(model)
		spec.IDColumn, spec.KeyColumn = columnOf(k.field), columnOf(model.LookUpField(rule.Column()))
	}
	table := plan.NewTable(spec, p.dialect)
	shape, err := table.ShapeOf(info)
	if err != nil {
		return nil, scheme{}, err
	}
	if p.databases[0].Mock {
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
	if p.engine != nil {
		if t := p.engine.Table(name); t != nil && t.Role == plan.Sharded {
			return t
		}
	}
	return nil
}
