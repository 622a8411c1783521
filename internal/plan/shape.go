package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/keyfold"
)

// Shape is what routing needs to know of a table's columns.
type Shape struct {
	*catalog.Table
	// Key decides the shard. ID is nil when the table has none.
	Key, ID *catalog.Column
	// Generates is set when a row without an ID is given one.
	Generates bool
	// spreadID is set when the ID is unique but does not decide the shard, so
	// that no single shard can keep it unique.
	spreadID bool
	// prunes is set when keys that the column calls equal share a shard.
	prunes bool
	// perShardUnique is set when a unique index holds within each shard only.
	perShardUnique bool
	// Uniform is set when every shard has the same columns in the same order.
	Uniform bool
}

// ShapeOf checks that the rule can work on a table with this description.
func (t *Table) ShapeOf(info *catalog.Table) (*Shape, error) {
	s := t.Spec
	shape := &Shape{Table: info, ID: info.Column(s.idColumn(info))}
	if shape.ID != nil && !s.NoIDs {
		shape.Generates = s.TextIDs || shape.ID.Kind == catalog.Integer || shape.ID.Kind == catalog.Unknown
	}
	shape.Key = shape.ID
	if s.Rule.Column() != "" {
		shape.Key = info.Column(s.KeyName())
	}
	if err := t.checkColumns(shape); err != nil {
		return nil, err
	}

	shape.prunes = t.traits.Folds || shape.Key.Bytewise()
	for _, u := range info.Uniques {
		switch {
		case u.Has(shape.Key.Name) && shape.prunes, t.traits.TailBits > 0 && u.Has(shape.ID.Name):
		case u.Primary && len(u.Columns) == 1 && shape.ID != nil && u.Has(shape.ID.Name):
			shape.spreadID = true
		case shape.ID != nil && u.Has(shape.ID.Name) && len(info.Primary()) == 1:
			// Implied by the ID being unique.
		case s.Rule.IsUniquePerShard(u.Name), s.Rule.IsUniquePerShard(t.withoutSuffix(u.Name)),
			slices.ContainsFunc(u.Columns, s.Rule.IsUniquePerShard):
			shape.perShardUnique = true
		case u.Has(shape.Key.Name):
			return nil, fault.New(fault.ErrUniqueIndex, s.Rule.Table(),
				"promise one spelling per key with router.ExactKeys, or accept it with router.UniquePerShard",
				"index %s calls strings equal that %s sends to different shards", u.Name, s.Rule)
		default:
			return nil, fault.New(fault.ErrUniqueIndex, s.Rule.Table(),
				"add the shard key to the index, or accept it with router.UniquePerShard",
				"index %s (%s) lacks the shard key %s, so two shards could hold the same value",
				u.Name, strings.Join(u.Columns, ", "), shape.Key.Name)
		}
	}
	return shape, nil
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

// KeyName returns the name of the column that ByKey and its like read.
func (s Spec) KeyName() string {
	if s.KeyColumn != "" {
		return s.KeyColumn
	}
	return s.Rule.Column()
}

// suits reports whether a rule can read a column of this kind.
func (t *Table) suits(kind catalog.Kind) bool {
	switch {
	case kind == catalog.Unknown:
		return true
	case t.traits.Time:
		return kind == catalog.Time
	case t.traits.Integer:
		return kind == catalog.Integer
	}
	return kind != catalog.Other && kind != catalog.Time
}

func (t *Table) checkColumns(shape *Shape) error {
	refuse := func(remedy, format string, args ...any) error {
		return fault.New(fault.ErrConfig, t.name, remedy, format, args...)
	}
	switch key := shape.Key; {
	case key == nil && t.Rule.Column() != "":
		return refuse("", "it has no column %s", t.KeyName())
	case key == nil:
		return refuse("give it a single primary key, or use router.ByKey", "it has no ID to route by")
	case !t.suits(key.Kind):
		return refuse("", "%s cannot route by column %s of type %s", t.Rule, key.Name, key.Type)
	case key.Collation != "" && key.Collation != dialect.SomeCollation && t.traits.Folds && !keyfold.Covers(key.Collation):
		return refuse("use a binary or a default collation",
			"strings that collation %s of column %s calls equal could reach different shards", key.Collation, key.Name)
	case t.traits.TailBits > 0 && (shape.ID == nil || shape.ID == key || t.TextIDs || !shape.Generates):
		return refuse("", "KeyInID needs a generated integer ID besides the key")
	case shape.Generates && shape.ID.Narrow():
		return NarrowKey(t.name, shape.ID)
	}
	for i := range shape.Columns {
		if c := &shape.Columns[i]; c.Generated && c != shape.ID {
			return t.Increments(c.Name)
		}
	}
	return nil
}

// Increments is the error for a column, other than the ID, that counts by itself.
func (t *Table) Increments(column string) error {
	return fault.New(fault.ErrConfig, t.name, "fill it in the program",
		"column %s increments by itself, so each shard would repeat the others' values", column)
}

// NarrowKey is the error for an ID column that cannot hold 64 bits.
func NarrowKey(table string, column *catalog.Column) error {
	return fault.New(fault.ErrNarrowKey, table, `make it a BIGINT, or exclude the model with the tag snowshard:"-"`,
		"column %s is %s, and IDs need 64 bits", column.Name, column.Type)
}
