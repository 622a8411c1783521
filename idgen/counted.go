package idgen

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

// source is one series of one counter.
type source struct {
	counter Counter
	series  Series
}

// openSource checks the arguments, and that the store agrees with them.
func openSource(ctx context.Context, counter Counter, series Series) (source, error) {
	if counter == nil {
		return source{}, fmt.Errorf("%w: the counter is nil", ErrConfig)
	}
	s := source{counter, series}
	_, err := s.take(ctx, 0)
	return s, unavailable(err)
}

func (s source) take(ctx context.Context, n int64) (Block, error) {
	if err := s.series.Check(n); err != nil {
		return Block{}, err
	}
	b, err := deadline.Do(ctx, func(ctx context.Context) (Block, error) { return s.counter.Take(ctx, s.series, n) })
	if err != nil {
		return Block{}, fmt.Errorf("counter %q: %w", s.series.Name, err)
	}
	if n > 0 && (b.Len < 1 || b.Len > n || b.Step < 1) {
		return Block{}, fmt.Errorf("%w: asked for %d values, counter %q returned %+v", ErrConfig, n, s.series.Name, b)
	}
	return b, nil
}

// Counted issues a counter's values as IDs: 1, 2, 3 and so on, with a gap only
// where a call failed. Each call goes to the store; Segments is far faster.
type Counted struct{ source source }

// NewCounted returns a generator on the named counter. The context bounds
// start-up only.
func NewCounted(ctx context.Context, counter Counter, name string) (*Counted, error) {
	s, err := openSource(ctx, counter, plainSeries(name))
	if err != nil {
		return nil, err
	}
	return &Counted{s}, nil
}

// Next takes one value.
func (c *Counted) Next() (ID, error) { return one(c) }

// Fill takes the values in one call where the store can.
func (c *Counted) Fill(ids []ID) error {
	for len(ids) > 0 {
		b, err := c.source.take(context.Background(), int64(len(ids)))
		if err != nil {
			return unavailable(err)
		}
		progression(ids[:b.Len], b.First, b.Step)
		ids = ids[b.Len:]
	}
	return nil
}
