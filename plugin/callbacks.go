package idplugin

import (
	"errors"
	"reflect"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/schema"
)

// processor is one of GORM's callback chains.
type processor interface {
	Get(name string) func(*gorm.DB)
	Replace(name string, fn func(*gorm.DB)) error
	Remove(name string) error
}

// wrapper runs around a callback.
type wrapper func(db *gorm.DB, next func(*gorm.DB))

// wrap replaces a callback, if the chain has it, with one that runs around it.
func wrap(chain processor, name string, around wrapper) error {
	next := chain.Get(name)
	if next == nil {
		return nil
	}
	return chain.Replace(name, func(db *gorm.DB) { around(db, next) })
}

// installCallbacks wraps the callbacks that send SQL. A callback merely placed
// before them could be overruled by another plugin's.
func (p *Plugin) installCallbacks(db *gorm.DB) error {
	chains, begin := db.Callback(), "gorm:begin_transaction"
	creates := newChain(chains.Create(), func(m *gormschema.Schema) bool { return m.BeforeSave || m.BeforeCreate || m.AfterCreate || m.AfterSave }, begin, "gorm:create")
	updates := newChain(chains.Update(), func(m *gormschema.Schema) bool { return m.BeforeSave || m.BeforeUpdate || m.AfterUpdate || m.AfterSave }, begin, "gorm:update")
	deletes := newChain(chains.Delete(), func(m *gormschema.Schema) bool { return m.BeforeDelete || m.AfterDelete }, begin, "gorm:delete")
	creates.creates, p.ownCreate = true, isKnown(reflect.ValueOf(chains.Create().Get("gorm:create")))
	route := p.logging(p.route)
	err := errors.Join(
		chains.Create().Before("*").Register("snowshard:find_key", p.findKeyEarly),
		wrap(chains.Create(), "gorm:create", p.logging(p.create)),
	)
	if p.quiet != nil {
		err = errors.Join(err, p.quiet.install(db))
	}
	if p.engine == nil {
		return err
	}
	return errors.Join(err,
		wrap(chains.Query(), "gorm:query", route),
		wrap(chains.Update(), "gorm:update", route),
		wrap(chains.Delete(), "gorm:delete", route),
		wrap(chains.Row(), "gorm:row", route),
		wrap(chains.Raw(), "gorm:raw", route),
		wrap(chains.Create(), begin, func(db *gorm.DB, next func(*gorm.DB)) { p.begin(db, next, creates) }),
		wrap(chains.Update(), begin, func(db *gorm.DB, next func(*gorm.DB)) { p.begin(db, next, updates) }),
		wrap(chains.Delete(), begin, func(db *gorm.DB, next func(*gorm.DB)) { p.begin(db, next, deletes) }),
	)
}

func (p *Plugin) route(db *gorm.DB, next func(*gorm.DB)) {
	pool := db.Statement.ConnPool
	db.Statement.ConnPool = p.routed(pool)
	if options, ok := directions(db.Statement); ok {
		if c := p.unwrap(pool); c.session != nil {
			options.Prepared = c.options.Prepared
			db.Statement.ConnPool = &conn{c.session, options}
		}
	}
	unwrapped(db, next)
	db.Statement.ConnPool = pool
	p.clarify(db)
}

var configs = sync.Pool{New: func() any { return new(gorm.Config) }}

// unwrapped runs a callback that builds SQL with the driver's own dialector in
// place. Column types such as those of gorm.io/datatypes assert its type.
func unwrapped(db *gorm.DB, next func(*gorm.DB)) {
	sharding, ok := db.Dialector.(*schema.Dialector)
	if !ok {
		next(db)
		return
	}
	config, plain := db.Config, configs.Get().(*gorm.Config)
	*plain = *config
	plain.Dialector, db.Config = sharding.Dialector, plain
	next(db)
	db.Config = config
	configs.Put(plain)
	if db.Error != nil && db.TranslateError && errors.Is(db.Error, ErrDuplicateID) {
		db.Error = sharding.Translate(db.Error)
	}
}

// begin makes the default transaction a routed one on any handle.
func (p *Plugin) begin(db *gorm.DB, next func(*gorm.DB), of *chain) {
	if db.SkipDefaultTransaction || db.Error != nil {
		next(db)
		return
	}
	pool := db.Statement.ConnPool
	c := p.unwrap(pool)
	switch {
	case c.session == nil || c.session.InTransaction():
		next(db)
	case c.session == &p.engine.Session && p.isLone(db, of):
	case db.DefaultTransactionTimeout == 0 && reflect.ValueOf(next).Pointer() == gormsBegin:
		// GORM's own would clone the statement and the Config, only to drop both.
		if tx, err := c.begin(db.Statement.Context, nil); db.AddError(err) == nil {
			db.Statement.ConnPool = tx
			db.InstanceSet("gorm:started_transaction", true)
		}
	default:
		db.Statement.ConnPool = &rootPool{c}
		next(db)
		if _, notBegun := db.Statement.ConnPool.(*rootPool); notBegun {
			db.Statement.ConnPool = pool
		}
	}
}

var gormsBegin = reflect.ValueOf(callbacks.BeginTransaction).Pointer()

const failureCallback = "snowshard:failed"

// failStatements makes every statement on db return err, so that a program
// which ignored db.Use's error never runs without IDs or routing.
func failStatements(db *gorm.DB, err error) {
	allowStatements(db)
	fail := func(db *gorm.DB) { _ = db.AddError(err) }
	// Row cannot report db.Error: it would return nil.
	failRow := func(db *gorm.DB) {
		db.Statement.ConnPool = checkedPool{db.Statement.ConnPool, func(string) error { return err }}
	}
	chains := db.Callback()
	_ = chains.Create().Before("*").Register(failureCallback, fail)
	_ = chains.Query().Before("*").Register(failureCallback, fail)
	_ = chains.Update().Before("*").Register(failureCallback, fail)
	_ = chains.Delete().Before("*").Register(failureCallback, fail)
	_ = chains.Raw().Before("*").Register(failureCallback, fail)
	_ = chains.Row().Before("gorm:row").Register(failureCallback, failRow)
}

func allowStatements(db *gorm.DB) {
	c := db.Callback()
	for _, chain := range []processor{c.Create(), c.Query(), c.Update(), c.Delete(), c.Raw(), c.Row()} {
		if chain.Get(failureCallback) != nil {
			_ = chain.Remove(failureCallback)
		}
	}
}
