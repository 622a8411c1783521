package zkstore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/snowshard/snowshard/idgen"
)

const sequencePrefix = "@seq-"

// Sequential returns counters whose values are the numbers of sequential child
// nodes, which are deleted at once. A call takes at most 1000 values, and
// idgen.ErrOverflow comes near 2^31.
func (s *Store) Sequential() idgen.Counter { return &counter{s, "sequential", addChildren} }

func addChildren(ctx context.Context, c *counter, r record, n int64) (taken, got int64, err error) {
	// The stat counts creations and deletions; the sequence, only creations.
	created := int64(uint32(r.stat.Cversion+r.stat.NumChildren) / 2)
	// The nodes are ephemeral, so that a crash leaves none behind.
	create := &zk.CreateRequest{Path: r.path + "/" + sequencePrefix, Acl: c.store.acl, Flags: zk.FlagEphemeralSequential}
	results, err := c.repeat(r, create, created, n)
	if err != nil {
		return 0, 0, err
	}
	if err := c.store.sweep(ctx, r.path, results[len(results)-1].String); err != nil {
		return 0, 0, err
	}
	if taken, err = strconv.ParseInt(strings.TrimPrefix(results[0].String, create.Path), 10, 64); err != nil {
		return 0, 0, err
	}
	got = int64(len(results))
	return taken, got, fits32(r, taken, got)
}

// sweep deletes the sequential nodes up to last, whoever made them: a caller
// whose reply was lost does not know the names of its own.
func (s *Store) sweep(ctx context.Context, parent, last string) error {
	for ctx.Err() == nil {
		paths, err := s.children(parent, sequencePrefix)
		paths = slices.DeleteFunc(paths, func(p string) bool { return p > last })
		if err != nil || len(paths) == 0 {
			return err
		}
		ops := make([]any, min(len(paths), maxBatch))
		for i := range ops {
			ops[i] = &zk.DeleteRequest{Path: paths[i], Version: -1}
		}
		// ErrNoNode means that another sweep was quicker.
		if _, err = s.conn.Multi(ops...); !errors.Is(err, zk.ErrNoNode) && (err != nil || len(ops) == len(paths)) {
			return err
		}
	}
	return ctx.Err()
}
