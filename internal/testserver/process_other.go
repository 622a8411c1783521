//go:build !linux

package testserver

import (
	"os"
	"os/exec"
)

func confine(*exec.Cmd, bool) error { return nil }

func killGroup(p *os.Process) { _ = p.Kill() }
