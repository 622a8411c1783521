package idplugin

import (
	"maps"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	gormschema "gorm.io/gorm/schema"
)

// GORM treats an auto-increment key as a column that rows may lack, and pays
// three allocations a row to find that each has one. Once every row has its ID,
// it is shown a model in which the key is an ordinary column. The SQL is the same.

// withFilledKey returns that model, or nil unless the key is the only column
// with a default from the database.
func withFilledKey(model *gormschema.Schema, key *gormschema.Field) *gormschema.Schema {
	if len(model.FieldsWithDefaultDBValue) != 1 || model.FieldsWithDefaultDBValue[0] != key || !key.Readable {
		return nil
	}
	plain := *key
	plain.HasDefaultValue = false
	filled := &gormschema.Schema{
		Name: model.Name, ModelType: model.ModelType, Table: model.Table, Fields: model.Fields,
		PrioritizedPrimaryField: &plain, PrimaryFields: model.PrimaryFields, PrimaryFieldDBNames: model.PrimaryFieldDBNames,
		FieldsByName: model.FieldsByName, FieldsByDBName: maps.Clone(model.FieldsByDBName), CreateClauses: model.CreateClauses,
	}
	filled.FieldsByDBName[key.DBName] = &plain
	// GORM walks this map for each INSERT, to find the fields that it may not
	// write. Nothing else reads it then, unless the program's own code runs.
	if len(model.CreateClauses) == 0 && !slices.ContainsFunc(model.Fields, needsNames) {
		filled.FieldsByName = nil
	}
	others := slices.DeleteFunc(slices.Clone(model.DBNames), func(name string) bool { return name == key.DBName })
	filled.DBNames = slices.Concat(others, []string{key.DBName})
	return filled
}

func needsNames(f *gormschema.Field) bool {
	_, buildsSQL := reflect.New(f.IndirectFieldType).Interface().(gorm.Valuer)
	return !f.Creatable || buildsSQL || f.IndirectFieldType.Kind() == reflect.Interface
}

// runFilled runs gorm:create on structs that all have their IDs.
func (in *insertion) runFilled(next func(*gorm.DB)) {
	stmt, model := in.db.Statement, in.db.Statement.Schema
	if in.key.filled == nil || in.fresh != len(in.rows) || len(stmt.Selects)+len(stmt.Omits)+len(stmt.Clauses) > 0 {
		unwrapped(in.db, next)
		return
	}
	if slices.Contains(stmt.BuildClauses, "RETURNING") {
		stmt.AddClause(clause.Returning{Columns: []clause.Column{{Name: in.column}}})
	}
	if stmt.Schema = in.key.filled; stmt.Schema.FieldsByName == nil {
		next(in.db) // no code of the program's runs
	} else {
		unwrapped(in.db, next)
	}
	stmt.Schema = model
}
