package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
)

// plan returns the plan for a text, first describing its table if need be.
func (s *Session) plan(ctx context.Context, text string) (*plan.Plan, error) {
	for {
		p, err := s.engine.planner.Load().plan(text)
		if err != nil || p.Table == nil || p.Table.Shape != nil {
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
	table := s.engine.Table(name)
	shards, err := s.readShards(ctx, table)
	if err != nil {
		return nil, err
	}
	shape, err := shapeOf(table, shards)
	if shape != nil || table.Shape != nil {
		s.engine.SetShape(name, shape)
	}
	return shape, err
}

func shapeOf(table *plan.Table, shards []*catalog.Table) (*plan.Shape, error) {
	var first *plan.Shape
	for _, info := range shards {
		shape, err := table.Spec.Shape(info)
		if err != nil {
			return nil, err
		}
		if first == nil {
			// A shard that is made later may order its columns in another way.
			first, shape.Uniform = shape, len(shards) == table.Rule.Shards()
		}
		first.Uniform = first.Uniform && slices.Equal(first.Columns, info.Columns)
	}
	return first, nil
}

// readShards describes the shards that exist.
func (s *Session) readShards(ctx context.Context, table *plan.Table) ([]*catalog.Table, error) {
	names := make([][]string, len(s.engine.config.Pools))
	for _, at := range table.Rule.Locations() {
		names[at.Database] = append(names[at.Database], at.Table)
	}
	var shards []*catalog.Table
	for database := range names {
		for chunk := range slices.Chunk(names[database], 1024) {
			err := s.peek(ctx, database, func(q Querier) error {
				found, err := catalog.Read(ctx, q, s.engine.Dialect(), "", chunk...)
				for _, name := range chunk {
					if info := found[strings.ToLower(name)]; info != nil {
						shards = append(shards, info)
					}
				}
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return shards, nil
}
