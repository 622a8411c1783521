package engine

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// Replica is a read-only copy of one database.
type Replica struct {
	Pool      *sql.DB
	Abilities sqlpool.Abilities
	// Up must be set before it is used. The engine clears it when it loses a connection.
	Up atomic.Bool

	statements *statementCache
}

type primaryKey struct{}

// OnPrimary is Options.Primary for statements that someone else builds, as
// GORM's migrators do on handles of their own.
func OnPrimary(ctx context.Context) context.Context {
	return context.WithValue(ctx, primaryKey{}, true)
}

// replica returns the database's next replica that is up, or nil.
func (d *Database) replica() *Replica {
	turn := int(d.turn.Add(1) % uint32(len(d.Replicas)))
	for i := range d.Replicas {
		if r := d.Replicas[(turn+i)%len(d.Replicas)]; r.Up.Load() {
			return r
		}
	}
	return nil
}

// replicated runs reads on a replica. Whatever fails there is asked of the
// primary: the replica may be down, or may not have a new table yet.
type replicated struct {
	runner  // the primary
	replica *Replica
	way     way
}

func (r replicated) try(ctx context.Context, text string, args []any, read func(runner) error) (answered bool) {
	var on runner = r.replica.Pool
	var err error
	if r.way.prepared || r.way.cached && r.replica.Abilities.Prepares {
		on, err = r.replica.statements.runner(ctx, r.replica.Pool, text, args, r.way.prepared, false)
	}
	if err == nil {
		err = read(on)
	}
	if err != nil && dialect.Lost(err) {
		r.replica.Up.Store(false)
	}
	return err == nil
}

func (r replicated) QueryContext(ctx context.Context, text string, args ...any) (rows *sql.Rows, err error) {
	read := func(on runner) error {
		rows, err = on.QueryContext(ctx, text, args...)
		return err
	}
	if !r.try(ctx, text, args, read) {
		err = read(r.runner)
	}
	return rows, err
}

func (r replicated) QueryRowContext(ctx context.Context, text string, args ...any) (row *sql.Row) {
	read := func(on runner) error {
		row = on.QueryRowContext(ctx, text, args...)
		return row.Err()
	}
	if !r.try(ctx, text, args, read) {
		_ = read(r.runner)
	}
	return row
}
