package redisstore

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"strings"

	"github.com/snowshard/snowshard/idgen"
)

var (
	//go:embed take.lua
	takeLua    string
	takeScript = newScript(takeLua)
	//go:embed init.lua
	initLua    string
	initScript = newScript(initLua)
)

const counterList = "counters"

func counterKey(name string) string { return "counter:" + name }

// Take implements idgen.Counter with INCRBY.
func (s *Store) Take(ctx context.Context, series idgen.Series, n int64) (idgen.Block, error) {
	if err := series.Check(n); err != nil {
		return idgen.Block{}, err
	}
	reply, err := s.run(ctx, takeScript, []string{counterList, counterKey(series.Name)}, series.Name, series.Stripe(), n, s.durable)
	switch {
	case err != nil && strings.Contains(err.Error(), "would overflow"):
		return series.Block(math.MaxInt64, n)
	case err != nil:
		return idgen.Block{}, err
	case len(reply) == 0:
		return idgen.Block{}, fmt.Errorf("%w: Redis is new, or has restarted, failed over or dropped keys; see InitCounters in redisstore", idgen.ErrCounterLost)
	}
	if err := series.Match(reply[0]); err != nil {
		return idgen.Block{}, err
	}
	taken, err := parse(reply[1])
	if err != nil {
		return idgen.Block{}, err
	}
	return series.Block(taken-n, n)
}

// InitCounters vouches for this server's counters, after raising each one named
// in taken to at least that count. It never lowers a counter.
//
// Call it once for a new server, and after each loss with counts that are
// safely above all that was handed out, unused segments included. Under
// idgen.Interleave a count is the value divided by the number of servers,
// rounded up. Never call it as part of start-up: that would hide a loss.
func (s *Store) InitCounters(ctx context.Context, taken map[string]int64) error {
	keys, args := []string{counterList}, []any{}
	for name, count := range taken {
		if err := (idgen.Series{Name: name, Step: 1, Offset: 1}).Check(count); err != nil {
			return err
		}
		keys, args = append(keys, counterKey(name)), append(args, name, count)
	}
	_, err := s.run(ctx, initScript, keys, args...)
	return err
}
