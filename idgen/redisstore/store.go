package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

// Store is an idgen.LeaseStore and an idgen.Counter.
type Store struct {
	client  redis.Scripter
	prefix  string
	durable bool
}

// Option configures a Store.
type Option func(*Store)

// Durable lets counters go on after a restart. It is safe only for a server
// that runs with appendonly yes and appendfsync always, and is never replaced
// by a replica or restored from a backup. Missing records are still a loss.
func Durable() Option { return func(s *Store) { s.durable = true } }

// New returns a store whose keys begin with "{prefix}:", which puts them in one
// slot of a cluster. The client stays the caller's to close, and its account
// must be allowed scripts and INFO. New sends nothing.
func New(client redis.Scripter, prefix string, opts ...Option) *Store {
	s := &Store{client: client, prefix: prefix}
	for _, opt := range opts {
		if opt != nil {
			opt(s)
		}
	}
	return s
}

//go:embed server.lua
var serverLua string

func newScript(body string) *redis.Script { return redis.NewScript(serverLua + body) }

// run returns a script's reply. Scripts reply in strings, because Lua rounds
// integers above 2^53. go-redis may send a script twice, so each is safe to repeat.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) ([]string, error) {
	if s.client == nil || s.prefix == "" || strings.ContainsAny(s.prefix, "{}") {
		return nil, fmt.Errorf("%w: redisstore needs a client, and a prefix that is not empty and has no braces", idgen.ErrConfig)
	}
	full := make([]string, len(keys))
	for i, key := range keys {
		full[i] = "{" + s.prefix + "}:" + key
	}
	return deadline.Do(ctx, func(ctx context.Context) ([]string, error) {
		reply, err := script.Run(ctx, s.client, full, args...).StringSlice()
		if errors.Is(err, redis.ErrClosed) {
			err = fmt.Errorf("%w: %w", idgen.ErrClosed, err)
		}
		return reply, err
	})
}
