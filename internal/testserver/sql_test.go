package testserver_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestDatabasesAreSeparate(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		a, b := testserver.NewDatabase(t, kind).Open(t), testserver.NewDatabase(t, kind).Open(t)
		_, err := a.Exec("CREATE TABLE only_here (n int)")
		require.NoError(t, err)
		_, err = b.Exec("DROP TABLE only_here")
		require.Error(t, err)
	})
}
