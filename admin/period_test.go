package admin_test

import (
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// Hit has a time, and an index and a check that each period must get.
type Hit struct {
	ID int64
	At time.Time `gorm:"index"`
	N  int64     `gorm:"check:n >= 0"`
}

var tokyo = time.FixedZone("Tokyo", 9*3600)

// monthsAgo returns the first instant of a month in Tokyo.
func monthsAgo(n int) time.Time {
	now := time.Now().In(tokyo)
	return time.Date(now.Year(), now.Month()-time.Month(n), 1, 0, 0, 0, 0, tokyo)
}

// fillHits stores rows on both sides of the starts of three months.
func (s *site) fillHits(db *gorm.DB) []string {
	for n := range 12 {
		require.NoError(s, db.Create(&Hit{At: monthsAgo(2 + n%3).Add(time.Duration(n/3-2) * time.Second), N: int64(n)}).Error)
	}
	return hits(db, s)
}

// hits lists the rows, and requires that each is found by its time and by its ID.
func hits(db *gorm.DB, s *site) (all []string) {
	var rows []Hit
	require.NoError(s, db.Order("id").Find(&rows).Error)
	for _, hit := range rows {
		all = append(all, fmt.Sprint(hit.ID, hit.At.Unix(), hit.N))
		require.NoError(s, db.Take(&Hit{}, "id = ? AND at = ?", hit.ID, hit.At).Error)
	}
	return all
}

func (s *site) requireSound(table string) {
	verdicts, err := s.Verify(s.Context(), admin.Pace{}, table)
	require.NoError(s, err)
	require.Empty(s, verdicts[0].Examples)
	require.Empty(s, verdicts[0].Unchecked)
}

func TestTimeRulesMove(t *testing.T) {
	eachSite(t, func(s *site) {
		s.Zone = time.UTC
		require.NoError(s, s.plain[0].AutoMigrate(&Hit{}))
		want, stale, move := s.fillHits(s.plain[0]), s.plain[0], s.Import
		for i, step := range []struct {
			target admin.Target
			rule   router.Strategy
			place  admin.Place
		}{
			{admin.Target{Strategy: router.ByMonthOf("at", tokyo), Databases: []int{0}}, router.ByMonthOf("at", tokyo), admin.Place{Table: "hits_" + monthsAgo(5).Format("200601")}},
			{admin.Target{Databases: []int{1}}, router.ByMonthOf("at", tokyo), admin.Place{Table: "hits_g1_" + monthsAgo(5).Format("200601"), Database: 1}},
			{admin.Target{Strategy: router.ByID(2)}, router.ByID(2), admin.Place{Table: "hits_g2_1", Database: 1}},
			{admin.Target{Strategy: router.ByDayOf("at", tokyo), Databases: []int{0}}, router.ByDayOf("at", tokyo), admin.Place{Table: "hits_g3_" + monthsAgo(3).Format("20060102")}},
		} {
			moved, err := move(s.Context(), "hits", step.target, admin.Pace{Batch: 5})
			require.NoError(s, err)
			require.EqualValues(s, len(want), moved.Rows)
			require.Contains(s, moved.Tables, step.place)
			moved, err = move(s.Context(), "hits", step.target, admin.Pace{})
			require.NoError(s, err)
			require.True(s, moved.Already)

			// The old program can neither read, nor write to a period that it knows, nor make one.
			for _, err := range []error{stale.Find(&[]Hit{}).Error, stale.Create(&Hit{At: monthsAgo(2)}).Error, stale.Create(&Hit{At: monthsAgo(11)}).Error} {
				if require.Error(s, err); i > 0 {
					require.ErrorIs(s, err, idplugin.ErrTopology)
				}
			}
			db := s.start(idplugin.Shard(&Hit{}, step.rule))
			require.Equal(s, want, hits(db, s))
			require.NoError(s, db.Create(&Hit{At: monthsAgo(6 + i)}).Error)
			require.Error(s, db.Create(&Hit{At: monthsAgo(6 + i), N: -1}).Error)
			require.True(s, db.Migrator().HasIndex(&Hit{}, "idx_hits_at") && db.Migrator().HasConstraint(&Hit{}, "chk_hits_n"))
			status, err := s.Status(s.Context())
			require.NoError(s, err)
			require.Empty(s, status.Drift)
			s.requireSound("hits")
			want, stale, move = hits(db, s), db, s.Reshard
		}
		var scopes []string
		require.NoError(s, s.plain[0].Raw("SELECT DISTINCT scope FROM snowshard_topology WHERE scope LIKE 'period/%'").Scan(&scopes).Error)
		require.Equal(s, []string{"period/hits_g3"}, scopes)
	})
}

func TestPeriodsComeAndGoDuringAMove(t *testing.T) {
	eachSite(t, func(s *site) {
		s.Zone = time.UTC
		old, next := router.ByMonthOf("at", tokyo), router.ByMonthOf("at", time.UTC)
		stale := s.start(idplugin.Shard(&Hit{}, old))
		require.NoError(s, stale.AutoMigrate(&Hit{}))
		s.fillHits(stale)
		p, target := stale.Plugins["snowshard"].(*idplugin.Plugin), admin.Target{Strategy: next}

		require.True(s, crash(s, "hits", target, "copy", 5, func(string) {}))
		_, err := p.DropPeriods(s.Context(), "hits", monthsAgo(4))
		require.NoError(s, err)
		require.NoError(s, stale.Create(&Hit{At: monthsAgo(9)}).Error)
		want := hits(stale, s)
		require.Len(s, want, 11)

		require.True(s, crash(s, "hits", target, "paused: publish", 3, func(string) {}))
		_, err = p.DropPeriods(s.Context(), "hits", monthsAgo(0))
		require.ErrorIs(s, err, idplugin.ErrTopology)
		require.ErrorIs(s, stale.Create(&Hit{At: monthsAgo(10)}).Error, idplugin.ErrTopology)
		aborted, err := s.Abort(s.Context(), "hits")
		require.NoError(s, err)
		require.True(s, aborted)
		require.Equal(s, want, hits(stale, s))
		for _, db := range s.plain {
			tables, err := db.Migrator().GetTables()
			require.NoError(s, err)
			require.NotRegexp(s, "_g1_|_old", fmt.Sprint(tables))
		}

		// A period that is made after the last copy before the pause.
		sums := 0
		_, err = s.Reshard(s.Context(), "hits", target, admin.Pace{Progress: func(phase string, done, _ int64) {
			if phase == "sum the source" && done > 0 && sums == 0 {
				require.NoError(s, stale.Create(&Hit{At: monthsAgo(7)}).Error)
				want, sums = hits(stale, s), 1
			}
		}})
		require.NoError(s, err)
		require.Len(s, want, 12)
		require.Equal(s, want, hits(s.start(idplugin.Shard(&Hit{}, next)), s))
	})
}

// MySQL's times are placed as the program reads them: in its connection's zone, taken to be its loc.
func TestMySQLTimesNeedTheirZone(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			for _, column := range []string{"datetime(3)", "timestamp(3) NULL"} {
				s := newSite(t, kind, "&loc=America%2FNew_York&time_zone="+url.QueryEscape("'+03:00'"))
				s.exec(0, "CREATE TABLE hits (id bigint PRIMARY KEY AUTO_INCREMENT, n bigint, at "+column+")")
				want, rule := s.fillHits(s.plain[0]), router.ByMonthOf("at", tokyo)
				_, err := s.Import(t.Context(), "hits", admin.Target{Strategy: rule}, admin.Pace{})
				require.ErrorIs(t, err, idplugin.ErrConfig)
				require.ErrorContains(t, err, "--time-zone")

				s.Zone, err = time.LoadLocation("America/New_York")
				require.NoError(t, err)
				_, err = s.Import(t.Context(), "hits", admin.Target{Strategy: rule}, admin.Pace{})
				require.NoError(t, err)
				require.Equal(t, want, hits(s.start(idplugin.Shard(&Hit{}, rule)), s))
				s.requireSound("hits")

				s.Zone = nil
				verdicts, err := s.Verify(t.Context(), admin.Pace{})
				require.NoError(t, err)
				require.Contains(t, verdicts[0].Unchecked, "--time-zone")
			}
		})
	}
}

func TestTimesAsSQLiteHasThem(t *testing.T) {
	s := newSite(t, testserver.SQLite)
	s.exec(0, "CREATE TABLE hits (id integer PRIMARY KEY, at datetime)")
	spellings := []string{"2026-03-31T23:30:00-01:00", "2026-04-01 00:30:00.5Z", "2026-03-31 23:30:00 -0100 -01 m=+0.1", "2026-04-01 09:00:00", "2026-04-01 09:00:00.25+09"}
	for _, text := range slices.Concat(spellings, []string{"soon"}) {
		s.exec(0, "INSERT INTO hits (at) VALUES ('"+text+"')")
	}
	target := admin.Target{Strategy: router.ByMonthOf("at", time.UTC), Databases: []int{0}}
	_, err := s.Import(t.Context(), "hits", target, admin.Pace{})
	require.ErrorContains(t, err, "row [4] of hits has no place: its key is a time without a zone")
	s.Zone = tokyo
	_, err = s.Import(t.Context(), "hits", target, admin.Pace{})
	require.ErrorContains(t, err, "row [6] of hits")
	s.exec(0, "DELETE FROM hits WHERE id = 6")
	_, err = s.Import(t.Context(), "hits", target, admin.Pace{})
	require.NoError(t, err)
	var n int64
	require.NoError(t, s.plain[0].Table("hits_202604").Count(&n).Error)
	require.EqualValues(t, len(spellings), n)
}
