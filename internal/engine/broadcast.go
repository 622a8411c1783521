package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
)

// A broadcast table is read and written in database 0. Just before the commit,
// each copy is made equal to it row by row, so that the copies agree whatever
// the statements computed, and a copy that had fallen behind catches up.

// maxCopiedRows bounds a broadcast table, all of which each write reads.
const maxCopiedRows = 100_000

// changeCopies must precede a statement that may change these tables.
func (t *Tx) changeCopies(ctx context.Context, tables []*plan.Table) error {
	if t.ctx == nil { // adopted: its commit will not pass through here
		return fault.Unrouted(tables[0].Name())
	}
	if err := t.mayWrite(0); err != nil {
		return err
	}
	if _, err := t.lockCopies(ctx, 0); err != nil {
		return err
	}
	t.wrote(0)
	for _, table := range tables {
		if !slices.Contains(t.copied, table) {
			t.copied = append(t.copied, table)
		}
	}
	return nil
}

func (t *Tx) lockCopies(ctx context.Context, database int) (topology.Store, error) {
	q, err := t.querier(ctx, database)
	store := topology.Store{Querier: q, Dialect: t.engine.Dialect()}
	if err != nil {
		return store, err
	}
	return store, t.blame(database, store.LockCopies(ctx))
}

// Recopy brings the copies of a broadcast table up to date.
func (s *Session) Recopy(ctx context.Context, table *plan.Table) error {
	if s.engine.Databases() == 1 || s.engine.config.Topology.Mock {
		return nil
	}
	tx, err := s.Begin(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := tx.changeCopies(ctx, []*plan.Table{table}); err != nil {
		return err
	}
	return tx.Commit()
}

// updateCopies makes every copy of the tables that may have changed equal to database 0's.
func (t *Tx) updateCopies(ctx context.Context) error {
	if t.copied == nil {
		return nil
	}
	stores := make([]topology.Store, len(t.branches))
	for database := range stores {
		var err error
		if stores[database], err = t.lockCopies(ctx, database); err != nil {
			return err
		}
		t.wrote(database)
	}
	for _, table := range t.copied {
		c, err := newCopier(ctx, stores[0], table.Name())
		if err != nil {
			return t.blame(0, err)
		}
		for database := 1; database < len(stores); database++ {
			if err := c.update(ctx, stores[database]); err != nil {
				return fmt.Errorf("snowshard: copy %s to database %d: %w", table.Name(), database, t.blame(database, err))
			}
		}
	}
	return nil
}

// copier holds a table's rows as database 0 has them.
type copier struct {
	table   string
	columns []string // quoted
	key     []int    // positions in columns
	rows    map[string][]any
}

func newCopier(ctx context.Context, source topology.Store, table string) (*copier, error) {
	tables, err := catalog.Read(ctx, source, source.Dialect, "", table)
	if err != nil {
		return nil, err
	}
	info, c := tables[strings.ToLower(table)], &copier{table: table}
	if info == nil {
		return nil, fault.New(fault.ErrNotMigrated, table, "run AutoMigrate", "it does not exist")
	}
	for _, column := range info.Columns {
		if column.Computed {
			continue
		}
		if slices.Contains(info.Primary(), column.Name) {
			c.key = append(c.key, len(c.columns))
		}
		c.columns = append(c.columns, source.Dialect.Quote(column.Name))
	}
	if c.key == nil {
		return nil, fault.New(fault.ErrConfig, table, "", "a broadcast table needs a primary key")
	}
	c.rows, err = c.read(ctx, source)
	return c, err
}

// read returns a database's rows by their content.
func (c *copier) read(ctx context.Context, store topology.Store) (map[string][]any, error) {
	d := store.Dialect
	values, dest := make([]any, len(c.columns)), make([]any, len(c.columns))
	for i := range values {
		dest[i] = &values[i]
	}
	selected := slices.Clone(c.columns)
	for i := range selected {
		selected[i] = strings.ReplaceAll(d.Exactly(""), "{}", selected[i])
	}
	rows := map[string][]any{}
	// The bound limit also picks MySQL's binary protocol, in which floats are exact.
	query := "SELECT " + strings.Join(selected, ",") + " FROM " + d.Quote(c.table) + " LIMIT " + d.Placeholders(1) + d.CurrentRead
	err := catalog.Each(ctx, store, query, []any{maxCopiedRows + 1}, dest, func() {
		for i, v := range values {
			values[i] = d.Unmark(v)
		}
		rows[fmt.Sprintf("%#v", values)] = bindable(slices.Clone(values))
	})
	if len(rows) > maxCopiedRows {
		return nil, fault.New(fault.ErrLimit, c.table, "shard it instead", "a broadcast table may have %d rows", maxCopiedRows)
	}
	return rows, err
}

func (c *copier) update(ctx context.Context, store topology.Store) error {
	have, err := c.read(ctx, store)
	if err != nil {
		return err
	}
	d := store.Dialect
	var conditions []string
	for n, i := range c.key {
		conditions = append(conditions, c.columns[i]+" = "+d.Placeholder(n))
	}
	remove := "DELETE FROM " + d.Quote(c.table) + " WHERE " + strings.Join(conditions, " AND ")
	for content, row := range have {
		if c.rows[content] != nil {
			continue
		}
		var key []any
		for _, i := range c.key {
			key = append(key, row[i])
		}
		if _, err := store.ExecContext(ctx, remove, key...); err != nil {
			return err
		}
	}

	insert := "INSERT INTO " + d.Quote(c.table) + " (" + strings.Join(c.columns, ",") + ") VALUES (" + d.Placeholders(len(c.columns)) + ")"
	for content, row := range c.rows {
		if have[content] != nil {
			continue
		}
		if _, err := store.ExecContext(ctx, insert, row...); err != nil {
			return err
		}
	}
	return nil
}
