package engine

import (
	"context"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// route fills in j, reading from the databases where the plan asks for that.
// It changes no rows. DDL on shards needs no route, and is run here.
func (s *Session) route(ctx context.Context, j *job, options Options, text string, args []any) (err error) {
	s.engine.followLimits()
	if j.plan, err = s.plan(ctx, text); err != nil {
		return err
	}
	if err := s.tx.usable(j.plan.Verb); err != nil {
		return err
	}
	if j.plan.Table != nil && s.engine.closed.Load() {
		return fault.New(fault.ErrClosed, j.plan.Table.Name(), "", "its databases are no longer open")
	}
	if err := s.recall(j.plan); err != nil {
		return err
	}
	j.args, j.prepared = args, options.Prepared && j.plan.Verb != sqlscan.Define
	j.side, j.cached = options.side, j.plan.Table != nil && options.Narrowed == 0
	j.replica = s.tx == nil && s.pinned == nil && !options.Primary && j.plan.OnlyReads()
	if j.plan.Verb == sqlscan.Define {
		s.engine.forgetPrepared()
		s.engine.forgetOthers()
	}
	if j.plan.Definition != nil {
		if j.defined, err = s.define(ctx, j.plan, args); j.defined || err != nil {
			return err
		}
	}

	if j.plan.Table == nil {
		j.Only = plan.Step{SQL: text, Args: args}
	} else if !j.plan.Direct(args, options.Hints, &j.Only) {
		if err := s.routeSharded(ctx, j, s.hints(options)); err != nil || j.indirect() {
			return err
		}
	}
	if j.Only.Temporaries != nil {
		j.listOnlyStep()
	}
	if s.tx != nil && j.plan.Verb == sqlscan.Delete {
		s.tx.deleted = true
	}
	switch {
	case j.Claims == nil && j.plan.Copied == nil || s.engine.config.Topology.Mock:
	case s.tx != nil:
		return s.tx.secure(ctx, j)
	case j.Steps == nil: // its locks need a transaction, which spread begins
		j.listOnlyStep()
	}
	return nil
}

// recall refuses LAST_INSERT_ID(), ROW_COUNT() and their like after a statement
// on shards, of which no one connection knows the answer, and notes p's own effect.
func (s *Session) recall(p *plan.Plan) error {
	old := sqlscan.Recall(s.forgotten.Load())
	if p.Recalls&old != 0 || p.Recalls != 0 && p.Table != nil {
		return fault.New(fault.ErrUnsupported, "", "use the earlier statement's own result",
			"it asks for the last ID or row count, and it or the statement before it is on a sharded table")
	}
	changed := sqlscan.RowCount
	if p.Verb == sqlscan.Insert {
		changed |= sqlscan.LastID
	} else if !p.Writes() {
		return nil
	}
	next := old &^ changed
	if p.Table != nil {
		next |= changed
	}
	if next != old {
		s.forgotten.Store(uint32(next))
	}
	return nil
}

// hints adds what the session knows to what the caller has said.
func (s *Session) hints(options Options) plan.Hints {
	hints, name := options.Hints, s.engine.Dialect().Syntax.Name
	if hints.On, hints.Each = name(hints.On), name(hints.Each); s.tx != nil {
		hints.InTransaction, hints.HasWritten, hints.StaleCopies = true, len(s.tx.writers) > 0, s.tx.copied != nil
	} else if s.pinned == nil && !options.side {
		hints.Lanes = s.engine.config.Lanes
	}
	return hints
}

func (s *Session) routeSharded(ctx context.Context, j *job, hints plan.Hints) (err error) {
	if !hints.AllFresh {
		if rows := j.plan.WithoutID(j.args); rows != nil {
			if hints, err = s.giveIDs(ctx, j, rows, hints); err != nil {
				return err
			}
		}
	}
	j.lanes = hints.Lanes
	if err := s.pick(ctx, j, hints); err != nil {
		return err
	}
	// A write reads within its own transaction.
	if j.Feeds != nil && (s.tx != nil || !j.plan.Writes()) {
		if err := s.feed(ctx, j, hints); err != nil {
			return err
		}
	}
	switch {
	case j.Locate != nil:
		return s.locate(ctx, j)
	case j.Claims != nil:
		j.Claims, err = s.unsettled(ctx, j.plan.Table, j.Claims, s.peek, "")
	}
	return err
}

// pick sets j's route, first learning of or creating the periods that it needs.
func (s *Session) pick(ctx context.Context, j *job, hints plan.Hints) (err error) {
	if j.Route, err = j.plan.Route(j.args, hints); err != nil || !j.Unknown {
		return err
	}
	if !j.Creates && !s.engine.config.Topology.Mock {
		if err := s.learnPeriods(ctx, j); err != nil {
			return err
		}
		hints.Current = true
		if j.Route, err = j.plan.Route(j.args, hints); err != nil || !j.Unknown {
			return err
		}
	}
	if table := j.plan.Table; s.engine.config.Topology.Mock && table.Periodic() {
		s.engine.assumePeriods(table.Name(), j.Periods)
	} else if j.Creates {
		err = s.needPeriods(ctx, table.Name(), j.Periods)
	}
	if err == nil {
		j.plan, err = s.plan(ctx, j.plan.Text())
	}
	if err != nil {
		return err
	}
	hints.Current = true
	if j.Route, err = j.plan.Route(j.args, hints); err == nil && j.Unknown {
		return fault.New(fault.ErrPeriod, j.plan.Table.Name(), "", "period %d has just been dropped", j.Periods[0])
	}
	return err
}

// giveIDs rewrites j's INSERT so that the given rows have new IDs.
func (s *Session) giveIDs(ctx context.Context, j *job, rows []int, hints plan.Hints) (plan.Hints, error) {
	tails, err := j.plan.Tails(rows, j.args)
	if err != nil {
		return plan.Hints{}, err
	}
	ids, err := s.engine.config.NewIDs(j.plan.Table.Name(), len(rows), tails)
	if err != nil {
		return plan.Hints{}, err
	}
	reported := ids[0]
	if s.engine.Dialect().ReportsLastRow {
		reported = ids[len(ids)-1]
	}
	j.insertID, _ = reported.(int64)

	text, args, all := j.plan.WithIDs(j.args, rows, ids)
	j.args, hints.SomeFresh, hints.AllFresh = args, true, all
	j.plan, err = s.plan(ctx, text)
	return hints, err
}

// secure takes the locks that j needs before it writes.
func (t *Tx) secure(ctx context.Context, j *job) (err error) {
	if j.Claims != nil {
		err = t.claim(ctx, j.plan.Table, j.Claims)
	} else if j.plan.Copied != nil {
		err = t.changeCopies(ctx, j.plan.Copied)
	}
	t.failed(err)
	return err
}
