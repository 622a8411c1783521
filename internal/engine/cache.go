package engine

import (
	"context"
	"database/sql"
	"hash/maphash"
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

// A server counts a prepared statement once for each connection that has run it,
// and MySQL allows 16,382 among all its clients.
const (
	// maxCached bounds a pool's statements, and maxHandles those times its connections.
	maxCached  = 512
	maxHandles = 4096
	// A text counts once more for each cachedBytes, and is not cached above maxCachedText.
	cachedBytes   = 1024
	maxCachedText = 16 << 10

	// Each round, statements go that have been idle for idleRounds, or for
	// crowdedRounds if others have found no room.
	idleRounds    = 60
	crowdedRounds = 2
	// After a server has run short, none is cached for this many rounds.
	retreatRounds = 30
)

// round is how often the caches are tended.
var round = time.Second

// statementCache holds one pool's prepared statements by physical text and types.
type statementCache struct {
	pool *sql.DB
	// wanted takes the texts that are to be prepared in the background.
	wanted chan<- wish
	// seen holds the hashes of texts that have come once.
	seen [2048]atomic.Uint32

	mu      sync.RWMutex
	entries map[cacheKey]*prepared
	weight  int
	// crowded is set when a text has found no room. resting counts rounds.
	crowded atomic.Bool
	resting atomic.Int32
}

type wish struct {
	cache *statementCache
	key   cacheKey
}

var textSeed = maphash.MakeSeed()

func weightOf(text string) int { return 1 + len(text)/cachedBytes }

// runner returns what runs text on q. With now set, as under PrepareStmt, it is
// prepared at once; otherwise in the background, once it has come twice. Nothing
// is prepared on the pool for a transaction, which could wait for its own connection.
func (c *statementCache) runner(ctx context.Context, q Querier, text string, args []any, now, mock bool) (runner, error) {
	tx, inTx := q.(*sql.Tx)
	if _, isPool := q.(*sql.DB); !isPool && !inTx || len(text) > maxCachedText && !mock {
		return q, nil
	}
	key := cacheKey{text: text}
	if !mock {
		key.types = typesOf(args)
	}
	c.mu.RLock()
	p := c.entries[key]
	c.mu.RUnlock()

	if p == nil || p.inTx && !inTx {
		if !now || inTx && !mock { // a mock expects the Prepare that GORM would send
			c.note(key)
			return q, nil
		}
		var err error
		if p, err = c.prepare(ctx, q, key); p == nil {
			return q, err
		}
	}
	if p.idle.Load() != 0 {
		p.idle.Store(0)
	}
	if inTx {
		return p.in(ctx, tx), nil
	}
	return p, nil
}

func (c *statementCache) note(key cacheKey) {
	hash := maphash.String(textSeed, key.text) ^ key.types
	if slot := &c.seen[hash%uint64(len(c.seen))]; slot.Swap(uint32(hash>>32)) != uint32(hash>>32) || c.crowded.Load() || c.resting.Load() > 0 {
		return
	}
	select {
	case c.wanted <- wish{c, key}:
	default:
	}
}

func (c *statementCache) capacity() int {
	return min(maxCached, maxHandles/max(c.pool.Stats().OpenConnections, 1))
}

// prepare returns nil if there is no room.
func (c *statementCache) prepare(ctx context.Context, q Querier, key cacheKey) (*prepared, error) {
	_, inTx := q.(*sql.Tx)
	c.mu.RLock()
	old, weight := c.entries[key], c.weight
	c.mu.RUnlock()
	if old != nil && !old.inTx {
		return old, nil
	}
	if weight+weightOf(key.text) > c.capacity() || c.resting.Load() > 0 {
		c.crowded.Store(true)
		return nil, nil
	}
	stmt, err := q.PrepareContext(ctx, key.text)
	if err != nil {
		return nil, err
	}
	p := &prepared{cache: c, inTx: inTx, stmt: stmt}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old = c.entries[key]; old != nil {
		go old.close()
	} else {
		c.weight += weightOf(key.text)
	}
	c.entries[key] = p
	return p, nil
}

// remove takes out the statements for which drop is true, given the weight that is left.
func (c *statementCache) remove(drop func(p *prepared, weight int) bool) (removed []*prepared) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, p := range c.entries {
		if drop(p, c.weight) {
			delete(c.entries, key)
			c.weight -= weightOf(key.text)
			removed = append(removed, p)
		}
	}
	return removed
}

func (c *statementCache) removeAll() []*prepared {
	return c.remove(func(*prepared, int) bool { return true })
}

// retreat gives the server all its statements back for a while.
func (c *statementCache) retreat() []*prepared {
	c.resting.Store(retreatRounds)
	return c.removeAll()
}

func closeLater(statements []*prepared) {
	for _, p := range statements {
		go p.close()
	}
}

// tend ends a round, and reports whether any statement was used in it.
func (c *statementCache) tend() (used bool) {
	longest, capacity := int32(idleRounds), c.capacity()
	if c.crowded.Swap(false) {
		longest = crowdedRounds
	}
	if c.resting.Load() > 0 {
		c.resting.Add(-1)
	}
	closeLater(c.remove(func(p *prepared, weight int) bool {
		idle := p.idle.Add(1)
		used = used || idle == 1
		return idle > longest || weight > capacity
	}))
	return used
}

// caches yields every pool's cache, with a pool on which to ask its server.
func (e *Engine) caches() iter.Seq2[*statementCache, *sql.DB] {
	return func(yield func(*statementCache, *sql.DB) bool) {
		for i := range e.config.Databases {
			d := &e.config.Databases[i]
			more := yield(d.statements, d.Side)
			for n := 0; more && n < len(d.Replicas); n++ {
				more = yield(d.Replicas[n].statements, d.Replicas[n].Pool)
			}
			if !more {
				return
			}
		}
	}
}

// Tend prepares the statements that repeat, and drops those that are idle or too
// many, until the context ends.
func (e *Engine) Tend(ctx context.Context) {
	rounds := time.NewTicker(round)
	defer rounds.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case w := <-e.wishes:
			bounded, cancel := context.WithTimeout(ctx, round)
			if _, err := w.cache.prepare(bounded, w.cache.pool, w.key); err != nil {
				w.cache.crowded.Store(true) // no more wishes in this round
			}
			cancel()
		case <-rounds.C:
			for cache, server := range e.caches() {
				if cache.tend() && e.runsShort(ctx, server) {
					closeLater(cache.retreat())
				}
			}
		}
	}
}

// runsShort reports that a server's clients together hold over half the prepared statements that it allows.
func (e *Engine) runsShort(ctx context.Context, server *sql.DB) bool {
	d := e.Dialect()
	if d.PreparedAllowed == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, round)
	defer cancel()
	var held, allowed int
	return server.QueryRowContext(ctx, d.PreparedHeld).Scan(new(string), &held) == nil &&
		server.QueryRowContext(ctx, d.PreparedAllowed).Scan(&allowed) == nil && held > allowed/2
}

// forgetPrepared drops the prepared statements, which PostgreSQL refuses to
// run once their result type has changed.
func (e *Engine) forgetPrepared() {
	for cache := range e.caches() {
		closeLater(cache.removeAll())
	}
}
