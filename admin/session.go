package admin

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/fault"
)

// session is two connections to one database, with the settings for moving rows.
// Pages are read on their own, so that the next can come while one is handled.
type session struct {
	*sql.Conn
	reader *sql.Conn
}

// sessions holds one for each database.
type sessions []session

func (c *Cluster) sessions(ctx context.Context) (sessions, error) {
	s := make(sessions, len(c.databases))
	for database, d := range c.databases {
		for _, conn := range []**sql.Conn{&s[database].Conn, &s[database].reader} {
			var err error
			*conn, err = d.Pool.Conn(ctx)
			for i := 0; err == nil && i < len(c.dialect.Moving.Session); i++ {
				_, err = (*conn).ExecContext(ctx, c.dialect.Moving.Session[i])
			}
			if err != nil {
				s.close()
				return nil, fault.In(database, fault.ErrUnavailable, "", err)
			}
		}
	}
	return s, nil
}

// close keeps the connections, with their settings, from returning to the pools.
func (s sessions) close() {
	for _, own := range s {
		for _, conn := range []*sql.Conn{own.Conn, own.reader} {
			if conn != nil {
				_ = conn.Raw(func(any) error { return driver.ErrBadConn })
			}
		}
	}
}

func (s session) inTransaction(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
