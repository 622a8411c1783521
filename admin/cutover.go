package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/internal/twophase"
	"github.com/snowshard/snowshard/router"
)

// The pause rests on the servers: a rename waits for open transactions, and
// afterwards no statement finds the old name. The new tables are where no running
// program looks, and get their names only once this run has stopped writing.

// cutOver stops programs, makes the copies exact, and records the new rule. staged is the digest of the copies.
func (m *move) cutOver(ctx context.Context, staged *digest) (Moved, error) {
	m.pace.Rate = 0
	recorded, err := topology.Recognise(ctx, m.stores)
	var cluster *twophase.Cluster
	if err == nil {
		cluster, err = m.twoPhase(ctx, recorded)
	}
	if err == nil { // one would hold up the rename
		err = m.outlastPrepared(ctx, cluster)
	}
	if err != nil {
		return Moved{}, err
	}
	unlock, err := m.stores[0].LockSchema(ctx)
	if err != nil {
		return Moved{}, err
	}
	defer unlock()
	if _, err := m.describe(ctx); err != nil {
		return Moved{}, err
	}
	if err := m.unchanged(); err != nil {
		return Moved{}, err
	}
	if err := m.checkNames(ctx, nil, m.sources); err != nil { // a period may have been added
		return Moved{}, err
	}
	s, err := m.sessions(ctx)
	if err != nil {
		return Moved{}, err
	}
	defer s.close()

	start, retired := time.Now(), topology.Retired(m.sources)
	pause, err := m.records.Pause(ctx, m.Move)
	if err == nil && pause == "" {
		err = fault.New(fault.ErrTopology, m.name, "run it again", "another process has recorded a rule for it")
	}
	if err == nil {
		err = m.rename(ctx, s, "pause", m.sources, retired, false)
	}
	if err == nil { // not every server makes a rename wait for one that has lost its connection
		err = m.outlastPrepared(ctx, cluster)
	}
	if err != nil {
		return Moved{}, err
	}
	old, err := m.digest(ctx, s, "paused: sum the source", retired, staged.rows, true)
	if err == nil {
		_, err = m.repair(ctx, s, "paused: ", retired, old, staged, false)
	}
	if err == nil {
		err = m.rename(ctx, s, "paused: publish", topology.Staged(m.targets), m.targets, false)
	}
	if err == nil {
		err = m.compare(ctx, s, retired, old)
	}
	if err == nil {
		err = m.records.Finish(ctx, m.Move, pause)
	}
	if err != nil {
		return Moved{}, err
	}
	return Moved{Rows: old.rows, Checksum: old.String(), Pause: time.Since(start), Tables: placesOf(m.targets), Retired: placesOf(retired)}, nil
}

// outlastPrepared waits until the transactions that are prepared now have ended, and settles those that linger.
func (m *move) outlastPrepared(ctx context.Context, cluster *twophase.Cluster) error {
	for database := 0; cluster != nil && database < cluster.Databases(); database++ {
		if lack, err := cluster.Lack(ctx, database); lack != "" || err != nil {
			return err
		}
		waiting, err := cluster.Prepared(ctx, database)
		for look := 0; err == nil && len(waiting) > 0; look++ {
			if look == 100 {
				return fault.New(fault.ErrDeadlock, m.name, "run snowshard recover, and the move again", "transaction %s stays prepared in database %d", waiting[0], database)
			}
			if time.Sleep(100 * time.Millisecond); look%10 == 9 {
				_, _ = cluster.Recover(ctx) // the next look tells whether it worked
			}
			var now []twophase.ID
			now, err = cluster.Prepared(ctx, database)
			waiting = slices.DeleteFunc(waiting, func(id twophase.ID) bool { return !slices.Contains(now, id) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compare checks the new tables against the source's digest, and both against the servers' own counts.
func (m *move) compare(ctx context.Context, s sessions, retired []router.Location, old *digest) error {
	copied, err := m.digest(ctx, s, "paused: sum the copies", m.targets, old.rows, false)
	if err != nil {
		return err
	}
	for _, side := range [][]router.Location{retired, m.targets} {
		n, err := m.count(ctx, side...)
		if err != nil {
			return err
		}
		if n != old.rows || copied.rows != old.rows || copied.sum != old.sum {
			return fmt.Errorf("snowshard: %w: table %q: %d rows with checksum %s were read from the source, and %d with %s from the copies; the server counts %d",
				fault.ErrMigration, m.name, old.rows, old, copied.rows, copied, n)
		}
	}
	// A migration may have come between the last look and the rename.
	before, err := topology.Read(ctx, m.stores, retired)
	for _, at := range before {
		if len(at.Info.Columns) != m.width {
			return fault.New(fault.ErrNotMigrated, m.name, "abort the move, and begin again", "the columns of %s have changed", at.Table)
		}
	}
	return err
}

// undoPause gives programs the old tables, if they do not have them. It reports
// that the move is over instead, if the table has a new rule.
func (m *move) undoPause(ctx context.Context) (over bool, err error) {
	if err := m.list(ctx); err != nil {
		return false, err
	}
	retired := topology.Retired(m.sources)
	records, err := m.stores[0].Tables(ctx)
	if err != nil {
		return false, err
	}
	gone, err := topology.Read(ctx, m.stores, retired)
	if current := records[m.dialect.Syntax.Name(m.name)]; err != nil || len(gone) == 0 && current.Paused == "" && !current.Same(m.To) {
		return false, err
	}
	pause, err := m.records.Pause(ctx, m.Move)
	if err != nil || pause == "" {
		return err == nil, err
	}
	s, err := m.sessions(ctx)
	if err != nil {
		return false, err
	}
	defer s.close()
	if err := m.rename(ctx, s, "withdraw the copies", m.targets, topology.Staged(m.targets), true); err != nil {
		return false, err
	}
	if err := m.rename(ctx, s, "end the pause", retired, m.sources, true); err != nil {
		return false, err
	}
	return false, m.records.Resume(ctx, m.Move, pause)
}

// rename gives each table of one list its name in another.
func (m *move) rename(ctx context.Context, s sessions, phase string, from, to []router.Location, onlyExisting bool) (err error) {
	var found map[router.Location]*catalog.Table
	total := len(from)
	if onlyExisting {
		found, err = m.existing(ctx, from)
		total = len(found)
	}
	progress := Pace{Progress: m.pace.Progress}.meter(phase, 0, int64(total))
	for i := 0; err == nil && i < len(from); i++ {
		at := from[i]
		if onlyExisting && found[at] == nil {
			continue
		}
		if _, err := s[at.Database].ExecContext(ctx, "ALTER TABLE "+m.dialect.Quote(at.Table)+" RENAME TO "+m.dialect.Quote(to[i].Table)); err != nil {
			return failedAt(at, fmt.Errorf("rename it to %s: %w", to[i].Table, err))
		}
		err = progress.add(ctx, 1)
	}
	return err
}
