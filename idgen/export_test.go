package idgen

import (
	"context"
	"errors"
	"time"
)

// The simulation runs a generator's steps itself, in an order of its choosing.

// NewUnattended is NewSnowflake without the background renewal. Next and Fill
// fail at the end of the reservation instead of waiting for one.
func NewUnattended(store LeaseStore, random func(int64) int64, opts ...Option) (*Snowflake, error) {
	g, err := leased(context.Background(), store, append(opts, func(c *config) { c.random = random }))
	if err == nil {
		g.keeper.refresher.err = errors.New("unattended")
	}
	return g, err
}

// Maintain is one round of the background renewal.
func (g *Snowflake) Maintain() error { return g.keeper.maintain(context.Background()) }

// NewObjectIDs returns an ObjectID generator whose counter last gave the value counter.
func NewObjectIDs(now func() time.Time, counter int64) StringGenerator {
	g := newObjectIDs(now)
	g.word.Store(counter)
	return g
}
