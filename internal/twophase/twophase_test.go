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
	id, ok := ParseID(name)
	require.True(t, ok)
	require.Equal(t, ID{2, "01a2d636e16cS46ZSR4UOEDZXFXX"}, id)
	for server, want := range map[string]string{
		"mysql":    "XA COMMIT '" + name + "','-1-361204d8f2a36447'",
		"postgres": "COMMIT PREPARED '" + name + "-1-361204d8f2a36447'",
	} {
		d, _ := dialect.Named(server)
		cluster := New(d, "CLUSTER", nil, []string{"shop0", "shop1"})
		require.Contains(t, cluster.Finish(id, 1, true), want)
		if server == "mysql" {
			require.Contains(t, cluster.SQL(d.TwoPhase.End, id, 1), "GET_LOCK('"+name+"-1-361204d8f2a36447', 0)")
		}
	}

	fresh := NewID(7)
	parsed, _ := ParseID(fresh.String())
	require.Equal(t, fresh, parsed)
	_, ok = ParseID(name + "'")
	require.False(t, ok)
}
