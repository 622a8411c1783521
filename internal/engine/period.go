package engine

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// readPeriods learns which periods of a table exist now.
func (s *Session) readPeriods(ctx context.Context, name string) error {
	e := s.engine
	if e.config.Topology.Mock {
		return nil
	}
	stores, err := s.stores(ctx, false)
	if err != nil {
		return err
	}
	if s.tx == nil && s.pinned == nil {
		stores[0].Querier = e.config.Databases[0].Pool // the side pool is small
	}
	reading := e.readings.Add(1)
	live, _, err := stores[0].Periods(ctx, e.Table(name).Rule.At(0).Table, len(stores))
	if err != nil {
		return err
	}
	_, fromSnapshot := stores[0].Querier.(*sql.Tx)
	e.update(name, func(t *plan.Table) *plan.Table {
		// A slow or old reading must not take away what a later one has added.
		if fromSnapshot || reading < e.applied[name] {
			live = append(live, slices.DeleteFunc(slices.Clone(t.Shards()), func(at router.Location) bool { return slices.Contains(live, at) })...)
		}
		e.applied[name] = max(e.applied[name], reading)
		if next := t.WithPeriods(live); !slices.Equal(next.Shards(), t.Shards()) {
			return next
		}
		return nil
	})
	return nil
}

// assumePeriods takes it that periods exist, as it must under a mock.
func (e *Engine) assumePeriods(name string, periods []int) {
	e.update(name, func(t *plan.Table) *plan.Table {
		known := slices.Clone(t.Shards())
		for _, period := range periods {
			known = append(known, t.Rule.At(period))
		}
		return t.WithPeriods(known)
	})
}

// outdated reports that a statement failed on a period that another process has
// dropped, or on columns that it has changed, and can run again now that this one knows.
func (s *Session) outdated(ctx context.Context, text string, failure error) bool {
	if s.madeRoom(failure) {
		return true
	}
	p, err := s.engine.planner.Load().plan(text)
	if err != nil || p.Table == nil || p.Definition != nil {
		return false
	}
	for _, table := range p.Sharded {
		named := slices.IndexFunc(table.Shards(), func(at router.Location) bool { return table.Periodic() && strings.Contains(failure.Error(), at.Table) })
		if named >= 0 && s.readPeriods(ctx, table.Name()) == nil && !slices.Contains(s.engine.Table(table.Name()).Shards(), table.Shards()[named]) {
			return s.tx.usable(p.Verb) == nil
		}
	}
	return s.redescribe(ctx, p, failure)
}

// learnPeriods reads the periods of each of j's tables, and plans j again.
func (s *Session) learnPeriods(ctx context.Context, j *job) (err error) {
	for _, table := range j.plan.Sharded {
		if table.Periodic() && err == nil {
			err = s.readPeriods(ctx, table.Name())
		}
	}
	if err == nil {
		j.plan, err = s.plan(ctx, j.plan.Text())
	}
	return err
}

// explainTable gives a type to the server's refusal of a period that is newer than
// the transaction's snapshot, or of a shard that a move has taken away.
func (s *Session) explainTable(ctx context.Context, text string, failure error) error {
	if failure == nil {
		return nil
	}
	switch p, err := s.engine.planner.Load().plan(text); {
	case err != nil || p.Table == nil:
	case p.Table.Periodic() && dialect.Says(failure, s.engine.Dialect().NewerTable):
		return fault.New(fault.ErrPeriod, p.Table.Name(), "retry the transaction", "a period was created after the transaction first read: %w", failure)
	case dialect.NoTable(failure) && !s.engine.config.Topology.Mock:
		stores, err := s.stores(ctx, false)
		for i := 0; err == nil && i < len(p.Sharded); i++ {
			if refusal := stores[0].Outdated(ctx, p.Sharded[i]); refusal != nil {
				return refusal
			}
		}
	}
	return failure
}

// absent returns those of the periods that do not exist.
func (s *Session) absent(ctx context.Context, name string, periods []int) ([]int, error) {
	err := s.readPeriods(ctx, name)
	known := s.engine.Table(name).Shards()
	return slices.DeleteFunc(slices.Clone(periods), func(period int) bool {
		return slices.ContainsFunc(known, func(at router.Location) bool { return at.Shard == period })
	}), err
}
