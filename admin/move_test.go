package admin_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

func (s *site) fill(db *gorm.DB, n int) []Order {
	require.NoError(s, db.AutoMigrate(&Order{}))
	for i := range n {
		require.NoError(s, db.Create(&Order{UserID: int64(i % 13), Number: fmt.Sprint("n", i), Amount: int64(i)}).Error)
	}
	return orders(db, s)
}

func indexNames(s *site, db *gorm.DB) (names []string) {
	for _, name := range []string{"by_number", "idx_orders_user_id"} {
		if db.Migrator().HasIndex(&Order{}, name) {
			names = append(names, name)
		}
	}
	require.True(s, db.Migrator().HasConstraint(&Order{}, "chk_orders_amount"))
	return names
}

func TestImportAndReshard(t *testing.T) {
	eachSite(t, func(s *site) {
		ctx, stale := s.Context(), s.plain[0]
		want := s.fill(stale, 60)
		for i, step := range []struct {
			target admin.Target
			rule   router.Strategy
			last   string
		}{
			{admin.Target{Strategy: router.ByKey("user_id", 2), Databases: []int{0}}, router.ByKey("user_id", 2), "orders_1"},
			{admin.Target{Strategy: router.ByTimestamp(3), Options: []router.Option{router.UniquePerShard("by_number")}}, router.ByTimestamp(3), "orders_g1_2"},
			{admin.Target{Strategy: router.ByID(5)}, router.ByID(5), "orders_g2_4"},
		} {
			move := s.Reshard
			if i == 0 {
				move = s.Import
			}
			moved, err := move(ctx, "orders", step.target, admin.Pace{Batch: 7})
			require.NoError(s, err)
			require.EqualValues(s, len(want), moved.Rows)
			require.Equal(s, step.last, moved.Tables[len(moved.Tables)-1].Table)
			require.True(s, s.plain[0].Migrator().HasTable(moved.Retired[0].Table))
			moved, err = move(ctx, "orders", step.target, admin.Pace{})
			require.NoError(s, err)
			require.True(s, moved.Already)

			err = stale.Create(&Order{UserID: 1, Number: "lost"}).Error
			if require.Error(s, err); i > 0 {
				require.ErrorIs(s, err, idplugin.ErrTopology)
				require.ErrorIs(s, stale.AutoMigrate(&Order{}), idplugin.ErrTopology)
			}
			db := s.start(idplugin.Shard(&Order{}, step.rule, router.UniquePerShard("by_number")))
			require.Equal(s, want, orders(db, s))
			require.Len(s, indexNames(s, db), 2)
			before, err := s.DDL(ctx)
			require.NoError(s, err)
			require.NoError(s, db.AutoMigrate(&Order{}))
			after, err := s.DDL(ctx)
			require.NoError(s, err)
			require.Equal(s, before, after, "AutoMigrate finds nothing missing")
			drift, err := schema.Drift(db)
			require.NoError(s, err)
			require.Empty(s, drift)
			for _, o := range want[:10] {
				require.NoError(s, db.Take(&Order{}, "id = ? AND user_id = ?", o.ID, o.UserID).Error)
			}
			require.NoError(s, db.Create(&Order{UserID: 3, Number: fmt.Sprint("step", i)}).Error)
			want, stale = orders(db, s), db
		}
	})
}

// crash runs a move that ends, with no chance to clean up, at a report of one phase.
func crash(s *site, table string, target admin.Target, phase string, done int64, each func(string)) (crashed bool) {
	var run sync.WaitGroup
	run.Go(func() {
		_, err := s.Reshard(s.Context(), table, target, admin.Pace{Batch: 9, Progress: func(now string, n, _ int64) {
			if each(now); now == phase && n >= done {
				crashed = true
				runtime.Goexit()
			}
		}})
		s.Log(err)
	})
	run.Wait()
	return crashed
}

func TestCrashesLoseNothing(t *testing.T) {
	eachSite(t, func(s *site) {
		old, next := idplugin.Shard(&Order{}, router.ByKey("user_id", 2)), idplugin.Shard(&Order{}, router.ByKey("user_id", 4))
		stale, target := s.start(old), admin.Target{Strategy: router.ByKey("user_id", 4)}
		want, refused, turn := s.fill(stale, 50), 0, 0
		// The program writes at every step of the move, and keeps what was acknowledged.
		write := func(string) {
			turn++
			i := turn * 7 % len(want)
			o, err := want[i], error(nil)
			switch turn % 3 {
			case 0:
				o = Order{UserID: int64(turn % 13), Number: fmt.Sprint("w", turn)}
				if err = stale.Create(&o).Error; err == nil {
					want = append(want, o)
				}
			case 1:
				if err = stale.Where("user_id = ?", o.UserID).Model(&o).Update("amount", turn+100).Error; err == nil {
					want[i] = o
				}
			default:
				if err = stale.Where("user_id = ?", o.UserID).Delete(&o).Error; err == nil {
					want = slices.Delete(want, i, i+1)
				}
			}
			if err != nil {
				require.ErrorIs(s, err, idplugin.ErrTopology)
				refused++
			}
		}
		for i, at := range []struct {
			phase string
			done  int64
		}{
			{"create tables", 1}, {"copy", 1}, {"copy", 30}, {"remove outdated copies", 1}, {"copy changes", 1}, {"pause", 1}, {"end the pause", 1},
			{"paused: remove outdated copies", 1}, {"paused: copy changes", 1}, {"paused: publish", 2}, {"withdraw the copies", 1}, {"paused: sum the copies", 1},
		} {
			require.True(s, crash(s, "orders", target, at.phase, at.done, write), at.phase)
			_, err := s.tryStart(next)
			require.ErrorIs(s, err, idplugin.ErrTopology, at.phase)
			_, err = s.tryStart(old)
			require.Equal(s, i >= 5, err != nil, at.phase)
		}
		status, err := s.Status(s.Context())
		require.NoError(s, err)
		require.Equal(s, []string{"orders to ByKey(4): programs are paused"}, status.Moves)

		aborted, err := s.Abort(s.Context(), "orders")
		require.NoError(s, err)
		require.True(s, aborted)
		require.Equal(s, want, orders(s.start(old), s))
		require.False(s, s.plain[0].Migrator().HasTable("orders_g1_0_new"))

		require.True(s, crash(s, "orders", target, "copy", 20, write))
		_, err = s.Reshard(s.Context(), "orders", admin.Target{Strategy: router.ByKey("user_id", 8)}, admin.Pace{})
		require.ErrorContains(s, err, "has not ended")
		resumedAt := int64(-1)
		_, err = s.Reshard(s.Context(), "orders", target, admin.Pace{Batch: 9, Progress: func(phase string, done, _ int64) {
			if write(phase); phase == "copy" && resumedAt < 0 {
				resumedAt = done
			}
		}})
		require.NoError(s, err)
		require.GreaterOrEqual(s, resumedAt, int64(20))
		require.Positive(s, refused)
		require.Equal(s, want, orders(s.start(next), s))
	})
}

func TestOnlyTheShardsThatMoveAreCopied(t *testing.T) {
	eachSite(t, func(s *site) {
		rule := idplugin.Shard(&Order{}, router.ByKeyMod("user_id", 4))
		stale := s.start(rule)
		s.fill(stale, 26)
		target := admin.Target{Shards: []int{2}, Databases: []int{1}}
		_, err := s.Reshard(s.Context(), "orders", admin.Target{Shards: []int{4}, Databases: []int{1}}, admin.Pace{})
		require.ErrorContains(s, err, "shard 4")

		s.exec(0, "INSERT INTO orders_2 (id, user_id, number, amount) VALUES (1, 3, 'astray', 0)")
		_, err = s.Reshard(s.Context(), "orders", target, admin.Pace{})
		require.ErrorContains(s, err, "belongs in orders_3, which does not move")
		s.exec(0, "DELETE FROM orders_2 WHERE id = 1")

		require.True(s, crash(s, "orders", target, "paused: sum the copies", 0, func(string) {}))
		require.NoError(s, stale.Create(&Order{UserID: 1, Number: "stays"}).Error)
		require.ErrorIs(s, stale.Create(&Order{UserID: 2, Number: "paused"}).Error, idplugin.ErrTopology)
		moved, err := s.Reshard(s.Context(), "orders", target, admin.Pace{})
		require.NoError(s, err)
		require.EqualValues(s, 6, moved.Rows)
		require.Equal(s, [][]admin.Place{{{Table: "orders_2", Database: 1}}, {{Table: "orders_2_old"}}}, [][]admin.Place{moved.Tables, moved.Retired})
		moved, err = s.Reshard(s.Context(), "orders", target, admin.Pace{})
		require.NoError(s, err)
		require.True(s, moved.Already)

		require.NoError(s, stale.Create(&Order{UserID: 0, Number: "stays"}).Error)
		require.ErrorIs(s, stale.Create(&Order{UserID: 2, Number: "lost"}).Error, idplugin.ErrTopology)
		db := s.start(rule)
		require.Len(s, orders(db, s), 28)
		require.Len(s, indexNames(s, db), 2)
		s.requireSound("orders")

		// And back. The old table still has the names of the shard's indexes.
		_, err = s.Reshard(s.Context(), "orders", admin.Target{Databases: []int{0}}, admin.Pace{})
		require.ErrorContains(s, err, "orders_2_old")
		s.exec(0, "DROP TABLE orders_2_old")
		moved, err = s.Reshard(s.Context(), "orders", admin.Target{Databases: []int{0}}, admin.Pace{})
		require.NoError(s, err)
		require.Len(s, moved.Tables, 3)
		require.Len(s, orders(s.start(rule), s), 28)
	})
}

func TestAFailureEndsThePause(t *testing.T) {
	eachSite(t, func(s *site) {
		want, target := s.fill(s.plain[0], 20), admin.Target{Strategy: router.ByKey("user_id", 2)}
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		_, err := s.Import(ctx, "orders", target, admin.Pace{Progress: func(phase string, _, _ int64) {
			if phase == "paused: sum the copies" {
				cancel()
			}
		}})
		require.ErrorIs(s, err, context.Canceled)
		require.Equal(s, want, orders(s.start(), s))

		_, err = s.Import(s.Context(), "orders", target, admin.Pace{Progress: func(phase string, done, _ int64) {
			if phase == "paused: sum the copies" && done == 0 {
				s.exec(0, "UPDATE orders_0 SET amount = amount + 1")
			}
		}})
		require.ErrorContains(s, err, "checksum")
		require.Equal(s, want, orders(s.plain[0], s))

		s.exec(0, "ALTER TABLE orders ADD extra int")
		_, err = s.Import(s.Context(), "orders", target, admin.Pace{})
		require.ErrorContains(s, err, "definition has changed")
	})
}

// A crash just before a move is forgotten must not undo it, whatever was recorded at first.
func TestAFinishedImportStaysFinished(t *testing.T) {
	s, rule := newSite(t, testserver.SQLite), router.ByKey("user_id", 2)
	s.start(idplugin.Shard(&Order{}, rule)) // records the rule, and makes no table
	s.fill(s.plain[0], 5)
	s.exec(0, "CREATE TRIGGER keep BEFORE DELETE ON snowshard_topology WHEN old.scope = 'move' BEGIN SELECT RAISE(ABORT, 'crash'); END")
	_, err := s.Import(t.Context(), "orders", admin.Target{Strategy: rule}, admin.Pace{})
	require.ErrorContains(t, err, "crash")
	s.exec(0, "DROP TRIGGER keep")

	db := s.start(idplugin.Shard(&Order{}, rule))
	require.NoError(t, db.Create(&Order{Number: "new"}).Error)
	aborted, err := s.Abort(t.Context(), "orders")
	require.NoError(t, err)
	require.False(t, aborted)
	require.Len(t, orders(db, s), 6)
}

func TestRefusedMoves(t *testing.T) {
	eachSite(t, func(s *site) {
		want, byUser := s.fill(s.plain[0], 20), router.ByKey("user_id", 2)
		s.exec(0,
			"CREATE TABLE keyless (n int)", "CREATE TABLE parents (id bigint PRIMARY KEY)",
			"CREATE TABLE children (id bigint PRIMARY KEY, parent_id bigint, FOREIGN KEY (parent_id) REFERENCES parents (id))",
			"CREATE TABLE nulls (id bigint PRIMARY KEY, user_id bigint)", "INSERT INTO nulls VALUES (1, NULL)",
			"CREATE TABLE taken (id bigint PRIMARY KEY)", "CREATE TABLE taken_old (id bigint)")
		for _, c := range []struct {
			table  string
			target admin.Target
			kind   error
			text   string
		}{
			{"absent", admin.Target{Strategy: byUser}, idplugin.ErrNotMigrated, "0 of its 1"},
			{"orders", admin.Target{}, idplugin.ErrConfig, "no strategy"},
			{"orders", admin.Target{Strategy: router.ByID(2)}, idplugin.ErrUniqueIndex, "by_number"},
			{"orders", admin.Target{Strategy: router.ByKey("nobody", 2)}, idplugin.ErrConfig, "nobody"},
			{"orders", admin.Target{Strategy: byUser, Databases: []int{2}}, idplugin.ErrConfig, "databases [2]"},
			{"orders", admin.Target{Strategy: byUser, Shards: []int{1}}, idplugin.ErrConfig, "single shards"},
			{"orders", admin.Target{Strategy: byUser, Options: []router.Option{router.KeyInID()}}, idplugin.ErrShardKey, "KeyInID"},
			{"keyless", admin.Target{Strategy: router.ByKey("n", 2)}, idplugin.ErrUnsupported, "primary key"},
			{"parents", admin.Target{Strategy: router.ByID(2)}, idplugin.ErrUnsupported, "foreign key"},
			{"children", admin.Target{Strategy: router.ByID(2)}, idplugin.ErrUnsupported, "foreign key"},
			{"nulls", admin.Target{Strategy: byUser}, idplugin.ErrShardKey, "row [1] of nulls"},
			{"taken", admin.Target{Strategy: router.ByID(2)}, idplugin.ErrConfig, "taken_old"},
		} {
			_, err := s.Import(s.Context(), c.table, c.target, admin.Pace{})
			require.ErrorIs(s, err, c.kind, c.text)
			require.ErrorContains(s, err, c.text)
		}
		require.Equal(s, want, orders(s.plain[0], s))
	})
}

func TestReshardWithKeyInIDAndPaddedNames(t *testing.T) {
	eachSite(t, func(s *site) {
		rule := func(n int) idplugin.Option {
			return idplugin.Shard(&Order{}, router.ByKey("user_id", n), router.KeyInID(), router.PaddedNames())
		}
		want, start := s.fill(s.start(rule(2)), 20), time.Now()
		moved, err := s.Reshard(s.Context(), "orders", admin.Target{Strategy: router.ByKey("user_id", 16)}, admin.Pace{Rate: 200})
		require.NoError(s, err)
		require.Greater(s, time.Since(start), 300*time.Millisecond, "three readings of 20 rows at 200 a second")
		require.Equal(s, "orders_g1_3", moved.Tables[3].Table)
		db := s.start(rule(16))
		require.Len(s, indexNames(s, db), 2)
		for _, o := range want {
			require.NoError(s, db.Take(&Order{}, o.ID).Error)
		}
	})
}

// The server itself compares each copied value with its original.
func TestValuesArriveUnchanged(t *testing.T) {
	mysql := [][]string{
		{"float", "1.2345678", "-3.4e38"}, {"double", "0.1e0 + 0.2e0", "5e-324"}, {"decimal(40,20)", "1.00000000000000000001", "-0.5"},
		{"bigint unsigned", "18446744073709551615", "0"}, {"datetime(6)", "'2027-03-14 02:30:00.000001'", "'1000-01-01'"}, {"time(3)", "'-838:59:58.5'", "0"},
		{"timestamp(3) NULL", "'2026-11-01 01:30:00.123'", "NULL"}, {"year", "1999", "0"}, {"bit(9)", "257", "0"}, {"blob", "x'00ff27'", "''"},
		{"varchar(9) CHARACTER SET latin1", "'Zoë€ '", "''"}, {"text CHARACTER SET utf8mb4", "'😀\\\\'", "NULL"}, {"enum('b','a')", "'a'", "'b'"},
		{"json", `'{"a": [1, 2.5, "é"]}'`, "'null'"}, {"point", "POINT(1, 2)", "NULL"},
	}
	values := map[testserver.Kind][][]string{
		testserver.MySQL: mysql, testserver.MariaDB: mysql,
		testserver.Postgres: {
			{"real", "1.2345678", "'NaN'"}, {"float8", "0.1::float8 + 0.2", "'-Infinity'"}, {"numeric", "1.00000000000000000001000", "0"}, {"bool", "true", "NULL"},
			{"numeric(20,0)", "18446744073709551615", "99999999999999999999"}, {"timestamptz", "'2026-11-01 01:30:00.123456+05'", "'infinity'"},
			{"timestamp", "'2027-03-14 02:30'", "'0044-03-15 BC'"}, {"interval", "'1 mon -2 days 3 s'", "'0'"}, {"bytea", `'\x00ff27'`, "''"},
			{`text COLLATE "C" DEFAULT 'x'`, "'😀'", "NULL"}, {"char(4)", "'a'", "''"}, {"json", `'{"a":  1}'`, "'null'"}, {"int[]", "'{1,NULL}'", "'{}'"},
			{"uuid", "gen_random_uuid()", "NULL"},
		},
		testserver.SQLite: {
			{"real", "0.1 + 0.2", "9e999"}, {"datetime", "'2027-03-14T02:30:00.10+05:00'", "'soon'"}, {"blob", "x'00ff27'", "x''"},
			{"text", "'a' || char(0) || '😀'", "''"}, {"", "1", "'1'"}, {"integer", "'abc'", "NULL"}, {"boolean", "2", "0"},
		},
	}
	eachSite(t, func(s *site) {
		kind := s.databases[0].Kind
		create, first, second, same := "CREATE TABLE wide (part varchar(9), n bigint, twice bigint GENERATED ALWAYS AS (n * 2) STORED", "", "", ""
		names, exact := "part, n", map[testserver.Kind]string{testserver.Postgres: "a.%s::text IS NOT DISTINCT FROM b.%[1]s::text", testserver.SQLite: "hex(a.%s) || typeof(a.%[1]s) = hex(b.%[1]s) || typeof(b.%[1]s) AND a.%[1]s IS b.%[1]s"}[kind]
		if exact == "" {
			exact = "a.%s <=> b.%[1]s AND HEX(CAST(a.%[1]s AS BINARY)) <=> HEX(CAST(b.%[1]s AS BINARY))"
		}
		for i, v := range values[kind] {
			name := fmt.Sprint("c", i)
			create, names, first, second, same = create+", "+name+" "+v[0], names+", "+name, first+", "+v[1], second+", "+v[2], same+" AND "+fmt.Sprintf(exact, name)
		}
		s.exec(0, create+", PRIMARY KEY (part, n))")
		for _, part := range []string{"a", "B", "c"} {
			s.exec(0, fmt.Sprintf("INSERT INTO wide (%s) VALUES ('%s', 1%s)", names, part, first), fmt.Sprintf("INSERT INTO wide (%s) VALUES ('%s', 2%s)", names, part, second))
		}
		moved, err := s.Import(s.Context(), "wide", admin.Target{Strategy: router.ByKey("part", 1)}, admin.Pace{Batch: 1})
		require.NoError(s, err)
		require.EqualValues(s, 6, moved.Rows)
		var equal int
		require.NoError(s, s.plain[0].Raw("SELECT count(*) FROM wide_old a JOIN wide_0 b ON a.part = b.part AND a.twice = b.twice"+same).Scan(&equal).Error)
		require.Equal(s, 6, equal)
	})
}

func TestACallersPoolIsLeftAlone(t *testing.T) {
	s := newSite(t, testserver.MariaDB)
	s.fill(s.plain[0], 3)
	pool := s.databases[0].Open(t)
	pool.SetMaxOpenConns(1)
	c, err := admin.Open(t.Context(), mysql.New(mysql.Config{Conn: pool}))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = c.Import(ctx, "orders", admin.Target{Strategy: router.ByKey("user_id", 2)}, admin.Pace{})
	require.NoError(t, errors.Join(err, c.Close(), pool.Ping()))
}
