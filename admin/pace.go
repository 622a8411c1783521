package admin

import (
	"context"
	"time"

	"github.com/snowshard/snowshard/router"
)

// Pace limits long work, and follows it. Its zero value runs at full speed.
type Pace struct {
	// Batch is the most rows that are read at a time. The default is 10,000.
	Batch int
	// Rate is the most rows that are read in a second. It does not apply while programs are paused.
	Rate int
	// Progress is called at the start of each phase and after each batch.
	Progress func(phase string, done, total int64)
}

// meter paces one phase.
type meter struct {
	Pace
	phase              string
	first, done, total int64
	start              time.Time
}

func (p Pace) meter(phase string, done, total int64) *meter {
	if p.Batch <= 0 {
		p.Batch = defaultBatch
	}
	if p.Rate > 0 {
		p.Batch = min(p.Batch, p.Rate)
	}
	m := &meter{p, phase, done, done, total, time.Now()}
	m.tell()
	return m
}

func (m *meter) tell() {
	if m.Progress != nil {
		m.Progress(m.phase, m.done, max(m.total, m.done))
	}
}

// add counts rows, and waits until the rate allows more.
func (m *meter) add(ctx context.Context, rows int) error {
	m.done += int64(rows)
	if m.tell(); m.Rate <= 0 {
		return nil
	}
	due := m.start.Add(time.Duration(float64(m.done-m.first) / float64(m.Rate) * float64(time.Second)))
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(due)):
		return nil
	}
}

// scan visits every row of the tables, a page at a time.
func (m *meter) scan(ctx context.Context, s sessions, c *columns, locations []router.Location, visit func(router.Location, []row) error) error {
	for _, at := range locations {
		err := c.pages(ctx, s, at, nil, m.Batch, func(page []row) error {
			if err := visit(at, page); err != nil {
				return err
			}
			return m.add(ctx, len(page))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
