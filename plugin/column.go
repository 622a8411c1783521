package idplugin

import (
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/plan"
)

// column returns the name of the column that gets IDs, or "" if none does.
func (p *Plugin) column(stmt *gorm.Statement, k *key) (string, error) {
	if k.err != nil || !k.generates() {
		return "", k.err
	}
	info := k.info.Load()
	// Only a server that may cut an ID to fit must be asked about a known field,
	// and the engine has asked about a sharded table.
	if info == nil && (k.field == nil || !k.sharded && p.dialect != nil && !p.dialect.Embedded) {
		var err error
		if info, err = p.describe(stmt, k); err != nil {
			return "", err
		}
	}
	if k.field != nil || info == nil {
		return columnOf(k.field), nil
	}
	if table := p.shardedTable(k.table); table != nil {
		if table.Shape == nil || !table.Shape.Generates {
			return "", nil
		}
		return table.Shape.ID.Name, nil
	}
	if primary := info.Primary(); len(primary) == 1 {
		if c := info.Column(primary[0]); k.strings != nil || c != nil && c.Generated && !c.Narrow() {
			return primary[0], nil
		}
	}
	return "", nil
}

// describe asks the server about k's table. It returns nil when it cannot be
// asked or does not know the table.
func (p *Plugin) describe(stmt *gorm.Statement, k *key) (*catalog.Table, error) {
	switch table := p.shardedTable(k.table); {
	case table != nil && table.Shape != nil:
		return table.Shape.Table, nil
	case p.dialect == nil || stmt.DryRun:
		return nil, nil
	case table != nil:
		session := p.unwrap(stmt.ConnPool).session
		if session == nil {
			return nil, nil
		}
		shape, err := session.Shape(stmt.Context, k.table)
		if err != nil {
			return nil, err
		}
		return shape.Table, nil
	case p.databases[0].Mock:
		return nil, nil
	}

	qualifier, name := "", k.table
	if before, after, qualified := strings.Cut(name, "."); qualified {
		qualifier, name = before, after
	}
	tables, err := catalog.Read(engine.OnPrimary(stmt.Context), stmt.ConnPool, p.dialect, qualifier, name)
	info := tables[strings.ToLower(name)]
	if err != nil || info == nil {
		return nil, err
	}
	if c := info.Column(columnOf(k.field)); c != nil && k.integers != nil && c.Narrow() {
		return nil, plan.NarrowKey(k.table, c)
	}
	k.info.Store(info)
	return info, nil
}

// findKeyEarly describes a table that has no model before the default
// transaction begins: SQLite may refuse a write that follows a read.
func (p *Plugin) findKeyEarly(db *gorm.DB) {
	if db.Error == nil && db.Statement.Schema == nil {
		_, err := p.column(db.Statement, p.keyOf(db.Statement))
		_ = db.AddError(err)
	}
}
