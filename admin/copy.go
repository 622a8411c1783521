package admin

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"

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
	total, err := m.count(ctx, m.From.Locations()...)
	if err == nil {
		err = m.copy(ctx, s, total)
	}
	if err != nil {
		return nil, err
	}
	staged, err := m.digest(ctx, s, "sum the copies", topology.Staged(m.To), total, false)
	if err != nil {
		return nil, err
	}
	source, err := m.digest(ctx, s, "sum the source", m.From, total, true)
	if err != nil {
		return nil, err
	}
	if changed, err := m.repair(ctx, s, "", m.From, source, staged, true); !changed || err != nil {
		return staged, err
	}
	return m.digest(ctx, s, "sum the copies again", topology.Staged(m.To), total, false)
}

// copy goes on from the saved cursor. A batch that a crash makes it repeat is passed over.
func (m *move) copy(ctx context.Context, s sessions, total int64) error {
	cursor, err := m.records.Cursor(ctx)
	if err == nil && cursor.Rows == 0 {
		cursor.Source, err = 0, m.createStaged(ctx, s)
	}
	if err != nil {
		return err
	}
	progress := m.pace.meter("copy", cursor.Rows, total)
	for sources := m.From.Locations(); cursor.Source < len(sources); cursor.Source, cursor.After = cursor.Source+1, nil {
		at := sources[cursor.Source]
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

func (m *move) createStaged(ctx context.Context, s sessions) error {
	staged := topology.Staged(m.To).Locations()
	progress := Pace{Progress: m.pace.Progress}.meter("create tables", 0, int64(len(staged)))
	for i, at := range staged {
		for _, statement := range append([]string{"DROP TABLE IF EXISTS " + m.dialect.Quote(at.Table)}, m.build(m.source, m.to, m.to.Shards()[i], at.Table)...) {
			if _, err := s[at.Database].ExecContext(ctx, statement); err != nil {
				return failedAt(at, err)
			}
		}
		if err := progress.add(ctx, 1); err != nil {
			return err
		}
	}
	return nil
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
	staged := topology.Staged(m.To).Locations()
	groups := make([][]row, len(staged))
	for _, r := range rows {
		shard, err := m.shard(from, r)
		if err != nil {
			return err
		}
		groups[shard] = append(groups[shard], r)
	}
	var databases errgroup.Group
	for database, conn := range s {
		if len(rows) == 0 || !slices.Contains(m.To.Databases, database) {
			continue
		}
		databases.Go(func() error {
			return inTransaction(ctx, conn, func(tx *sql.Tx) (err error) {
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

func inTransaction(ctx context.Context, conn *sql.Conn, work func(*sql.Tx) error) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func valuesOf(key row) (values []topology.Value) {
	for _, value := range key {
		saved := topology.Value{Type: "text", Data: fmt.Append(nil, value)}
		switch v := value.(type) {
		case int64:
			saved.Type = "int"
		case uint64:
			saved.Type = "uint"
		case float64:
			saved.Type = "float"
		case []byte:
			saved = topology.Value{Type: "bytes", Data: v}
		}
		values = append(values, saved)
	}
	return values
}

// keyOf undoes valuesOf. A damaged cursor costs only time, since the digests find what it skips.
func keyOf(values []topology.Value) (key row) {
	for _, saved := range values {
		var value any
		switch text := string(saved.Data); saved.Type {
		case "int":
			value, _ = strconv.ParseInt(text, 10, 64)
		case "uint":
			value, _ = strconv.ParseUint(text, 10, 64)
		case "float":
			value, _ = strconv.ParseFloat(text, 64)
		case "bytes":
			value = saved.Data
		default:
			value = text
		}
		key = append(key, value)
	}
	return key
}
