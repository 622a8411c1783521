package schema

import (
	"maps"
	"slices"
	"strings"

	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// foreignKey is a constraint that can hold in every physical table of a model.
type foreignKey struct {
	*gormschema.Constraint
	// parents holds the referenced table's shards, or is nil if it has none.
	parents []router.Location
}

// keepForeignKeys fills in t's foreign keys, and logs those that cannot hold.
func (m migrator) keepForeignKeys(t *target, shape *plan.Shape) {
	if m.db.DisableForeignKeyConstraintWhenMigrating || m.db.IgnoreRelationshipsWhenMigrating {
		return
	}
	relations := t.model.Relationships.Relations
	for _, name := range slices.Sorted(maps.Keys(relations)) {
		c := relations[name].ParseConstraint()
		if c == nil || c.Schema != t.model || relations[name].Field.IgnoreMigration {
			continue
		}
		onKey := slices.IndexFunc(c.ForeignKeys, func(f *gormschema.Field) bool {
			return shape != nil && f.DBName == shape.Key.Name
		})
		fk := foreignKey{Constraint: c}
		parent := m.dialector.Engine.Table(c.ReferenceSchema.Table)
		switch {
		case parent == nil && !slices.ContainsFunc(t.locations, func(at router.Location) bool { return at.Database > 0 }):
		case parent != nil && onKey >= 0 && t.table.Rule.Colocated(parent.Rule) && isShardKey(parent, c.References[onKey]):
			fk.parents = parent.Rule.Locations()
		default:
			m.warn("foreign key %s of %s is left out: a row and its %s row may be in different shards or databases",
				c.Name, t.name, c.ReferenceSchema.Table)
			continue
		}
		if onKey >= 0 && strings.EqualFold(strings.TrimSpace(c.OnUpdate), "CASCADE") {
			m.warn("foreign key %s of %s refuses updates and does not cascade them: they would change the shard key", c.Name, t.name)
			c.OnUpdate = ""
		}
		t.foreignKeys = append(t.foreignKeys, fk)
	}
}

func (m migrator) warn(format string, args ...any) {
	m.db.Logger.Warn(m.db.Statement.Context, "snowshard: "+format, args...)
}

func isShardKey(table *plan.Table, f *gormschema.Field) bool {
	shape, err := table.Spec.Shape(Declared(f.Schema))
	return err == nil && shape.Key.Name == f.DBName
}

// addForeignKey gives the physical model a relation from which GORM derives fk.
func (p *physical) addForeignKey(fk foreignKey, shard int) {
	parent := &gormschema.Schema{Table: fk.ReferenceSchema.Table}
	if fk.parents != nil {
		parent.Table = fk.parents[shard].Table
	}
	name := p.names.constraint(fk.Name)
	relation := &gormschema.Relationship{
		Name: name, Type: gormschema.BelongsTo, Schema: p.model, FieldSchema: parent,
		Field: &gormschema.Field{TagSettings: map[string]string{
			"CONSTRAINT": name + ",OnUpdate:" + fk.OnUpdate + ",OnDelete:" + fk.OnDelete,
		}},
	}
	for i, f := range fk.ForeignKeys {
		relation.References = append(relation.References, &gormschema.Reference{
			ForeignKey: f, PrimaryKey: &gormschema.Field{DBName: fk.References[i].DBName, Schema: parent},
		})
	}
	p.model.Relationships.Relations[name] = relation
	p.foreignKeys = append(p.foreignKeys, name)
}
