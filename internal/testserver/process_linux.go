package testserver

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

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
	if pids := suspend(p); pids != nil {
		send(append(pids, -p.Pid), syscall.SIGKILL)
	}
}

// Freeze stops the server's processes, so that connections hang instead of
// failing, and returns a function that lets them go on.
func (s *Server) Freeze(t testing.TB) (thaw func()) {
	t.Helper()
	pids := suspend(s.cmd.Process)
	require.NotEmpty(t, pids, "%s is not running", s.Kind)
	thaw = sync.OnceFunc(func() { send(pids, syscall.SIGCONT) })
	t.Cleanup(thaw)
	return thaw
}

// suspend stops a process and its children, which in PostgreSQL leave the
// process group. It returns their numbers, or nil if the process has ended.
func suspend(p *os.Process) []int {
	if p.Signal(syscall.SIGSTOP) != nil {
		return nil
	}
	// A fork that is under way finishes first, and its child must be listed too.
	for state, _ := status(p.Pid); state == "R" || state == "S" || state == "D"; state, _ = status(p.Pid) {
		time.Sleep(time.Millisecond)
	}
	pids := []int{p.Pid}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if _, parent := status(pid); parent == p.Pid {
			pids = append(pids, pid)
		}
	}
	send(pids, syscall.SIGSTOP)
	return pids
}

func send(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
}

// status returns zero values for a process that does not exist.
func status(pid int) (state string, parent int) {
	// The line is: pid (command) state parent ...
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(line[bytes.LastIndexByte(line, ')')+1:]), &state, &parent)
	return state, parent
}
