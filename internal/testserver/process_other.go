//go:build !linux

package testserver

import (
	"os"
	"os/exec"
	"testing"
)

func confine(*exec.Cmd, bool) error { return nil }

func killGroup(p *os.Process) { _ = p.Kill() }

// Freeze skips the test: it is implemented for Linux only.
func (s *Server) Freeze(t testing.TB) (thaw func()) {
	t.Skip("freezing a server needs Linux")
	return nil
}
