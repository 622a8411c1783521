package idplugin

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/topology"
)

// WithReplicas adds read replicas of one database. They take turns at the reads
// that are outside any transaction, lock nothing and have no Primary clause.
func WithReplicas(database int, dialectors ...gorm.Dialector) Option {
	return func(o *options) {
		for _, d := range dialectors {
			o.require(d != nil, "WithReplicas")
			o.replicas = append(o.replicas, replicaOption{database, d})
		}
	}
}

type replicaOption struct {
	database  int
	dialector gorm.Dialector
}

// Replicas returns the real pools of one database's replicas.
func (p *Plugin) Replicas(database int) (pools []*sql.DB) {
	if database >= 0 && database < len(p.databases) {
		for _, r := range p.databases[database].replicas {
			pools = append(pools, r.Pool)
		}
	}
	return pools
}

func (p *Plugin) openReplicas(ctx context.Context, first *gorm.DB) error {
	for _, option := range p.options.replicas {
		if option.database < 0 || option.database >= len(p.databases) {
			return configError("", "WithReplicas names database %d, and the databases are 0 to %d", option.database, len(p.databases)-1)
		}
		primary := p.databases[option.database]
		name := fmt.Sprintf("replica %d of database %d", len(primary.replicas), option.database)
		d, err := p.openLike(ctx, first, option.dialector, name)
		if err != nil {
			return err
		}
		if d.schema != primary.schema {
			return configError("", "%s is in the schema %q, and the database in %q", name, d.schema, primary.schema)
		}
		abilities, err := p.abilities(ctx, d)
		if err != nil {
			return err
		}
		primary.replicas = append(primary.replicas, &engine.Replica{Pool: d.pool, Abilities: abilities})
	}
	return nil
}

// replicaEvery is how often a replica that is not in use is tried.
const replicaEvery = time.Second

// startReplicas puts each replica to use whenever it answers as a copy of its
// database. A new one may not have the database's identity yet.
func (p *Plugin) startReplicas(ctx context.Context, db *gorm.DB) error {
	if p.options.replicas == nil {
		return nil
	}
	var identity string
	var err error
	if !p.databases[0].mock {
		identity, _, err = p.stores()[0].Identity(ctx)
	}
	log := db.Logger
	for database, d := range p.databases {
		for n := 0; err == nil && n < len(d.replicas); n++ {
			r := d.replicas[n]
			if r.Up.Store(d.mock); d.mock {
				continue
			}
			if err = p.admit(ctx, r, identity, database, n); err == nil && !r.Up.Load() {
				log.Warn(ctx, "snowshard: replica %d of database %d is not used until it has that database's records", n, database)
			}
			p.every(replicaEvery, func(ctx context.Context) {
				if !r.Up.Load() {
					_ = p.admit(ctx, r, identity, database, n)
				}
			})
		}
	}
	return err
}

func (p *Plugin) admit(ctx context.Context, r *engine.Replica, identity string, database, n int) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	cluster, number, err := topology.Store{Querier: r.Pool, Dialect: p.dialect}.Identity(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("snowshard: replica %d of database %d: %w", n, database, err)
	case cluster != "" && (cluster != identity || number != database):
		return fault.In(database, ErrTopology, "check its address", fmt.Errorf("its replica %d is a copy of another database", n))
	}
	r.Up.Store(cluster != "")
	return nil
}
