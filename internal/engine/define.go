package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

// define runs DDL on every physical table of its table. It reports false for
// DDL on an index that is no sharded or broadcast table's.
func (s *Session) define(ctx context.Context, p *plan.Plan, args []any) (bool, error) {
	table, action := p.Table, p.Definition.Action
	var err error
	if table == nil {
		if table, err = s.indexOwner(ctx, p.Definition.Objects[0].Name); table == nil {
			return false, err
		}
	}
	if action == sqlscan.AlterTable && table.Role == plan.Sharded {
		if _, err := s.shape(ctx, table.Name()); err != nil {
			return true, err
		}
		table = s.engine.Table(table.Name())
	}
	if err := p.CheckDefinition(table); err != nil {
		return true, err
	}

	change := Change{Table: table.Name(), Drops: action == sqlscan.DropTable, Apply: func(at router.Location, q Querier) error {
		_, err := q.ExecContext(ctx, p.Define(table, at), args...)
		return err
	}}
	if action != sqlscan.Maintain {
		change.Once = p.Text()
	}
	unlock, err := s.lockForDDL(ctx)
	if err != nil {
		return true, err
	}
	defer unlock()
	return true, s.alter(ctx, change)
}

// indexOwner returns the table whose physical tables have this index, or nil.
func (s *Session) indexOwner(ctx context.Context, index string) (*plan.Table, error) {
	d := s.engine.Dialect()
	if d.Own.IndexOwners == "" || s.engine.config.Topology.Mock {
		return nil, nil
	}
	stores, err := s.stores(ctx, true)
	if err != nil {
		return nil, err
	}
	for table := range s.engine.Tables() {
		if table.Role == plan.Unruled {
			continue
		}
		locations, err := s.locations(ctx, table.Name())
		if err != nil {
			return nil, err
		}
		var names []any
		for _, at := range locations {
			names = append(names, table.ObjectName(index, true, at))
		}
		var owner string
		owned := false
		query := strings.Replace(d.Own.IndexOwners, "{names}", d.Placeholders(len(names)), 1)
		for _, store := range stores {
			err := catalog.Each(ctx, store, query, names, []any{&owner}, func() {
				owned = owned || slices.ContainsFunc(locations, func(at router.Location) bool { return at.Table == owner })
			})
			if err != nil {
				return nil, err
			}
		}
		if owned {
			return table, nil
		}
	}
	return nil, nil
}
