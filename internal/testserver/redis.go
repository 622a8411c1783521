package testserver

import (
	"context"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Redis runs without persistence: a restart finds it empty, or as of its last SAVE.
const Redis Kind = "redis"

// RedisClient returns a client on default settings that closes when the test ends.
func (s *Server) RedisClient(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr()})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

var redisProgram = program{
	find: func() string { return first(installed("redis-server")) },
	serve: func(s *Server) []string {
		return []string{s.exe, "--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--dir", s.dir, "--save", ""}
	},
	ready: func(s *Server) error {
		if err := s.listening(); err != nil {
			return err
		}
		client := redis.NewClient(&redis.Options{Addr: s.Addr(), MaxRetries: -1})
		defer client.Close()
		return client.Ping(context.Background()).Err()
	},
}
