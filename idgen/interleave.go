package idgen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

const (
	// surveyWait is how long a name's first use waits for a silent server.
	surveyWait = time.Second
	// benchTime is how long a server that failed is tried only as a last resort.
	benchTime = 10 * time.Second
)

// Interleave joins counters on independent servers into one that goes on while
// any of them is up. Of five servers the first gives 1, 6, 11, the second 2, 7,
// 12, and so on. Each records its place, so a change in their number or order
// gets ErrMismatch.
func Interleave(counters ...Counter) Counter {
	return &interleaved{counters: slices.Clone(counters), failedAt: make([]atomic.Pointer[time.Time], len(counters))}
}

type interleaved struct {
	counters []Counter
	failedAt []atomic.Pointer[time.Time]
	turn     atomic.Uint64
	surveyed sync.Map // of Series
}

func (c *interleaved) Take(ctx context.Context, s Series, n int64) (Block, error) {
	if len(c.counters) == 0 || slices.Contains(c.counters, nil) {
		return Block{}, fmt.Errorf("%w: Interleave needs at least one counter, and none may be nil", ErrConfig)
	}
	if err := s.Check(n); err != nil {
		return Block{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, deadline.Limit)
	defer cancel()
	if err := c.survey(ctx, s); err != nil {
		return Block{}, err
	}
	end, _ := ctx.Deadline()
	order := c.order()
	var errs []error
	for tried, i := range order {
		// A silent server gets a share of the time, which leaves some for the rest.
		block, err := c.takeFrom(ctx, i, s, n, time.Until(end)/time.Duration(len(order)-tried))
		if err == nil || permanent(err) {
			return block, err
		}
		errs = append(errs, err)
	}
	return Block{}, errors.Join(errs...)
}

// survey checks a series with every server before its first use. A server that
// was just added has no record to object with, so the others must be asked.
func (c *interleaved) survey(ctx context.Context, s Series) error {
	if _, done := c.surveyed.Load(s); done {
		return nil
	}
	errs := make([]error, len(c.counters))
	var wg sync.WaitGroup
	for i := range c.counters {
		wg.Go(func() { _, errs[i] = c.takeFrom(ctx, i, s, 0, surveyWait) })
	}
	wg.Wait()
	if i := slices.IndexFunc(errs, permanent); i >= 0 {
		return errs[i]
	}
	if slices.Contains(errs, nil) {
		c.surveyed.Store(s, true)
	}
	return nil
}

// order returns the servers in turn, with those that failed lately at the end.
func (c *interleaved) order() []int {
	var healthy, benched []int
	turn := c.turn.Add(1) - 1
	for k := range c.counters {
		i := int((turn + uint64(k)) % uint64(len(c.counters)))
		if at := c.failedAt[i].Load(); at != nil && time.Since(*at) < benchTime {
			benched = append(benched, i)
		} else {
			healthy = append(healthy, i)
		}
	}
	return append(healthy, benched...)
}

func (c *interleaved) takeFrom(ctx context.Context, i int, s Series, n int64, wait time.Duration) (Block, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	share := Series{Name: s.Name, Step: s.Step * int64(len(c.counters)), Offset: s.Offset + s.Step*int64(i)}
	block, err := deadline.Do(ctx, func(ctx context.Context) (Block, error) { return c.counters[i].Take(ctx, share, n) })
	if err != nil {
		now := time.Now()
		c.failedAt[i].Store(&now)
		return Block{}, fmt.Errorf("server %d of %d: %w", i+1, len(c.counters), err)
	}
	c.failedAt[i].Store(nil)
	return block, nil
}
