package testserver

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
)

// ZooKeeper runs standalone, from the jar that Debian's package installs.
const ZooKeeper Kind = "zookeeper"

const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// ZooKeeperConn returns a silent connection that closes when the test ends.
func (s *Server) ZooKeeperConn(t testing.TB) *zk.Conn {
	t.Helper()
	conn, _, err := zk.Connect([]string{s.Addr()}, 20*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

var zooKeeperProgram = program{
	find: func() string {
		if _, err := os.Stat(zooKeeperJar); err != nil {
			return ""
		}
		return first(installed("java"))
	},
	files: func(s *Server) map[string]string {
		// Without forceSync, writes survive a killed process, and tests stay quick.
		const config = "dataDir=%s\nclientPort=%d\nclientPortAddress=127.0.0.1\ntickTime=2000\nmaxClientCnxns=0\n" +
			"admin.enableServer=false\nforceSync=no\npreAllocSize=1024\ndigest.enabled=false\n"
		return map[string]string{"zoo.cfg": fmt.Sprintf(config, filepath.ToSlash(s.path("data")), s.Port)}
	},
	serve: func(s *Server) []string {
		return []string{
			s.exe, "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", zooKeeperJar,
			"org.apache.zookeeper.server.ZooKeeperServerMain", s.path("zoo.cfg"),
		}
	},
	ready: func(s *Server) error {
		conn, err := net.Dial("tcp", s.Addr())
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		_, _ = io.WriteString(conn, "srvr")
		if status, _ := io.ReadAll(conn); !bytes.Contains(status, []byte("Mode:")) {
			return fmt.Errorf("not serving: %q", status)
		}
		return nil
	},
}
