package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// Change is DDL for every physical table of one table.
type Change struct {
	Table string
	// Once, if set, identifies DDL that fails when run twice. A journal then
	// lets a second attempt pass over the tables that the first one reached.
	Once string
	// Drops is set when the tables are gone afterwards.
	Drops bool
	// Apply may be called for several databases at once.
	Apply func(at router.Location, q Querier) error
}

// LockSchema waits until no other process is changing tables, so that the
// session can.
func (s *Session) LockSchema(ctx context.Context) (unlock func(), err error) {
	s.lock()
	defer s.unlock()
	return s.lockForDDL(ctx)
}

func (s *Session) lockForDDL(ctx context.Context) (unlock func(), err error) {
	// A transaction on an embedded database shuts other writers out by itself.
	if s.engine.Dialect().Embedded && s.tx != nil {
		return func() {}, nil
	}
	return s.lockSchema(ctx)
}

func (s *Session) lockSchema(ctx context.Context) (unlock func(), err error) {
	if c := &s.engine.config; c.Topology.Mock || c.InMemory {
		return func() {}, nil
	}
	stores, err := s.stores(ctx, false)
	if err != nil {
		return nil, err
	}
	return stores[0].LockSchema(ctx)
}

// Alter applies a change, and reads the table's shape anew. The caller holds
// the schema lock.
func (s *Session) Alter(ctx context.Context, c Change) error {
	s.engine.followLimits()
	s.lock()
	defer s.unlock()
	return s.alter(ctx, c)
}

func (s *Session) alter(ctx context.Context, c Change) error {
	locations, err := s.locations(ctx, c.Table)
	if err != nil {
		return err
	}
	// A transaction refuses a second database here, before anything has changed.
	queriers := make([]Querier, s.engine.Databases())
	for _, at := range locations {
		if queriers[at.Database], err = s.direct(ctx, at.Database, true); err != nil {
			return err
		}
	}
	apply := func(at router.Location) error { return c.Apply(at, queriers[at.Database]) }
	if s.engine.config.Topology.Mock {
		return s.inParallel(locations, apply)
	}

	stores, err := s.stores(ctx, false)
	if err != nil {
		return err
	}
	table := s.engine.Table(c.Table)
	if err := topology.Agree(ctx, stores, table); err != nil {
		return err
	}
	if c.Drops && table.Periodic() {
		if _, err := s.dropPeriods(ctx, table, lastPeriod); err != nil {
			return err
		}
		locations = table.Templates(len(stores))
	}
	var journal *topology.Journal
	if c.Once != "" && (s.tx == nil || !s.engine.Dialect().Own.TransactionalDDL) {
		if journal, err = stores[0].Journal(ctx, table.Name(), c.Once); err != nil {
			return err
		}
	}
	err = s.inParallel(locations, func(at router.Location) error {
		return journal.Run(ctx, at, func() error { return apply(at) })
	})
	if s.tx.failed(err); err == nil {
		err = journal.Close(ctx)
	}
	if s.engine.forgetPrepared(); err == nil {
		_, err = s.describe(ctx, c.Table)
	}
	return err
}

// inParallel visits each database's tables in order, until one of them fails.
func (s *Session) inParallel(locations []router.Location, visit func(router.Location) error) error {
	sequential := s.engine.config.Topology.Mock || s.engine.config.InMemory
	errs := make([]error, s.engine.Databases())
	run := func(lane int) {
		for _, at := range locations {
			if at.Database != lane && !sequential {
				continue
			}
			if err := visit(at); err != nil {
				errs[lane] = fmt.Errorf("snowshard: %w at table %s in database %d; run it again to finish: %w",
					fault.ErrMigration, at.Table, at.Database, err)
				return
			}
		}
	}
	var others sync.WaitGroup
	for lane := 1; lane < len(errs) && !sequential; lane++ {
		others.Go(func() { run(lane) })
	}
	run(0)
	others.Wait()
	return errors.Join(errs...)
}
