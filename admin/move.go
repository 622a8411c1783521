package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// Moved is the result of an import or a reshard.
type Moved struct {
	// Already is set when the table had the rule before, and nothing else is then set.
	Already bool `json:"already"`
	// Rows and Checksum are those of both the old tables and the new.
	Rows     int64  `json:"rows"`
	Checksum string `json:"checksum"`
	// Pause is how long programs were kept out.
	Pause time.Duration `json:"pause_ns"`
	// Tables lists the new tables, and Retired the old ones, which are yours to drop.
	Tables  []Place `json:"tables"`
	Retired []Place `json:"retired"`
}

// Place is where a physical table is.
type Place struct {
	Table    string `json:"table"`
	Database int    `json:"database"`
}

func placesOf(locations []router.Location) []Place {
	places := make([]Place, len(locations))
	for i, at := range locations {
		places[i] = Place{at.Table, at.Database}
	}
	return places
}

// move is one run of an import or a reshard.
type move struct {
	*Cluster
	topology.Move
	records topology.Mover
	name    string
	pace    Pace

	// from is nil for an import.
	from, to *plan.Table
	// sources and targets are the tables that it empties and fills. Periods join the targets as their rows turn up.
	sources, targets []router.Location
	source           blueprint
	columns          *columns
	// width is the number of the table's columns.
	width int
	place placer
}

// Import copies an unsharded table of database 0 into shards, with its IDs. It works as Reshard does.
func (c *Cluster) Import(ctx context.Context, table string, target Target, pace Pace) (Moved, error) {
	return c.move(ctx, table, target, pace, true)
}

// Reshard copies a table into new shards, or if its rule stays the same those shards
// that change database, while programs go on using it. It then
// renames the old tables, which stops every program, copies what has changed,
// compares counts and checksums, and records the new rule. It drops nothing.
//
// After an error, programs have the old tables again. After a crash they may be
// paused. Either way the same call goes on from there, and Abort gives up.
func (c *Cluster) Reshard(ctx context.Context, table string, target Target, pace Pace) (Moved, error) {
	return c.move(ctx, table, target, pace, false)
}

func (c *Cluster) move(ctx context.Context, table string, target Target, pace Pace, imports bool) (Moved, error) {
	if _, err := topology.Identify(ctx, c.stores[:1]); err != nil {
		return Moved{}, err
	}
	var moved Moved
	err := c.takeOver(ctx, table, pace, func(m *move) (err error) {
		moved, err = m.toward(ctx, target, imports)
		return err
	})
	if err != nil && ctx.Err() != nil { // drivers call that a bad connection
		err = fault.New(fault.ErrInterrupted, table, "run it again, or abort it", "%w: %w", ctx.Err(), err)
	}
	return moved, err
}

// toward begins the move, or checks that it is the one that has begun, and runs it.
func (m *move) toward(ctx context.Context, target Target, imports bool) (Moved, error) {
	begun := m.Version != 0
	if !begun {
		if err := m.findSource(ctx, imports); err != nil {
			return Moved{}, err
		}
	}
	info, err := m.describe(ctx)
	if err == nil {
		err = m.aim(ctx, target, info)
	}
	if err != nil {
		return Moved{}, err
	}

	switch to := topology.RecordOf(m.to); {
	case begun && !to.Same(m.To):
		return Moved{}, fault.New(fault.ErrTopology, m.name, "run that one again, or abort it", "a move to %s has not ended, and this one differs", m.To.Strategy)
	case begun:
	case m.arrived(to):
		return Moved{Already: true}, nil
	case m.from != nil && imports:
		return Moved{}, fault.New(fault.ErrTopology, m.name, "reshard it", "it is already sharded by %s", m.From.Strategy)
	default:
		m.To, m.Definition = to, m.hash()
		if err := m.begin(ctx); err != nil {
			return Moved{}, err
		}
	}
	return m.run(ctx)
}

// hash is that of the DDL that the source's definition gives for the first new shard.
func (m *move) hash() string {
	return fmt.Sprintf("%016x", xxhash.Sum64String(strings.Join(m.build(m.source, m.to, m.to.Rule.At(0), m.name), ";")))
}

// takeOver locks a table's move, undoes any pause that an earlier run has left, and
// calls work. The move has no Version unless one has begun.
func (c *Cluster) takeOver(ctx context.Context, table string, pace Pace, work func(*move) error) error {
	pace.meter("wait for other runs", 0, 0)
	records, unlock, err := c.stores[0].LockMove(ctx, table)
	if err != nil {
		return err
	}
	defer unlock()
	moves, err := c.stores[0].Moves(ctx)
	m := &move{Cluster: c, Move: moves[c.dialect.Syntax.Name(table)], records: records, name: table, pace: pace}
	if err == nil && m.Version != 0 {
		var over bool
		if over, err = m.undoPause(ctx); over && err == nil {
			err = m.forget(ctx)
			m.Move = topology.Move{}
		}
	}
	if err != nil {
		return err
	}
	return work(m)
}

func (m *move) begin(ctx context.Context) error {
	if err := m.list(ctx); err != nil {
		return err
	}
	if err := m.checkNames(ctx, m.targets, m.sources); err != nil {
		return err
	}
	used := 0
	for _, at := range m.targets {
		used = max(used, at.Database+1)
	}
	if _, err := topology.Identify(ctx, m.stores[:used]); err != nil {
		return err
	}
	if err := m.records.Begin(ctx, &m.Move); err != nil {
		return err
	}
	_, err := m.describe(ctx) // Begin forgets any periods that an earlier table has left
	return err
}

func (m *move) run(ctx context.Context) (Moved, error) {
	if err := m.unchanged(); err != nil {
		return Moved{}, err
	}
	staged, err := m.copyOnline(ctx)
	if err != nil {
		return Moved{}, err
	}
	moved, err := m.cutOver(ctx, staged)
	if err != nil {
		undoing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
		defer cancel()
		if _, failure := m.undoPause(undoing); failure != nil {
			err = errors.Join(err, fmt.Errorf("programs may still be paused; run it again, or abort it: %w", failure))
		}
		return Moved{}, err
	}
	return moved, m.records.End(ctx, m.Move)
}

func (m *move) unchanged() error {
	if m.hash() != m.Definition {
		return fault.New(fault.ErrNotMigrated, m.name, "abort the move, and begin again", "its definition has changed since the move began")
	}
	return nil
}

// Abort gives up a table's unfinished import or reshard. Programs get the old tables
// back, and the copies are dropped. It reports whether there was one to give up.
func (c *Cluster) Abort(ctx context.Context, table string) (bool, error) {
	if recorded, err := c.stores[0].Exists(ctx); !recorded {
		return false, err
	}
	begun := false
	err := c.takeOver(ctx, table, Pace{}, func(m *move) error {
		if begun = m.Version != 0; begun {
			return m.forget(ctx)
		}
		return nil
	})
	return begun, err
}

// forget drops what is still staged, and ends the move.
func (m *move) forget(ctx context.Context) error {
	// A run that follows a crash here must not count on the copies.
	if err := m.records.Save(ctx, topology.Cursor{}); err != nil {
		return err
	}
	for _, at := range topology.Staged(m.targets) {
		if _, err := m.databases[at.Database].Pool.ExecContext(ctx, "DROP TABLE IF EXISTS "+m.dialect.Quote(at.Table)); err != nil {
			return failedAt(at, err)
		}
	}
	return m.records.End(ctx, m.Move)
}
