package idplugin

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"
)

// GORM puts a transaction around each write. The engine makes a statement all or
// nothing by itself, so that transaction is left out where it would hold one
// statement, and nothing that could fail after it. In doubt, it stays.

// chain is one of GORM's chains of callbacks for a write.
type chain struct {
	// functions is GORM's private list of them.
	functions reflect.Value
	// replaced is set when a callback that the plugin wraps was not GORM's own.
	replaced bool
	checked  atomic.Pointer[verdict]
	// hooks reports whether a model has any for this kind of write.
	hooks   func(*gormschema.Schema) bool
	creates bool
}

// verdict says whether one list holds only GORM's callbacks and ours. GORM makes a new list for each change.
type verdict struct {
	list  unsafe.Pointer
	known bool
}

func newChain(of processor, hooks func(*gormschema.Schema) bool, wrapped ...string) *chain {
	c := &chain{functions: reflect.ValueOf(of).Elem().FieldByName("fns"), hooks: hooks}
	c.replaced = slices.ContainsFunc(wrapped, func(name string) bool { return !isKnown(reflect.ValueOf(of.Get(name))) })
	return c
}

var ownPackage = reflect.TypeFor[Plugin]().PkgPath() + "."

func isKnown(callback reflect.Value) bool {
	name := runtime.FuncForPC(callback.Pointer()).Name()
	return strings.HasPrefix(name, "gorm.io/gorm/callbacks.") || strings.HasPrefix(name, ownPackage)
}

func (c *chain) onlyKnown() bool {
	if c.replaced || c.functions.Kind() != reflect.Slice {
		return false
	}
	list := c.functions.UnsafePointer()
	if v := c.checked.Load(); v != nil && v.list == list {
		return v.known
	}
	known := true
	for i := range c.functions.Len() {
		known = known && isKnown(c.functions.Index(i))
	}
	c.checked.Store(&verdict{list, known})
	return known
}

// isLone reports whether a write on the pools needs no transaction of GORM's.
func (p *Plugin) isLone(db *gorm.DB, c *chain) bool {
	stmt, model := db.Statement, db.Statement.Schema
	// A statement whose context ends may still run, and only a transaction would
	// then undo it. Coalescing is the choice to accept that.
	if p.databases[0].Mock || stmt.Context.Done() != nil && (!c.creates || !p.options.coalesces) || db.DefaultTransactionTimeout != 0 || !c.onlyKnown() {
		return false
	}
	if _, returns := stmt.Clauses["RETURNING"]; returns || c.creates && (model == nil || len(stmt.Clauses) > 0) {
		return false
	}
	if model == nil {
		return true
	}
	if c.creates && slices.Contains(stmt.BuildClauses, "RETURNING") && len(model.FieldsWithDefaultDBValue) > 0 &&
		(p.keyOf(stmt).filled == nil || stmt.ReflectValue.Type() != model.ModelType && stmt.ReflectValue.Kind() != reflect.Slice) {
		return false // a returned default could fail to scan
	}
	return (stmt.SkipHooks || !c.hooks(model)) && !savesRelations(stmt)
}

// savesRelations reports whether a write may go on to associated rows.
func savesRelations(stmt *gorm.Statement) bool {
	r := &stmt.Schema.Relationships
	for _, relations := range [...][]*gormschema.Relationship{r.BelongsTo, r.HasOne, r.HasMany, r.Many2Many} {
		for _, relation := range relations {
			if len(stmt.Selects) > 0 || holds(stmt, stmt.Model, relation) || holds(stmt, stmt.Dest, relation) {
				return true
			}
		}
	}
	return false
}

func holds(stmt *gorm.Statement, value any, relation *gormschema.Relationship) bool {
	if fields, ok := value.(map[string]any); ok {
		_, named := fields[relation.Name]
		return named
	}
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() || v.Type() != stmt.Schema.ModelType {
		return true
	}
	_, zero := relation.Field.ValueOf(stmt.Context, v)
	return !zero
}
