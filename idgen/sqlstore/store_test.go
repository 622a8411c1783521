package sqlstore_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestPoolOfOne(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		d := testserver.NewDatabase(t, kind)
		db := d.Open(t)
		db.SetMaxOpenConns(1)
		g, err := idgen.NewSnowflake(t.Context(), sqlstore.New(db, d.Dialector().Name()))
		require.NoError(t, err)
		_, err = g.Next()
		require.NoError(t, err)
		require.NoError(t, g.Close())
	})
}
