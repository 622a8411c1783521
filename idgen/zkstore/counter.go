package zkstore

import (
	"context"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/snowshard/snowshard/idgen"
)

// counter is what the three kinds share: a node whose data records its kind and
// stripe, since another kind would count from the start.
type counter struct {
	store *Store
	kind  string
	// add spends up to n values. It returns how many were spent before, and how
	// many it spent.
	add func(ctx context.Context, c *counter, r record, n int64) (taken, got int64, err error)
}

// record is a counter's node as it was read.
type record struct {
	node
	series idgen.Series
	count  int64 // stays zero unless the counter is atomic
}

func (c *counter) format(series idgen.Series, count int64) string {
	return fmt.Sprintf("%s %s %d", c.kind, series.Stripe(), count)
}

func (c *counter) Take(ctx context.Context, series idgen.Series, n int64) (idgen.Block, error) {
	if err := series.Check(n); err != nil {
		return idgen.Block{}, err
	}
	return call(ctx, c.store, func(ctx context.Context) (idgen.Block, error) {
		r, err := c.read(ctx, series)
		if err != nil || n == 0 {
			return idgen.Block{}, err
		}
		taken, got, err := c.add(ctx, c, r, n)
		if err != nil {
			return idgen.Block{}, err
		}
		return series.Block(taken, got)
	})
}

func (c *counter) read(ctx context.Context, series idgen.Series) (record, error) {
	n, err := c.store.readOrRecord(ctx, path.Join(c.store.root, series.Name), c.format(series, 0))
	if err != nil {
		return record{}, err
	}
	if fields := strings.Fields(n.data); len(fields) == 3 && fields[0] == c.kind {
		if count, err := strconv.ParseInt(fields[2], 10, 64); err == nil {
			return record{n, series, count}, series.Match(fields[1])
		}
	}
	return record{}, fmt.Errorf("%w: %s is not a counter of the kind %q", idgen.ErrMismatch, n.path, c.kind)
}

// maxBatch bounds the operations in one request, to stay under ZooKeeper's 1 MB.
const maxBatch = 1000

// repeat applies an operation up to n times in one transaction, unless that
// would overflow a 32-bit number that stands at used. Refusing beforehand keeps
// the number from ever coming round again.
func (c *counter) repeat(r record, op any, used, n int64) ([]zk.MultiResponse, error) {
	n = min(n, maxBatch)
	if err := fits32(r, used, n); err != nil {
		return nil, err
	}
	ops := make([]any, n)
	for i := range ops {
		ops[i] = op
	}
	return c.store.conn.Multi(ops...)
}

func fits32(r record, used, n int64) error {
	if used < 0 || used+n >= math.MaxInt32 {
		return fmt.Errorf("%w: %s has reached the end of ZooKeeper's 32-bit numbers", idgen.ErrOverflow, r.path)
	}
	return nil
}
