package testserver

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// confine puts the command in a process group of its own that dies with the
// test binary.
func confine(cmd *exec.Cmd, unprivileged bool) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if !unprivileged || os.Geteuid() != 0 {
		return nil
	}
	const nobody = 65534
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(cmd.Dir, nobody, nobody)
}

func killGroup(p *os.Process) {
	// Stopped first, so that it starts no child between the listing and the kill.
	if p.Signal(syscall.SIGSTOP) != nil {
		return // it has ended, and its number may be another's by now
	}
	for _, pid := range append(children(p.Pid), -p.Pid) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// Freeze stops the server's processes, so that connections hang instead of
// failing, and returns a function that lets them go on. PostgreSQL's backends
// leave the process group, so children are signalled one by one.
func (s *Server) Freeze(t testing.TB) (thaw func()) {
	t.Helper()
	pid := s.cmd.Process.Pid
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	pids := append(children(pid), pid)
	signal := func(sig syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, sig)
		}
	}
	signal(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signal(syscall.SIGCONT) })
	t.Cleanup(thaw)
	return thaw
}

func children(parent int) (pids []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range stats {
		// The line is: pid (command) state parent ...
		stat, _ := os.ReadFile(name)
		if rest := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(rest) > 1 && string(rest[1]) == strconv.Itoa(parent) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			pids = append(pids, pid)
		}
	}
	return pids
}
