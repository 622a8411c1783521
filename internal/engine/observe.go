package engine

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/plan"
)

// Report tells of a program's statement, or of a physical one, once it has given its result or its first rows.
type Report struct {
	Physical   bool
	Table, SQL string
	Start      time.Time
	Err        error
	// FanOut is the number of shards that a program's statement was routed to.
	FanOut int
	// The rest is set for a physical statement.
	Database int
	Shards   []int
	Args     []any
}

// watch follows one of the program's statements, and those that it causes.
type watch struct {
	engine *Engine
	report Report
	table  *plan.Table
	fanOut atomic.Int64
}

type watchKey struct{}

// unwatched reports that a statement is to be observed, and is not part of one that is.
func (e *Engine) unwatched(ctx context.Context) bool {
	return e.config.Observe != nil && ctx.Value(watchKey{}) == nil
}

func (e *Engine) watch(ctx context.Context, text string) (context.Context, *watch) {
	w := &watch{engine: e, report: Report{SQL: text, Start: time.Now()}}
	if p, err := e.planner.Load().plan(text); err == nil && p.Table != nil {
		w.table, w.report.Table = p.Table, p.Table.Name()
	}
	return context.WithValue(ctx, watchKey{}, w), w
}

func (w *watch) end(ctx context.Context, err error) error {
	report := w.report
	report.Err, report.FanOut = err, int(w.fanOut.Load())
	w.engine.config.Observe(ctx, report)
	return err
}

// routed counts the shards that a job will reach.
func (e *Engine) routed(ctx context.Context, j *job) {
	if e.config.Observe == nil {
		return
	}
	w, _ := ctx.Value(watchKey{}).(*watch)
	if w == nil {
		return
	}
	n := 0
	if j.Steps == nil {
		n = len(j.plan.Table.ShardsIn(j.Only.SQL))
	}
	for i := range j.Steps {
		n += len(j.plan.Table.ShardsIn(j.Steps[i].SQL))
	}
	w.fanOut.Add(int64(n))
}

// watched reports what a runner runs.
type watched struct {
	runner
	engine *Engine
	// of is the statement that it is part of, or nil.
	of       *watch
	database int
}

func (r watched) report(ctx context.Context, start time.Time, text string, args []any, err error) {
	report := Report{Physical: true, SQL: text, Start: start, Err: err, Database: r.database, Args: args}
	if w := r.of; w != nil && w.table != nil {
		report.Table, report.Shards = w.table.Name(), r.engine.Table(w.table.Name()).ShardsIn(text)
	}
	r.engine.config.Observe(ctx, report)
}

func (r watched) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	start := time.Now()
	res, err := r.runner.ExecContext(ctx, text, args...)
	r.report(ctx, start, text, args, err)
	return res, err
}

func (r watched) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	start := time.Now()
	rows, err := r.runner.QueryContext(ctx, text, args...)
	r.report(ctx, start, text, args, err)
	return rows, err
}

func (r watched) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	start := time.Now()
	row := r.runner.QueryRowContext(ctx, text, args...)
	r.report(ctx, start, text, args, row.Err())
	return row
}
