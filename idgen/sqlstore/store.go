package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

// Store is an idgen.LeaseStore and an idgen.Counter. It holds one connection
// at a time, and only during a call.
type Store struct {
	db      *sql.DB
	dialect *dialect
	err     error // what is wrong with New's arguments
}

// New returns a store on db, which stays the caller's to close. The dialect is
// "mysql" (also for MariaDB), "postgres" or "sqlite". New sends nothing; bad
// arguments are reported by the first use.
func New(db *sql.DB, dialect string) *Store {
	s := &Store{db: db}
	if s.dialect, s.err = dialectNamed(dialect); db == nil {
		s.err = fmt.Errorf("%w: the *sql.DB is nil", idgen.ErrConfig)
	}
	return s
}

func dialectNamed(name string) (*dialect, error) {
	if d := dialects[name]; d != nil {
		return d, nil
	}
	return nil, fmt.Errorf("%w: unknown SQL dialect; want mysql, postgres or sqlite", idgen.ErrConfig)
}

// poolClosed marks an error that database/sql does not export.
var poolClosed = []string{"sql: database is closed"}

var errNoAutocommit = fmt.Errorf("%w: the connection has autocommit off, so its writes could be lost; give sqlstore a pool with autocommit=1", idgen.ErrConfig)

// attempt runs op under a deadline. It runs it again after creating missing
// tables, and after conflicts in which the database undid the statement.
func attempt[T any](ctx context.Context, s *Store, tables []table, op func(context.Context) (T, error)) (T, error) {
	return deadline.Do(ctx, func(ctx context.Context) (result T, err error) {
		if s.err != nil {
			return result, s.err
		}
		for created := false; ; {
			result, err = op(ctx)
			if !created && matches(err, s.dialect.missingTable) {
				if err = s.createTables(ctx, tables); err == nil {
					created = true
					continue
				}
			}
			if matches(err, poolClosed) {
				return result, fmt.Errorf("%w: %w", idgen.ErrClosed, err)
			}
			if !matches(err, s.dialect.retryable) {
				return result, err
			}
			select {
			case <-ctx.Done():
				return result, fmt.Errorf("%w: %w", ctx.Err(), err)
			case <-time.After(rand.N(10 * time.Millisecond)):
			}
		}
	})
}

// exec runs a statement and reports whether it changed a row.
func (s *Store) exec(ctx context.Context, statement string, args ...any) (bool, error) {
	result, err := s.db.ExecContext(ctx, s.dialect.bind(statement), args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
