package twophase

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/dialect"
)

// The protocol is tested in package chaostest. These names are a stored format:
// a later release must find what this one left prepared.
func TestNames(t *testing.T) {
	const name = "snowshard-2-01a2d636e16cS46ZSR4UOEDZXFXX"
	const xid, whole = "'" + name + "','-1-361204d8f2a36447'", "'" + name + "-1-361204d8f2a36447'"
	id, ok := ParseID(name)
	require.True(t, ok)
	require.Equal(t, ID{2, "01a2d636e16cS46ZSR4UOEDZXFXX"}, id)
	for server, want := range map[string]string{
		"mysql":    "/*M! BEGIN NOT ATOMIC */ XA COMMIT " + xid + " /*M! ; DO RELEASE_LOCK(" + whole + "); END */",
		"postgres": "COMMIT PREPARED " + whole,
	} {
		d, _ := dialect.Named(server)
		cluster := New(d, "CLUSTER", nil, []string{"shop0", "shop1"})
		require.Equal(t, want, cluster.Finish(id, 1, true))
		if server == "mysql" {
			require.Equal(t, "/*M! BEGIN NOT ATOMIC DO GET_LOCK("+whole+", 0); */ XA END "+xid+" /*M! ; END */", cluster.SQL(d.TwoPhase.End, id, 1))
		}
	}

	fresh := NewID(7)
	parsed, _ := ParseID(fresh.String())
	require.Equal(t, fresh, parsed)
	_, ok = ParseID(name + "'")
	require.False(t, ok)
}
