package engine

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/plan"
)

// feed reads the rows that j's statement needs from other databases, and makes
// j the route that runs it.
func (s *Session) feed(ctx context.Context, j *job, hints plan.Hints) error {
	loads, err := s.readFeeds(ctx, j)
	if _, tooMany := errors.AsType[errTooMany](err); tooMany && j.MayKeepOwn {
		hints.KeepOwn, hints.Current = true, true
		if j.Route, err = j.plan.Route(j.args, hints); err != nil || j.Feeds == nil {
			return err
		}
		loads, err = s.readFeeds(ctx, j)
	}
	if err == nil {
		j.Route, err = j.Finish(loads)
	}
	return err
}

func (s *Session) readFeeds(ctx context.Context, j *job) ([]plan.Load, error) {
	var steps []plan.Step
	var feeds []int
	inTurn := false
	for _, e := range j.Expects {
		steps, feeds = append(steps, e.Step), append(feeds, -1)
	}
	for i, f := range j.Feeds {
		steps, feeds, inTurn = append(steps, f.Steps...), append(feeds, slices.Repeat([]int{i}, len(f.Steps))...), inTurn || f.Locks
	}
	parts, expects, all := make([]plan.Load, len(steps)), j.Expects, j.Feeds
	b := s.engine.newBudget(all[0].Table, maxShippedBytes)
	for _, f := range all {
		if !strings.Contains(b.table, f.Table) {
			b.table += ", " + f.Table
		}
	}
	err := s.fanOut(ctx, way{cached: j.cached, replica: j.replica, side: j.side, lanes: j.lanes}, steps, inTurn, func(i int, rows *sql.Rows, _ bool) (err error) {
		if feeds[i] >= 0 {
			parts[i], err = load(rows, b)
			return err
		}
		defer rows.Close()
		columns, err := rows.Columns()
		if err == nil && len(columns) > len(expects[i].Columns) {
			return reshaped(b.table)
		}
		return err
	})
	loads := make([]plan.Load, len(all))
	for i, part := range parts {
		if at := feeds[i]; at >= 0 {
			loads[at] = plan.Load{Types: part.Types, Rows: append(loads[at].Rows, part.Rows...)}
		}
	}
	return loads, err
}

// fill makes the tables that a step on an embedded database reads, and returns
// a function that removes them.
func (e *Engine) fill(ctx context.Context, q runner, tables []plan.Temporary) (remove func(), err error) {
	remove = func() {
		for _, table := range tables {
			// No table can be dropped while another result is open on the connection.
			if _, err := q.ExecContext(context.WithoutCancel(ctx), "DROP TABLE IF EXISTS "+table.Name); err != nil {
				_, _ = q.ExecContext(context.WithoutCancel(ctx), "DELETE FROM "+table.Name)
			}
		}
	}
	for _, table := range tables {
		if _, err := q.ExecContext(ctx, table.Create); err != nil {
			return remove, err
		}
		row := ",(?" + strings.Repeat(",?", table.Width-1) + ")"
		for chunk := range slices.Chunk(table.Rows, max(1, 500/table.Width)) {
			var args []any
			for _, values := range chunk {
				for _, value := range values[:table.Width] {
					args = append(args, e.Dialect().Unmark(value))
				}
			}
			if _, err := q.ExecContext(ctx, "INSERT INTO "+table.Name+" VALUES "+strings.Repeat(row, len(chunk))[1:], args...); err != nil {
				return remove, err
			}
		}
	}
	return remove, nil
}
