package deadline_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

func TestDeafCallIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := make(chan struct{})
		defer close(hang)
		deaf := func(context.Context) error { <-hang; return nil }

		start := time.Now()
		require.ErrorIs(t, deadline.Run(t.Context(), deaf), context.DeadlineExceeded)
		require.Equal(t, deadline.Limit, time.Since(start))

		// A shorter deadline inside another call holds too.
		start = time.Now()
		require.ErrorIs(t, deadline.Run(t.Context(), func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return deadline.Run(ctx, deaf)
		}), context.DeadlineExceeded)
		require.Equal(t, time.Second, time.Since(start))
	})
}
