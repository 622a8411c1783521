package bench

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

type Order struct {
	ID        int64
	UserID    int64
	Status    string
	Amount    int64
	CreatedAt time.Time
	UpdatedAt time.Time
}

// side is plain GORM or the plugin, with IDs that its table holds.
type side struct {
	db   *gorm.DB
	ids  []int64
	next int
}

func (s *side) id() int64 {
	s.next = (s.next + 1) % len(s.ids)
	return s.ids[s.next]
}

type operation struct {
	name string
	run  func(s *side) error
}

func batch(n int) operation {
	return operation{fmt.Sprint("Create", n), func(s *side) error { return s.db.Create(make([]Order, n)).Error }}
}

var operations = []operation{
	{"Create", func(s *side) error { return s.db.Create(&Order{UserID: 7, Status: "new", Amount: 100}).Error }},
	{"First", func(s *side) error { return s.db.First(&Order{}, s.id()).Error }},
	{"Update", func(s *side) error { return s.db.Model(&Order{ID: s.id()}).Update("status", "paid").Error }},
	{"GenericFirst", func(s *side) error {
		_, err := gorm.G[Order](s.db).Where("id = ?", s.id()).First(context.Background())
		return err
	}},
	{"RawScan", func(s *side) error { return s.db.Raw("SELECT * FROM orders WHERE id = ?", s.id()).Scan(&Order{}).Error }},
	{"Rows", func(s *side) error {
		rows, err := s.db.Model(&Order{}).Where("id = ?", s.id()).Rows()
		if err != nil {
			return err
		}
		rows.Next()
		return rows.Close()
	}},
	{"FindIn100", func(s *side) error { return s.db.Find(&[]Order{}, s.ids[:100]).Error }},
	{"Delete", func(s *side) error { return s.db.Delete(&Order{ID: s.id() + 1<<50}).Error }},
	batch(100), batch(1000),
}

// BenchmarkNoop measures what routing adds to GORM's own CPU time.
func BenchmarkNoop(b *testing.B) {
	for _, setting := range []struct {
		name   string
		config gorm.Config
		shards int
	}{
		{"default", gorm.Config{}, 16},
		{"skiptx", gorm.Config{SkipDefaultTransaction: true}, 16},
		{"prepared", gorm.Config{PrepareStmt: true}, 16},
		{"1024shards", gorm.Config{}, 1024},
		{"IDsOnly", gorm.Config{}, 0},
	} {
		b.Run(setting.name, func(b *testing.B) {
			plain, routed := onNoop(b, setting.config, setting.shards)
			compareAll(b, plain, routed)
		})
	}
}

func onNoop(t testing.TB, config gorm.Config, shards int) (plain, routed *side) {
	generator, err := idgen.Local(idgen.DefaultLayout())
	require.NoError(t, err)
	options := []idplugin.Option{idplugin.WithGenerator(generator)}
	if shards > 0 {
		options = append(options, idplugin.Shard(&Order{}, router.ByID(shards)))
	}
	dialector := func() gorm.Dialector {
		return mysql.New(mysql.Config{Conn: sql.OpenDB(noop{map[[2]driver.Value]driver.Value{}}), SkipInitializeWithVersion: true})
	}
	plain, routed = open(t, dialector(), config, nil), open(t, dialector(), config, options)
	for i := range int64(1000) {
		plain.ids = append(plain.ids, 1<<60+i<<22)
	}
	routed.ids = plain.ids
	return plain, routed
}

func TestEveryOperationRunsOnTheNoopDriver(t *testing.T) {
	plain, routed := onNoop(t, gorm.Config{}, 16)
	for _, op := range operations {
		require.NoError(t, op.run(plain), op.name)
		require.NoError(t, op.run(routed), op.name)
	}
}

// BenchmarkServer runs the same operations on 16 shards of a real database.
func BenchmarkServer(b *testing.B) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.Postgres, testserver.SQLite} {
		b.Run(string(kind), func(b *testing.B) {
			plain := open(b, testserver.NewDatabase(b, kind).Dialector(), gorm.Config{}, nil)
			routed := open(b, testserver.NewDatabase(b, kind).Dialector(), gorm.Config{}, []idplugin.Option{idplugin.Shard(&Order{}, router.ByID(16))})
			for _, s := range []*side{plain, routed} {
				require.NoError(b, s.db.AutoMigrate(&Order{}))
				orders := make([]Order, 1000)
				require.NoError(b, s.db.Create(&orders).Error)
				for _, o := range orders {
					s.ids = append(s.ids, o.ID)
				}
			}
			compareAll(b, plain, routed)
		})
	}
}

func open(b testing.TB, dialector gorm.Dialector, config gorm.Config, options []idplugin.Option) *side {
	config.Logger = logger.Discard
	db, err := gorm.Open(dialector, &config)
	require.NoError(b, err)
	pool, err := db.DB()
	require.NoError(b, err)
	b.Cleanup(func() { _ = pool.Close() })
	if options != nil {
		require.NoError(b, db.Use(idplugin.New(options...)))
	}
	return &side{db: db}
}

func compareAll(b *testing.B, plain, routed *side) {
	for _, op := range operations {
		b.Run(op.name, func(b *testing.B) { compare(b, op, plain, routed) })
	}
}

// compare times the two sides in alternate turns of about 20 ms, long enough
// for each to pay for its own garbage, and reports the median of the ratios.
func compare(b *testing.B, op operation, plain, routed *side) {
	turn := func(s *side) float64 {
		start, n := time.Now(), 0
		for ; time.Since(start) < 20*time.Millisecond; n += 4 {
			for range 4 {
				if err := op.run(s); err != nil {
					b.Fatal(err)
				}
			}
		}
		return float64(time.Since(start)) / float64(n)
	}
	var plains, routeds, ratios []float64
	for b.Loop() {
		p, r := turn(plain), turn(routed)
		plains, routeds, ratios = append(plains, p), append(routeds, r), append(ratios, r/p)
	}
	allocations := func(s *side) float64 { return testing.AllocsPerRun(20, func() { _ = op.run(s) }) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(plains), "plain-ns")
	b.ReportMetric(median(routeds), "routed-ns")
	b.ReportMetric(median(ratios), "ratio")
	b.ReportMetric(allocations(routed)-allocations(plain), "more-allocs")
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
