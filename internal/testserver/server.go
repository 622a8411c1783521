// Package testserver starts real servers for tests, on free loopback ports
// and in temporary folders. A test skips when the server's program is not
// installed, or fails when SNOWSHARD_REQUIRE_SERVERS is set.
package testserver

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Kind names a server program.
type Kind string

// program says how to run one kind of server.
type program struct {
	// find returns the path of the executable, or "" when it is not installed.
	find func() string
	// setup, if set, returns the command that prepares an empty folder.
	setup func(s *Server) []string
	// files, if set, returns files to write once the port is known.
	files func(s *Server) map[string]string
	// follow, if set, takes the place of setup for a replica.
	follow func(s *Server) []string
	serve  func(s *Server) []string
	ready  func(s *Server) error
	// unprivileged marks a program that refuses to run as root.
	unprivileged bool
}

var programs = map[Kind]program{
	MySQL:     mysqlProgram,
	MariaDB:   mariadbProgram,
	Postgres:  postgresProgram,
	Redis:     redisProgram,
	ZooKeeper: zooKeeperProgram,
}

var errNotInstalled = errors.New("not installed")

// Server is one running server process.
type Server struct {
	Kind Kind
	Port int

	exe, dir string
	args     []string // added to the command line
	primary  *Server  // nil unless it is a replica
	cmd      *exec.Cmd
	exited   chan struct{}
}

var shared struct {
	sync.Mutex
	servers map[Kind]*Server
}

// Main runs a package's tests and then stops its shared servers. Call it from
// TestMain.
func Main(m *testing.M) int {
	defer func() {
		for _, s := range shared.servers {
			s.remove()
		}
	}()
	return m.Run()
}

// Shared returns the server of this kind that all tests of the package use.
func Shared(t testing.TB, kind Kind) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		shared.servers = map[Kind]*Server{}
	}
	if shared.servers[kind] == nil {
		shared.servers[kind] = mustStart(t, &Server{Kind: kind})
	}
	return shared.servers[kind]
}

// Start runs a server for this test alone, which may kill or freeze it.
// The arguments are added to its command line.
func Start(t testing.TB, kind Kind, args ...string) *Server {
	t.Helper()
	s := mustStart(t, &Server{Kind: kind, args: args})
	t.Cleanup(s.remove)
	return s
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return fmt.Sprintf("127.0.0.1:%d", s.Port) }

// Dir returns the folder that holds the server's data.
func (s *Server) Dir() string { return s.dir }

// Kill ends the process without letting it shut down.
func (s *Server) Kill() {
	if s.cmd != nil {
		killGroup(s.cmd.Process)
		<-s.exited
		s.cmd = nil
	}
}

// Restart kills the server if it runs, and starts it on the same port and data.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	if err := s.serve(); err != nil {
		t.Fatalf("restart %s: %v", s.Kind, err)
	}
}

func mustStart(t testing.TB, s *Server) *Server {
	t.Helper()
	err := s.start()
	if errors.Is(err, errNotInstalled) && os.Getenv("SNOWSHARD_REQUIRE_SERVERS") == "" {
		t.Skipf("%s is not installed", s.Kind)
	}
	if err != nil {
		s.remove()
		t.Fatalf("start %s: %v", s.Kind, err)
	}
	return s
}

func (s *Server) start() (err error) {
	p := programs[s.Kind]
	if s.exe = p.find(); s.exe == "" {
		return errNotInstalled
	}
	if s.dir, err = os.MkdirTemp("", "snowshard-"+string(s.Kind)); err != nil {
		return err
	}
	if s.primary != nil && p.follow != nil {
		p.setup = p.follow
	}
	if p.setup != nil {
		cmd, err := s.command(p.setup(s))
		if err != nil {
			return err
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.Port = l.Addr().(*net.TCPAddr).Port
	if err := l.Close(); err != nil {
		return err
	}
	if p.files != nil {
		for name, content := range p.files(s) {
			if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil {
				return err
			}
		}
	}
	return s.serve()
}

func (s *Server) listening() error {
	conn, err := net.Dial("tcp", s.Addr())
	if err != nil {
		return err
	}
	return conn.Close()
}

func (s *Server) command(argv []string) (*exec.Cmd, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.dir
	return cmd, confine(cmd, programs[s.Kind].unprivileged)
}

// serve starts the process and waits until it answers.
func (s *Server) serve() error {
	p := programs[s.Kind]
	cmd, err := s.command(append(p.serve(s), s.args...))
	if err != nil {
		return err
	}
	log, err := os.Create(s.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	deadline := time.After(2 * time.Minute)
	for {
		if err = p.ready(s); err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		out, _ := os.ReadFile(s.path("log"))
		return fmt.Errorf("%w\n%s", err, out)
	}
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) remove() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

// installed lists the executables with this name on PATH and in the folders
// that match the patterns.
func installed(name string, patterns ...string) []string {
	var found []string
	for _, dir := range append(patterns, filepath.SplitList(os.Getenv("PATH"))...) {
		matches, _ := filepath.Glob(filepath.Join(dir, name))
		found = append(found, matches...)
	}
	return found
}

func first(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return paths[0]
}
