package admin

import (
	"context"
	"strconv"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// Route returns where the rows with each of these shard keys live. A key is
// written as text, and a time as in RFC 3339.
func (c *Cluster) Route(ctx context.Context, table string, keys ...string) ([]router.Location, error) {
	v, err := c.look(ctx)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	t, err := v.sharded(ctx, table)
	if err != nil {
		return nil, err
	}
	locations := make([]router.Location, len(keys))
	for i, text := range keys {
		key, err := parseKey(t.Shape.Key, text)
		if err == nil {
			locations[i], err = t.Rule.Locate(key)
		}
		if err != nil {
			return nil, fault.New(fault.ErrShardKey, table, "", "%s is %s: %w", t.Shape.Key.Name, t.Shape.Key.Type, err)
		}
		for _, at := range t.Shards() { // a period stays where it was made
			if at.Shard == locations[i].Shard {
				locations[i] = at
			}
		}
	}
	return locations, nil
}

func parseKey(column *catalog.Column, text string) (any, error) {
	switch column.Kind {
	case catalog.Time:
		return time.Parse(time.RFC3339, text)
	case catalog.Integer:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, nil
		}
		return strconv.ParseUint(text, 10, 64)
	}
	return text, nil
}

// Explanation is how a statement would run. It prints as text.
type Explanation = plan.Explanation

// Explain returns the plan of a statement without running it, or its refusal.
// The rows of an INSERT that has no IDs get 1, 2 and so on.
func (c *Cluster) Explain(ctx context.Context, statement string, args ...any) (Explanation, error) {
	v, err := c.look(ctx)
	if err != nil {
		return Explanation{}, err
	}
	defer v.Close()
	return v.Explain(ctx, engine.Options{}, statement, args)
}
