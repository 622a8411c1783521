package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// Difference is one way in which a physical table differs from most of the
// others of its logical table.
type Difference struct {
	Table string
	At    router.Location
	// Item is "table", "column order", or "column" or "index" and a name.
	Item string
	// Has and Usual describe the item here and elsewhere. "" means missing.
	Has, Usual string
}

func (d Difference) String() string {
	return fmt.Sprintf("%s in database %d: %s is %s, and usually %s",
		d.At.Table, d.At.Database, d.Item, cmp.Or(d.Has, "missing"), cmp.Or(d.Usual, "missing"))
}

func migratorOf(db *gorm.DB) (migrator, error) {
	if m, ok := db.Migrator().(migrator); ok {
		return m, nil
	}
	return migrator{}, fault.New(fault.ErrConfig, "", "pass one derived after db.Use with a rule", "the *gorm.DB has no sharded tables")
}

// Drift compares the columns and indexes of the physical tables of every
// sharded and broadcast table, and lists those that stand out.
func Drift(db *gorm.DB) ([]Difference, error) {
	m, err := migratorOf(db)
	if err != nil {
		return nil, err
	}
	tables := slices.SortedFunc(m.dialector.Engine.Tables(), func(a, b *plan.Table) int { return cmp.Compare(a.Name(), b.Name()) })
	var differences []Difference
	for _, table := range tables {
		if table.Role == plan.Unruled {
			continue
		}
		t := &target{name: table.Name(), table: table}
		var all []described
		err := m.each(t, false, m.opening(t, func(p *physical) error {
			items, err := p.describe()
			all = append(all, described{p.names.at, items})
			return err
		}))
		if err != nil {
			return nil, err
		}
		differences = append(differences, compare(t.name, all)...)
	}
	return differences, nil
}

// described is a physical table's items, or nil if it is missing.
type described struct {
	at    router.Location
	items map[string]string
}

const columnOrder = "column order"

func (p *physical) describe() (map[string]string, error) {
	on := p.db.Migrator()
	if !on.HasTable(p.value) {
		return nil, nil
	}
	columns, err := on.ColumnTypes(p.value)
	if err != nil {
		return nil, err
	}
	items := map[string]string{}
	var order []string
	for _, c := range columns {
		text, _ := c.ColumnType()
		if nullable, _ := c.Nullable(); !nullable {
			text += " NOT NULL"
		}
		if unique, _ := c.Unique(); unique {
			text += " UNIQUE"
		}
		if value, ok := c.DefaultValue(); ok {
			text += " DEFAULT " + value
		}
		items["column "+c.Name()], order = text, append(order, c.Name())
	}
	items[columnOrder] = strings.Join(order, ", ")

	indexes, err := p.indexes(on)
	for _, index := range indexes {
		text := "(" + strings.Join(index.Columns(), ", ") + ")"
		if unique, _ := index.Unique(); unique {
			text = "UNIQUE " + text
		}
		items["index "+index.Name()] = text
	}
	return items, err
}

func compare(table string, all []described) (differences []Difference) {
	// votes counts, for each item and description, the tables that have it.
	votes, existing := map[string]map[string]int{}, 0
	for _, d := range all {
		for item, text := range d.items {
			if votes[item] == nil {
				votes[item] = map[string]int{}
			}
			votes[item][text]++
		}
		if d.items != nil {
			existing++
		}
	}
	usual := map[string]string{}
	for item, counts := range votes {
		absent := existing
		for _, text := range slices.Sorted(maps.Keys(counts)) {
			if absent -= counts[text]; counts[text] > counts[usual[item]] {
				usual[item] = text
			}
		}
		if absent > counts[usual[item]] {
			usual[item] = ""
		}
	}

	for _, d := range all {
		if d.items == nil {
			differences = append(differences, Difference{table, d.at, "table", "", "present"})
			continue
		}
		for _, item := range slices.Sorted(maps.Keys(usual)) {
			// A column more or less is listed by itself, and not again as an order.
			if d.items[item] != usual[item] && (item != columnOrder || sameColumns(d.items[item], usual[item])) {
				differences = append(differences, Difference{table, d.at, item, d.items[item], usual[item]})
			}
		}
	}
	return differences
}

func sameColumns(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.SplitSeq(a, ", ")), slices.Sorted(strings.SplitSeq(b, ", ")))
}
