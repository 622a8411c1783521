package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/keyfold"
	"github.com/snowshard/snowshard/router"
)

// Topology is everything that planning reads. It is immutable.
type Topology struct {
	Dialect *dialect.Dialect
	// Schemas holds each database's own schema name, or "" when it is unknown.
	Schemas []string
	// Tables is keyed by Syntax.Name of the logical name.
	Tables map[string]*Table
	// Mock asks for one statement per shard and none that GORM would not send.
	Mock bool
}

// Spec is what a program declares about a sharded table.
type Spec struct {
	Rule *router.Rule
	// IDColumn and KeyColumn come from a model. Without one they are empty, and
	// the primary key and the rule's column are used.
	IDColumn, KeyColumn string
	// NoIDs is set when the program supplies every ID itself.
	NoIDs bool
	// TextIDs is set when the generated IDs are strings.
	TextIDs bool
}

// Table is a sharded table. Its Shape is nil until the shards have been seen.
type Table struct {
	Spec
	Shape *Shape

	locations []router.Location
	quoted    []string
}

// NewTable returns a table whose shape is not yet known.
func NewTable(spec Spec, d *dialect.Dialect) *Table {
	t := &Table{Spec: spec, locations: spec.Rule.Locations()}
	for _, at := range t.locations {
		t.quoted = append(t.quoted, d.Quote(at.Table))
	}
	return t
}

// Name returns the logical name.
func (t *Table) Name() string { return t.Rule.Table() }

// Shape is what routing needs to know of a table's columns.
type Shape struct {
	*catalog.Table
	// Key decides the shard. ID is nil when the table has none.
	Key, ID *catalog.Column
	// Generates is set when a row without an ID is given one.
	Generates bool
	// SpreadID is set when the ID is unique but does not decide the shard, so
	// that no single shard can keep it unique.
	SpreadID bool
	// PerShardUnique is set when a unique index holds within each shard only.
	PerShardUnique bool
	// Uniform is set when every shard has the same columns in the same order.
	Uniform bool
}

// Shape checks that the rule can work on a table with this description.
func (s Spec) Shape(info *catalog.Table) (*Shape, error) {
	shape := &Shape{Table: info, ID: info.Column(s.idColumn(info))}
	if shape.ID != nil && !s.NoIDs {
		shape.Generates = s.TextIDs || shape.ID.Kind == catalog.Integer || shape.ID.Kind == catalog.Unknown
	}
	shape.Key = shape.ID
	if s.Rule.Column() != "" {
		shape.Key = info.Column(s.keyColumn())
	}
	if err := s.checkColumns(shape); err != nil {
		return nil, err
	}

	for _, u := range info.Uniques {
		switch {
		case u.Has(shape.Key.Name):
		case u.Primary && len(u.Columns) == 1 && shape.ID != nil && u.Has(shape.ID.Name):
			shape.SpreadID = true
		case shape.ID != nil && u.Has(shape.ID.Name) && len(info.Primary()) == 1:
			// Implied by the ID being unique.
		case s.Rule.IsUniquePerShard(u.Name), s.Rule.IsUniquePerShard(logicalName(u.Name)),
			slices.ContainsFunc(u.Columns, s.Rule.IsUniquePerShard):
			shape.PerShardUnique = true
		default:
			return nil, fault.New(fault.ErrUniqueIndex, s.Rule.Table(),
				"add the shard key to the index, or accept it with router.UniquePerShard",
				"index %s (%s) lacks the shard key %s, so two shards could hold the same value",
				u.Name, strings.Join(u.Columns, ", "), shape.Key.Name)
		}
	}
	return shape, nil
}

// logicalName drops the shard suffix from an index name.
func logicalName(index string) string {
	return strings.TrimSuffix(strings.TrimRight(index, "0123456789"), "_")
}

func (s Spec) idColumn(info *catalog.Table) string {
	switch primary := info.Primary(); {
	case s.IDColumn != "":
		return s.IDColumn
	case len(primary) == 1:
		return primary[0]
	case catalog.Unique{Columns: primary}.Has("id"):
		return "id"
	}
	return ""
}

func (s Spec) keyColumn() string {
	if s.KeyColumn != "" {
		return s.KeyColumn
	}
	return s.Rule.Column()
}

func (s Spec) checkColumns(shape *Shape) error {
	table, key := s.Rule.Table(), shape.Key
	switch {
	case key == nil && s.Rule.Column() != "":
		return fault.New(fault.ErrConfig, table, "", "it has no column %s", s.keyColumn())
	case key == nil:
		return fault.New(fault.ErrConfig, table, "give it a single primary key, or use router.ByKey", "it has no ID to route by")
	case key.Kind == catalog.Other, s.Rule.NeedsInteger() && key.Kind != catalog.Integer && key.Kind != catalog.Unknown:
		return fault.New(fault.ErrConfig, table, "", "%s cannot route by column %s of type %s", s.Rule, key.Name, key.Type)
	case key.Collation != "" && !keyfold.Covers(key.Collation):
		return fault.New(fault.ErrConfig, table, "use a binary or a default collation",
			"strings that collation %s of column %s calls equal could reach different shards", key.Collation, key.Name)
	case shape.Generates && shape.ID.Narrow():
		return NarrowKey(table, shape.ID)
	}
	return nil
}

// NarrowKey is the error for an ID column that cannot hold 64 bits.
func NarrowKey(table string, column *catalog.Column) error {
	return fault.New(fault.ErrNarrowKey, table, `make it a BIGINT, or exclude the model with the tag snowshard:"-"`,
		"column %s is %s, and IDs need 64 bits", column.Name, column.Type)
}
