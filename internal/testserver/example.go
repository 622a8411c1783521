package testserver

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Example runs an example that takes the server's address from an environment
// variable, and returns what it prints. go test would run it even where it cannot skip.
func (s *Server) Example(t *testing.T, variable string, example func()) string {
	t.Setenv(variable, s.Addr())
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	defer out.Close()
	defer func(old *os.File) { os.Stdout = old }(os.Stdout)
	os.Stdout = out
	example()
	printed, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	return string(printed)
}
