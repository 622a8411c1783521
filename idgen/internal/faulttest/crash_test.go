package faulttest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
)

// The environment that makes the test binary run issueUntilKilled.
const childKind, childTarget, childSpace = "FAULTTEST_KIND", "FAULTTEST_TARGET", "FAULTTEST_SPACE"

const noFreeWorker = "no free worker"

// issueUntilKilled prints IDs, as worker 0.
func issueUntilKilled(a address) error {
	s, err := a.dial()
	if err != nil {
		return err
	}
	g, err := idgen.NewSnowflake(context.Background(), s, small, idgen.WithWorker(0))
	if errors.Is(err, idgen.ErrNoFreeWorker) {
		return errors.New(noFreeWorker)
	}
	for err == nil {
		var id idgen.ID
		if id, err = g.Next(); err == nil {
			_, err = fmt.Println(id)
		}
	}
	return err
}

// crashLoop kills process after process that all want the same slot. Each dies
// having borrowed timestamps ahead of the clock.
func crashLoop(t *testing.T, a address) {
	s := a.open(t)
	var all ledger
	for range 2 {
		require.True(t, crashOnce(t, a, &all), "a process should start on a free slot")
		// On a slow machine the reservation may be over before the next one starts.
		for crashOnce(t, a, &all) {
		}
		eventually(t, "the dead process's slot is free", func() bool {
			g, err := s.snowflake(t, idgen.WithWorker(0))
			if err == nil {
				require.NoError(t, errors.Join(all.draw(g), g.Close()))
			}
			return err == nil
		})
	}
	all.requireDistinct(t)
}

// crashOnce reports whether the process got to issue, or found no free worker.
func crashOnce(t *testing.T, a address, all *ledger) (issued bool) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), childKind+"="+string(a.kind), childTarget+"="+a.target, childSpace+"="+a.space)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	count := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var id idgen.ID
		require.NoError(t, id.UnmarshalText(lines.Bytes()))
		all.add(id)
		if count++; count == 5000 {
			require.NoError(t, cmd.Process.Kill())
		}
	}
	require.Error(t, cmd.Wait())
	if count < 5000 {
		require.Contains(t, stderr.String(), noFreeWorker)
	}
	return count > 0
}
