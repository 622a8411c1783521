package engine

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// plan returns the plan for a text, first describing its table if need be.
func (s *Session) plan(ctx context.Context, text string) (*plan.Plan, error) {
	for {
		p, err := s.engine.planner.Load().plan(text)
		if err != nil || p.Table == nil || p.Table.Shape != nil || p.Definition != nil {
			return p, err
		}
		if _, err := s.shape(ctx, p.Table.Name()); err != nil {
			return nil, err
		}
	}
}

// Shape returns what a sharded table looks like. It fails if no shard exists.
func (s *Session) Shape(ctx context.Context, table string) (*plan.Shape, error) {
	s.lock()
	defer s.unlock()
	return s.shape(ctx, table)
}

func (s *Session) shape(ctx context.Context, table string) (*plan.Shape, error) {
	if shape := s.engine.Table(table).Shape; shape != nil {
		return shape, nil
	}
	shape, err := s.describe(ctx, table)
	if shape == nil && err == nil {
		err = fault.New(fault.ErrNotMigrated, table, "run AutoMigrate", "none of its shards exists")
	}
	return shape, err
}

// Describe reads a table's shape anew from its shards, and checks that its
// rule can work on them. Missing shards are no error.
func (s *Session) Describe(ctx context.Context, table string) error {
	if s.engine.config.Topology.Mock {
		return nil
	}
	s.lock()
	defer s.unlock()
	_, err := s.describe(ctx, table)
	return err
}

func (s *Session) describe(ctx context.Context, name string) (*plan.Shape, error) {
	if s.engine.Table(name).Role != plan.Sharded {
		return nil, nil
	}
	locations, err := s.locations(ctx, name)
	if err != nil {
		return nil, err
	}
	stores, err := s.stores(ctx, true)
	if err != nil {
		return nil, err
	}
	found, err := topology.Read(ctx, stores, locations)
	if err != nil {
		return nil, err
	}
	shape, err := shapeOf(s.engine.Table(name), found, len(found) == len(locations))
	s.engine.update(name, func(t *plan.Table) *plan.Table {
		if shape == nil && t.Shape == nil {
			return nil
		}
		return t.WithShape(shape)
	})
	return shape, err
}

// shapeOf checks every shard. Unless they are complete, one that is made later
// may order its columns in another way.
func shapeOf(table *plan.Table, shards []topology.Physical, complete bool) (*plan.Shape, error) {
	var first *plan.Shape
	for _, shard := range shards {
		shape, err := table.ShapeOf(shard.Info)
		if err != nil {
			return nil, err
		}
		if first == nil {
			first, shape.Uniform = shape, complete
		}
		first.Uniform = first.Uniform && slices.Equal(first.Columns, shape.Columns)
	}
	return first, nil
}

// Locations returns every physical table of a table, a time rule's templates first.
func (s *Session) Locations(ctx context.Context, table string) ([]router.Location, error) {
	s.lock()
	defer s.unlock()
	return s.locations(ctx, table)
}

func (s *Session) locations(ctx context.Context, name string) ([]router.Location, error) {
	if s.engine.Table(name).Periodic() {
		if err := s.readPeriods(ctx, name); err != nil {
			return nil, err
		}
	}
	table := s.engine.Table(name)
	return append(table.Templates(s.engine.Databases()), table.Shards()...), nil
}
