package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
)

// blame names the database in an error that is not the server's own answer, and
// notes what that error means for the transaction. A server's own errors stay
// as they are, since GORM translates them by type.
func (s *Session) blame(database int, err error) error {
	if err == nil || s.engine.config.Topology.Mock || fault.Typed(err) {
		return err
	}
	t := s.tx
	joined := t != nil && t.branches[database].begun()
	switch {
	case dialect.Interrupted(err):
		return fault.In(database, fault.ErrInterrupted, "", err)
	case dialect.Lost(err):
		if err = fault.In(database, fault.ErrUnavailable, "retry when it is back", err); joined {
			t.broken = err
		}
	case joined && t.joined > 1 && dialect.Says(err, s.engine.Dialect().LockWait.Expired):
		return t.lockExpired(database, err)
	}
	return err
}

// blameWrite is blame for a COMMIT, or for a write outside any transaction.
func (s *Session) blameWrite(database int, err error) error {
	if err != nil && !s.engine.config.Topology.Mock && !fault.Typed(err) && dialect.Unanswered(err) {
		return &fault.CommitError{Kind: fault.ErrInDoubt, Failed: []int{database}, Cause: err}
	}
	return s.blame(database, err)
}

// lockExpired handles a lock that was not granted to a transaction on several databases.
func (t *Tx) lockExpired(database int, err error) error {
	b, d, wait := &t.branches[database], t.engine.Dialect(), t.engine.config.LockWait
	// NOWAIT gives the same error, at once.
	if !b.bounded.IsZero() && (d.Embedded || time.Since(b.bounded) > 900*time.Millisecond) {
		t.broken = fault.In(database, fault.ErrDeadlock, "roll back and retry",
			fmt.Errorf("a lock was not granted within %s, or the connection's own limit, while the transaction held another database: %w", wait, err))
		return t.broken
	}
	// MySQL can be set to roll back here. A savepoint lasts only in a transaction.
	if d.RolledBack != "" && t.ctx != nil {
		ctx, cancel := t.afterwards()
		defer cancel()
		if !stillOpen(ctx, b) {
			t.broken = err
		}
	}
	return err
}

func stillOpen(ctx context.Context, b *branch) bool {
	_, err := b.ExecContext(ctx, "SAVEPOINT snowshard_probe")
	if err == nil {
		_, err = b.ExecContext(ctx, "RELEASE SAVEPOINT snowshard_probe")
	}
	return err == nil
}

// failed notes a statement's error. Where that would abort a transaction on
// one server, it aborts every branch of this one.
func (t *Tx) failed(err error) {
	if t == nil || err == nil || t.broken != nil {
		return
	}
	var fromServer interface{ SQLState() string }
	switch d := t.engine.Dialect(); {
	case dialect.Says(err, d.RolledBack):
		t.broken = err
	case d.ErrorsAbort && errors.As(err, &fromServer) && !errors.Is(err, fault.ErrUnavailable):
		t.aborted = err
	}
}
