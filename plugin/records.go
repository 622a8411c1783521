package idplugin

import (
	"context"
	"maps"
	"slices"

	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
)

func (p *Plugin) stores() []topology.Store {
	stores := make([]topology.Store, len(p.databases))
	for i, d := range p.databases {
		stores[i] = topology.Store{Querier: d.Pool, Dialect: p.dialect}
	}
	return stores
}

// hasRecords reports whether some program has sharded a table of database 0.
func (p *Plugin) hasRecords(ctx context.Context) (bool, error) {
	if first := p.databases[0]; p.dialect == nil || first.Pool == nil || first.Mock {
		return false, nil
	}
	store := p.stores()[0]
	if exists, err := store.Exists(ctx); !exists {
		return false, err
	}
	records, err := store.Tables(ctx)
	return len(records) > 0, err
}

// reconcile checks the databases and tables against the record, and records
// what is new. Tables take their recorded placement, and those that only others
// have a rule for are added as Unruled.
func (p *Plugin) reconcile(ctx context.Context, top plan.Topology) error {
	stores := p.stores()
	recorded, err := topology.Identify(ctx, stores)
	if err != nil {
		return err
	}
	records, err := stores[0].Tables(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(top.Tables)) {
		if top.Tables[name], err = records[name].Place(top.Tables[name], stores, recorded); err != nil {
			return err
		}
		if err := topology.Agree(ctx, stores, top.Tables[name]); err != nil {
			return err
		}
	}
	for name, record := range records {
		if top.Tables[name] != nil {
			continue
		}
		if inUse, err := record.InUse(ctx, stores); err != nil {
			return err
		} else if inUse {
			top.Tables[name] = plan.NewUnruled(name)
		}
	}
	return nil
}
