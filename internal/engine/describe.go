package engine

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// plan returns the plan for a text, first describing its tables if need be.
func (s *Session) plan(ctx context.Context, text string) (*plan.Plan, error) {
	for {
		p, err := s.engine.planner.Load().plan(text)
		if err != nil || p.Undescribed == nil {
			return p, err
		}
		var others []string
		for _, name := range p.Undescribed {
			if t := s.engine.Table(name); t == nil || t.Role != plan.Sharded {
				others = append(others, name)
			} else if _, err := s.shape(ctx, name); err != nil {
				return nil, err
			}
		}
		if err := s.describeOthers(ctx, others); err != nil {
			return nil, err
		}
	}
}

// maxOthers bounds the unsharded tables whose columns are remembered.
const maxOthers = 1024

// describeOthers reads the columns of tables in database 0 that are used beside sharded ones.
func (s *Session) describeOthers(ctx context.Context, names []string) error {
	if names == nil {
		return nil
	}
	stores, err := s.stores(ctx, true)
	if err != nil {
		return err
	}
	d := s.engine.Dialect()
	found, err := catalog.Read(ctx, stores[0], d, "", names...)
	if err != nil {
		return s.blame(0, err)
	}
	s.engine.replan(func(top *plan.Topology) bool {
		others := map[string]*catalog.Table{}
		if len(top.Others) < maxOthers {
			maps.Copy(others, top.Others)
		}
		for _, name := range names {
			others[d.Syntax.Name(name)] = found[strings.ToLower(name)]
		}
		top.Others = others
		return true
	})
	return nil
}

func (e *Engine) forgetOthers() {
	e.replan(func(top *plan.Topology) bool {
		had := top.Others != nil
		top.Others = nil
		return had
	})
}

// errReshaped marks a result whose columns are not those that its plan expects.
var errReshaped = errors.New("its shards do not have the columns that were last read")

func reshaped(table string) error {
	return fault.New(fault.ErrNotMigrated, table, "retry once its migration has ended, or run AutoMigrate", "%w", errReshaped)
}

// redescribe reports that a statement failed because another process has changed
// its tables' columns, and can run again now that this one knows.
func (s *Session) redescribe(ctx context.Context, p *plan.Plan, failure error) bool {
	if p.Sharded == nil || s.engine.config.Topology.Mock || !errors.Is(failure, errReshaped) && !dialect.Reshaped(failure) {
		return false
	}
	on, before := s, s.engine.planner.Load().top
	if s.tx.usable(p.Verb) != nil { // the next transaction will know
		on = &s.engine.Session
	}
	changed := false
	for _, table := range p.Sharded {
		shape, err := on.describe(ctx, table.Name())
		changed = changed || err == nil && !reflect.DeepEqual(shape, table.Shape)
	}
	if p.Others() != nil {
		s.engine.forgetOthers()
		if _, err := on.plan(ctx, p.Text()); err != nil {
			return false
		}
	}
	for _, name := range p.Others() {
		changed = changed || !reflect.DeepEqual(before.Others[name], s.engine.planner.Load().top.Others[name])
	}
	return changed && on == s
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
		if reflect.DeepEqual(shape, t.Shape) {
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
