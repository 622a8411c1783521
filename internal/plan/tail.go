package plan

import (
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

// Under KeyInID, the low bits of a row's ID equal those of its key's hash. All
// of them must, not only those that the shard count reads, or a later split
// would part the two.

// Tail returns the low bits that the ID of a row with this key must have.
func (t *Table) Tail(key router.Key) uint64 { return key.Hash() & (1<<t.traits.TailBits - 1) }

func (t *Table) tailOfID(id router.Key) (uint64, bool) {
	n, ok := id.Int64()
	return uint64(n) & (1<<t.traits.TailBits - 1), ok
}

// tailOf returns the tail that a value of the key, or of the ID, stands for.
func (p *Plan) tailOf(v *sqlscan.Value, isID bool, args []any) (uint64, bool) {
	if isID {
		id, _ := p.stored(v, args, p.Table.Shape.ID)
		return p.Table.tailOfID(id)
	}
	key, err := p.stored(v, args, p.Table.Shape.Key)
	return p.Table.Tail(key), err == nil
}

// Tails returns the tails that new IDs for these rows of an INSERT must have,
// or nil when any will do.
func (p *Plan) Tails(rows []int, args []any) ([]uint64, error) {
	if p.Table.traits.TailBits == 0 {
		return nil, nil
	}
	if p.keyAt < 0 {
		return nil, p.Table.BadKey(0, errLeftOut)
	}
	tails := make([]uint64, len(rows))
	for n, i := range rows {
		key, err := p.stored(&p.st.Rows[i].Values[p.keyAt], args, p.Table.Shape.Key)
		if err != nil {
			return nil, p.Table.BadKey(i, err)
		}
		tails[n] = p.Table.Tail(key)
	}
	return tails, nil
}

// checkTail refuses row i of an INSERT if its ID does not fit its key.
func (p *Plan) checkTail(i int, args []any) error {
	if values := p.st.Rows[i].Values; p.idAt >= 0 {
		want, _ := p.tailOf(&values[p.keyAt], false, args)
		if got, ok := p.tailOf(&values[p.idAt], true, args); ok && got == want {
			return nil
		}
	}
	return fault.New(fault.ErrShardKey, p.Table.name, "leave the ID zero, so that one is made",
		"the ID of row %d does not end in the hash of its %s, as KeyInID needs", i, p.key)
}

// checkNewTail refuses a SET of the key or the ID unless the WHERE clause
// shows that every row it matches has the new value's tail.
func (p *Plan) checkNewTail(args []any) error {
	for i, v := range [...]*sqlscan.Value{p.newKey, p.newID} {
		if v == nil {
			continue
		}
		if f := p.filter.only(); f != nil && p.matchedShard(f, 0, args) >= 0 {
			old, _ := p.tailOf(f.value(), f.onID, args)
			if next, ok := p.tailOf(v, i == 1, args); ok && next == old {
				continue
			}
		}
		return p.keyChange("the ID would no longer end in the hash of %s, as KeyInID needs", p.key)
	}
	return nil
}
