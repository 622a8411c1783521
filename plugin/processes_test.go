package idplugin_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

// writerEnv makes the test binary a writer to the database that it names.
const writerEnv = "SNOWSHARD_TEST_WRITER"

type Tick struct {
	ID     int64
	Writer int
}

// runWriter inserts flat out until it is killed, printing each stored ID.
func runWriter(dsn string) int {
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard})
	if err == nil {
		err = db.Use(idplugin.New())
	}
	for err == nil {
		ticks := make([]Tick, pick(rand.New(rand.NewPCG(rand.Uint64(), 0)), 1, 1, 200))
		if err = db.Create(&ticks).Error; err == nil {
			var text []byte
			for _, tick := range ticks {
				text = append(strconv.AppendInt(text, tick.ID, 10), '\n')
			}
			_, err = os.Stdout.Write(text)
		}
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

func TestFourProcessesNeverRepeatAnID(t *testing.T) {
	database := testserver.NewDatabase(t, testserver.MySQL)
	db := Mode{}.Open(t, database)
	// With no primary key, a repeated ID would be stored, and is counted below.
	require.NoError(t, db.Exec("CREATE TABLE ticks (id bigint NOT NULL, writer bigint)").Error)

	var (
		mu           sync.Mutex
		acknowledged []int64
		writers      sync.WaitGroup
	)
	for writer := range 4 {
		writers.Go(func() {
			lives := 1 + 2*writer // one writer runs throughout, and the others are restarted
			for range lives {
				ids := liveAndDie(t, database.DSN, 42000/lives)
				mu.Lock()
				acknowledged = append(acknowledged, ids...)
				mu.Unlock()
			}
		})
	}
	writers.Wait()

	var stored []int64
	require.NoError(t, db.Table("ticks").Pluck("id", &stored).Error)
	seen, workers := map[int64]bool{}, map[int64]bool{}
	for _, id := range stored {
		require.False(t, seen[id], "ID %d is stored twice", id)
		seen[id], workers[id>>idgen.DefaultLayout().SequenceBits&1023] = true, true
	}
	for _, id := range acknowledged {
		require.True(t, seen[id], "ID %d was acknowledged and is not stored", id)
	}
	require.GreaterOrEqual(t, len(acknowledged), 4*42000)
	t.Logf("%d rows from 16 processes on %d worker numbers, 0 duplicates", len(stored), len(workers))
}

// liveAndDie runs a writer, and kills it once it has stored n rows.
func liveAndDie(t *testing.T, dsn string, n int) (ids []int64) {
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), writerEnv+"="+dsn), os.Stderr
	out, err := cmd.StdoutPipe()
	if !assert.NoError(t, err) || !assert.NoError(t, cmd.Start()) {
		return nil
	}
	for lines := bufio.NewScanner(out); len(ids) < n && lines.Scan(); {
		id, err := strconv.ParseInt(lines.Text(), 10, 64)
		assert.NoError(t, err)
		ids = append(ids, id)
	}
	assert.NoError(t, cmd.Process.Kill())
	_ = cmd.Wait()
	assert.Len(t, ids, n, "the writer stopped by itself")
	return ids
}
