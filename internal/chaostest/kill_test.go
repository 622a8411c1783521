package chaostest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

// writerEnv makes the test binary a writer, and holds its writerConfig.
const writerEnv = "SNOWSHARD_TEST_WRITER"

type writerConfig struct {
	Databases []testserver.Database
	Life      int64
	Seed      uint64
}

// runWriter transfers until it is killed, and prints each number and outcome.
func runWriter(text string) int {
	var config writerConfig
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return 1
	}
	db, _, err := open(config.Databases, impatient)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	var numbers atomic.Int64
	numbers.Store(config.Life << 32)
	for w := range uint64(8) {
		go func() {
			for random := rand.New(rand.NewPCG(config.Seed, uint64(config.Life)<<8|w)); ; {
				number, from := numbers.Add(1), random.Int64N(accounts)
				to := (from + 1 + random.Int64N(accounts-1)) % accounts
				err := transfer(db, number, from+1, to+1, 1+random.Int64N(50))
				if fmt.Println(number, int(idplugin.OutcomeOf(err))); err != nil {
					time.Sleep(5 * time.Millisecond)
				}
			}
		}()
	}
	select {}
}

// writer is one life of the writing process.
type writer struct {
	cmd   *exec.Cmd
	lines *bufio.Scanner
	told  map[int64]idplugin.Outcome
}

// await reads until n more transfers have committed, or the writer has died.
func (w *writer) await(t *testing.T, n int) bool {
	for n > 0 && w.lines.Scan() {
		var number int64
		var outcome idplugin.Outcome
		_, err := fmt.Sscan(w.lines.Text(), &number, &outcome)
		require.NoError(t, err)
		if w.told[number] = outcome; outcome == idplugin.Committed {
			n--
		}
	}
	return n == 0
}

func surviveKills(t *testing.T, b *bank) {
	random, told := rand.New(rand.NewPCG(*seed, 1)), map[int64]idplugin.Outcome{}
	steps, decide, finish := b.steps()
	steps = append(steps, decide, finish, decide, finish)
	var cuts, serverKills, left int
	for life := range *kills {
		config, err := json.Marshal(writerConfig{b.proxied, int64(life + 1), *seed})
		require.NoError(t, err)
		w := &writer{cmd: exec.CommandContext(t.Context(), os.Args[0]), told: told}
		w.cmd.Env, w.cmd.Stderr = append(os.Environ(), writerEnv+"="+string(config)), os.Stderr
		out, err := w.cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, w.cmd.Start())
		w.lines = bufio.NewScanner(out)
		stuck := time.AfterFunc(2*time.Minute, func() { _ = w.cmd.Process.Kill() })

		require.True(t, w.await(t, 5))
		for range 3 {
			at := steps[random.IntN(len(steps))]
			b.proxies[at.database].Arm(testserver.Cut{Text: at.text, Answered: random.IntN(2) == 0})
			require.True(t, w.await(t, 10+random.IntN(20)))
			if b.proxies[at.database].Disarm() {
				cuts++
			}
		}
		if life%10 == 5 {
			b.servers[serverKills%2].Restart(t)
			serverKills++
			b.direct[0], b.direct[1] = b.databases[0].Open(t), b.databases[1].Open(t)
			if serverKills%4 < 2 { // otherwise the writer dies before it can mend anything
				require.True(t, w.await(t, 50))
			}
		}
		require.NoError(t, w.cmd.Process.Kill())
		require.False(t, w.await(t, 1<<30))
		_ = w.cmd.Wait()
		stuck.Stop()
		left += len(b.prepared(t))
	}

	start := time.Now()
	b.start(t)
	b.awaitSettled(t)
	settled := time.Since(start)
	stored, counts := b.audit(t), map[idplugin.Outcome]int{}
	for number, outcome := range told {
		if counts[outcome]++; outcome != idplugin.Unknown {
			require.Equal(t, outcome == idplugin.Committed, stored[number], "transfer %d was %s", number, outcome)
		}
	}
	require.Positive(t, cuts)
	t.Logf("%d writer kills, %d server kills, %d cuts; told %v; %d stored; %d parts found prepared after kills, the last settled in %s",
		*kills, serverKills, cuts, counts, len(stored), left, settled.Round(time.Millisecond))
}
