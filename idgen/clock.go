package idgen

import (
	"sync/atomic"
	"time"
)

// clock tells the time in milliseconds since a layout's epoch.
//
// time.Now reads two clocks, and one read is most of the cost of an ID. So the
// system's time is taken from the monotonic clock alone, and set against the
// wall clock ten times a second to follow steps and suspensions.
type clock struct {
	epoch    int64
	injected func() time.Time

	start   time.Time
	offset  atomic.Int64 // Unix nanoseconds minus the time since start
	staleAt atomic.Int64 // the time since start at which offset is read again
}

func (c *clock) now() int64 {
	if c.injected != nil {
		return c.injected().UnixMilli() - c.epoch
	}
	elapsed := int64(time.Since(c.start))
	if elapsed >= c.staleAt.Load() {
		wall := time.Now()
		elapsed = int64(wall.Sub(c.start))
		c.offset.Store(wall.UnixNano() - elapsed)
		c.staleAt.Store(elapsed + int64(100*time.Millisecond))
	}
	return (elapsed+c.offset.Load())/int64(time.Millisecond) - c.epoch
}

// drift returns a number of milliseconds that changes only when the clock jumps.
func (c *clock) drift() int64 { return c.now() - time.Since(c.start).Milliseconds() }
