package idplugin

import (
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/declared"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

const tagName = "snowshard"

// choice is what an option says about one table.
type choice struct {
	scheme
	excluded bool
}

func (p *Plugin) resolveChoices(db *gorm.DB) error {
	p.choices = map[string]choice{}
	for _, option := range p.options.choices {
		table, _, err := parseModel(db, option.model)
		if err != nil {
			return err
		}
		old, twice := p.choices[table]
		if twice && (old.excluded != option.excluded || old.generates() && option.generates()) {
			return configError(table, "two options disagree about its IDs")
		}
		if !old.generates() {
			p.choices[table] = option.choice
		}
	}
	return nil
}

func (s scheme) generates() bool { return s.integers != nil || s.strings != nil }

// key says whether and how the rows of one model and table get IDs.
type key struct {
	// scheme is empty when they do not.
	scheme
	// field is nil when there is no model.
	field *gormschema.Field
	table string
	// declaresUnique is set when the model has a unique index or column.
	declaresUnique bool
	// traits are those of a sharded table's rule. periodic is set for a time rule.
	sharded  bool
	traits   router.Traits
	periodic bool
	// spacing is the number of IDs left unused after each INSERT.
	spacing int
	// filled is the model as runFilled shows it to GORM, or nil.
	filled *gormschema.Schema
	// bindsWhole is set when its INSERT's text depends only on the number of rows.
	// texts holds that for a few rows, and for the latest larger number.
	bindsWhole bool
	texts      [8]atomic.Pointer[insertText]
	// err is a mistake in the model, which every Create reports.
	err error
	// info is the server's description of the table, once its column is known to be wide enough.
	info atomic.Pointer[catalog.Table]
}

// autoIncrementRoom is the room left for rows that get their key from the
// database, such as those of a raw INSERT. It goes on from the largest stored
// ID, and would otherwise take the one that the generator issues next.
const autoIncrementRoom = 31

// keyOf returns the key for a statement's model and table.
func (p *Plugin) keyOf(stmt *gorm.Statement) *key {
	type pair struct {
		model *gormschema.Schema
		table string
	}
	var id any = stmt.Schema
	table := stmt.Table
	if stmt.TableExpr != nil && !strings.Contains(stmt.TableExpr.SQL, " ") {
		table = strings.TrimPrefix(unquoter.Replace(stmt.TableExpr.SQL), p.databases[0].Schema+".")
	}
	if stmt.Schema == nil || table != stmt.Schema.Table {
		id = pair{stmt.Schema, table}
	}
	cached, ok := p.keys.Load(id)
	if !ok {
		sharded := p.shardedTable(table)
		k := p.findKey(stmt.Schema, table, sharded != nil)
		if sharded != nil {
			k.traits, k.periodic = sharded.Traits(), sharded.Periodic()
		} else if p.options.generator == nil && k.integers == p.generator && p.dialect != nil && p.dialect.CountsFromMax {
			k.spacing = autoIncrementRoom
		}
		cached, _ = p.keys.LoadOrStore(id, k)
		if k.field != nil && table == stmt.Schema.Table {
			// Later maps without a model follow what the model says.
			p.keys.Store(pair{nil, table}, cached)
		}
	}
	return cached.(*key)
}

var unquoter = strings.NewReplacer("`", "", `"`, "")

// findKey applies the options, the tags and the default, in that order.
func (p *Plugin) findKey(model *gormschema.Schema, table string, sharded bool) *key {
	k := &key{table: table, sharded: sharded}
	c, chosen := p.choices[table]
	if !chosen && model != nil {
		c, chosen = p.choices[model.Table]
	}
	tag := ""
	if model != nil {
		k.field, tag = keyField(model, sharded)
		k.declaresUnique = slices.ContainsFunc(model.Fields, func(f *gormschema.Field) bool {
			return strings.Contains(strings.ToLower(f.Tag.Get("gorm")), "unique")
		})
	}

	switch named, known := p.options.named[tag]; {
	case c.excluded, tag == "-" && !chosen:
		return k
	case c.generates():
		k.scheme = c.scheme
	case known:
		k.scheme = named
	case tag != "" && tag != "id" && tag != "-":
		k.err = configError(table, "the tag %s:%q names no generator", tagName, tag)
		return k
	case tag == "id", chosen:
		k.integers = p.generator
	case p.options.only && !sharded, model != nil && !getsIDs(k.field, sharded):
		return k
	default:
		k.integers = p.generator
	}
	if model != nil {
		if k.err = k.checkField(); k.err == nil {
			k.filled = withFilledKey(model, k.field)
			k.bindsWhole = !slices.ContainsFunc(model.Fields, func(f *gormschema.Field) bool { return !bindsWhole(f) })
		}
	}
	return k
}

// keyField returns the field that is tagged, or else the one that is the ID.
func keyField(model *gormschema.Schema, sharded bool) (*gormschema.Field, string) {
	for _, f := range model.Fields {
		if tag := strings.TrimSpace(f.Tag.Get(tagName)); tag != "" && (tag != "-" || f.PrimaryKey) {
			return f, tag
		}
	}
	// A shard cannot increment part of a composite key, as one table would.
	if len(model.PrimaryFields) == 1 || sharded {
		return model.PrioritizedPrimaryField, ""
	}
	return nil, ""
}

// getsIDs is the default: an integer key that nothing else fills.
func getsIDs(f *gormschema.Field, sharded bool) bool {
	if f == nil || !f.Creatable || f.TagSettings["DEFAULT"] != "" || f.TagSettings["GENERATED"] != "" || isForeignKey(f) {
		return false
	}
	if declared.Column(f).Kind != catalog.Integer {
		return false
	}
	// A narrow key in one table is left to the database. A shard cannot fill
	// it, so there checkField refuses it.
	return isWide(f) || sharded && f.AutoIncrement
}

func isWide(f *gormschema.Field) bool {
	if t := f.IndirectFieldType; t.Kind() >= reflect.Int && t.Kind() <= reflect.Uint64 {
		return t.Bits() == 64
	}
	return f.Size == 64 // such as sql.NullInt64
}

func isForeignKey(f *gormschema.Field) bool {
	relations := &f.Schema.Relationships
	relations.Mux.RLock()
	defer relations.Mux.RUnlock()
	for _, relation := range relations.Relations {
		if slices.ContainsFunc(relation.References, func(r *gormschema.Reference) bool { return r.ForeignKey == f }) {
			return true
		}
	}
	return false
}

func (k *key) checkField() error {
	if k.field == nil || !k.field.PrimaryKey || !k.field.Creatable {
		return configError(k.table, "IDs need one writable primary key field; in a composite key, tag it %s:\"id\"", tagName)
	}
	column := declared.Column(k.field)
	switch {
	case k.strings != nil && column.Kind != catalog.Text && column.Kind != catalog.Unknown:
		return configError(k.table, "key %s is %s, and its generator makes strings", k.field.Name, column.Type)
	case k.integers != nil && column.Kind != catalog.Integer:
		return configError(k.table, "key %s is %s, and its generator makes integers", k.field.Name, column.Type)
	case k.integers != nil && !isWide(k.field):
		return plan.NarrowKey(k.table, &column)
	}
	return nil
}
