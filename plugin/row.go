package idplugin

import (
	"context"
	"reflect"
	"strings"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"
)

// row is one element of what the caller passed to Create: a struct or a map.
type row struct {
	value  reflect.Value
	fields map[string]any
	// name is the map's key for the ID.
	name string
	// fresh is set when the plugin has given the row its ID.
	fresh bool
}

// appendRows lists the elements of a statement's Dest. It returns nil for a
// Dest that GORM will refuse, or that is not made of the model.
func appendRows(rows []row, stmt *gorm.Statement) []row {
	switch dest := stmt.Dest.(type) {
	case map[string]any:
		return appendMaps(rows, dest)
	case *map[string]any:
		return appendMaps(rows, *dest)
	case []map[string]any:
		return appendMaps(rows, dest...)
	case *[]map[string]any:
		return appendMaps(rows, *dest...)
	}
	if stmt.Schema == nil {
		return nil
	}
	dest, n := stmt.ReflectValue, 1
	many := dest.Kind() == reflect.Slice || dest.Kind() == reflect.Array
	if many {
		if n = dest.Len(); n > cap(rows) {
			rows = make([]row, 0, n)
		}
	}
	for i := range n {
		v := dest
		if many {
			v = dest.Index(i)
		}
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if !v.IsValid() || v.Type() != stmt.Schema.ModelType {
			return nil
		}
		rows = append(rows, row{value: v})
	}
	return rows
}

func appendMaps(rows []row, maps ...map[string]any) []row {
	for _, m := range maps {
		if m == nil {
			return nil
		}
		rows = append(rows, row{fields: m})
	}
	return rows
}

// locateID picks the map's key for the ID: whichever spelling the caller used.
func (r *row) locateID(f *gormschema.Field, column string) {
	r.name = column
	if _, exact := r.fields[column]; exact {
		return
	}
	for name := range r.fields {
		if strings.EqualFold(name, column) || f != nil && name == f.Name {
			r.name = name
		}
	}
}

func (r *row) id(ctx context.Context, f *gormschema.Field) any {
	if r.fields != nil {
		return r.fields[r.name]
	}
	id, _ := f.ValueOf(ctx, r.value)
	return id
}

func (r *row) lacksID(ctx context.Context, f *gormschema.Field) bool {
	var v reflect.Value
	if r.fields == nil && len(f.StructField.Index) == 1 {
		v = reflect.Indirect(f.ReflectValueOf(ctx, r.value)) // spares boxing the value
	} else {
		v = reflect.Indirect(reflect.ValueOf(r.id(ctx, f)))
	}
	return !v.IsValid() || v.IsZero()
}

// get returns the row's value for a column, or the default that GORM will send.
func (r *row) get(ctx context.Context, model *gormschema.Schema, column string) any {
	var f *gormschema.Field
	if model != nil {
		f = model.LookUpField(column)
	}
	if f == nil || r.fields != nil {
		if value, ok := r.fields[column]; ok || f == nil {
			return value
		}
		return r.fields[f.Name]
	}
	value, zero := f.ValueOf(ctx, r.value)
	if zero && f.DefaultValueInterface != nil {
		return f.DefaultValueInterface
	}
	return value
}

// setInteger is setID without an allocation for a plain integer field.
func (r *row) setInteger(ctx context.Context, f *gormschema.Field, id int64) error {
	if r.fields == nil && r.value.CanAddr() {
		switch v := f.ReflectValueOf(ctx, r.value); {
		case v.CanInt():
			v.SetInt(id)
			return nil
		case v.CanUint():
			v.SetUint(uint64(id))
			return nil
		}
	}
	return r.setID(ctx, f, id)
}

// setID stores an ID in the row, or with nil takes it away.
func (r *row) setID(ctx context.Context, f *gormschema.Field, id any) error {
	switch {
	case r.fields != nil && id == nil:
		delete(r.fields, r.name)
	case r.fields != nil:
		r.fields[r.name] = id
	case !r.value.CanAddr():
		return gorm.ErrInvalidValue
	case id == nil:
		f.ReflectValueOf(ctx, r.value).SetZero()
	default:
		return f.Set(ctx, r.value, id)
	}
	return nil
}
