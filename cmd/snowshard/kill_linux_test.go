package main

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

var (
	rowBits = flag.Int("row-bits", 14, "the table that is moved has 2^this rows")
	kills   = flag.Int("kills", 1, "how often the tool is killed in each move, up to 4")
)

type Order struct {
	ID        int64
	UserID    int64  `gorm:"index"`
	Note      string `gorm:"size:64"`
	Amount    int64
	CreatedAt time.Time
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(.*)`)

// runTool runs the tool in its own process, and kills it soon after it reports a phase, if one is given.
func runTool(t *testing.T, killAt string, args ...string) {
	cmd, start := exec.Command(os.Args[0], args...), time.Now()
	cmd.Env = append(os.Environ(), asTool+"=1")
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	peak, said := "", ""
	for lines := bufio.NewScanner(output); lines.Scan(); {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		if match := peakMemory.FindSubmatch(status); match != nil {
			peak = string(match[1])
		}
		if said += fmt.Sprintf("%.1f s: %s\n", time.Since(start).Seconds(), lines.Text()); lines.Text() == killAt {
			time.Sleep(time.Duration(200<<*rowBits) * time.Nanosecond)
			require.NoError(t, cmd.Process.Kill())
		}
	}
	require.Equal(t, killAt == "", cmd.Wait() == nil, said)
	t.Logf("%s, with at most %s resident:\n%s", args[0], peak, said)
}

func TestKillsAndAStaleWriter(t *testing.T) {
	first, second := testserver.NewDatabase(t, testserver.MySQL), testserver.Start(t, testserver.MySQL).NewDatabase(t)
	program := func(options ...idplugin.Option) *gorm.DB {
		db, err := gorm.Open(first.Dialector(), &gorm.Config{Logger: logger.Discard})
		require.NoError(t, err)
		p := idplugin.New(options...)
		require.NoError(t, db.Use(p))
		t.Cleanup(func() { _ = p.Close() })
		return db
	}
	db := program()
	require.NoError(t, db.AutoMigrate(&Order{}))
	require.NoError(t, db.Exec("INSERT INTO orders VALUES (1, 1, 'first', 1, NOW())").Error)
	for bit := range *rowBits {
		require.NoError(t, db.Exec("INSERT INTO orders SELECT id + ?, (id + ?) * 7919 % 100003, SHA2(note, 224), id % 1000, NOW(3) FROM orders", 1<<bit, 1<<bit).Error)
	}
	require.NoError(t, db.Exec("CREATE TABLE baseline LIKE orders").Error)
	start := time.Now()
	require.NoError(t, db.Exec("INSERT INTO baseline SELECT * FROM orders").Error)
	t.Logf("INSERT … SELECT of %d rows: %s", 1<<*rowBits, time.Since(start))

	const sum = "SELECT CONCAT(count(*), ' ', sum(CRC32(CONCAT_WS('|', id, user_id, note, amount, created_at)))) FROM %s WHERE id <= ?"
	var want, got string
	require.NoError(t, db.Raw(fmt.Sprintf(sum, "baseline"), 1<<*rowBits).Scan(&want).Error)
	var acknowledged []int64
	for _, step := range []struct {
		args    string
		options []idplugin.Option
	}{
		{"import orders --strategy ByID(8) --db " + first.DSN, []idplugin.Option{idplugin.Shard(&Order{}, router.ByID(8))}},
		{"reshard orders --strategy ByID(16) --db " + first.DSN + " --db " + second.DSN,
			[]idplugin.Option{idplugin.Shard(&Order{}, router.ByID(16)), idplugin.WithDatabases(second.Dialector())}},
	} {
		stop, refused := make(chan struct{}), 0
		var writer sync.WaitGroup
		writer.Go(func() {
			for {
				select {
				case <-stop:
					return
				case <-time.After(5 * time.Millisecond):
				}
				if o := (Order{Note: "stale"}); db.Create(&o).Error == nil {
					acknowledged = append(acknowledged, o.ID)
				} else {
					refused++
				}
			}
		})
		for _, phase := range []string{"copy", "paused: sum the source", "sum the copies", "paused: sum the copies"}[:*kills] {
			runTool(t, phase, strings.Fields(step.args)...)
		}
		runTool(t, "", strings.Fields(step.args)...)
		close(stop)
		writer.Wait()
		require.Error(t, db.Create(&Order{}).Error)

		db = program(step.options...)
		var stored []int64
		require.NoError(t, db.Model(&Order{}).Where("note = 'stale'").Order("id").Pluck("id", &stored).Error)
		require.NotEmpty(t, stored)
		require.Equal(t, acknowledged, stored)
		require.NoError(t, db.Raw(fmt.Sprintf(sum, "orders"), 1<<*rowBits).Scan(&got).Error)
		require.Equal(t, want, got)
		t.Logf("%d writes acknowledged so far, and %d refused in this move", len(stored), refused)
	}
}
