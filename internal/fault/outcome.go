package fault

import (
	"errors"
	"fmt"
	"time"
)

// The kinds of CommitError. Package idplugin documents them.
var (
	ErrInDoubt       = errors.New("the outcome of the commit is unknown")
	ErrCommitted     = errors.New("committed, but not yet visible everywhere")
	ErrPartialCommit = errors.New("only part of the transaction is committed")
	ErrStaleCopy     = errors.New("committed, but a broadcast copy is stale")
)

// CommitError is a failure after which something has been written, or may have.
type CommitError struct {
	// Kind is the sentinel that errors.Is matches.
	Kind error
	// Committed lists the databases that are known to have committed, and Failed
	// those that refused or did not answer.
	Committed, Failed []int
	// Transaction names the decision, if the commit was an atomic one, and Since
	// is when it was about to be made.
	Transaction string
	Since       time.Time
	// Cause is what the failed databases gave.
	Cause error
}

func (e *CommitError) Error() string {
	text := "snowshard: " + e.Kind.Error() + ": "
	if len(e.Committed) > 0 {
		text += fmt.Sprintf("%s committed; ", databases(e.Committed))
	}
	text += fmt.Sprintf("%s failed: %v; ", databases(e.Failed), e.Cause)
	switch {
	case errors.Is(e.Kind, ErrCommitted):
		return text + "do not repeat it, recovery finishes it"
	case errors.Is(e.Kind, ErrStaleCopy):
		return text + "do not repeat it, the next write to the table or AutoMigrate updates the copy"
	case e.Transaction != "":
		return text + "recovery commits all of transaction " + e.Transaction + " or none, and Plugin.Resolve tells which"
	}
	return text + "check what is stored before you repeat it"
}

// Unwrap returns the kind and the cause.
func (e *CommitError) Unwrap() []error { return []error{e.Kind, e.Cause} }

// Typed reports whether err holds an Error or a CommitError.
func Typed(err error) bool {
	_, refusal := errors.AsType[*Error](err)
	_, commit := errors.AsType[*CommitError](err)
	return refusal || commit
}

func databases(numbers []int) string {
	if len(numbers) == 1 {
		return fmt.Sprint("database ", numbers[0])
	}
	text := "databases"
	for i, n := range numbers {
		if i > 0 {
			text += ","
		}
		text += fmt.Sprint(" ", n)
	}
	return text
}
