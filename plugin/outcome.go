package idplugin

import (
	"errors"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/dialect"
)

// Outcome is what has become of a write.
type Outcome uint8

// The outcomes.
const (
	// NothingWritten means that it had no effect, and can be repeated.
	NothingWritten Outcome = iota
	// Committed means that all of it is durable.
	Committed
	// Unknown means that either of those holds. See Plugin.Resolve.
	Unknown
	// Partial means that some of it is committed: see BestEffort and ErrMigration.
	Partial
)

func (o Outcome) String() string {
	return [...]string{"nothing written", "committed", "unknown", "partly committed", "invalid"}[min(o, Partial+1)]
}

// OutcomeOf tells the outcome from the error of db.Transaction, of Commit, or
// of one statement outside any transaction. That of nil is Committed.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil, errors.Is(err, ErrCommitted), errors.Is(err, ErrStaleCopy):
		return Committed
	case errors.Is(err, ErrPartialCommit), errors.Is(err, ErrMigration):
		return Partial
	case errors.Is(err, ErrInDoubt):
		return Unknown
	}
	if _, refused := errors.AsType[*Error](err); !refused && dialect.Unanswered(err) {
		return Unknown // it came among a write's rows, or without sharding
	}
	return NothingWritten
}

// clarify says that nothing was written, of a connection or a context that ended
// among the rows of a statement in a transaction. The engine never sees that error.
func (p *Plugin) clarify(db *gorm.DB) {
	if db.Error == nil || p.engine == nil || p.databases[0].Mock || OutcomeOf(db.Error) != Unknown || errors.Is(db.Error, ErrInDoubt) {
		return
	}
	if session := p.unwrap(db.Statement.ConnPool).session; session == nil || !session.InTransaction() {
		return
	}
	kind := ErrUnavailable
	if dialect.Interrupted(db.Error) {
		kind = ErrInterrupted
	}
	db.Error = &Error{Kind: kind, Cause: db.Error}
}

// Retryable reports that nothing was written, and that the whole transaction
// may well succeed if it runs again: it met a deadlock, a lock or a pool that
// stayed taken, a failure to serialise, or a database that was unavailable.
func Retryable(err error) bool {
	return OutcomeOf(err) == NothingWritten && (errors.Is(err, ErrDeadlock) || errors.Is(err, ErrPoolBusy) ||
		errors.Is(err, ErrUnavailable) || dialect.Contended(err) || dialect.Unsent(err))
}
