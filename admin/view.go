package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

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
		Topology: plan.Topology{Dialect: c.dialect, Tables: map[string]*plan.Table{}, RowLimit: plan.DefaultRowLimit},
		Now:      time.Now, NewIDs: exampleIDs,
	}
	for _, d := range c.databases[:max(v.databases, 1)] {
		config.Databases, config.Topology.Schemas = append(config.Databases, engine.Database{Pool: d.Pool, Side: d.Pool}), append(config.Topology.Schemas, d.Schema)
	}
	for name, record := range v.records {
		switch found, err := topology.Read(ctx, c.stores, record.Locations()); {
		case err != nil:
			return nil, err
		case len(found) == 0:
			delete(v.records, name)
		case record.Paused != "":
		case record.Broadcasts():
			config.Topology.Tables[name] = plan.NewBroadcast(record.Tables[0], v.databases, c.dialect)
		default:
			if config.Topology.Tables[name], err = c.recorded(name, record, found[0].Info, v.databases); err != nil {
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

// recorded returns a sharded table by its record and one of its shards. Its
// unique indexes are taken to have been accepted.
func (c *Cluster) recorded(name string, record topology.Record, info *catalog.Table, databases int) (*plan.Table, error) {
	// The record's key is in lower case, and the tables have the program's spelling.
	if own := record.Tables[0]; len(own) > len(name) && c.dialect.Syntax.Name(own[:len(name)]) == name {
		name = own[:len(name)]
	}
	rule, err := record.Rule(name, databases)
	if err == nil {
		rule, err = rule.With(acceptUniques(info))
	}
	if err != nil {
		return nil, err
	}
	return c.table(rule, info), nil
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
	if err := v.records[v.Dialect().Syntax.Name(name)].Open(name); err != nil {
		return nil, err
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
