package schema

import (
	"reflect"
	"regexp"
	"strconv"

	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/router"
)

// names has GORM derive a physical table's names from the logical table's,
// and then makes them the physical table's own.
type names struct {
	gormschema.Namer
	target *target
	at     router.Location
}

func (n names) constraint(name string) string { return n.object(name, false) }

func (n names) index(name string) string { return n.object(name, true) }

func (n names) object(name string, index bool) string {
	if n.target == nil {
		return name
	}
	return n.target.table.ObjectName(name, index, n.at)
}

func (n names) table(name string) string {
	if name == n.at.Table {
		return n.target.name
	}
	return name
}

func (n names) ColumnName(table, column string) string {
	return n.Namer.ColumnName(n.table(table), column)
}

func (n names) IndexName(table, column string) string {
	return n.index(n.Namer.IndexName(n.table(table), column))
}

func (n names) UniqueName(table, column string) string {
	return n.index(n.Namer.UniqueName(n.table(table), column))
}

func (n names) CheckerName(table, column string) string {
	return n.constraint(n.Namer.CheckerName(n.table(table), column))
}

var (
	namedIndex = regexp.MustCompile(`(?i)((?:^|;)\s*(?:unique)?index\s*:)([^,;]+)`)
	namedCheck = regexp.MustCompile(`^([\w-]+)(,.*)`)
)

// retag renames the indexes and checks that a field names itself, which GORM
// does not pass through its Namer. The field must own its TagSettings.
func (n names) retag(f *gormschema.Field) {
	tag := namedIndex.ReplaceAllStringFunc(f.Tag.Get("gorm"), func(setting string) string {
		parts := namedIndex.FindStringSubmatch(setting)
		return parts[1] + n.index(parts[2])
	})
	f.Tag = reflect.StructTag("gorm:" + strconv.Quote(tag) + " " + string(f.Tag))
	if parts := namedCheck.FindStringSubmatch(f.TagSettings["CHECK"]); parts != nil {
		f.TagSettings["CHECK"] = n.constraint(parts[1]) + parts[2]
	}
}
