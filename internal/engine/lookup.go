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

// lookUp calls found with the ID and the shard of each stored row among ids.
// The shard is -1 if a foreign key has set the row's shard key to NULL.
func (s *Session) lookUp(ctx context.Context, table *plan.Table, ids []any, found func(id router.Key, shard int)) error {
	d := s.engine.Dialect()
	idColumn := d.Quote(table.Shape.ID.Name)
	p, err := s.plan(ctx, fmt.Sprintf("SELECT %s,%s FROM %s WHERE %s IN (%s)",
		idColumn, d.Quote(table.Shape.Key.Name), d.Quote(table.Name()), idColumn, d.Placeholders(len(ids))))
	if err != nil {
		return err
	}
	route, err := p.Route(ids, plan.Hints{})
	if err != nil {
		return err
	}
	if route.Steps == nil {
		route.Steps = []plan.Step{route.Only}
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
	for _, step := range route.Steps {
		err := s.peek(ctx, step.Database, func(q Querier) error {
			return catalog.Each(ctx, q, step.SQL, step.Args, []any{&id, &key}, visit)
		})
		if s.tx.failed(err); err != nil {
			return err
		}
	}
	return nil
}

// locate puts first the step of the shard that holds j's row. Unless the route
// confines it, the other steps stay: a transaction's snapshot may be too old
// to show a row that a write or a locking read would find.
func (s *Session) locate(ctx context.Context, j *job) error {
	keyless := false
	err := s.lookUp(ctx, j.plan.Table, []any{j.Locate}, func(_ router.Key, shard int) {
		keyless = shard < 0
		if i := slices.IndexFunc(j.Steps, func(step plan.Step) bool { return step.Shard == shard }); i > 0 {
			step := j.Steps[i]
			copy(j.Steps[1:], j.Steps[:i])
			j.Steps[0] = step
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

// checkClaims refuses an INSERT that would repeat an ID held by another shard.
// Within the row's own shard, the primary key does that.
func (s *Session) checkClaims(ctx context.Context, table *plan.Table, claims []plan.Claim) error {
	for chunk := range slices.Chunk(claims, 1000) {
		ids := make([]any, len(chunk))
		bySpelling, byHash := map[string][]int{}, map[uint64][]int{}
		for i, c := range chunk {
			ids[i] = c.ID
			bySpelling[c.Key.String()] = []int{c.Shard}
			byHash[c.Key.Hash()] = append(byHash[c.Key.Hash()], c.Shard)
		}
		taken := false
		err := s.lookUp(ctx, table, ids, func(id router.Key, shard int) {
			bound, ok := bySpelling[id.String()]
			if !ok { // a string that the collation calls equal, and so has the same hash
				bound = byHash[id.Hash()]
			}
			taken = taken || !slices.Contains(bound, shard)
		})
		if err != nil {
			return err
		}
		if taken {
			return table.DuplicateID()
		}
	}
	return nil
}
