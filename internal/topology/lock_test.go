package topology

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) {
	abandoned = 1500 * time.Millisecond
	os.Exit(testserver.Main(m))
}

func TestSchemaLock(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		database := testserver.NewDatabase(t, kind)
		t.Parallel()
		d, _ := dialect.Named(database.Dialector().Name())
		pool := database.Open(t)
		holder, waiter := Store{pool, d}, Store{database.Open(t), d}
		require.NoError(t, holder.create(t.Context(), 0))

		unlock, err := holder.LockSchema(t.Context())
		require.NoError(t, err)
		defer unlock()
		ctx, cancel := context.WithTimeout(t.Context(), abandoned*3/2)
		defer cancel()
		_, err = waiter.LockSchema(ctx)
		require.Error(t, err, "a live holder keeps the lock")
		require.Error(t, ctx.Err())

		require.NoError(t, pool.Close()) // the holder dies
		release, err := waiter.LockSchema(t.Context())
		require.NoError(t, err)
		release()
		records, err := waiter.list(t.Context(), lockScope)
		require.NoError(t, err)
		require.Empty(t, records)
	})
}
