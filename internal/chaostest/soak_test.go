package chaostest

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// Note is a row that is created on its own, and so may share an INSERT.
type Note struct{ ID, Number int64 }

// mixed does one of the things that programs do, some of them badly.
func mixed(db *gorm.DB, random *rand.Rand, number int64, notes *atomic.Int64) error {
	from := 1 + random.Int64N(accounts-20)
	to := from + 1 + random.Int64N(19) // in order of ID, and so in either order of database
	db = db.Session(&gorm.Session{PrepareStmt: random.IntN(2) == 0})
	switch random.IntN(10) {
	case 0:
		return db.Find(&[]Account{}, []int64{from, to}).Error
	case 1:
		rows, err := db.Model(&Account{}).Rows()
		if err != nil {
			return err
		}
		rows.Next()
		return rows.Close()
	case 2:
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(random.Int64N(int64(50*time.Millisecond))))
		defer cancel()
		_ = transfer(db.WithContext(ctx), number, from, to, 1)
		return nil
	case 3:
		return db.Transaction(func(tx *gorm.DB) error {
			if err := tx.Transaction(func(tx *gorm.DB) error {
				return errors.Join(move(tx, number, from, 7), gorm.ErrInvalidData)
			}); idplugin.Retryable(err) {
				return err
			}
			return transfer(tx, number, from, to, 1)
		})
	case 4:
		return db.Connection(func(conn *gorm.DB) error { return transfer(conn.Session(&gorm.Session{}), number, from, to, 1) })
	case 5, 6:
		err := db.Create(&Note{Number: number}).Error
		if err == nil {
			notes.Add(1)
		}
		return err
	}
	return transfer(db, number, from, to, 1)
}

func heap() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func soakWithoutLeaks(t *testing.T, b *bank) {
	sessions, statements := "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE()", "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'"
	if b.kind == testserver.Postgres { // its statements go with their connections
		sessions, statements = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'", "SELECT 0"
	}
	held := func() (counts [4]int) {
		for i, pool := range b.direct {
			counts[2*i], counts[2*i+1] = column[int](t, pool, sessions)[0], column[int](t, pool, statements)[0]
		}
		return counts
	}
	before, goroutines := held(), goleak.IgnoreCurrent()
	db, p, err := open(b.databases, idplugin.Shard(&Note{}, router.ByID(2)), idplugin.CoalesceInserts(), impatient)
	require.NoError(t, err)
	require.NoError(t, db.AutoMigrate(&Note{}))
	pool, err := db.DB()
	require.NoError(t, err)
	pool.SetMaxOpenConns(32)
	pool.SetMaxIdleConns(32)

	var done, retryable, notes atomic.Int64
	work := func(length time.Duration) uint64 {
		var workers sync.WaitGroup
		for end, w := time.Now().Add(length), 0; w < 64; w++ {
			random := rand.New(rand.NewPCG(*seed, uint64(done.Add(1))))
			workers.Go(func() {
				for time.Now().Before(end) {
					if err := mixed(db, random, done.Add(1), &notes); idplugin.Retryable(err) {
						retryable.Add(1)
					} else if !assert.NoError(t, err) {
						return
					}
				}
			})
		}
		workers.Wait()
		return heap()
	}
	warm := work(*soak / 5)
	last := work(*soak * 4 / 5)
	t.Logf("%d operations, %d retryable errors; heap %.1f MB after a fifth, %.1f MB at the end", done.Load(), retryable.Load(), float64(warm)/1e6, float64(last)/1e6)
	require.Less(t, last, warm+4<<20)
	var stored int64
	require.NoError(t, db.Model(&Note{}).Count(&stored).Error)
	require.Equal(t, notes.Load(), stored)
	require.NoError(t, db.Migrator().DropTable(&Note{}))
	requireIdle(t, p)
	b.recoverNow(t, p)
	require.NotEmpty(t, b.audit(t))

	require.NoError(t, p.Close())
	require.Eventually(t, func() bool { return held()[1] <= before[1] }, 10*time.Second, 10*time.Millisecond, "statements outlive the plugin")
	require.NoError(t, pool.Close())
	goleak.VerifyNone(t, goroutines, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1")) // GORM never stops it
	require.Eventually(t, func() bool {
		now := held()
		return now[0] <= before[0] && now[2] <= before[2] && now[3] <= before[3]
	}, 10*time.Second, 10*time.Millisecond)
}
