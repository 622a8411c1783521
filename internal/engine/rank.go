package engine

import (
	"slices"
	"strconv"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
)

// rank has a server sort the keys of the rows in hand. Go cannot reproduce a
// collation, but the rows that are not yet in hand sort after these anyway.
func (m *merger) rank() error {
	if !m.byServer {
		return nil
	}
	var keys [][]any
	var places []*int
	var sample []any
	busy := 0
	for i := range m.lanes {
		l := &m.lanes[i]
		if l.ranks = make([]int, len(l.held)); len(l.held) > 0 {
			sample = l.held[0]
			busy++
		}
		for n, row := range l.held {
			key := append(make([]any, 0, len(m.keys)+1), int64(len(places)))
			for _, at := range m.keys {
				key = append(key, row[at])
			}
			keys, places = append(keys, key), append(places, &l.ranks[n])
		}
	}
	if busy < 2 {
		return nil
	}

	query, args, err := m.ranking(keys, sample)
	if err != nil {
		return fault.New(fault.ErrUnsupported, "", "sort by another column, or limit it to one database", "its order cannot be found across databases: %w", err)
	}
	// The lanes' own connections are busy, and the query reads no table.
	database := m.lanes[slices.IndexFunc(m.lanes, func(l lane) bool { return len(l.held) > 0 })].database
	e, position, place := m.session.engine, 0, 0
	return e.blame(database, catalog.Each(m.ctx, e.config.Databases[database].Side, query, args, []any{&position}, func() {
		place++
		*places[position] = place
	}))
}

func (m *merger) ranking(keys [][]any, sample []any) (query string, args []any, err error) {
	d := m.session.engine.Dialect()
	columns, order := []dialect.Column{{Name: "n", Type: "bigint"}}, ""
	for i, key := range m.how.Keys {
		c := dialect.Column{Name: "k" + strconv.Itoa(i), Type: key.Type, Result: m.results[m.keys[i]]}
		if key.CollationAt >= 0 {
			c.Collation = plan.Text(sample[len(m.names)+key.CollationAt])
		}
		if columns, order = append(columns, c), order+c.Name; key.Descending {
			order += " DESC"
		}
		if usual := d.NullsFirst != key.Descending; key.NullsFirst && !usual {
			order += " NULLS FIRST"
		} else if !key.NullsFirst && usual {
			order += " NULLS LAST"
		}
		order += ", "
	}
	query, err = d.Ship(columns, keys, func(value string) string {
		args = append(args, value)
		return d.Placeholder(len(args) - 1)
	})
	return "SELECT n FROM (" + query + ") AS k ORDER BY " + order + "n", args, err
}
