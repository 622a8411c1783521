package idplugin_test

import (
	"database/sql"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

// testdata/format1 holds two databases as format 1 stores them. Every release
// must open them: never rewrite the files, but add a folder for a new format.
var newFixture = flag.String("new-fixture", "", "write today's format to this folder")

// Stored is the model of each table of the fixture.
type Stored struct {
	ID   int64
	N    int64
	Name string `gorm:"size:20;index"`
	At   time.Time
}

const storedRows = 6

var storedNames = [storedRows]string{"Bob@x.io", "Straße", "Привет", "Ζωή", "田中", "42"}

var storedRules = map[string]idplugin.Option{
	"by_id":     idplugin.Shard("by_id", router.ByID(3)),
	"by_stamp":  idplugin.Shard("by_stamp", router.ByTimestamp(3)),
	"by_mod":    idplugin.Shard("by_mod", router.ByTimestampMod(2)),
	"by_tail":   idplugin.Shard("by_tail", router.ByTail(3)),
	"by_name":   idplugin.Shard("by_name", router.ByKey("name", 3)),
	"key_in_id": idplugin.Shard("key_in_id", router.ByKey("n", 2), router.KeyInID()),
	"key_mod":   idplugin.Shard("key_mod", router.ByKeyMod("name", 2), router.PaddedNames(), router.ExactKeys()),
	"by_range":  idplugin.Shard("by_range", router.ByRange("n", 3)),
	"by_month":  idplugin.Shard("by_month", router.ByMonthOf("at", tokyo)),
	"by_day":    idplugin.Shard("by_day", router.ByDay(time.UTC)),
	"copied":    idplugin.Broadcast("copied"),
}

func storedRow(n int) Stored {
	return Stored{N: int64(n), Name: storedNames[n], At: difftest.Now.AddDate(0, 0, -n)}
}

// openStored starts a program whose clock is the fixture's.
func openStored(t *testing.T, c cluster) (*gorm.DB, *idplugin.Plugin) {
	first := idgen.ID(difftest.Now.UnixMilli()-idgen.DefaultLayout().Epoch) << 22
	options := []idplugin.Option{idplugin.Generate("key_in_id", idgen.NewSequence(first))}
	for table, rule := range storedRules {
		if options = append(options, rule); table != "key_in_id" {
			options = append(options, idplugin.Generate(table, &striding{first}))
		}
	}
	return c.start(t, options...)
}

// striding gives IDs that differ in both their timestamp and their tail.
type striding struct{ last idgen.ID }

func (s *striding) Next() (idgen.ID, error) {
	s.last += 1<<22 + 1
	return s.last, nil
}

func (s *striding) Fill(ids []idgen.ID) error {
	for i := range ids {
		ids[i], _ = s.Next()
	}
	return nil
}

func TestStoredFormatsOpen(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		name := "/" + string(mode.Kind) + ".sql"
		if *newFixture != "" {
			require.NoError(t, os.WriteFile(*newFixture+name, makeFixture(t, mode), 0o644))
		}
		script, err := os.ReadFile("testdata/format1" + name)
		require.NoError(t, err)
		c := newCluster(t, mode)
		var pool *sql.DB
		for line := range strings.Lines(string(script)) {
			if number, ok := strings.CutPrefix(strings.TrimSpace(line), "-- database "); ok {
				n, err := strconv.Atoi(number)
				require.NoError(t, err)
				pool = c[n].Open(t)
				continue
			}
			_, err := pool.Exec(line)
			require.NoError(t, err, line)
		}

		db, p := openStored(t, c)
		for table := range storedRules {
			db := db.Table(table).Session(&gorm.Session{})
			require.NoError(t, db.AutoMigrate(&Stored{}))
			var rows []Stored
			require.NoError(t, db.Find(&rows).Error)
			require.Len(t, rows, storedRows, table)
			for _, row := range rows {
				want := storedRow(int(row.N))
				for column, value := range map[string]any{"id": row.ID, "n": want.N, "name": want.Name, "at": want.At} {
					require.EqualValues(t, 1, db.Where(map[string]any{column: value}).Find(&[]Stored{}).RowsAffected, "%s by %s", table, column)
				}
			}
		}
		drift, err := schema.Drift(db)
		require.NoError(t, err)
		require.Empty(t, drift)
		c.refuses(t, idplugin.ErrTopology, "ByID(3) is recorded", idplugin.Shard("by_id", router.ByID(4)))
		require.Equal(t, idgen.ID(2), nextTicket(t, db, p))
	})
}

func nextTicket(t *testing.T, db *gorm.DB, p *idplugin.Plugin) idgen.ID {
	counted, err := idgen.NewCounted(t.Context(), sqlstore.New(p.Pools()[0], db.Name()), "tickets")
	require.NoError(t, err)
	id, err := counted.Next()
	require.NoError(t, err)
	return id
}

// makeFixture fills every kind of table, and dumps both databases.
func makeFixture(t *testing.T, mode Mode) []byte {
	c := newCluster(t, mode)
	db, p := openStored(t, c)
	nextTicket(t, db, p)
	scripts := make([][]string, len(c))
	for _, table := range slices.Sorted(maps.Keys(storedRules)) {
		db := db.Table(table).Session(&gorm.Session{})
		require.NoError(t, db.AutoMigrate(&Stored{}))
		for n := range storedRows {
			require.NoError(t, db.Create(new(storedRow(n))).Error)
		}
		ddl, err := schema.DDL(db, &Stored{})
		require.NoError(t, err)
		for n := range ddl {
			scripts[n] = append(scripts[n], slices.DeleteFunc(ddl[n], func(s string) bool { return slices.Contains(scripts[n], s) })...)
		}
	}
	require.NoError(t, p.Close())

	var out []byte
	for n, database := range c {
		out = fmt.Appendf(out, "-- database %d\n%s;\n", n, strings.Join(scripts[n], ";\n"))
		plain := mode.Open(t, database)
		tables, err := plain.Migrator().GetTables()
		require.NoError(t, err)
		for _, table := range slices.Sorted(slices.Values(tables)) {
			var rows []map[string]any
			require.NoError(t, plain.Table(table).Find(&rows).Error)
			for _, row := range rows {
				columns := slices.Sorted(maps.Keys(row))
				values := make([]string, len(columns))
				for i, column := range columns {
					values[i] = literal(mode.Kind, row[column])
				}
				out = fmt.Appendf(out, "INSERT INTO %s (%s) VALUES (%s);\n", table, strings.Join(columns, ", "), strings.Join(values, ", "))
			}
		}
	}
	return out
}

func literal(kind testserver.Kind, value any) string {
	switch v := value.(type) {
	case time.Time:
		if kind == testserver.MySQL || kind == testserver.MariaDB {
			return v.UTC().Format("'2006-01-02 15:04:05'")
		}
		return v.UTC().Format("'2006-01-02 15:04:05-07:00'")
	case string, []byte:
		return fmt.Sprintf("'%s'", v)
	}
	return fmt.Sprint(value)
}
