package schema

import (
	"maps"
	"slices"
	"time"

	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/plan"
)

// Declared describes the columns and primary key that a model would create.
func Declared(model *gormschema.Schema) *catalog.Table {
	table := &catalog.Table{}
	for _, name := range model.DBNames {
		table.Columns = append(table.Columns, DeclaredColumn(model.FieldsByDBName[name]))
	}
	if len(model.PrimaryFieldDBNames) > 0 {
		table.Uniques = []catalog.Unique{{Name: "PRIMARY", Columns: model.PrimaryFieldDBNames, Primary: true}}
	}
	return table
}

// DeclaredColumn describes the column that a field would create.
func DeclaredColumn(f *gormschema.Field) catalog.Column {
	c := catalog.Column{Name: f.DBName, Type: f.FieldType.String(), Kind: catalog.Unknown}
	switch f.GORMDataType {
	case gormschema.Int, gormschema.Uint:
		c.Kind, c.Bits, c.Unsigned = catalog.Integer, f.Size, f.GORMDataType == gormschema.Uint
	case gormschema.String, gormschema.Bytes:
		c.Kind = catalog.Text
	case gormschema.Time:
		c.Kind, c.Unit = catalog.Time, time.Nanosecond
	case gormschema.Bool, gormschema.Float:
		c.Kind = catalog.Other
	}
	return c
}

// checkModel refuses, before any DDL, a model that sharding would break.
func checkModel(table *plan.Table, model *gormschema.Schema) (*plan.Shape, error) {
	declared := Declared(model)
	for _, index := range model.ParseIndexes() {
		if index.Class != "UNIQUE" {
			continue
		}
		u := catalog.Unique{Name: index.Name}
		for _, f := range index.Fields {
			if f.Expression == "" && f.Length == 0 {
				u.Columns = append(u.Columns, f.DBName)
			}
		}
		declared.Uniques = append(declared.Uniques, u)
	}
	constraints := model.ParseUniqueConstraints()
	for _, name := range slices.Sorted(maps.Keys(constraints)) {
		declared.Uniques = append(declared.Uniques, catalog.Unique{Name: name, Columns: []string{constraints[name].Field.DBName}})
	}

	shape, err := table.ShapeOf(declared)
	if err != nil {
		return nil, err
	}
	// The server would turn '042' into 42, which is in another shard.
	if table.Shape != nil && table.Shape.Key.Kind == catalog.Text && shape.Key.Kind == catalog.Integer {
		return nil, table.CheckChange(shape.Key.Name)
	}
	for _, f := range model.Fields {
		if f.AutoIncrement && (shape.ID == nil || f.DBName != shape.ID.Name) {
			return nil, table.Increments(f.DBName)
		}
	}
	return shape, nil
}
