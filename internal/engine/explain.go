package engine

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/internal/plan"
)

// Explain returns how a statement would run. It reads only the catalog and the list of periods.
func (s *Session) Explain(ctx context.Context, options Options, text string, args []any) (plan.Explanation, error) {
	s.lock()
	defer s.unlock()
	j, hints := job{args: args}, s.hints(options)
	var err error
	if j.plan, err = s.plan(ctx, text); err != nil {
		return plan.Explanation{}, err
	}
	if j.plan.Table != nil && j.plan.Definition == nil {
		if rows := j.plan.WithoutID(args); rows != nil {
			if hints, err = s.giveIDs(ctx, &j, rows, hints); err != nil {
				return plan.Explanation{}, err
			}
		}
		if err := s.learnPeriods(ctx, &j); err != nil {
			return plan.Explanation{}, err
		}
	}
	hints.Current = true
	e, stage, err := j.plan.Explain(j.args, hints)
	if err != nil || stage == nil {
		return e, err
	}
	options.Narrowed++
	first, err := s.inner().Explain(ctx, options, stage.Text, stage.Args)
	e.Statements = first.Statements
	for i, statement := range e.Statements {
		e.Statements[i].Purpose = fmt.Sprintf("%s: %s", stage.Why, statement.Purpose)
	}
	return e, err
}
