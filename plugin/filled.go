package idplugin

import (
	"database/sql/driver"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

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

// bindsWhole reports whether GORM sends each value of a field as one argument.
func bindsWhole(f *gormschema.Field) bool {
	value := reflect.New(f.IndirectFieldType).Interface()
	_, isSQL := value.(clause.Expression)
	_, isValuer := value.(driver.Valuer)
	kind := f.IndirectFieldType.Kind()
	isList := (kind == reflect.Slice || kind == reflect.Array) && f.FieldType != reflect.TypeFor[[]byte]()
	return f.DBName == "" || !isSQL && (!isList || f.Serializer != nil || isValuer && f.FieldType.Implements(reflect.TypeFor[driver.Valuer]()))
}

// insertText is the SQL that GORM has built for so many rows of one model.
type insertText struct {
	rows int
	sql  string
}

// maxKeptText bounds each of a model's insertTexts.
const maxKeptText = 256 << 10

// runFilled runs gorm:create on structs that all have their IDs.
func (in *insertion) runFilled(next func(*gorm.DB)) {
	p, k, stmt, model := in.plugin, in.key, in.db.Statement, in.db.Statement.Schema
	if k.filled == nil || in.fresh != len(in.rows) || len(stmt.Selects)+len(stmt.Omits)+len(stmt.Clauses) > 0 {
		unwrapped(in.db, next)
		return
	}
	// A shard has nothing to say about the key, but a mock expects GORM's own text.
	if slices.Contains(stmt.BuildClauses, "RETURNING") && (!k.sharded || p.databases[0].Mock) {
		stmt.AddClause(clause.Returning{Columns: []clause.Column{{Name: in.column}}})
	}
	stmt.Schema = k.filled
	switch {
	case k.filled.FieldsByName != nil:
		unwrapped(in.db, next)
	case k.bindsWhole && p.ownCreate && stmt.TableExpr == nil && p.engine != nil:
		in.runKept(next)
	default:
		next(in.db) // no code of the program's runs
	}
	stmt.Schema = model
}

// runKept spares GORM writing out a text that it has written before.
func (in *insertion) runKept(next func(*gorm.DB)) {
	stmt, slot := in.db.Statement, &in.key.texts[min(len(in.rows), len(in.key.texts))-1]
	kept := slot.Load()
	if _, saves := stmt.Get("gorm:update_track_time"); kept == nil || kept.rows != len(in.rows) || saves {
		if next(in.db); in.db.Error == nil && stmt.SQL.Len() <= maxKeptText && len(stmt.Vars) == len(in.rows)*len(in.key.filled.DBNames) {
			slot.Store(&insertText{len(in.rows), strings.Clone(stmt.SQL.String())})
		}
		return
	}
	in.bindRows()
	stmt.SQL.WriteString(kept.sql)
	next(in.db)
}

// bindRows lists the rows' values in the order of that text. Like GORM, it
// first gives each zero field its default or its automatic time.
func (in *insertion) bindRows() {
	db, stmt, names := in.db, in.db.Statement, in.key.filled.DBNames
	stmt.Vars = make([]any, len(in.rows)*len(names))
	now := db.NowFunc()
	for column, name := range names {
		f := in.key.filled.FieldsByDBName[name]
		var first reflect.Value // the first field that was given the time
		var stamp any
		for i, r := range in.rows {
			value, zero := f.ValueOf(stmt.Context, r.value)
			switch {
			case !zero:
			case f.DefaultValueInterface != nil:
				value = f.DefaultValueInterface
				_ = db.AddError(f.Set(stmt.Context, r.value, value))
			case f.AutoCreateTime == 0 && f.AutoUpdateTime == 0:
			case first.IsValid():
				f.ReflectValueOf(stmt.Context, r.value).Set(first)
				value = stamp
			default:
				_ = db.AddError(f.Set(stmt.Context, r.value, now))
				if value, _ = f.ValueOf(stmt.Context, r.value); f.FieldType == reflect.TypeFor[time.Time]() && f.Serializer == nil {
					first, stamp = f.ReflectValueOf(stmt.Context, r.value), value
				}
			}
			stmt.Vars[i*len(names)+column] = value
		}
	}
}
