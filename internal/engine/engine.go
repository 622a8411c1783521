// Package engine runs plans on real pools: it keeps the plan cache, joins the
// results of several shards, and makes a statement on several shards atomic.
package engine

import (
	"context"
	"database/sql"
	"iter"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlpool"
	"github.com/snowshard/snowshard/internal/twophase"
)

// Database is one database's pools.
type Database struct {
	Pool *sql.DB
	// Side is a pool on which the engine's own work never waits for the
	// program's. For an embedded database it is Pool itself.
	Side *sql.DB
	// Spare is nil, or a pool that allows Spares connections.
	Spare     *sql.DB
	Replicas  []*Replica
	Abilities sqlpool.Abilities

	statements *statementCache
	turn       atomic.Uint32
}

// Config is what an engine runs on.
type Config struct {
	Topology  plan.Topology
	Databases []Database
	Mode      CommitMode
	// Cluster is nil where there is no two-phase commit, or no need of one.
	Cluster *twophase.Cluster
	// LockWait limits the waits that could be part of a deadlock across databases.
	LockWait time.Duration
	// Lanes is the number of connections on which one statement may read a database.
	Lanes int
	// Coalesces lets single-row INSERTs of new IDs share a statement.
	Coalesces bool
	// InMemory is set when a second connection may be another database.
	InMemory bool
	// NewIDs makes IDs for rows that an INSERT leaves without one. With tails,
	// each ID must end in its own.
	NewIDs func(table string, n int, tails []uint64) ([]any, error)
	// Now tells which periods may be created.
	Now func() time.Time
	// Observe is nil, or is told of each statement.
	Observe func(context.Context, Report)
	// OnClose runs when the program closes DB.
	OnClose func() error
}

// Engine routes statements. Its own Session is outside any transaction.
type Engine struct {
	Session
	config Config
	// tickets holds an element for each session that may use spare connections.
	tickets chan struct{}
	// wishes holds the statements that Tend is to prepare.
	wishes chan wish

	// planner is replaced whole when a table's shape changes.
	planner atomic.Pointer[planner]
	// mu serialises changes to planner and public.
	mu sync.Mutex

	// carrier makes the *sql.Rows and *sql.Stmt of routed statements. Programs
	// cannot limit it, so it never blocks.
	carrier *sql.DB
	// public is nil until a program asks for DB.
	public atomic.Pointer[publicDB]
	// readings numbers the reads of periods; applied is, by table, the latest
	// in use. applied is under mu.
	readings atomic.Int64
	applied  map[string]int64
	closed   atomic.Bool
}

// New returns an engine. It does no I/O.
func New(config Config) *Engine {
	e := &Engine{config: config, applied: map[string]int64{}, tickets: make(chan struct{}, Spares), wishes: make(chan wish, 64)}
	newCache := func(pool *sql.DB) *statementCache {
		return &statementCache{pool: pool, wanted: e.wishes, entries: map[cacheKey]*prepared{}}
	}
	e.Session = Session{engine: e, forgotten: new(atomic.Uint32)}
	e.planner.Store(newPlanner(config.Topology))
	for i := range config.Databases {
		d := &config.Databases[i]
		d.statements = newCache(d.Pool)
		for _, r := range d.Replicas {
			r.statements = newCache(r.Pool)
		}
	}
	e.carrier = sql.OpenDB(connector{e})
	e.carrier.SetMaxIdleConns(64)
	return e
}

// Dialect returns the dialect of the databases.
func (e *Engine) Dialect() *dialect.Dialect { return e.config.Topology.Dialect }

// Databases returns the number of databases.
func (e *Engine) Databases() int { return len(e.config.Databases) }

// Tables returns the tables that are not simply in database 0, in no order.
func (e *Engine) Tables() iter.Seq[*plan.Table] { return maps.Values(e.planner.Load().top.Tables) }

// Table returns the one of Tables with this name, or nil.
func (e *Engine) Table(name string) *plan.Table {
	return e.planner.Load().top.Tables[e.Dialect().Syntax.Name(name)]
}

// update replaces a table with what change returns for it, unless that is nil.
func (e *Engine) update(name string, change func(*plan.Table) *plan.Table) {
	e.replan(func(top *plan.Topology) bool {
		table := change(e.Table(name))
		if table == nil {
			return false
		}
		top.Tables = maps.Clone(top.Tables)
		top.Tables[e.Dialect().Syntax.Name(name)] = table
		e.forgetPrepared()
		return true
	})
}

// replan starts afresh with a copy of the topology, if change reports that it has changed that.
func (e *Engine) replan(change func(*plan.Topology) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if top := e.planner.Load().top; change(&top) {
		e.planner.Store(newPlanner(top))
	}
}

// Sharded returns a table for which a text needs the router, or nil.
func (e *Engine) Sharded(text string) (*plan.Table, error) {
	p, err := e.planner.Load().plan(text)
	if err != nil {
		return nil, err
	}
	if len(p.Copied) > 0 {
		return p.Copied[0], nil
	}
	return p.Table, nil
}

// Close frees what the engine holds. It leaves DB and the pools open.
func (e *Engine) Close() error {
	e.closed.Store(true)
	e.forgetPrepared()
	return e.carrier.Close()
}
