package engine

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// periodWait bounds a write's wait for the schema lock. A migration that holds
// it may in turn be waiting for the writer's transaction.
const periodWait = 30 * time.Second

const lastPeriod = math.MaxInt

// needPeriods creates periods for a write, if they lie in the rule's window.
func (s *Session) needPeriods(ctx context.Context, name string, periods []int) error {
	periods, err := s.absent(ctx, name, periods)
	if err != nil || len(periods) == 0 {
		return err
	}
	const remedy = "call Plugin.CreatePeriods first"
	rule, now := s.engine.Table(name).Rule, s.engine.config.Now()
	for _, period := range periods {
		if !rule.InWindow(period, now) {
			return fault.New(fault.ErrPeriod, name, "check the row's time or ID, or "+remedy, "%s is too far from now to be created by a write", rule.At(period).Table)
		}
	}
	if s.engine.Dialect().Embedded && s.tx != nil && s.tx.joined > 0 {
		return fault.New(fault.ErrPeriod, name, remedy, "%s cannot be created while this transaction holds the database", rule.At(periods[0]).Table)
	}
	bounded, cancel := context.WithTimeout(ctx, periodWait)
	defer cancel()
	if err = s.createPeriods(bounded, name, periods); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fault.New(fault.ErrPeriod, name, "retry", "%s was not created within %s, perhaps behind a migration", rule.At(periods[0]).Table, periodWait)
	}
	return err
}

// CreatePeriods creates the missing periods of a time rule from one instant to another.
func (s *Session) CreatePeriods(ctx context.Context, name string, from, to time.Time) error {
	rule := s.engine.Table(name).Rule
	period, err := rule.Period(from)
	last, lastErr := rule.Period(to)
	if err := errors.Join(err, lastErr); err != nil {
		return fault.New(fault.ErrPeriod, name, "", "%w", err)
	}
	var periods []int
	for ; period <= last; period = rule.NextPeriod(period) {
		if periods = append(periods, period); len(periods) > router.MaxShards {
			return fault.New(fault.ErrLimit, name, "", "more than %d periods were asked for", router.MaxShards)
		}
	}
	if s.engine.config.Topology.Mock {
		return nil
	}
	if _, err := s.shape(ctx, name); err != nil {
		return err
	}
	if periods, err = s.absent(ctx, name, periods); err != nil || len(periods) == 0 {
		return err
	}
	return s.createPeriods(ctx, name, periods)
}

// CreateAhead creates the periods of a time rule from now to two days on.
func (s *Session) CreateAhead(ctx context.Context, name string) error {
	now := s.engine.config.Now()
	return s.CreatePeriods(ctx, name, now, now.Add(48*time.Hour))
}

func (s *Session) createPeriods(ctx context.Context, name string, periods []int) error {
	unlock, err := s.lockSchema(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	stores, err := s.stores(ctx, false)
	if err != nil {
		return err
	}
	table := s.engine.Table(name)
	// A period that is half dropped would otherwise come back with its rows.
	if _, err := s.dropPeriods(ctx, table, 0); err != nil {
		return err
	}
	if periods, err = s.absent(ctx, name, periods); err != nil {
		return err
	}
	for _, period := range periods {
		if err := createPeriod(ctx, stores, table, table.Rule.At(period)); err != nil {
			return err
		}
	}
	return s.readPeriods(ctx, name)
}

// createPeriod copies the template, unless someone has made the table already.
func createPeriod(ctx context.Context, stores []topology.Store, table *plan.Table, at router.Location) error {
	if at.Database < 0 || at.Database >= len(stores) {
		return fault.New(fault.ErrConfig, table.Name(), "", "%s is placed in database %d of %d", at.Table, at.Database, len(stores))
	}
	template := table.Templates(len(stores))[at.Database]
	found, err := topology.Read(ctx, stores, []router.Location{template, at})
	switch {
	case err != nil:
		return err
	case len(found) == 0 && at.Database > 0: // a database that has been added and not yet migrated
		at.Database = 0
		return createPeriod(ctx, stores, table, at)
	case len(found) == 0:
		return fault.New(fault.ErrNotMigrated, table.Name(), "run AutoMigrate", "its template %s is missing", template.Table)
	case found[len(found)-1].Location != at:
		if err := copyTable(ctx, stores[at.Database], table.Rule, template, at); err != nil {
			return fault.New(fault.ErrPeriod, table.Name(), "", "%s cannot be created in database %d: %w", at.Table, at.Database, err)
		}
		if err := stores[0].Inherit(ctx, table.Name(), template, at); err != nil {
			return err
		}
	}
	return stores[0].AddPeriod(ctx, at)
}

// copyTable runs the template's own definition with its suffix replaced, in
// the table's name and in those of its indexes and constraints.
func copyTable(ctx context.Context, store topology.Store, rule *router.Rule, template, at router.Location) error {
	d := store.Dialect
	rename := strings.NewReplacer(rule.Suffix(0), rule.Suffix(at.Shard), "{original}", d.Quote(template.Table))
	statements, err := store.Definition(ctx, d.Own.Definition, template.Table)
	if err != nil {
		return err
	}

	tx, err := store.Querier.(interface {
		BeginTx(context.Context, *sql.TxOptions) (*sql.Tx, error)
	}).BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, rename.Replace(statement)); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// DropPeriods drops the periods of a time rule that ended by an instant, and
// returns their tables' names.
func (s *Session) DropPeriods(ctx context.Context, name string, before time.Time) ([]string, error) {
	table := s.engine.Table(name)
	kept, err := table.Rule.Period(before)
	if err != nil {
		return nil, fault.New(fault.ErrPeriod, name, "", "%w", err)
	}
	if s.engine.config.Topology.Mock {
		return nil, nil
	}
	unlock, err := s.lockSchema(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.dropPeriods(ctx, table, kept)
}

// dropPeriods drops the periods before kept, and finishes any earlier drop.
func (s *Session) dropPeriods(ctx context.Context, table *plan.Table, kept int) (dropped []string, err error) {
	if s.tx != nil && kept > 0 {
		return nil, fault.New(fault.ErrUnsupported, table.Name(), "drop it outside the transaction", "the drop of its periods cannot be rolled back")
	}
	stores, err := s.stores(ctx, false)
	if err != nil {
		return nil, err
	}
	// Once a move has paused or taken the table, its periods are not this program's to change.
	if err := stores[0].Outdated(ctx, table); err != nil {
		return nil, err
	}
	live, doomed, err := stores[0].Periods(ctx, table.Rule.At(0).Table, len(stores))
	doomed = append(doomed, slices.DeleteFunc(live, func(at router.Location) bool { return at.Shard >= kept })...)
	slices.SortFunc(doomed, func(a, b router.Location) int { return a.Shard - b.Shard })
	for _, at := range doomed {
		err := stores[0].DropPeriod(ctx, at, func() error {
			_, err := stores[at.Database].ExecContext(ctx, "DROP TABLE IF EXISTS "+s.engine.Dialect().Quote(at.Table))
			return err
		})
		if err != nil {
			return dropped, err
		}
		dropped = append(dropped, at.Table)
	}
	return dropped, errors.Join(err, s.readPeriods(ctx, table.Name()))
}
