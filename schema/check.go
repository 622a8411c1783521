package schema

import (
	"maps"
	"slices"

	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/declared"
	"github.com/snowshard/snowshard/internal/plan"
)

// checkModel refuses, before any DDL, a model that sharding would break.
func checkModel(table *plan.Table, model *gormschema.Schema) (*plan.Shape, error) {
	info := declared.Table(model)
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
		info.Uniques = append(info.Uniques, u)
	}
	constraints := model.ParseUniqueConstraints()
	for _, name := range slices.Sorted(maps.Keys(constraints)) {
		info.Uniques = append(info.Uniques, catalog.Unique{Name: name, Columns: []string{constraints[name].Field.DBName}})
	}

	shape, err := table.ShapeOf(info)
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
