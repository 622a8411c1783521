package admin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

// DDL returns, for each database, the statements that create Snowshard's own
// tables, and every recorded physical table as it is now.
func (c *Cluster) DDL(ctx context.Context) ([][]string, error) {
	v, err := c.look(ctx)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	scripts := make([][]string, len(c.databases))
	for database := range scripts {
		if scripts[database], err = schema.SetupSQL(c.dialect.Name, database); err != nil {
			return nil, err
		}
	}
	// Constraints come last, since they may name any table.
	late := make([][]string, len(c.databases))
	for _, name := range slices.Sorted(maps.Keys(v.records)) {
		if v.Table(name) == nil {
			continue
		}
		locations, err := v.Locations(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, at := range locations {
			statements, err := c.definition(ctx, at)
			if err != nil {
				return nil, err
			}
			scripts[at.Database], late[at.Database] = append(scripts[at.Database], statements[0]), append(late[at.Database], statements[1:]...)
		}
	}
	for database := range scripts {
		scripts[database] = append(scripts[database], late[database]...)
	}
	return scripts, nil
}

// definition returns the statements that create a table, the first of which is its CREATE TABLE.
func (c *Cluster) definition(ctx context.Context, at router.Location) ([]string, error) {
	statements, err := c.stores[at.Database].Definition(ctx, c.dialect.Moving.Definition, at.Table)
	if err == nil && statements == nil {
		return nil, fault.New(fault.ErrNotMigrated, at.Table, "run AutoMigrate", "it is missing from database %d", at.Database)
	}
	for i, statement := range statements {
		statements[i] = c.dialect.Moving.Plain(statement)
	}
	return statements, failedAt(at, err)
}

// blueprint is a source table's definition, ready to be given other names.
type blueprint struct {
	texts  []string
	parsed []*sqlscan.Definition
}

// blueprint reads a table's definition, with the logical names of its indexes and
// constraints. from is nil for an unsharded table.
func (c *Cluster) blueprint(ctx context.Context, from *plan.Table, at router.Location) (b blueprint, err error) {
	if b.texts, err = c.definition(ctx, at); err != nil {
		return b, err
	}
	for _, text := range b.texts {
		var d *sqlscan.Definition
		source, err := sqlscan.Scan(text, c.dialect.Syntax)
		if err == nil {
			d, err = source.Definition()
		}
		if err != nil {
			return b, fault.New(fault.ErrUnsupported, at.Table, "", "its definition cannot be copied: %w", err)
		}
		for i := 0; from != nil && i < len(d.Objects); i++ {
			o := &d.Objects[i]
			if o.Name = from.LogicalName(o.Name, at); !o.Index && !c.dialect.SharedIndexNames {
				o.Name = strings.TrimSuffix(o.Name, from.Rule.Suffix(at.Shard))
			}
		}
		b.parsed = append(b.parsed, d)
	}
	return b, nil
}

// build returns the statements that create one shard of to, under another name.
func (c *Cluster) build(b blueprint, to *plan.Table, at router.Location, name string) []string {
	statements := make([]string, len(b.texts))
	for i, text := range b.texts {
		statements[i] = plan.Rename(c.dialect, text, b.parsed[i], c.databases[at.Database].Schema, name, func(o sqlscan.Object) string {
			return to.ObjectName(o.Name, o.Index, at)
		})
	}
	return statements
}
