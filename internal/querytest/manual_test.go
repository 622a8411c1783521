package querytest

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// manualPair has the tables of docs/queries.md, with 40 rows each. An event's
// shard is its ID mod 4.
func manualPair(t *testing.T, mode difftest.Mode, options ...idplugin.Option) *difftest.Pair {
	p := difftest.NewPair(t, mode, nil, append(options, idplugin.Shard("orders", router.ByKey("user_id", 4)),
		idplugin.Shard("carts", router.ByKey("user_id", 4)), idplugin.Shard("events", router.ByTail(4)), idplugin.Broadcast("countries"))...)
	status := "varchar(8)"
	if mode.IsMySQL() {
		status = "enum('new','paid','done')"
	}
	for n, name := range []string{"orders", "carts", "events", "countries", "users"} {
		p.Create(t, "CREATE TABLE "+name+" (id bigint PRIMARY KEY, user_id bigint, status "+status+", total bigint)")
		var rows []string
		for id := 1; id <= 40; id++ {
			rows = append(rows, fmt.Sprintf("(%d, %d, '%s', %d)", id, id*7%(9+n), []string{"new", "paid", "done"}[id%3], id*(31+n)%97))
		}
		for _, db := range []*gorm.DB{p.Plain, p.Sharded} {
			require.NoError(t, db.Exec("INSERT INTO "+name+" (id, user_id, status, total) VALUES "+strings.Join(rows, ", ")).Error)
		}
	}
	return p
}

func TestManualIsTrue(t *testing.T) {
	page, err := os.ReadFile("../../docs/queries.md")
	require.NoError(t, err)
	refusals := map[string]error{"ErrShardKey": idplugin.ErrShardKey, "ErrKeyChange": idplugin.ErrKeyChange, "ErrUnsupported": idplugin.ErrUnsupported}
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		p, examples := manualPair(t, difftest.Mode{Kind: kind, Databases: 2}), 0
		for line := range strings.Lines(string(page)) {
			cells := strings.Split(line, "|")
			if len(cells) != 6 || !strings.HasPrefix(cells[2], " `") {
				continue
			}
			text, outcome, servers := strings.Trim(cells[2], " `"), strings.TrimSpace(cells[3]), strings.Fields(cells[4])
			if len(servers) > 0 && !slices.Contains(servers, string(kind)) {
				continue
			}
			examples++
			reads := strings.HasPrefix(text, "SELECT") || strings.HasPrefix(text, "WITH")
			s := statement{text: text, rows: reads || strings.Contains(text, "RETURNING"), ordered: reads && strings.Contains(text[strings.LastIndex(text, " FROM "):], "ORDER BY")}
			if p.IsMySQL() {
				s.widths = computedMayDiffer
			}
			sharded, plain := p.Sharded.Begin(), p.Plain.Begin()
			e, err := p.Plugin.Explain(sharded, func(tx *gorm.DB) *gorm.DB { return tx.Exec(text) })
			if refusal := refusals[outcome]; refusal != nil {
				require.ErrorIs(t, err, refusal, text)
				require.ErrorIs(t, s.run(sharded).err, refusal, text)
			} else {
				require.NoError(t, err, text)
				require.Equal(t, outcome, e.Kind, text)
				want := s.run(plain)
				require.True(t, want.Rows != nil || want.Affected > 0, "%s: %v", text, want.err)
				require.Equal(t, want, s.run(sharded), text)
			}
			require.NoError(t, sharded.Commit().Error)
			require.NoError(t, plain.Commit().Error)
			p.CompareStored(t)
		}
		require.Greater(t, examples, 24)
	})
}
