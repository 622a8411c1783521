package bench

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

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

func (s *side) doing(op operation) func() error { return func() error { return op.run(s) } }

func batch(n int) operation {
	return operation{fmt.Sprint("Create", n), func(s *side) error { return s.db.Create(make([]Order, n)).Error }}
}

var operations = []operation{
	{"Create", func(s *side) error { return s.db.Create(&Order{UserID: 7, Status: "new", Amount: 100}).Error }},
	{"First", func(s *side) error { return s.db.First(&Order{}, s.id()).Error }},
	{"Update", func(s *side) error { return s.db.Model(&Order{ID: s.id()}).Update("status", "paid").Error }},
	{"UpdateWithDeadline", func(s *side) error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		return s.db.WithContext(ctx).Model(&Order{ID: s.id()}).Update("status", "paid").Error
	}},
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
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB, testserver.Postgres, testserver.SQLite} {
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

func compareAll(b *testing.B, plain, routed *side) {
	for _, op := range operations {
		b.Run(op.name, func(b *testing.B) { compare(b, plain.doing(op), routed.doing(op)) })
	}
}

// BenchmarkShardCount compares a point query's time in the client with 1,024 shards and with 4.
func BenchmarkShardCount(b *testing.B) {
	_, few := onNoop(b, gorm.Config{}, 4)
	_, many := onNoop(b, gorm.Config{}, 1024)
	compare(b, few.doing(operations[1]), many.doing(operations[1]))
}
