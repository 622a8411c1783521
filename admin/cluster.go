package admin

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/internal/twophase"
	"github.com/snowshard/snowshard/router"
)

// Cluster is the databases of one program.
type Cluster struct {
	dialect    *dialect.Dialect
	first      *gorm.DB
	dialectors []gorm.Dialector
	pools      []*sql.DB
	stores     []topology.Store
	schemas    []string
}

// Open connects to the databases, which must be in their recorded order. Any
// that follow those are new, and are recorded by the first Import or Reshard.
func Open(ctx context.Context, databases ...gorm.Dialector) (*Cluster, error) {
	if len(databases) == 0 || slices.Contains(databases, nil) {
		return nil, fault.New(fault.ErrConfig, "", "", "a database is needed, and none may be nil")
	}
	c := &Cluster{dialectors: databases}
	for n, dialector := range databases {
		if err := c.connect(ctx, n, dialector); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	if _, err := topology.Recognise(ctx, c.stores); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) connect(ctx context.Context, n int, dialector gorm.Dialector) error {
	d, known := dialect.Named(dialector.Name())
	if !known || dialector.Name() != c.dialectors[0].Name() {
		return fault.New(fault.ErrConfig, "", "use MySQL, MariaDB, PostgreSQL or SQLite, and one kind for all", "database %d is %s", n, dialector.Name())
	}
	var pool *sql.DB
	var schema, modes string
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, DisableAutomaticPing: true})
	if err == nil {
		pool, err = db.DB()
	}
	if err == nil {
		c.pools = append(c.pools, pool)
		err = pool.QueryRowContext(ctx, d.Settings).Scan(&schema, &modes)
	}
	if err != nil {
		return fault.In(n, fault.ErrUnavailable, "check its address", err)
	}
	if d = d.WithModes(modes); !d.Autocommits {
		return fault.New(fault.ErrConfig, "", "add autocommit=1 to its address", "database %d has autocommit off", n)
	}
	if n == 0 {
		c.dialect, c.first = d, db
	}
	c.stores, c.schemas = append(c.stores, topology.Store{Querier: pool, Dialect: c.dialect}), append(c.schemas, schema)
	return nil
}

// Close closes the databases.
func (c *Cluster) Close() (err error) {
	for _, pool := range c.pools {
		err = errors.Join(err, pool.Close())
	}
	return err
}

// view is the recorded topology at one time, with an engine that routes by it.
type view struct {
	*engine.Engine
	records map[string]topology.Record
	moves   map[string]topology.Move
	// databases is the number that are recorded.
	databases int
}

// look reads the records. The caller closes the view.
func (c *Cluster) look(ctx context.Context) (*view, error) {
	v := &view{}
	var err error
	if v.databases, err = topology.Recognise(ctx, c.stores); err == nil && v.databases > 0 {
		if v.records, err = c.stores[0].Tables(ctx); err == nil {
			v.moves, err = c.stores[0].Moves(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	config := engine.Config{
		Topology: plan.Topology{Dialect: c.dialect, Schemas: c.schemas[:max(v.databases, 1)], Tables: map[string]*plan.Table{}, RowLimit: 100_000},
		Now:      time.Now, NewIDs: exampleIDs,
	}
	for _, pool := range c.pools[:max(v.databases, 1)] {
		config.Databases = append(config.Databases, engine.Database{Pool: pool, Side: pool})
	}
	for name, record := range v.records {
		switch inUse, err := record.InUse(ctx, c.stores); {
		case err != nil:
			return nil, err
		case !inUse:
			delete(v.records, name)
		case record.Paused != "":
		case record.Broadcasts():
			config.Topology.Tables[name] = plan.NewBroadcast(record.Tables[0], v.databases, c.dialect)
		default:
			found, err := topology.Read(ctx, c.stores, record.Locations())
			if err == nil {
				config.Topology.Tables[name], err = c.recorded(name, record, found, v.databases)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	v.Engine = engine.New(config)
	return v, nil
}

// exampleIDs stands in for a generator where an INSERT is only explained.
func exampleIDs(_ string, n int, tails []uint64) ([]any, error) {
	ids := make([]any, n)
	for i := range ids {
		if ids[i] = int64(i + 1); tails != nil {
			ids[i] = int64(i+1)<<24 | int64(tails[i])
		}
	}
	return ids, nil
}

// recorded returns a sharded table by its record and those of its shards that
// exist. Its unique indexes are taken to have been accepted.
func (c *Cluster) recorded(name string, record topology.Record, found []topology.Physical, databases int) (*plan.Table, error) {
	if len(found) == 0 {
		return nil, fault.New(fault.ErrNotMigrated, name, "run AutoMigrate", "none of its shards exists")
	}
	// The record's key is in lower case, and the tables have the program's spelling.
	if own := record.Tables[0]; len(own) > len(name) && c.dialect.Syntax.Name(own[:len(name)]) == name {
		name = own[:len(name)]
	}
	rule, err := record.Rule(name, databases)
	if err == nil {
		rule, err = rule.With(acceptUniques(found[0].Info))
	}
	if err != nil {
		return nil, err
	}
	return c.table(rule, found[0].Info), nil
}

func acceptUniques(info *catalog.Table) router.Option {
	var names []string
	for _, u := range info.Uniques {
		names = append(names, u.Name)
	}
	return router.UniquePerShard(names...)
}

// table takes an ID of fewer than 64 bits to be one that the program supplies.
func (c *Cluster) table(rule *router.Rule, info *catalog.Table) *plan.Table {
	primary := info.Primary()
	narrow := slices.ContainsFunc(primary, func(name string) bool { return info.Column(name) != nil && info.Column(name).Narrow() })
	return plan.NewTable(plan.Spec{Rule: rule, NoIDs: narrow && rule.Traits().TailBits == 0}, c.dialect)
}

// sharded returns a table with its shape and its periods.
func (v *view) sharded(ctx context.Context, name string) (*plan.Table, error) {
	if v.records[v.Dialect().Syntax.Name(name)].Paused != "" {
		return nil, fault.New(fault.ErrTopology, name, "let it finish, run it again, or abort it", "an import or a reshard has paused it")
	}
	if t := v.Table(name); t == nil || t.Role != plan.Sharded {
		return nil, fault.New(fault.ErrConfig, name, "", "it is not recorded as sharded; these are: %q", v.names())
	}
	_, err := v.Shape(ctx, name)
	return v.Table(name), err
}

// names returns those of the sharded tables, in order.
func (v *view) names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.records)), func(name string) bool { return v.records[name].Broadcasts() })
}

// twoPhase returns nil where no transaction can be prepared.
func (c *Cluster) twoPhase(ctx context.Context) (*twophase.Cluster, error) {
	count, err := topology.Recognise(ctx, c.stores)
	if err != nil || count < 2 || c.dialect.TwoPhase == nil {
		return nil, err
	}
	identity, _, err := c.stores[0].Identity(ctx)
	return twophase.New(c.dialect, identity, c.pools[:count], c.schemas[:count]), err
}

// Recovery counts the prepared parts that were committed, rolled back and left
// pending, and the old decisions that were cleared.
type Recovery = twophase.Report

// Recover settles the transactions that are left prepared. It is safe beside running programs.
func (c *Cluster) Recover(ctx context.Context) (Recovery, error) {
	cluster, err := c.twoPhase(ctx)
	if cluster == nil || err != nil {
		return Recovery{}, err
	}
	return cluster.Recover(ctx)
}
