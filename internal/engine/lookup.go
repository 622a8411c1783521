package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// view runs a read of the engine's own on one database.
type view func(ctx context.Context, database int, read func(Querier) error) error

// lookUp calls found with the ID and the shard of each stored row among ids.
// The shard is -1 if a foreign key has set the row's shard key to NULL. suffix follows the condition.
func (s *Session) lookUp(ctx context.Context, table *plan.Table, ids []any, on view, suffix string, found func(id router.Key, shard int)) (err error) {
	d := s.engine.Dialect()
	idColumn := d.Quote(table.Shape.ID.Name)
	j := job{args: ids}
	j.plan, err = s.plan(ctx, fmt.Sprintf("SELECT %s,%s FROM %s WHERE %s IN (%s)%s",
		idColumn, d.Quote(table.Shape.Key.Name), d.Quote(table.Name()), idColumn, d.Placeholders(len(ids)), suffix))
	if err == nil {
		err = s.pick(ctx, &j, plan.Hints{AllShards: true})
	}
	if err != nil {
		return err
	}
	if j.Steps == nil {
		j.Steps = []plan.Step{j.Only}
	}

	var id, key any
	visit := func() {
		k, _ := router.KeyOf(id)
		if shard, err := table.Rule.Shard(key); err == nil {
			found(k, shard)
		} else {
			found(k, -1)
		}
	}
	for _, step := range j.Steps {
		err := on(ctx, step.Database, func(q Querier) error {
			return catalog.Each(ctx, q, step.SQL, step.Args, []any{&id, &key}, visit)
		})
		if s.tx.failed(err); err != nil {
			return s.blame(step.Database, err)
		}
	}
	return nil
}

// locate puts first the step of the shard that holds j's row. Unless the route
// confines it, the other steps stay: a transaction's snapshot may be too old
// to show a row that a write or a locking read would find.
func (s *Session) locate(ctx context.Context, j *job) error {
	keyless, steps := false, j.Steps // the callback must not hold j, which is on the stack
	err := s.lookUp(ctx, j.plan.Table, []any{j.Locate}, s.peek, "", func(_ router.Key, shard int) {
		keyless = shard < 0
		if i := slices.IndexFunc(steps, func(step plan.Step) bool { return step.Shard == shard }); i > 0 {
			step := steps[i]
			copy(steps[1:], steps[:i])
			steps[0] = step
		}
	})
	if j.Confine && keyless {
		return fault.New(fault.ErrShardKey, j.plan.Table.Name(), "", "the stored row's shard key is NULL")
	}
	if j.Confine {
		j.Only, j.Steps = j.Steps[0], nil
	}
	return err
}
