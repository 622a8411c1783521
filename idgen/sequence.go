package idgen

import (
	"fmt"
	"math"
	"sync"
)

// Sequence is a Generator for tests: it counts up, in memory.
type Sequence struct {
	mu    sync.Mutex
	next  ID
	spent bool // the largest ID has been issued
}

// NewSequence returns a generator of first, first+1 and so on.
func NewSequence(first ID) *Sequence { return &Sequence{next: first} }

// Next returns the next integer.
func (s *Sequence) Next() (ID, error) { return one(s) }

// Fill assigns consecutive integers.
func (s *Sequence) Fill(ids []ID) error {
	if len(ids) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.next + ID(len(ids)-1)
	if s.spent || last < s.next {
		return fmt.Errorf("%w: the sequence ends at %d", ErrOverflow, int64(math.MaxInt64))
	}
	progression(ids, int64(s.next), 1)
	s.next, s.spent = last+1, last == math.MaxInt64
	return nil
}
