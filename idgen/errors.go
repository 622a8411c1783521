package idgen

import (
	"errors"
	"fmt"
)

// Errors for bad input. Retrying does not help.
var (
	// ErrInvalidID reports text or a column value that is not a 64-bit integer.
	ErrInvalidID = errors.New("idgen: invalid ID")
	// ErrConfig reports an unusable layout, option, name or argument.
	ErrConfig = errors.New("idgen: invalid configuration")
	// ErrMismatch reports a layout or an interleaving that differs from the
	// one the store has recorded. Going on could repeat IDs.
	ErrMismatch = errors.New("idgen: configuration differs from the store's record")
	// ErrOverflow reports that a scheme has no values left: the layout's last
	// timestamp, a counter's largest value or a serial number's last digit.
	ErrOverflow = errors.New("idgen: out of values")
	// ErrClosed reports that a generator, or its store's client, was closed.
	ErrClosed = errors.New("idgen: closed")
)

// Errors that pass once their cause does. A running generator needs no restart.
var (
	// ErrUnavailable reports that a generator has nothing left to issue and
	// its store did not give it more. It wraps the cause.
	ErrUnavailable = errors.New("idgen: no IDs available")
	// ErrClock reports a host clock that is far from the store's, before the
	// layout's epoch, or standing still.
	ErrClock = errors.New("idgen: host clock is wrong")
	// ErrNoFreeWorker reports that every permitted worker number is leased.
	ErrNoFreeWorker = errors.New("idgen: no free worker number")
	// ErrCounterLost reports that a store may have forgotten values it gave
	// out. It lasts until an operator says where the counters stand.
	ErrCounterLost = errors.New("idgen: counter may have been lost")
	// ErrNotOwner is how a LeaseStore says that a slot is someone else's.
	ErrNotOwner = errors.New("idgen: worker slot has another owner")
)

// permanent reports whether an error comes from how the program is set up.
func permanent(err error) bool { return errors.Is(err, ErrConfig) || errors.Is(err, ErrMismatch) }

// unavailable marks a store's failure as one that may pass, unless it will not.
func unavailable(err error) error {
	if err == nil || permanent(err) || errors.Is(err, ErrOverflow) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
