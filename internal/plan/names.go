package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/router"
)

// A name is cut to keptBytes and a hash once it is longer than longName, so
// that with any suffix it fits PostgreSQL's 63 bytes.
const (
	longName  = 54
	keptBytes = longName - len("_01234567")
)

// gormPrefixes begin the names that GORM derives from a table's.
var gormPrefixes = []string{"idx_", "uni_", "chk_"}

// ObjectName returns the name of an index or constraint in one physical table.
// It has the shard's suffix wherever names must differ between tables.
// Elsewhere it stays as it is, so that index hints work.
func (t *Table) ObjectName(name string, index bool, at router.Location) string {
	if t == nil || t.Role != Sharded {
		return name
	}
	if native, ok := t.renamed(name, t.name, at.Table); ok && len(native) <= dialect.MaxName {
		return native
	}
	// MySQL keeps a unique constraint as an index.
	isUnique := t.Shape != nil && slices.ContainsFunc(t.Shape.Uniques, func(u catalog.Unique) bool { return u.Name == name })
	if (index || isUnique) && !t.dialect.SharedIndexNames {
		return name
	}
	if len(name) > longName {
		name = fmt.Sprintf("%s_%08x", strings.ToValidUTF8(name[:keptBytes], ""), uint32(xxhash.Sum64String(name)))
	}
	return name + t.Rule.Suffix(at.Shard)
}

// renamed puts another table in a name that GORM derived, as PaddedNames asks.
func (t *Table) renamed(name, from, to string) (string, bool) {
	for _, prefix := range gormPrefixes {
		if rest, ok := strings.CutPrefix(name, prefix+from+"_"); ok && t.traits.Padded {
			return prefix + to + "_" + rest, true
		}
	}
	return name, false
}

// LogicalName undoes ObjectName, except that a long name stays cut.
func (t *Table) LogicalName(name string, at router.Location) string {
	if t.Role != Sharded {
		return name
	}
	if logical, ok := t.renamed(name, at.Table, t.name); ok {
		return logical
	}
	// PostgreSQL and SQLite put the table's name in the names that they choose.
	if logical := strings.Replace(name, at.Table+"_", t.name+"_", 1); logical != name {
		return logical
	}
	if !t.dialect.SharedIndexNames {
		return name
	}
	return strings.TrimSuffix(name, t.Rule.Suffix(at.Shard))
}

// withoutSuffix drops whatever shard suffix an index's name has.
func (t *Table) withoutSuffix(index string) string {
	const digits = "0123456789"
	return strings.TrimSuffix(strings.TrimRight(index, digits), strings.TrimRight(t.Rule.Suffix(0), digits))
}
