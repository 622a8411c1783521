package idgen

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Option configures a Snowflake.
type Option func(*config)

type config struct {
	layout             Layout
	now                func() time.Time
	lag                bool
	health             func(Health)
	datacenter, worker *int // nil for any
	random             func(below int64) int64
}

// WithLayout replaces DefaultLayout.
func WithLayout(l Layout) Option { return func(c *config) { c.layout = l } }

// WithClock replaces the system clock. It is called from several goroutines.
func WithClock(now func() time.Time) Option { return func(c *config) { c.now = now } }

// WithDatacenter leases only slots with this datacenter number.
func WithDatacenter(n int) Option { return func(c *config) { c.datacenter = &n } }

// WithWorker leases only slots with this worker number. The slot is still
// leased, so two processes given the same numbers cannot repeat an ID: the
// second gets ErrNoFreeWorker.
func WithWorker(n int) Option { return func(c *config) { c.worker = &n } }

// WithLag suits a store that the application's own transaction can block, such
// as SQLite or a pool of one connection. While the reservation cannot be
// renewed, timestamps stop following the clock, and IDs come from the last two
// seconds of the reservation: about 8 million with the default layout.
// Timestamps catch up when a renewal succeeds.
func WithLag() Option { return func(c *config) { c.lag = true } }

// Health is the state of a lease after an attempt to renew it.
type Health struct {
	// Slot is the datacenter and worker number together.
	Slot int
	// Remaining is how long IDs can be issued without a further renewal.
	Remaining time.Duration
	// ClockStep is how far the clock has jumped since the attempt before, if by 250 ms or more.
	ClockStep time.Duration
	// Err says why the attempt failed.
	Err error
}

// WithHealth calls report after each attempt to renew the lease. The next waits for it.
func WithHealth(report func(Health)) Option { return func(c *config) { c.health = report } }

func newConfig(opts []Option) (config, error) {
	c := config{layout: DefaultLayout(), random: rand.Int64N}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if err := c.layout.Validate(); err != nil {
		return c, err
	}
	if err := checkPin("datacenter", c.datacenter, c.layout.DatacenterBits); err != nil {
		return c, err
	}
	return c, checkPin("worker", c.worker, c.layout.WorkerBits)
}

func checkPin(name string, pin *int, bits int) error {
	if pin != nil && (*pin < 0 || int64(*pin) > mask(bits)) {
		return fmt.Errorf("%w: %s is %d, want 0 to %d", ErrConfig, name, *pin, mask(bits))
	}
	return nil
}

// permits reports whether a slot has the pinned numbers.
func (c *config) permits(slot int) bool {
	p := c.layout.Decode(ID(slot) << c.layout.SequenceBits)
	return (c.datacenter == nil || *c.datacenter == p.Datacenter) && (c.worker == nil || *c.worker == p.Worker)
}
