package admin

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// copyOnline fills the staged tables while programs use the source, catches up
// with them once, and returns the digest of the copies.
func (m *move) copyOnline(ctx context.Context) (*digest, error) {
	s, err := m.sessions(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	total, err := m.count(ctx, m.sources...)
	if err == nil {
		err = m.copy(ctx, s, total)
	}
	if err != nil {
		return nil, err
	}
	staged, err := m.digest(ctx, s, "sum the copies", topology.Staged(m.targets), total, false)
	if err != nil {
		return nil, err
	}
	source, err := m.digest(ctx, s, "sum the source", m.sources, total, true)
	if err != nil {
		return nil, err
	}
	if changed, err := m.repair(ctx, s, "", m.sources, source, staged, true); !changed || err != nil {
		return staged, err
	}
	return m.digest(ctx, s, "sum the copies again", topology.Staged(m.targets), total, false)
}

// copy goes on from the saved cursor. A batch that a crash makes it repeat is passed over.
func (m *move) copy(ctx context.Context, s sessions, total int64) error {
	cursor, err := m.records.Cursor(ctx)
	if err == nil {
		err = m.createStaged(ctx, s, cursor.Rows == 0)
	}
	if err != nil {
		return err
	}
	progress := m.pace.meter("copy", cursor.Rows, total)
	for _, at := range m.sources {
		if at.Shard < cursor.Source {
			continue
		}
		if at.Shard > cursor.Source {
			cursor.Source, cursor.After = at.Shard, nil
		}
		err := m.columns.pages(ctx, s, at, keyOf(cursor.After), progress.Batch, func(page []row) error {
			if err := m.store(ctx, s, at, page, true); err != nil {
				return err
			}
			cursor.After, cursor.Rows = valuesOf(page[len(page)-1][:m.columns.primary]), cursor.Rows+int64(len(page))
			if err := m.records.Save(ctx, cursor); err != nil {
				return err
			}
			return progress.add(ctx, len(page))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// createStaged makes the staged tables that are missing, or with anew set all of them.
func (m *move) createStaged(ctx context.Context, s sessions, anew bool) error {
	staged := topology.Staged(m.targets)
	found, err := m.existing(ctx, staged)
	progress := Pace{Progress: m.pace.Progress}.meter("create tables", 0, int64(len(staged)))
	for i := 0; err == nil && i < len(staged); i++ {
		if anew || found[staged[i]] == nil {
			err = m.create(ctx, s, m.targets[i])
		}
		if err == nil {
			err = progress.add(ctx, 1)
		}
	}
	return err
}

// create makes a target's staged table, with all its indexes or not at all.
func (m *move) create(ctx context.Context, s sessions, target router.Location) error {
	at := topology.Staged([]router.Location{target})[0]
	return failedAt(at, s[at.Database].inTransaction(ctx, func(tx *sql.Tx) error {
		for _, statement := range append([]string{"DROP TABLE IF EXISTS " + m.dialect.Quote(at.Table)}, m.build(m.source, m.to, target, at.Table)...) {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	}))
}

// addTarget makes a period for the first row that needs it. Its record comes first, so that an abort finds it.
func (m *move) addTarget(ctx context.Context, s sessions, from router.Location, shard int) error {
	at := m.to.Rule.At(shard)
	switch {
	case !m.To.Periodic:
		return fault.New(fault.ErrShardKey, m.name, "find it with snowshard verify, and mend it", "%s holds a row that belongs in %s, which does not move", from.Table, at.Table)
	case at.Database < 0 || at.Database >= len(s):
		return fault.New(fault.ErrConfig, m.name, "", "%s is placed in database %d of %d", at.Table, at.Database, len(s))
	case len(m.targets) >= router.MaxShards:
		return fault.New(fault.ErrLimit, m.name, "abort the move, and choose longer periods", "its rows are of more than %d periods", router.MaxShards)
	}
	if err := m.checkNames(ctx, []router.Location{at}, nil); err != nil {
		return err
	}
	if err := m.stores[0].AddPeriod(ctx, at); err != nil {
		return err
	}
	m.targets = append(m.targets, at)
	return m.create(ctx, s, at)
}

// shard returns the new shard of a row of the source.
func (m *move) shard(at router.Location, r row) (int, error) {
	shard, err := m.place.shard(r)
	if err != nil {
		return 0, fault.New(fault.ErrShardKey, m.name, "mend it and run the move again, or abort that and choose another rule",
			"row %v of %s has no place: %w", r[:m.columns.primary], at.Table, err)
	}
	return shard, nil
}

// store writes rows of the source to their staged tables, in one transaction for each database.
func (m *move) store(ctx context.Context, s sessions, from router.Location, rows []row, lenient bool) error {
	groups := map[int][]row{}
	for _, r := range rows {
		shard, err := m.shard(from, r)
		if err != nil {
			return err
		}
		groups[shard] = append(groups[shard], r)
	}
	for _, shard := range slices.Sorted(maps.Keys(groups)) {
		if !slices.ContainsFunc(m.targets, func(at router.Location) bool { return at.Shard == shard }) {
			if err := m.addTarget(ctx, s, from, shard); err != nil {
				return err
			}
		}
	}
	staged := topology.Staged(m.targets)
	var databases errgroup.Group
	for database, conn := range s {
		if !slices.ContainsFunc(staged, func(at router.Location) bool { return at.Database == database && groups[at.Shard] != nil }) {
			continue
		}
		databases.Go(func() error {
			return conn.inTransaction(ctx, func(tx *sql.Tx) (err error) {
				for _, at := range staged {
					if at.Database == database && err == nil {
						err = failedAt(at, m.columns.insert(ctx, tx, at.Table, groups[at.Shard], lenient))
					}
				}
				return err
			})
		})
	}
	return databases.Wait()
}
