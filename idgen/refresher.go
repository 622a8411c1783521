package idgen

import (
	"context"
	"sync"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

const (
	// patience bounds a caller's wait for a store. It outlasts one remote
	// call, so that the caller usually learns why that failed.
	patience = deadline.Limit + time.Second
	// After a failure, attempts are spaced by a delay that doubles within these bounds.
	minRetry, maxRetry = 50 * time.Millisecond, time.Second
	// never is the delay of a task that runs only when nudged.
	never = time.Duration(1<<63 - 1)
)

// refresher runs a generator's remote calls in one goroutine of its own, away
// from any caller's transaction. It retries until they succeed.
type refresher struct {
	wake   chan struct{}
	cancel context.CancelFunc
	done   chan struct{}

	mu       sync.Mutex
	err      error         // of the last attempt
	finished chan struct{} // closed and replaced when an attempt ends
}

// start runs task after the delay, and again after each delay that it returns.
func (r *refresher) start(delay time.Duration, task func(context.Context) (time.Duration, error)) {
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	r.wake, r.done, r.finished = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(r.done)
		wake, retry := r.wake, minRetry
		for {
			select {
			case <-ctx.Done():
				return
			case <-wake:
			case <-time.After(delay):
			}
			var err error
			if delay, err = task(ctx); err == nil {
				wake, retry = r.wake, minRetry
			} else {
				// Callers must not drive a failing store harder.
				wake, delay, retry = nil, retry, min(2*retry, maxRetry)
			}
			r.mu.Lock()
			close(r.finished)
			r.err, r.finished = err, make(chan struct{})
			r.mu.Unlock()
		}
	}()
}

// nudge asks for an attempt now.
func (r *refresher) nudge() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// await returns nil when it is worth looking for IDs again. While attempts are
// failing it returns at once, so that an outage does not pile up callers.
func (r *refresher) await(giveUp time.Time) error {
	r.mu.Lock()
	err, finished := r.err, r.finished
	r.mu.Unlock()
	if err == nil && time.Now().After(giveUp) {
		err = context.DeadlineExceeded
	}
	if err != nil {
		return unavailable(err)
	}
	r.nudge()
	select {
	case <-finished:
	case <-r.done:
	case <-time.After(time.Until(giveUp)):
	}
	return nil
}

// stop interrupts the task and waits for the goroutine to end.
func (r *refresher) stop() {
	if r.cancel != nil {
		r.cancel()
		<-r.done
	}
}
