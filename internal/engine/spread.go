package engine

import (
	"cmp"
	"context"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// spread runs a statement of several steps as all or nothing, and returns the
// rows affected. What it returns with RETURNING goes to returned, if not nil.
func (s *Session) spread(ctx context.Context, j *job, returned *buffer) (int64, error) {
	if j.plan.Verb == sqlscan.Insert && s.engine.config.Mode == OneDatabase {
		for _, step := range j.Steps {
			if step.Database != j.Steps[0].Database {
				return 0, s.engine.crossDatabase(j.Steps[0].Database, step.Database)
			}
		}
	}
	if j.plan.Verb == sqlscan.Insert || j.whole {
		if err := s.tx.mayWrite(j.Steps[0].Database); err != nil && !j.Empty {
			return 0, err
		}
	}

	switch {
	case s.tx != nil && j.whole:
		affected, err := s.steps(ctx, j, returned, nil)
		s.tx.failed(err)
		return affected, err
	case s.tx != nil:
		g := &guard{tx: s.tx, writers: len(s.tx.writers), saved: map[int]bool{}}
		affected, err := s.steps(ctx, j, returned, g)
		s.tx.failed(err)
		return affected, cmp.Or(err, g.close(ctx, err == nil))
	case s.engine.config.Topology.Mock:
		return s.steps(ctx, j, returned, nil)
	}

	tx, err := s.Begin(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	if err := tx.secure(ctx, j); err != nil {
		return 0, err
	}
	affected, err := tx.steps(ctx, j, returned, nil)
	if err != nil {
		return 0, err
	}
	return affected, tx.Commit()
}

// steps runs j's steps in order. It fails as soon as one changes a row that it
// may not, which the caller then undoes.
func (s *Session) steps(ctx context.Context, j *job, returned *buffer, g *guard) (total int64, err error) {
	joins := true
	for i := 0; i < len(j.Steps); i++ {
		step := &j.Steps[i]
		forbidden := s.tx.mayWrite(step.Database)
		if step.Strands {
			forbidden = j.plan.Stranded()
		}
		// When one row at most can change, a step that may change it is atomic by itself.
		if g != nil && (j.Limit != 1 || forbidden != nil) {
			if err := g.cover(ctx, step.Database); err != nil {
				return 0, err
			}
		}

		if joined, n := s.together(j, j.Steps[i:], returned); joins && n > 0 {
			// A driver that cannot put the values in the text has the server prepare it, in vain.
			_, err := s.step(ctx, j, &joined, nil)
			if joins = err == nil || !dialect.Says(err, s.engine.Dialect().BadSyntax); joins && err != nil {
				return 0, s.blame(step.Database, err)
			} else if joins {
				s.tx.wrote(step.Database)
				total, i = total+int64(len(joined.Rows)), i+n-1
				continue
			}
		}

		affected, err := s.step(ctx, j, step, returned)
		if err != nil {
			return 0, s.blame(step.Database, err)
		}
		if affected == 0 && j.plan.Writes() && !j.Empty && !step.Strands && (j.Limit != 1 || i == 0) {
			s.tx.mayHaveWritten(step.Database)
		}
		if affected == 0 && i == 0 && j.Limit == 1 && j.plan.Writes() {
			if held, err := s.holds(ctx, j, step); held || err != nil {
				return 0, s.blame(step.Database, err)
			}
		}
		if affected == 0 || !j.plan.Writes() {
			continue
		}
		if forbidden != nil {
			return 0, forbidden
		}
		s.tx.wrote(step.Database)
		if total += affected; j.Limit == 1 {
			break
		}
	}
	returned.sort()
	return total, nil
}

// holds reports that j's one row is in the shard of a step that changed nothing.
// Trying the other shards as well would lock a gap in each.
func (s *Session) holds(ctx context.Context, j *job, step *plan.Step) (held bool, err error) {
	if s.engine.config.Topology.Mock {
		return false, nil
	}
	q, err := s.querier(ctx, step.Database)
	if err != nil {
		return false, err
	}
	query, args := j.plan.Holds(step.Shard, j.args)
	err = catalog.Each(ctx, q, query, args, []any{new(int)}, func() { held = true })
	return held, err
}

func (s *Session) step(ctx context.Context, j *job, step *plan.Step, returned *buffer) (int64, error) {
	q, err := s.runner(ctx, way{cached: j.cached}, step)
	if err != nil {
		return 0, err
	}
	if step.Temporaries != nil {
		remove, err := s.engine.fill(ctx, q, step.Temporaries)
		defer remove()
		if err != nil {
			return 0, err
		}
	}
	if returned != nil && j.plan.Returning() {
		rows, err := q.QueryContext(ctx, step.SQL, step.Args...)
		if err != nil {
			return 0, err
		}
		return returned.add(rows, j, step)
	}
	res, err := q.ExecContext(ctx, step.SQL, step.Args...)
	if err != nil {
		return 0, err
	}
	if !j.plan.ChangesShards() {
		j.insertID, _ = res.LastInsertId()
	}
	return res.RowsAffected()
}
