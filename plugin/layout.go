package idplugin

import (
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/router"
)

// This file has what some layouts ask of new rows.

// tails returns the bits that each fresh row's ID must end in, or nil.
func (in *insertion) tails() ([]uint64, error) {
	if in.key.traits.TailBits == 0 {
		return nil, nil
	}
	table, stmt := in.plugin.shardedTable(in.key.table), in.db.Statement
	var tails []uint64
	for i := range in.rows {
		if !in.rows[i].fresh {
			continue
		}
		key, err := router.KeyOf(in.rows[i].get(stmt.Context, stmt.Schema, table.KeyName()))
		if err != nil {
			return nil, table.BadKey(i, err)
		}
		tails = append(tails, table.Tail(key))
	}
	return tails, nil
}

// stamp sets a row's automatic times to the instant of the ID that decides its
// period, so that the two never fall on different days.
func (in *insertion) stamp(i int, id idgen.ID) {
	stmt, r := in.db.Statement, in.rows[i]
	if !in.key.periodic || in.key.traits.Layout == nil || r.fields != nil || !r.value.CanAddr() {
		return
	}
	instant := in.key.traits.Layout.Decode(id).Time.In(in.db.NowFunc().Location())
	for _, f := range stmt.Schema.Fields {
		if f.AutoCreateTime == 0 && f.AutoUpdateTime == 0 {
			continue
		}
		if _, zero := f.ValueOf(stmt.Context, r.value); zero {
			_ = in.db.AddError(f.Set(stmt.Context, r.value, instant))
		}
	}
}
