package schema

import (
	"maps"
	"slices"
	"strings"

	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/declared"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// foreignKey is a constraint that can hold in every physical table of a model.
type foreignKey struct {
	*gormschema.Constraint
	// parents holds the referenced table's shards, or is nil if it has none.
	parents []router.Location
}

// declaredKeys returns the foreign keys that GORM would give a model's table.
func (m migrator) declaredKeys(model *gormschema.Schema) (keys []*gormschema.Constraint) {
	if m.db.DisableForeignKeyConstraintWhenMigrating || m.db.IgnoreRelationshipsWhenMigrating {
		return nil
	}
	relations := model.Relationships.Relations
	for _, name := range slices.Sorted(maps.Keys(relations)) {
		if c := relations[name].ParseConstraint(); c != nil && c.Schema == model && !relations[name].Field.IgnoreMigration {
			keys = append(keys, c)
		}
	}
	return keys
}

// relationKey returns the foreign key that a name stands for in a model: its
// own name, or that of the relation's field. It may be another table's.
func relationKey(model *gormschema.Schema, name string) *gormschema.Constraint {
	if model == nil {
		return nil
	}
	for _, relation := range model.Relationships.Relations {
		if c := relation.ParseConstraint(); c != nil && c.Schema != nil && (c.Name == name || relation.Field.Name == name) {
			return c
		}
	}
	return nil
}

// keepForeignKey gives t a foreign key, or logs that it cannot hold. shape is
// nil unless t is sharded.
func (m migrator) keepForeignKey(t *target, shape *plan.Shape, c *gormschema.Constraint) {
	onKey := slices.IndexFunc(c.ForeignKeys, func(f *gormschema.Field) bool { return shape != nil && f.DBName == shape.Key.Name })
	fk := foreignKey{Constraint: c}
	parent := m.dialector.Engine.Table(c.ReferenceSchema.Table)
	switch {
	case t.table != nil && t.table.Periodic():
		// Creating a period would wait for every open transaction on the parent.
		m.warn("foreign key %s of %s is left out: time shards have none", c.Name, t.name)
		return
	case (parent == nil || parent.Role == plan.Broadcast) && m.inFirstDatabase(t):
	case parent != nil && onKey >= 0 && colocated(t.table, parent, c.References[onKey]):
		fk.parents = parent.Shards()
	default:
		m.warn("foreign key %s of %s is left out: a row and its %s row may be in different shards or databases",
			c.Name, t.name, c.ReferenceSchema.Table)
		return
	}
	if onKey >= 0 && strings.EqualFold(strings.TrimSpace(c.OnUpdate), "CASCADE") {
		m.warn("foreign key %s of %s refuses updates and does not cascade them: they would change the shard key", c.Name, t.name)
		c.OnUpdate = ""
	}
	t.foreignKeys = append(t.foreignKeys, fk)
}

func (m migrator) inFirstDatabase(t *target) bool {
	return t.table == nil || !slices.ContainsFunc(t.table.Shards(), func(at router.Location) bool { return at.Database > 0 })
}

func (m migrator) warn(format string, args ...any) {
	m.db.Logger.Warn(m.db.Statement.Context, "snowshard: "+format, args...)
}

// colocated reports whether a child is in the shard of the parent whose
// referenced column equals its key.
func colocated(child, parent *plan.Table, referenced *gormschema.Field) bool {
	if parent.Role != plan.Sharded {
		return false
	}
	shape, err := parent.ShapeOf(declared.Table(referenced.Schema))
	if err == nil && shape.Key.Name == referenced.DBName {
		return child.Rule.Colocated(parent.Rule)
	}
	return err == nil && shape.ID != nil && shape.ID.Name == referenced.DBName && child.Rule.ColocatedWithID(parent.Rule)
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
