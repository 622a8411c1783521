// Package deadline bounds remote calls, also those of clients that ignore
// their context: ZooKeeper's takes none, go-redis ignores it by default, and
// SQLite sleeps through it while it waits for a lock.
package deadline

import (
	"context"
	"time"
)

// Limit is the longest that anyone waits for one remote call.
const Limit = 5 * time.Second

type guardKey struct{}

// Do returns the result of call, or the context's error once it ends or Limit
// passes. An abandoned call runs on in its goroutine until its client gives up,
// so it must write to nothing that the caller reads.
func Do[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	if ctx.Value(guardKey{}) == ctx.Done() {
		// An outer Do already watches this very deadline.
		return call(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, Limit)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call(context.WithValue(ctx, guardKey{}, ctx.Done()))
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// Run is Do for a call without a result.
func Run(ctx context.Context, call func(context.Context) error) error {
	_, err := Do(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}
