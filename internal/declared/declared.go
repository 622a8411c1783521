// Package declared describes a GORM model as the catalog would describe its table.
package declared

import (
	"time"

	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
)

// Table describes the columns and primary key that a model would create.
func Table(model *gormschema.Schema) *catalog.Table {
	table := &catalog.Table{}
	for _, name := range model.DBNames {
		table.Columns = append(table.Columns, Column(model.FieldsByDBName[name]))
	}
	if len(model.PrimaryFieldDBNames) > 0 {
		table.Uniques = []catalog.Unique{{Name: "PRIMARY", Columns: model.PrimaryFieldDBNames, Primary: true}}
	}
	return table
}

// Column describes the column that a field would create.
func Column(f *gormschema.Field) catalog.Column {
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
