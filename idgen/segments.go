package idgen

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// blockLife is how long a block should last, and so how long an outage the
// spare block covers.
const blockLife = time.Minute

// Segments issues a counter's values from memory. It buys them in blocks, keeps
// one block spare, and sizes blocks to last about a minute. What is unused when
// the process ends becomes a gap.
type Segments struct {
	source      source
	least, most int64
	refresher   refresher
	current     atomic.Pointer[segment]

	mu      sync.Mutex
	spare   *segment
	size    int64     // of the next block to ask for
	started time.Time // when current came into use
	closed  bool
}

type segment struct {
	Block
	_ [64]byte // keeps what is only read off the cache line that cores contend for
	// claimed passes Len when callers find the block spent.
	claimed atomic.Int64
}

// SegmentOption configures Segments.
type SegmentOption func(*Segments)

// WithBlockSize bounds the number of values bought at a time. The defaults are
// 1000 and 2^26.
func WithBlockSize(least, most int64) SegmentOption {
	return func(s *Segments) { s.least, s.most = least, most }
}

// NewSegments buys the first block of the named counter. Later blocks are
// bought in the background until Close. The context bounds start-up only.
func NewSegments(ctx context.Context, counter Counter, name string, opts ...SegmentOption) (*Segments, error) {
	s := &Segments{least: 1000, most: 1 << 26}
	for _, opt := range opts {
		if opt != nil {
			opt(s)
		}
	}
	if s.least < 1 || s.most < s.least || s.most > 1<<40 {
		return nil, fmt.Errorf("%w: block sizes are %d to %d, want a range within 1 to 2^40", ErrConfig, s.least, s.most)
	}
	var err error
	if s.source, err = openSource(ctx, counter, plainSeries(name)); err != nil {
		return nil, err
	}
	first, err := s.source.take(ctx, s.least)
	if err != nil {
		return nil, unavailable(err)
	}
	s.size, s.started = s.least, time.Now()
	s.current.Store(&segment{Block: first})
	s.refresher.start(0, s.buySpare)
	return s, nil
}

// Next returns the next value. It waits for the store only when both blocks
// are spent, and then fails with ErrUnavailable if no block arrives.
func (s *Segments) Next() (ID, error) {
	for {
		seg := s.current.Load()
		if i := seg.claimed.Add(1) - 1; i < seg.Len {
			return ID(seg.First + i*seg.Step), nil
		}
		if err := s.advance(seg); err != nil {
			return 0, err
		}
	}
}

// Fill gives every element a value.
func (s *Segments) Fill(ids []ID) error {
	for len(ids) > 0 {
		seg, n := s.current.Load(), int64(len(ids))
		if i := seg.claimed.Add(n) - n; i < seg.Len {
			n = min(n, seg.Len-i)
			progression(ids[:n], seg.First+i*seg.Step, seg.Step)
			ids = ids[n:]
		} else if err := s.advance(seg); err != nil {
			return err
		}
	}
	return nil
}

// Close stops the generator and its background work. It always returns nil.
func (s *Segments) Close() error {
	s.mu.Lock()
	s.closed = true
	s.current.Store(&segment{})
	s.mu.Unlock()
	s.refresher.stop()
	return nil
}

// advance returns nil once the spent segment is no longer the current one.
func (s *Segments) advance(spent *segment) error {
	for giveUp := time.Now().Add(patience); ; {
		if done, err := s.useSpare(spent); done {
			return err
		}
		if err := s.refresher.await(giveUp); err != nil {
			return err
		}
	}
}

func (s *Segments) useSpare(spent *segment) (done bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return true, ErrClosed
	case s.current.Load() != spent:
		return true, nil
	case s.spare == nil:
		return false, nil
	}
	// Growth is limited, since one short burst says little about demand.
	demand := float64(spent.Len) * float64(blockLife) / float64(max(time.Since(s.started), 1))
	s.size = min(max(int64(min(demand, 8*float64(s.size))), s.least), s.most)
	s.current.Store(s.spare)
	s.spare, s.started = nil, time.Now()
	s.refresher.nudge()
	return true, nil
}

func (s *Segments) buySpare(ctx context.Context) (time.Duration, error) {
	s.mu.Lock()
	size, needed := s.size, s.spare == nil
	s.mu.Unlock()
	if !needed {
		return never, nil
	}
	block, err := s.source.take(ctx, size)
	if err != nil {
		return never, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare = &segment{Block: block}
	return never, nil
}
