package idplugin

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlpool"
	"github.com/snowshard/snowshard/internal/twophase"
	"github.com/snowshard/snowshard/router"
)

// Plugin is a gorm.Plugin. One Plugin serves one *gorm.DB.
type Plugin struct {
	options options

	// These are set by Initialize and then only read.
	installed bool
	databases []*database
	dialect   *dialect.Dialect // nil for a server that Snowshard does not know
	generator idgen.Generator
	// quiet is nil unless the lease is in a SQLite file.
	quiet   *quietStore
	choices map[string]choice
	// These are nil without sharding. prepared is root in PrepareStmt mode.
	engine         *engine.Engine
	root, prepared *rootPool
	// ownCreate is set when gorm:create was GORM's own.
	ownCreate bool
	// cluster is nil unless several databases can commit together.
	cluster *twophase.Cluster

	// keys caches what keyOf finds.
	keys sync.Map

	mu sync.Mutex
	// closers run in reverse order.
	closers []func() error
}

// New returns a plugin for db.Use, which reports any mistake in the options.
func New(opts ...Option) *Plugin {
	p := &Plugin{options: options{rowLimit: plan.DefaultRowLimit, lockWait: 10 * time.Second, named: map[string]scheme{
		"uuid":     {strings: idgen.UUIDv4()},
		"uuidv7":   {strings: idgen.UUIDv7()},
		"objectid": {strings: idgen.ObjectIDs()},
	}}}
	for _, option := range opts {
		if option != nil {
			option(&p.options)
		}
	}
	return p
}

// Name implements gorm.Plugin.
func (p *Plugin) Name() string { return "snowshard" }

// Initialize implements gorm.Plugin. After an error, every statement on db
// fails with it until a later db.Use succeeds.
func (p *Plugin) Initialize(db *gorm.DB) error {
	if p.installed {
		err := configError("", "one Plugin serves one *gorm.DB; give this one its own, and its own gorm.Config")
		failStatements(db, err)
		if db.Plugins[p.Name()] == gorm.Plugin(p) {
			// gorm.Open does this with a copied Config, as dbresolver does for a
			// handle of which it wants only the pool.
			return nil
		}
		return err
	}

	if err := p.start(db); err != nil {
		_ = p.Close()
		p.databases, p.engine, p.root, p.quiet, p.cluster = nil, nil, nil, nil, nil
		p.keys.Clear()
		failStatements(db, err)
		return err
	}
	p.installed = true
	allowStatements(db)
	return p.installCallbacks(db)
}

func (p *Plugin) start(db *gorm.DB) error {
	if p.options.err != nil {
		return p.options.err
	}
	ctx := context.Background()
	if db.Statement != nil {
		ctx = db.Statement.Context
	}
	p.dialect, _ = dialect.Named(db.Name())
	first, err := p.firstDatabase(ctx, db)
	if err != nil {
		return err
	}
	p.databases = []*database{first}
	if err := p.resolveChoices(db); err != nil {
		return err
	}
	if err := p.startGenerator(ctx, first); err != nil {
		return err
	}
	if err := p.startSharding(ctx, db); err != nil {
		return err
	}
	if len(p.closers) > 0 && !first.Mock {
		p.closeWith(first.Pool)
	}
	p.keepPeriodsAhead(db)
	p.recoverInBackground(ctx, db.Logger)
	if p.engine != nil && !first.Mock {
		p.background(p.engine.Tend)
	}
	return nil
}

// closeWith closes the plugin soon after pool closes, since a program that
// wrote db.Use(idplugin.New()) has no Plugin to close.
func (p *Plugin) closeWith(pool *sql.DB) {
	stop := make(chan struct{})
	p.onClose(func() error {
		close(stop)
		return nil
	})
	go func() {
		ticker := time.NewTicker(250 * time.Millisecond)
		defer ticker.Stop()
		for sqlpool.Closed(pool) == nil {
			select {
			case <-stop:
				return
			case <-ticker.C:
			}
		}
		_ = p.Close()
	}()
}

// background runs work, whose context ends when the plugin closes, and which Close waits for.
func (p *Plugin) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	p.onClose(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

// every runs work in the background after each pause.
func (p *Plugin) every(pause time.Duration, work func(context.Context)) {
	p.background(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
				work(ctx)
			}
		}
	})
}

func (p *Plugin) onClose(closer func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closers = append(p.closers, closer)
}

// Close returns the worker lease and closes what the plugin opened. It leaves
// database 0 open, and any Conn that a dialector was given.
func (p *Plugin) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	for _, closer := range slices.Backward(p.closers) {
		err = errors.Join(err, closer())
	}
	p.closers = nil
	return err
}

// Pools returns the real, unrouted pool of each database, for sizing it, for
// its Stats, or for reading one shard.
func (p *Plugin) Pools() []*sql.DB {
	pools := make([]*sql.DB, len(p.databases))
	for i, d := range p.databases {
		pools[i] = d.Pool
	}
	return pools
}

// Rule returns the rule of a sharded table, with the recorded placement, or nil.
func (p *Plugin) Rule(table string) *router.Rule {
	if t := p.shardedTable(table); t != nil {
		return t.Rule
	}
	return nil
}
