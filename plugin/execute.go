package idplugin

import (
	"database/sql/driver"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/router"
)

// execute has GORM build the INSERT, runs it, and leaves in each row the ID
// that is stored for it.
func (in *insertion) execute(build func(*gorm.DB)) error {
	db, stmt := in.db, in.db.Statement
	canReturn := slices.Contains(stmt.BuildClauses, "RETURNING")
	if canReturn && in.conflict != nil && !in.plugin.databases[0].Mock {
		in.returnID()
	}
	config, dry := db.Config, *db.Config
	dry.DryRun = true
	db.Config = &dry
	unwrapped(db, build)
	if db.Config = config; db.Error != nil {
		return nil
	}

	run := in.exec
	if _, returns := stmt.Clauses["RETURNING"]; returns && canReturn {
		run = in.query
	}
	unstored, err := run()
	if stmt.Result != nil {
		stmt.Result.RowsAffected = db.RowsAffected
	}
	if err == nil && len(unstored) > 0 {
		err = in.recoverIDs(unstored)
	}
	if err == nil && stmt.Schema == nil {
		for _, r := range in.rows {
			if id, ok := r.fields[r.name]; ok {
				r.fields["@id"] = id // where GORM leaves the key of a map without a model
			}
		}
	}
	return err
}

// returnID makes sure that RETURNING includes the ID.
func (in *insertion) returnID() {
	stmt := in.db.Statement
	c, given := stmt.Clauses["RETURNING"]
	returning, _ := c.Expression.(clause.Returning)
	columns := returning.Columns
	if !given && stmt.Schema != nil {
		for _, f := range stmt.Schema.FieldsWithDefaultDBValue {
			if f.Readable {
				columns = append(columns, clause.Column{Name: f.DBName})
			}
		}
	}
	all := given && len(columns) == 0
	if !all && !slices.ContainsFunc(columns, func(c clause.Column) bool { return c.Name == in.column || c.Name == "*" }) {
		delete(stmt.Clauses, "RETURNING")
		stmt.AddClause(clause.Returning{Columns: append(slices.Clip(columns), clause.Column{Name: in.column})})
	}
}

// exec runs an INSERT without RETURNING. It returns the rows whose new ID was not stored.
func (in *insertion) exec() ([]int, error) {
	stmt := in.db.Statement
	result, err := stmt.ConnPool.ExecContext(stmt.Context, stmt.SQL.String(), stmt.Vars...)
	if err != nil {
		return nil, err
	}
	in.db.RowsAffected, _ = result.RowsAffected()
	if stmt.Result != nil {
		stmt.Result.Result = result
	}
	if in.conflict == nil || in.fresh == 0 {
		return nil, nil
	}
	return in.unstored()
}

// query runs an INSERT with RETURNING. It returns the rows whose new ID was not stored.
func (in *insertion) query() (unstored []int, err error) {
	columns, returned, err := in.returned()
	if err != nil {
		return nil, err
	}
	in.db.RowsAffected = int64(len(returned))

	// Rows come back in order, but those that an upsert skips leave no gap.
	byID := map[string][]any{}
	if at := slices.Index(columns, in.column); len(returned) != len(in.rows) && at >= 0 {
		for _, values := range returned {
			byID[spell(values[at])] = values
		}
	}
	for i, r := range in.rows {
		values := byID[spell(r.id(in.db.Statement.Context, in.key.field))]
		if len(returned) == len(in.rows) {
			values = returned[i]
		}
		if values == nil && r.fresh && in.conflict != nil {
			unstored = append(unstored, i)
		}
		for c, value := range values {
			if err := in.fill(i, columns[c], value); err != nil {
				return nil, err
			}
		}
	}
	return unstored, nil
}

// returned runs the statement and scans each row into pointers that suit its fields.
func (in *insertion) returned() (columns []string, returned [][]any, err error) {
	stmt := in.db.Statement
	rows, err := stmt.ConnPool.QueryContext(stmt.Context, stmt.SQL.String(), stmt.Vars...)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	if columns, err = rows.Columns(); err != nil {
		return nil, nil, err
	}
	for rows.Next() {
		values := make([]any, len(columns))
		for c, column := range columns {
			switch f := in.field(column); {
			case f == nil:
				values[c] = new(any)
			case in.rows[0].fields != nil:
				values[c] = reflect.New(reflect.PointerTo(f.FieldType)).Interface()
			default:
				values[c] = f.NewValuePool.Get()
			}
		}
		if err := rows.Scan(values...); err != nil {
			return nil, nil, err
		}
		returned = append(returned, values)
	}
	return columns, returned, rows.Err()
}

func (in *insertion) field(column string) *gormschema.Field {
	if model := in.db.Statement.Schema; model != nil {
		if f := model.LookUpField(column); f != nil && f.Readable {
			return f
		}
	}
	return nil
}

// fill stores one scanned value in row i.
func (in *insertion) fill(i int, column string, scanned any) (err error) {
	r := in.rows[i]
	if r.fields == nil {
		if f := in.field(column); f != nil && r.value.CanAddr() {
			return f.Set(in.db.Statement.Context, r.value, scanned)
		}
		return nil
	}
	var value any
	if v := reflect.Indirect(reflect.ValueOf(scanned).Elem()); v.IsValid() {
		value = v.Interface()
	}
	if valuer, ok := value.(driver.Valuer); ok {
		value, err = valuer.Value()
	}
	if column == in.column {
		column = r.name
	}
	r.fields[column] = value
	return err
}

// spell returns an ID or key as text, the same for every Go type that holds it,
// or "" for a value that is none.
func spell(value any) string {
	k, err := router.KeyOf(value)
	if err != nil {
		return ""
	}
	return k.String()
}
