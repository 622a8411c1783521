package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// Verdict is what Verify found in one table.
type Verdict struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// Misplaced counts the rows that a look-up by key or by ID would miss.
	Misplaced int64 `json:"misplaced"`
	// Duplicates counts the IDs that more than one shard holds.
	Duplicates int64 `json:"duplicates"`
	// Unchecked says why placement was not checked, if it was not.
	Unchecked string `json:"unchecked,omitempty"`
	// Examples tells of the first 20 of each.
	Examples []string `json:"examples"`
}

const maxExamples = 20

// idsPerPass bounds the IDs, of 8 bytes each, that are in memory together.
var idsPerPass int64 = 8 << 20

// Verify reads every row of these tables, or of all, and looks for misplaced rows and duplicate IDs.
func (c *Cluster) Verify(ctx context.Context, pace Pace, tables ...string) ([]Verdict, error) {
	v, err := c.look(ctx)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	if len(tables) == 0 {
		tables = v.names()
	}
	verdicts := []Verdict{}
	for _, name := range tables {
		t, err := v.sharded(ctx, name)
		if err != nil {
			return nil, err
		}
		verdict, err := c.verify(ctx, t, pace)
		if err != nil {
			return nil, err
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, nil
}

func (c *Cluster) verify(ctx context.Context, t *plan.Table, pace Pace) (Verdict, error) {
	v := Verdict{Table: t.Name(), Examples: []string{}}
	cols, err := newColumns(c.dialect, t.Name(), t.Shape.Table, t.Shape.Key, t.Shape.ID)
	if err != nil {
		return v, err
	}
	place := c.placer(t, cols)
	total, err := c.count(ctx, t.Shards()...)
	if err != nil {
		return v, err
	}
	s, err := c.sessions(ctx)
	if err != nil {
		return v, err
	}
	defer s.close()
	scan := func(phase string, visit func(router.Location, row)) error {
		return pace.meter(phase+" "+t.Name(), 0, total).scan(ctx, s, cols, t.Shards(), func(at router.Location, page []row) error {
			for _, r := range page {
				visit(at, r)
			}
			return nil
		})
	}

	err = scan("check", func(at router.Location, r row) {
		v.Rows++
		switch shard, err := place.shard(r); {
		case errors.Is(err, topology.ErrOwnStrategy):
			v.Unchecked = topology.ErrOwnStrategy.Error()
		case errors.Is(err, errNoZone):
			v.Unchecked = err.Error()
		case err != nil || shard != at.Shard:
			if v.Misplaced++; err == nil {
				err = errors.New("it belongs in " + t.Rule.At(shard).Table)
			}
			if v.Misplaced <= maxExamples {
				v.Examples = append(v.Examples, fmt.Sprintf("row %v in %s: %v", r[:cols.primary], at.Table, err))
			}
		}
	})
	// An ID that decides its shard can be in two only if one of them is wrong.
	if err != nil || cols.primary > 1 || t.Shape.Key == t.Shape.ID && v.Misplaced == 0 && v.Unchecked == "" {
		return v, err
	}
	return v, v.findDuplicates(total, scan)
}

// findDuplicates sorts the hashes of the IDs, a share at a time, and then reads the IDs of those that repeat.
func (v *Verdict) findDuplicates(total int64, scan func(string, func(router.Location, row)) error) error {
	var buffer []byte
	hash := func(r row) uint64 {
		buffer = r[:1].appendTo(buffer[:0])
		return xxhash.Sum64(buffer)
	}
	passes := uint64(total/idsPerPass + 1)
	hashes := make([]uint64, 0, uint64(total)/passes*21/20)
	// holders lists the tables of each ID that may be given as an example.
	suspects, holders := map[uint64]bool{}, map[string][]string{}
	for pass := range passes {
		hashes = hashes[:0]
		if err := scan("compare IDs of", func(_ router.Location, r row) {
			if h := hash(r); h%passes == pass {
				hashes = append(hashes, h)
			}
		}); err != nil {
			return err
		}
		slices.Sort(hashes)
		for i := 1; i < len(hashes); i++ {
			if hashes[i] == hashes[i-1] && (i == 1 || hashes[i] != hashes[i-2]) {
				if v.Duplicates++; len(suspects) < maxExamples {
					suspects[hashes[i]] = true
				}
			}
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	var ids []string
	err := scan("name duplicates of", func(at router.Location, r row) {
		if suspects[hash(r)] {
			id := fmt.Sprint(r[0])
			if holders[id] = append(holders[id], at.Table); len(holders[id]) == 2 {
				ids = append(ids, id)
			}
		}
	})
	for _, id := range ids {
		v.Examples = append(v.Examples, fmt.Sprintf("ID %s is in %v", id, holders[id]))
	}
	v.Duplicates -= int64(len(suspects) - len(ids)) // two IDs with one hash
	return err
}
