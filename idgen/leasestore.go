package idgen

import (
	"context"
	"time"
)

// LeaseStore keeps one durable record for each worker slot: an owner, and the
// last timestamp that any holder of the slot may have used. Holders issue only
// timestamps that the store has granted them, and grants never overlap, so
// uniqueness depends on no clock.
//
// Each method is atomic, safe for concurrent use, and returns when its context
// ends. A record is never deleted and never expires. An error other than
// ErrNotOwner means that the call may or may not take effect, now or later.
// One that wraps ErrClosed says that the store is gone for good, and ends renewal.
// Times are Unix milliseconds. Package storetest checks an implementation.
type LeaseStore interface {
	// Bind records the layout if the store has none. It precedes every other
	// call and is repeated before each renewal.
	Bind(ctx context.Context, layout string) (Binding, error)

	// Slots returns the records.
	Slots(ctx context.Context) (Survey, error)

	// Acquire gives a slot to want.Owner and raises it to want.ReservedUntil, if
	// its record still equals seen. Otherwise it returns ErrNotOwner. A slot
	// without a record equals one with no owner that is reserved until zero.
	Acquire(ctx context.Context, seen, want Slot) (Grant, error)

	// Renew raises the slot to want.ReservedUntil, never lowering it, and
	// returns the timestamp up to which want.Owner may now issue. It returns
	// ErrNotOwner unless want.Owner holds the slot.
	Renew(ctx context.Context, want Slot) (until int64, err error)

	// Release clears the owner and sets the slot to last.ReservedUntil, the
	// last timestamp used. It returns ErrNotOwner unless last.Owner holds the slot.
	Release(ctx context.Context, last Slot) error
}

// Binding is the layout that a store has recorded, and the time by its clock.
type Binding struct {
	Layout string
	Now    time.Time
}

// Survey is a store's slot records, in any order.
type Survey struct {
	Slots []Slot
	// First, modulo the number of slots, is where the search for a free one begins.
	First int
}

// Slot is the record of one datacenter and worker number.
type Slot struct {
	Number int
	// Owner is a random token of letters and digits, or empty after a release.
	Owner         string
	ReservedUntil int64
}

// Grant is the timestamps above After, up to and including Until. Until is at
// least After. A store may grant less than it was asked for, even nothing.
type Grant struct{ After, Until int64 }
