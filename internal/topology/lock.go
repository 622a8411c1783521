package topology

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"
)

// A lock is one record that its holder keeps changing. A waiter takes
// it once it has stayed the same for abandoned, by the waiter's own clock.
const (
	lockScope = "lock"
	lockPoll  = 50 * time.Millisecond
)

var abandoned = 10 * time.Second

// LockSchema waits until no other process is changing tables.
func (s Store) LockSchema(ctx context.Context) (unlock func(), err error) {
	return s.lock(ctx, "schema")
}

func (s Store) lock(ctx context.Context, lockName string) (unlock func(), err error) {
	owner := rand.Text()
	seen, since := "", time.Now()
	for {
		expected := ""
		if time.Since(since) > abandoned {
			expected = seen
		}
		current, err := s.get(ctx, lockScope, lockName)
		if err == nil && current == expected {
			current, err = s.swap(ctx, lockScope, lockName, expected, owner)
		}
		switch {
		case err != nil:
			return nil, err
		case current == owner:
			return s.hold(context.WithoutCancel(ctx), lockName, owner), nil
		case current != seen:
			seen, since = current, time.Now()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}

func (s Store) hold(ctx context.Context, lockName, owner string) (unlock func()) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	// Each change is under the owner's prefix, so a lost answer costs nothing.
	const owned = " WHERE scope = ? AND name = ? AND record LIKE ?"
	change := func(statement string, args ...any) {
		ctx, cancel := context.WithTimeout(ctx, abandoned)
		defer cancel()
		_ = s.exec(ctx, statement+owned, append(args, lockScope, lockName, owner+"%")...)
	}
	go func() {
		defer close(stopped)
		for beat := 0; ; beat++ {
			select {
			case <-stop:
				change("DELETE FROM " + recordTable)
				return
			case <-time.After(abandoned / 5):
				change("UPDATE "+recordTable+" SET record = ?", owner+" "+strconv.Itoa(beat))
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}
