package schema

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	gormschema "gorm.io/gorm/schema"
)

// maxName is PostgreSQL's limit on an identifier, the tightest of all.
const maxName = 63

// names gives one shard's indexes and constraints the logical table's names,
// with the shard's suffix wherever a name must be unique in the schema.
type names struct {
	gormschema.Namer
	logical, physical string
	// sharedIndexes is set when index names need the suffix too. Elsewhere they
	// stay as they are, so that index hints work.
	sharedIndexes bool
}

func (n names) constraint(name string) string {
	suffix := strings.TrimPrefix(n.physical, n.logical)
	if suffix == "" || len(name)+len(suffix) <= maxName {
		return name + suffix
	}
	tail := fmt.Sprintf("_%08x%s", uint32(xxhash.Sum64String(name)), suffix)
	return strings.ToValidUTF8(name[:maxName-len(tail)], "") + tail
}

func (n names) index(name string) string {
	if n.sharedIndexes {
		return n.constraint(name)
	}
	return name
}

func (n names) table(name string) string {
	if name == n.physical {
		return n.logical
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
