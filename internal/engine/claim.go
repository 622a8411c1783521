package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// unsettled fails if another shard holds a claimed ID, and otherwise returns
// the claims that no shard holds. In its own shard, the primary key guards an ID.
func (s *Session) unsettled(ctx context.Context, table *plan.Table, claims []plan.Claim, on view, suffix string) (open []plan.Claim, err error) {
	for chunk := range slices.Chunk(claims, 1000) {
		ids := make([]any, len(chunk))
		bySpelling, byHash := map[string][]int{}, map[uint64][]int{}
		for i, c := range chunk {
			ids[i] = c.ID
			bySpelling[c.Key.String()] = []int{c.Shard}
			byHash[c.Key.Hash()] = append(byHash[c.Key.Hash()], c.Shard)
		}
		taken, held := false, map[string]bool{}
		err := s.lookUp(ctx, table, ids, on, suffix, func(id router.Key, shard int) {
			bound, ok := bySpelling[id.String()]
			if !ok { // a string that the collation calls equal, and so has the same hash
				bound = byHash[id.Hash()]
			}
			taken, held[id.String()] = taken || !slices.Contains(bound, shard), true
		})
		if err != nil {
			return nil, err
		}
		if taken {
			return nil, table.DuplicateID()
		}
		for _, c := range chunk {
			if !held[c.Key.String()] {
				open = append(open, c)
			}
		}
	}
	return open, nil
}

// claim makes sure that no other shard holds these IDs, or comes to before the
// transaction ends. Two callers that race wait for each other's locks.
func (t *Tx) claim(ctx context.Context, table *plan.Table, claims []plan.Claim) error {
	d := t.engine.Dialect()
	// Where NotDeleted is needed, taking the lock is itself what makes the snapshot.
	hasSnapshot := !d.Embedded && (d.NotDeleted != "" || slices.ContainsFunc(t.branches, func(b branch) bool { return b.used }))

	numbers, salt := make([]int64, len(claims)), xxhash.Sum64String(d.Syntax.Name(table.Name()))
	for i, c := range claims {
		numbers[i] = int64(c.Key.Hash() ^ salt)
	}
	// A lock must last until the row can be seen, and databases commit one after
	// another, so each has its own. One that commits last will do for a lone writer.
	locking := len(t.branches)
	if t.engine.config.Mode == OneDatabase || t.ctx == nil {
		locking = 1
	}
	for database := range locking {
		q, err := t.querier(ctx, database)
		if err == nil {
			err = topology.Store{Querier: q, Dialect: d}.Claim(ctx, numbers)
		}
		if err != nil {
			return t.blame(database, err)
		}
	}

	// An earlier snapshot would not show the winner's row. Another connection
	// does, but must not count the rows that this transaction has deleted.
	own := ""
	if t.deleted && hasSnapshot {
		own = d.CurrentRead
	}
	if _, err := t.unsettled(ctx, table, claims, t.peek, own); err != nil || !hasSnapshot || own != "" {
		return err
	}
	for database := range t.branches {
		err := t.freeNow(ctx, table, claims, database, "")
		if b := &t.branches[database]; errors.Is(err, fault.ErrDuplicateID) && t.deleted && b.begun() {
			var condition string
			if err = t.blame(database, b.QueryRowContext(ctx, d.NotDeleted).Scan(&condition)); err == nil {
				err = t.freeNow(ctx, table, claims, database, condition)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// freeNow fails if a database has committed a row that passes the condition and holds a claimed ID in another shard.
func (t *Tx) freeNow(ctx context.Context, table *plan.Table, claims []plan.Claim, database int, condition string) error {
	_, err := t.unsettled(ctx, table, claims, func(_ context.Context, asked int, read func(Querier) error) error {
		if asked != database {
			return nil
		}
		return read(t.engine.config.Databases[database].Side)
	}, condition)
	return err
}
