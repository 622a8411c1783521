package idgen

import (
	"errors"
	"math"
	"sync/atomic"
)

// Spans of timestamps, in milliseconds.
const (
	// maxBorrow is how far a burst may run ahead of the clock.
	maxBorrow = 1000
	// lagReserve is the end of a reservation that WithLag keeps from the clock.
	lagReserve = 2000
	// clockWobble is the largest backward step that is simply waited out.
	clockWobble = 2
)

// Why a claim must wait.
var (
	errAhead      = errors.New("too far ahead of the clock")
	errUnreserved = errors.New("beyond the reservation")
	errStopped    = errors.New("lease stopped")
)

// lease is the right to issue a range of timestamps under one slot number.
type lease struct {
	slot  int
	owner string
	// limit is the last timestamp that the store has acknowledged. It only rises.
	limit atomic.Int64
	// lead is how far behind the IDs a backward step has left the clock.
	// Borrowing is measured from the clock plus lead, so the step stalls nothing.
	lead atomic.Int64
	// word is the last timestamp and sequence number spent, or stopped. They
	// are adjacent, so a full millisecond carries into the next.
	word atomic.Int64
}

const stopped = math.MinInt64

// newLease returns a lease on the timestamps above floor, up to limit.
func (g *Snowflake) newLease(s Slot, floor, limit int64) *lease {
	l := &lease{slot: s.Number, owner: s.Owner}
	l.limit.Store(limit)
	l.word.Store(g.opening(floor+1) - 1)
	return l
}

// opening returns the first word of a millisecond. It is random within the
// lowest quarter, or else light traffic would put every ID in shard 0 of id mod n.
// A timestamp tail does that job itself.
func (g *Snowflake) opening(timestamp int64) int64 {
	word := timestamp << g.layout.SequenceBits
	if g.layout.TimestampTail {
		return word
	}
	return word + g.random(mask(g.layout.SequenceBits)/4+1)
}

// claim spends n consecutive words without waiting, and returns the first.
func (g *Snowflake) claim(n int64) (*lease, int64, error) {
	l := g.lease.Load()
	first, err := g.claimAt(l, g.clock.now(), n)
	return l, first, err
}

func (g *Snowflake) claimAt(l *lease, now, n int64) (int64, error) {
	shift := uint(g.layout.SequenceBits) & 63
	for fresh := false; ; {
		old, limit := l.word.Load(), l.limit.Load()
		if old == stopped {
			return 0, errStopped
		}
		at := now
		if g.lag && at > limit-lagReserve {
			at = limit - lagReserve
			g.keeper.refresher.nudge()
		}
		if at > limit {
			return 0, g.beyond(at)
		}
		first := old + 1
		if at > old>>shift {
			first = g.opening(at)
			l.lead.Store(0)
		}
		if g.layout.TimestampTail {
			first = g.withTimestampTail(first)
		}
		last := first + n - 1
		if last>>shift > limit {
			return 0, g.beyond(last >> shift)
		}
		if ceiling := now + l.lead.Load() + maxBorrow; last>>shift > ceiling {
			switch {
			case !fresh:
				// Only a reading made after the word's can show a backward step.
				now, fresh = g.clock.now(), true
			case old>>shift > ceiling+clockWobble:
				l.lead.Store(old>>shift - now)
			default:
				return 0, errAhead
			}
			continue
		}
		if l.word.CompareAndSwap(old, last+gap(first, last, first>>shift > now)) {
			return first, nil
		}
		fresh = false
		g.standBack()
	}
}

// standBack idles for a few microseconds after a lost race. Cores that take
// turns at the word spend their time passing its cache line to and fro; this
// lets the winner make a run of IDs instead.
func (g *Snowflake) standBack() {
	for range 8192 {
		g.lease.Load()
	}
}

func (g *Snowflake) beyond(timestamp int64) error {
	if err := g.layout.covers(timestamp); err != nil {
		return err
	}
	return errUnreserved
}

const gapEvery, gapEveryBorrowing = 31, 4093

// gap returns how many words to leave unused after a claim: one for each
// multiple of a prime that it reached. Without gaps, a table that draws every
// 16th ID would get one value of id mod 16 for a whole millisecond. A generator
// that is borrowing has no words to spare, and leaves few.
func gap(first, last int64, borrowing bool) int64 {
	before, after := uint64(first-1), uint64(last)
	if borrowing {
		return int64(after/gapEveryBorrowing - before/gapEveryBorrowing)
	}
	return int64(after/gapEvery - before/gapEvery)
}

// withTimestampTail returns the least word from this one on whose tail equals
// its timestamp's.
func (g *Snowflake) withTimestampTail(word int64) int64 {
	shift, tail := g.layout.SequenceBits, mask(g.layout.TailBits)
	timestamp := word >> shift
	if next := word + (timestamp-word)&tail; next>>shift == timestamp {
		return next
	}
	return (timestamp+1)<<shift + (timestamp+1)&tail
}

// compose puts the slot number between a word's timestamp and sequence number.
func (g *Snowflake) compose(l *lease, word int64) int64 {
	shift := uint(g.layout.SequenceBits) & 63
	return (word>>shift<<(uint(g.layout.slotBits())&63)|int64(l.slot))<<shift | word&(1<<shift-1)
}
