package difftest

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/router"
)

// CompareStored reads every table past the router. The shards together must
// hold the oracle's rows, each where its rule puts it.
func (p *Pair) CompareStored(t T) {
	t.Helper()
	pools := p.Plugin.Pools()
	for _, table := range p.tables {
		var stored []map[string]string
		rule := p.Plugin.Rule(table)
		if rule == nil {
			stored = p.read(t, pools[0], table)
		} else {
			shards, err := p.Plugin.Shards(context.Background(), table)
			require.NoError(t, err)
			for _, at := range shards {
				rows := p.read(t, pools[at.Database], at.Table)
				for _, row := range rows {
					requirePlace(t, rule, at, row)
				}
				stored = append(stored, rows...)
			}
		}
		require.Equal(t, Unordered(p.read(t, p.plainPool, table)), Unordered(stored), "the rows stored in %s", table)
	}
}

func requirePlace(t T, rule *router.Rule, at router.Location, row map[string]string) {
	t.Helper()
	var key any = row[cmp.Or(rule.Column(), "id")]
	if instant, err := time.Parse(time.RFC3339Nano, row[rule.Column()]); err == nil && rule.Periodic() {
		key = instant
	}
	home, err := rule.Locate(key)
	require.NoError(t, err)
	require.Equal(t, home, at, "the place of %v", row)
}

// read returns a physical table's rows as text. A NULL is left out.
func (p *Pair) read(t T, pool *sql.DB, table string) []map[string]string {
	t.Helper()
	rows, err := pool.Query(fmt.Sprintf("SELECT * FROM %s", p.Plain.Statement.Quote(table)))
	require.NoError(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(t, err)
	values, dest := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		dest[i] = &values[i]
	}
	var all []map[string]string
	for rows.Next() {
		require.NoError(t, rows.Scan(dest...))
		row := map[string]string{}
		for i, v := range values {
			if v.Valid {
				row[columns[i]] = v.String
			}
		}
		all = append(all, row)
	}
	require.NoError(t, rows.Err())
	return all
}
