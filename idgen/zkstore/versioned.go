package zkstore

import (
	"context"

	"github.com/go-zookeeper/zk"

	"github.com/snowshard/snowshard/idgen"
)

// Versioned returns counters whose value is the node's data version. A call
// takes at most 1000 values, and idgen.ErrOverflow comes near 2^31.
func (s *Store) Versioned() idgen.Counter { return &counter{s, "version", addVersions} }

func addVersions(_ context.Context, c *counter, r record, n int64) (taken, got int64, err error) {
	touch := &zk.SetDataRequest{Path: r.path, Data: []byte(r.data), Version: -1}
	results, err := c.repeat(r, touch, int64(r.stat.Version), n)
	if err != nil {
		return 0, 0, err
	}
	taken, got = int64(results[0].Stat.Version)-1, int64(len(results))
	return taken, got, fits32(r, taken, got)
}
