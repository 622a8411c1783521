package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"

	"github.com/snowshard/snowshard/idgen"
)

// Take implements idgen.Counter. It commits on a connection of its own, so no
// caller's rollback can give values back.
func (s *Store) Take(ctx context.Context, series idgen.Series, n int64) (idgen.Block, error) {
	if err := series.Check(n); err != nil {
		return idgen.Block{}, err
	}
	return attempt(ctx, s, counterTables, func(ctx context.Context) (idgen.Block, error) {
		for {
			if n > 0 {
				taken, err := s.add(ctx, series, n)
				if err == nil {
					return series.Block(taken-n, n)
				}
				if !errors.Is(err, sql.ErrNoRows) {
					return idgen.Block{}, err
				}
			}
			if err := s.prepareCounter(ctx, series, n); err != nil || n == 0 {
				return idgen.Block{}, err
			}
		}
	})
}

// add raises the counter and returns its new value. It returns sql.ErrNoRows,
// having changed nothing, when prepareCounter has something to say.
func (s *Store) add(ctx context.Context, series idgen.Series, n int64) (taken int64, err error) {
	where := " WHERE name = ? AND stripe = ? AND taken <= ? AND " + s.dialect.autocommit
	args := []any{n, series.Name, series.Stripe(), math.MaxInt64 - n}
	if s.dialect.returning {
		update := s.dialect.bind("UPDATE snowshard_id_counters SET taken = taken + ?" + where + " RETURNING taken")
		err = s.db.QueryRowContext(ctx, update, args...).Scan(&taken)
		return taken, err
	}
	result, err := s.db.ExecContext(ctx, "UPDATE snowshard_id_counters SET taken = LAST_INSERT_ID(taken + ?)"+where, args...)
	if err != nil {
		return 0, err
	}
	if rows, err := result.RowsAffected(); err != nil || rows == 0 {
		return 0, cmp.Or(err, sql.ErrNoRows)
	}
	return result.LastInsertId()
}

// prepareCounter creates the counter's row, or explains why n values cannot be
// taken from it.
func (s *Store) prepareCounter(ctx context.Context, series idgen.Series, n int64) error {
	// The join gives a row even if the counter has none.
	query := s.dialect.bind("SELECT stripe, COALESCE(taken, 0), " + s.dialect.autocommit +
		" FROM (SELECT 1 AS n) AS one LEFT JOIN snowshard_id_counters ON name = ?")
	for {
		var (
			stripe     sql.NullString
			taken      int64
			autocommit bool
		)
		switch err := s.db.QueryRowContext(ctx, query, series.Name).Scan(&stripe, &taken, &autocommit); {
		case err != nil:
			return err
		case !autocommit:
			return errNoAutocommit
		case stripe.Valid:
			_, overflow := series.Block(taken, n)
			return cmp.Or(series.Match(stripe.String), overflow)
		}
		const insert = "INSERT INTO snowshard_id_counters (name, stripe, taken) VALUES (?, ?, 0)"
		if _, err := s.exec(ctx, insert+s.dialect.unlessExists("name"), series.Name, series.Stripe()); err != nil {
			return err
		}
	}
}
