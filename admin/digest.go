package admin

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// buckets is the number of parts, by a hash of the primary key, in which two tables can be told to differ.
const buckets = 1 << 20

// digest sums the hashes of rows, each with its new shard. It depends on no order and on no server.
type digest struct {
	rows  int64
	sum   uint64
	parts []uint64
}

func (d *digest) String() string { return fmt.Sprintf("%016x", d.sum) }

// hasher has the buffer that hashing needs.
type hasher struct {
	primary int
	buffer  []byte
}

func (h *hasher) bucket(r row) uint64 {
	h.buffer = r[:h.primary].appendTo(h.buffer[:0])
	return xxhash.Sum64(h.buffer) % buckets
}

// digest reads tables, which are the source's or else the new shards.
func (m *move) digest(ctx context.Context, s sessions, phase string, tables []router.Location, total int64, isSource bool) (*digest, error) {
	d, h := &digest{parts: make([]uint64, buckets)}, hasher{primary: m.columns.primary}
	return d, m.pace.meter(phase, 0, total).scan(ctx, s, m.columns, tables, func(at router.Location, page []row) (err error) {
		for _, r := range page {
			shard, bucket := at.Shard, h.bucket(r)
			if isSource {
				if shard, err = m.shard(at, r); err != nil {
					return err
				}
			}
			h.buffer = strconv.AppendInt(append(r[h.primary:].appendTo(h.buffer), '@'), int64(shard), 10)
			sum := xxhash.Sum64(h.buffer)
			d.rows, d.sum, d.parts[bucket] = d.rows+1, d.sum+sum, d.parts[bucket]+sum
		}
		return nil
	})
}

// repair copies anew the rows of each bucket in which the digests differ, and reports whether any did.
// It deletes first, so that no outdated copy stands in the way of a unique index.
func (m *move) repair(ctx context.Context, s sessions, prefix string, sources []router.Location, want, have *digest, lenient bool) (bool, error) {
	if slices.Equal(want.parts, have.parts) {
		return false, nil
	}
	h := hasher{primary: m.columns.primary}
	differing := func(page []row) []row {
		return slices.DeleteFunc(slices.Clone(page), func(r row) bool {
			bucket := h.bucket(r)
			return want.parts[bucket] == have.parts[bucket]
		})
	}
	keys := &columns{m.dialect, m.columns.list[:h.primary], h.primary}
	err := m.pace.meter(prefix+"remove outdated copies", 0, have.rows).scan(ctx, s, keys, topology.Staged(m.targets), func(at router.Location, page []row) error {
		return failedAt(at, s[at.Database].inTransaction(ctx, func(tx *sql.Tx) error { return keys.delete(ctx, tx, at.Table, differing(page)) }))
	})
	if err != nil {
		return true, err
	}
	return true, m.pace.meter(prefix+"copy changes", 0, want.rows).scan(ctx, s, m.columns, sources, func(at router.Location, page []row) error {
		return m.store(ctx, s, at, differing(page), lenient)
	})
}
