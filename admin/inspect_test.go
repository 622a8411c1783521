package admin_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

type Visit struct {
	ID        int64
	CreatedAt time.Time
}

type Country struct{ ID int64 }

// evenOdd is a strategy that only the program knows.
type evenOdd struct{}

func (evenOdd) String() string                  { return "evenOdd" }
func (evenOdd) Column() string                  { return "" }
func (evenOdd) Shards() int                     { return 2 }
func (evenOdd) Shard(k router.Key) (int, error) { return int(k.Hash() % 2), nil }

type Note struct{ ID int64 }

func TestInspection(t *testing.T) {
	*admin.IDsPerPass = 8
	eachSite(t, func(s *site) {
		ctx, zone := s.Context(), time.FixedZone("Here", 3600)
		empty, err := s.Status(ctx)
		require.NoError(s, err)
		require.Empty(s, empty.Tables)
		tables, err := s.plain[0].Migrator().GetTables()
		require.NoError(s, err)
		require.Empty(s, tables, "looking writes nothing")

		db := s.start(idplugin.Shard(&Order{}, router.ByKeyMod("user_id", 4)), idplugin.Shard(&Visit{}, router.ByMonthOf("created_at", zone)),
			idplugin.Shard(&Note{}, evenOdd{}, router.Names(func(n int) string { return fmt.Sprint("note", n) })), idplugin.Broadcast(&Country{}))
		all, visit := s.fill(db, 26), Visit{}
		require.NoError(s, db.AutoMigrate(&Visit{}, &Note{}, &Country{}))
		require.NoError(s, db.Create(&visit).Error)
		require.NoError(s, db.Create(&Note{}).Error)

		at, err := s.Route(ctx, "orders", "7", "4")
		require.NoError(s, err)
		require.Equal(s, []router.Location{{Shard: 3, Database: 1, Table: "orders_3"}, {Table: "orders_0"}}, at)
		at, err = s.Route(ctx, "visits", "2026-12-31T23:30:00Z")
		require.NoError(s, err)
		require.Equal(s, "visits_202701", at[0].Table)
		for table, kind := range map[string]error{"orders": idplugin.ErrShardKey, "notes": idplugin.ErrShardKey, "order": idplugin.ErrConfig} {
			_, err = s.Route(ctx, table, "x")
			require.ErrorIs(s, err, kind)
		}

		e, err := s.Explain(ctx, "DELETE FROM orders WHERE user_id = 7")
		require.NoError(s, err)
		require.Contains(s, e.String(), "orders_3")
		status, err := s.Status(ctx)
		require.NoError(s, err)
		require.Len(s, status.Tables, 3)
		require.Equal(s, admin.Table{Name: "orders", Strategy: "ByKeyMod(4)", Key: "user_id", Rows: 26, Skew: 8.0 * 4 / 26, Shards: []admin.Shard{
			{Table: "orders_0", Rows: 8}, {Table: "orders_1", Database: 1, Rows: 6}, {Table: "orders_2", Rows: 6}, {Table: "orders_3", Database: 1, Rows: 6},
		}}, status.Tables[1])
		require.Len(s, status.Leases, 1)
		require.Empty(s, status.Drift)

		scripts, err := s.DDL(ctx)
		require.NoError(s, err)
		fresh := newSite(s.T, s.databases[0].Kind)
		fresh.exec(1, scripts[1]...)
		require.True(s, fresh.plain[1].Migrator().HasTable("orders_3") && fresh.plain[1].Migrator().HasTable("countries"))

		verdicts, err := s.Verify(ctx, admin.Pace{Batch: 3})
		require.NoError(s, err)
		require.Contains(s, verdicts[0].Unchecked, "only the program")
		for _, v := range verdicts {
			require.Positive(s, v.Rows)
			require.Empty(s, v.Examples)
		}
		s.exec(1, fmt.Sprintf("INSERT INTO orders_1 (id, user_id, number, amount) VALUES (%d, 1, 'twin', 0), (5, 2, 'astray', 0)", all[0].ID), "ALTER TABLE orders_1 ADD extra int")
		verdicts, err = s.Verify(ctx, admin.Pace{}, "orders")
		require.NoError(s, err)
		require.Equal(s, []admin.Verdict{{Table: "orders", Rows: 28, Misplaced: 1, Duplicates: 1, Examples: []string{
			"row [5] in orders_1: it belongs in orders_2", fmt.Sprintf("ID %d is in [orders_0 orders_1]", all[0].ID),
		}}}, verdicts)
		status, err = s.Status(ctx)
		require.NoError(s, err)
		require.Len(s, status.Drift, 1)

		_, err = admin.Open(ctx, s.databases[0].Dialector())
		require.ErrorContains(s, err, "2 databases are recorded")
		_, err = admin.Open(ctx, s.databases[1].Dialector(), s.databases[0].Dialector())
		require.ErrorIs(s, err, idplugin.ErrTopology)
	})
}

func TestATransactionInDoubtIsListedAndSettled(t *testing.T) {
	s := newSite(t, testserver.Postgres)
	db := s.start(idplugin.Shard(&Order{}, router.ByKeyMod("user_id", 2)))
	require.NoError(t, db.AutoMigrate(&Order{}))
	require.NoError(t, db.Plugins["snowshard"].(*idplugin.Plugin).Close())
	s.exec(1, "BEGIN; INSERT INTO orders_1 (id, user_id) VALUES (1, 1); "+admin.PrepareOrphan(t.Context(), s.Cluster))

	status, err := s.Status(t.Context())
	require.NoError(t, err)
	require.Len(t, status.InDoubt, 1)
	recovery, err := s.Recover(t.Context())
	require.NoError(t, err)
	require.Equal(t, admin.Recovery{RolledBack: 1}, recovery)

	s.exec(1, "BEGIN; INSERT INTO orders_1 (id, user_id) VALUES (1, 1); "+admin.PrepareOrphan(t.Context(), s.Cluster))
	moved, err := s.Reshard(t.Context(), "orders", admin.Target{Databases: []int{0}}, admin.Pace{})
	require.NoError(t, err, "a move settles it too")
	require.Zero(t, moved.Rows)
}
