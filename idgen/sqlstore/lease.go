package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Bind implements idgen.LeaseStore.
func (s *Store) Bind(ctx context.Context, layout string) (idgen.Binding, error) {
	return attempt(ctx, s, leaseTables, func(ctx context.Context) (idgen.Binding, error) {
		bound, err := s.readLayout(ctx)
		if !errors.Is(err, sql.ErrNoRows) {
			return bound, err
		}
		_, err = s.exec(ctx, "INSERT INTO snowshard_id_layout (id, layout) VALUES (1, ?)"+s.dialect.unlessExists("id"), layout)
		if err != nil {
			return bound, err
		}
		return s.readLayout(ctx)
	})
}

// readLayout returns sql.ErrNoRows if none is recorded.
func (s *Store) readLayout(ctx context.Context) (idgen.Binding, error) {
	var (
		layout     sql.NullString
		now        int64
		autocommit bool
	)
	query := "SELECT (SELECT layout FROM snowshard_id_layout WHERE id = 1), " + s.dialect.now + ", " + s.dialect.autocommit
	err := s.db.QueryRowContext(ctx, query).Scan(&layout, &now, &autocommit)
	switch {
	case err != nil:
	case !autocommit:
		err = errNoAutocommit
	case !layout.Valid:
		err = sql.ErrNoRows
	}
	return idgen.Binding{Layout: layout.String, Now: time.UnixMilli(now)}, err
}

// Slots implements idgen.LeaseStore.
func (s *Store) Slots(ctx context.Context) (idgen.Survey, error) {
	return attempt(ctx, s, leaseTables, func(ctx context.Context) (survey idgen.Survey, err error) {
		rows, err := s.db.QueryContext(ctx, "SELECT slot, owner, reserved_until FROM snowshard_id_workers")
		if err != nil {
			return survey, err
		}
		defer rows.Close()
		for rows.Next() {
			var slot idgen.Slot
			if err := rows.Scan(&slot.Number, &slot.Owner, &slot.ReservedUntil); err != nil {
				return survey, err
			}
			survey.Slots = append(survey.Slots, slot)
		}
		return survey, rows.Err()
	})
}

// Acquire implements idgen.LeaseStore.
func (s *Store) Acquire(ctx context.Context, seen, want idgen.Slot) (idgen.Grant, error) {
	grant := idgen.Grant{After: seen.ReservedUntil, Until: max(seen.ReservedUntil, want.ReservedUntil)}
	return attempt(ctx, s, leaseTables, func(ctx context.Context) (idgen.Grant, error) {
		if seen.ReservedUntil == 0 {
			// The row count of this INSERT cannot name the winner: with
			// clientFoundRows, MySQL counts an existing row too.
			const insert = "INSERT INTO snowshard_id_workers (slot, owner, reserved_until, writes) VALUES (?, '', 0, 0)"
			if _, err := s.exec(ctx, insert+s.dialect.unlessExists("slot"), seen.Number); err != nil {
				return grant, err
			}
		}
		return grant, s.updateSlot(ctx, "owner = ?, reserved_until = ? WHERE slot = ? AND owner = ? AND reserved_until = ?",
			want.Owner, grant.Until, seen.Number, seen.Owner, seen.ReservedUntil)
	})
}

// Renew implements idgen.LeaseStore.
func (s *Store) Renew(ctx context.Context, want idgen.Slot) (int64, error) {
	return attempt(ctx, s, leaseTables, func(ctx context.Context) (int64, error) {
		return want.ReservedUntil, s.updateSlot(ctx, "reserved_until = "+s.dialect.greatest+"(reserved_until, ?) WHERE slot = ? AND owner = ?",
			want.ReservedUntil, want.Number, want.Owner)
	})
}

// Release implements idgen.LeaseStore.
func (s *Store) Release(ctx context.Context, last idgen.Slot) error {
	_, err := attempt(ctx, s, leaseTables, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.updateSlot(ctx, "owner = '', reserved_until = ? WHERE slot = ? AND owner = ?",
			last.ReservedUntil, last.Number, last.Owner)
	})
	return err
}

// updateSlot returns ErrNotOwner if no row matches. It counts the write, since
// MySQL reports no row for an UPDATE that changes nothing.
func (s *Store) updateSlot(ctx context.Context, clauses string, args ...any) error {
	changed, err := s.exec(ctx, "UPDATE snowshard_id_workers SET writes = writes + 1, "+clauses, args...)
	if err == nil && !changed {
		return idgen.ErrNotOwner
	}
	return err
}
