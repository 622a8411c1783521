package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

// Status is the state of a cluster.
type Status struct {
	Tables []Table `json:"tables"`
	Leases []Lease `json:"leases"`
	// InDoubt names the prepared parts of transactions. One that is committing is here for a moment.
	InDoubt []string `json:"in_doubt"`
	// Drift tells of columns and indexes that differ between shards.
	Drift []string `json:"drift"`
	// Moves tells of imports and reshards that have not ended.
	Moves []string `json:"moves"`
}

// Table is the size of a sharded table.
type Table struct {
	Name     string `json:"name"`
	Strategy string `json:"strategy"`
	// Key is empty for the ID.
	Key  string `json:"key"`
	Rows int64  `json:"rows"`
	// Skew is the rows of the fullest shard over the mean.
	Skew   float64 `json:"skew"`
	Shards []Shard `json:"shards"`
}

// Shard is the size of one physical table. A missing one has no rows, and is listed as drift.
type Shard struct {
	Table    string `json:"table"`
	Database int    `json:"database"`
	Rows     int64  `json:"rows"`
}

// Status counts the rows of every shard, and reads the leases, prepared transactions and schemas.
func (c *Cluster) Status(ctx context.Context) (Status, error) {
	s := Status{Tables: []Table{}, InDoubt: []string{}, Drift: []string{}, Moves: []string{}}
	v, err := c.look(ctx)
	if err != nil {
		return s, err
	}
	defer v.Close()
	for _, name := range slices.Sorted(maps.Keys(v.moves)) {
		state := "programs still use the old tables"
		if v.records[name].Paused != "" {
			state = "programs are paused"
		} else if v.records[name].Same(v.moves[name].To) {
			state = "it is complete; run it again to clear its record"
		}
		s.Moves = append(s.Moves, fmt.Sprintf("%s to %s: %s", name, v.moves[name].To.Strategy, state))
	}
	for _, name := range v.names() {
		if v.records[name].Paused != "" {
			continue
		}
		table, err := c.size(ctx, v, name)
		if err != nil {
			return s, err
		}
		s.Tables = append(s.Tables, table)
	}
	if s.Leases, err = c.leases(ctx); err != nil {
		return s, err
	}
	cluster, err := c.twoPhase(ctx, v.databases)
	for database := 0; err == nil && cluster != nil && database < v.databases; database++ {
		ids, err := cluster.Prepared(ctx, database)
		if err != nil {
			return s, fmt.Errorf("snowshard: list the prepared transactions of database %d: %w", database, err)
		}
		for _, id := range ids {
			s.InDoubt = append(s.InDoubt, fmt.Sprintf("%s in database %d", id, database))
		}
	}
	if err != nil {
		return s, err
	}

	s.Drift, err = c.drift(ctx, v)
	return s, err
}

func (c *Cluster) drift(ctx context.Context, v *view) ([]string, error) {
	db := c.databases[0].GORM.WithContext(ctx)
	sharding := &schema.Dialector{Dialector: db.Dialector, Engine: v.Engine, Session: func(gorm.ConnPool) *engine.Session { return &v.Session }}
	for _, d := range c.databases {
		sharding.Databases = append(sharding.Databases, d.Dialector)
	}
	db.Dialector = sharding
	differences, err := schema.Drift(db)
	texts := []string{}
	for _, d := range differences {
		texts = append(texts, d.String())
	}
	return texts, err
}

func (c *Cluster) size(ctx context.Context, v *view, name string) (Table, error) {
	if _, err := v.Locations(ctx, name); err != nil {
		return Table{}, err
	}
	t := v.Table(name)
	table := Table{Name: t.Name(), Strategy: t.Rule.String(), Key: t.Rule.Column(), Shards: make([]Shard, len(t.Shards()))}
	var counts errgroup.Group
	counts.SetLimit(2 * len(c.databases))
	for i, at := range t.Shards() {
		counts.Go(func() error {
			n, err := c.count(ctx, at)
			if table.Shards[i] = (Shard{at.Table, at.Database, n}); err != nil && dialect.NoTable(err) {
				return nil
			}
			return err
		})
	}
	err := counts.Wait()
	var most int64
	for _, shard := range table.Shards {
		table.Rows, most = table.Rows+shard.Rows, max(most, shard.Rows)
	}
	table.Skew = float64(most) * float64(len(table.Shards)) / float64(max(table.Rows, 1))
	return table, err
}

func (c *Cluster) count(ctx context.Context, locations ...router.Location) (total int64, err error) {
	for _, at := range locations {
		var n int64
		if err := c.databases[at.Database].Pool.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+c.dialect.Quote(at.Table)).Scan(&n); err != nil {
			return 0, failedAt(at, err)
		}
		total += n
	}
	return total, nil
}

// failedAt says where an error arose.
func failedAt(at router.Location, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("snowshard: table %s in database %d: %w", at.Table, at.Database, err)
}
