package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

// Define returns the plan's DDL for one physical table of t.
func (p *Plan) Define(t *Table, at router.Location) string {
	return Rename(p.top.Dialect, p.text, p.Definition, p.top.Schemas[at.Database], at.Table, func(o sqlscan.Object) string {
		return t.ObjectName(o.Name, o.Index, at)
	})
}

// Rename returns DDL for another table, with other names for its indexes and constraints.
func Rename(server *dialect.Dialect, text string, d *sqlscan.Definition, schema, table string, object func(sqlscan.Object) string) string {
	type renaming struct {
		sqlscan.Span
		name string
	}
	edits := []renaming{{d.Mention.Name, table}, {d.Mention.Schema, schema}}
	for _, o := range d.Objects {
		edits = append(edits, renaming{o.Span, object(o)})
	}
	slices.SortFunc(edits, func(a, b renaming) int { return cmp.Compare(a.Start, b.Start) })

	var sql strings.Builder
	done := 0
	for _, e := range edits {
		if e.End > done && e.name != "" {
			sql.WriteString(text[done:e.Start] + server.Quote(e.name))
			done = e.End
		}
	}
	return sql.String() + text[done:]
}

// CheckDefinition refuses DDL that would break t's rule. t must have its
// Shape, unless the DDL creates or drops it.
func (p *Plan) CheckDefinition(t *Table) error {
	d := p.Definition
	if t.Role != Sharded || d.Action == sqlscan.DropTable || d.Action == sqlscan.Maintain {
		return nil
	}
	after := &catalog.Table{}
	if d.Action == sqlscan.AlterTable {
		if err := t.CheckChange(d.Changed...); err != nil {
			return err
		}
		after.Columns, after.Uniques = slices.Clone(t.Shape.Columns), slices.Clone(t.Shape.Uniques)
	}
	switch {
	case d.Increments:
		return t.Increments(strings.Join(d.Columns, " or "))
	case d.DropsPrimary:
		return t.CheckChange(t.Shape.Key.Name)
	}
	for _, name := range d.Columns {
		after.Columns = append(after.Columns, catalog.Column{Name: name, Kind: catalog.Unknown})
	}
	for _, u := range d.Uniques {
		after.Uniques = append(after.Uniques, catalog.Unique(u))
	}
	_, err := t.ShapeOf(after)
	return err
}

// CheckChange refuses to drop, rename or retype the shard key or the ID.
func (t *Table) CheckChange(columns ...string) error {
	for _, name := range columns {
		if c := t.Shape.Column(name); c != nil && (c == t.Shape.Key || c == t.Shape.ID) {
			return fault.New(fault.ErrKeyChange, t.name, "to widen it, change the model and run AutoMigrate",
				"rows are found by column %s, so it and the primary key must stay as they are", c.Name)
		}
	}
	return nil
}
