package testserver

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// StartReplicated runs a SQL server, and another that replicates it, for this test alone.
func StartReplicated(t testing.TB, kind Kind) (primary, replica *Server) {
	t.Helper()
	if kind == Postgres {
		primary = Start(t, kind)
		replica = mustStart(t, &Server{Kind: kind, primary: primary})
		t.Cleanup(replica.remove)
		return primary, replica
	}
	primary, replica = Start(t, kind, "--log-bin=log", "--server-id=1", "--sync-binlog=0"), Start(t, kind, "--server-id=2", "--relay-log=relay")
	follow, protect := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_PORT = %d", "SET GLOBAL super_read_only = 1"
	if kind == MariaDB {
		follow, protect = "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = %d", "SET GLOBAL read_only = 1"
	}
	for _, statement := range []string{fmt.Sprintf(follow, primary.Port), "START REPLICA", protect} {
		require.NoError(t, replica.admin(statement))
	}
	return primary, replica
}
