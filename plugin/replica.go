package idplugin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/dbopen"
	"github.com/snowshard/snowshard/internal/dialect"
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

// replica is one replica, which need not have answered yet.
type replica struct {
	engine.Replica
	opened *dbopen.Database
	// checked is set once its settings are known to suit.
	checked bool
}

func (p *Plugin) openReplicas() error {
	for _, option := range p.options.replicas {
		if option.database < 0 || option.database >= len(p.databases) {
			return configError("", "WithReplicas names database %d, and the databases are 0 to %d", option.database, len(p.databases)-1)
		}
		primary := p.databases[option.database]
		d, err := p.open(option.dialector, fmt.Sprintf("replica %d of database %d", len(primary.replicas), option.database))
		if err != nil && (d.Pool == nil || !dialect.Down(err)) {
			return d.Failure(err)
		}
		primary.replicas = append(primary.replicas, &replica{Replica: engine.Replica{Pool: d.Pool}, opened: d})
	}
	return nil
}

// replicaEvery is how often a replica that is not in use is tried.
const replicaEvery = time.Second

// startReplicas puts each replica to use whenever it answers as a copy of its
// database. One that is down, or does not have the database's identity yet, is no error.
func (p *Plugin) startReplicas(ctx context.Context, log logger.Interface) (err error) {
	var identity string
	if p.options.replicas != nil && !p.databases[0].Mock {
		if identity, _, err = p.stores()[0].Identity(ctx); err != nil {
			return err
		}
	}
	for database, d := range p.databases {
		for _, r := range d.replicas {
			last := p.admit(ctx, r, identity, database)
			switch {
			case last == nil:
			case errors.Is(last, errBehind), dialect.Down(last), dialect.Interrupted(last) && ctx.Err() == nil:
				log.Warn(ctx, "snowshard: %s is not used for now: %v", r.opened.Name, last)
			default:
				return r.opened.Failure(last)
			}
			p.every(replicaEvery, func(ctx context.Context) {
				if r.Up.Load() {
					return
				}
				err := p.admit(ctx, r, identity, database)
				if misfit := errors.Is(err, ErrConfig) || errors.Is(err, ErrTopology); misfit && fmt.Sprint(err) != fmt.Sprint(last) {
					log.Warn(ctx, "snowshard: %s is not used: %v", r.opened.Name, err)
				}
				last = err
			})
		}
	}
	return nil
}

var errBehind = errors.New("it does not have its database's records yet")

// admit puts a replica to use, or says why not.
func (p *Plugin) admit(ctx context.Context, r *replica, identity string, database int) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if !r.checked {
		err := r.opened.Join(ctx, p.dialect, p.databases[0].Database)
		if own, wanted := r.opened.Schema, p.databases[database].Schema; err == nil && own != wanted {
			err = configError("", "%s is in the schema %q, and the database in %q", r.opened.Name, own, wanted)
		}
		if err == nil {
			r.Abilities, err = p.abilities(ctx, r.opened)
		}
		if r.checked = err == nil; err != nil {
			return err
		}
	}
	if !r.opened.Mock {
		switch cluster, number, err := (topology.Store{Querier: r.Pool, Dialect: p.dialect}).Identity(ctx); {
		case err != nil:
			return err
		case cluster == "":
			return errBehind
		case cluster != identity || number != database:
			return fault.New(ErrTopology, "", "check its address", "%s is a copy of another database", r.opened.Name)
		}
	}
	r.Up.Store(true)
	return nil
}
