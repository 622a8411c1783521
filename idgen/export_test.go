package idgen

import (
	"context"
	"time"
)

// The simulation runs a generator's steps itself, in an order of its choosing.

// NewUnattended is NewSnowflake without the background renewal.
func NewUnattended(store LeaseStore, random func(int64) int64, opts ...Option) (*Snowflake, error) {
	return leased(context.Background(), store, append(opts, func(c *config) { c.random = random }))
}

// Maintain is one round of the background renewal.
func (g *Snowflake) Maintain() error { return g.keeper.maintain(context.Background()) }

// TryFill is Fill without the waiting. It returns nothing where Fill would wait.
func (g *Snowflake) TryFill(n int64) (ids []ID) {
	if l, word, err := g.claim(n); err == nil {
		for i := range n {
			ids = append(ids, ID(g.compose(l, word+i)))
		}
	}
	return ids
}

// NewObjectIDs returns an ObjectID generator whose counter last gave the value counter.
func NewObjectIDs(now func() time.Time, counter int64) StringGenerator {
	g := newObjectIDs(now)
	g.word.Store(counter)
	return g
}
