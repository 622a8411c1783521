package engine

import (
	"context"
	"database/sql"
	"slices"
	"sync/atomic"
)

// typing is the types that one table gives a statement's columns, where a UNION
// gives others. It is kept with the statement's plan.
type typing struct {
	types []*sql.ColumnType
	// united is what the UNION gave when they were read.
	united atomic.Pointer[[]*sql.ColumnType]
}

// typing returns j's, or nil. It must be called before j's rows are opened.
func (s *Session) typing(ctx context.Context, j *job) *typing {
	if known, _ := j.plan.Memo.Load().(*typing); known != nil {
		return known
	}
	t := &typing{}
	if step, ok := j.plan.Probe(j.args); ok {
		r, err := s.runner(ctx, way{replica: j.replica}, &step)
		if err != nil {
			return nil
		}
		rows, err := r.QueryContext(ctx, step.SQL, step.Args...)
		if err != nil { // the statement itself will say what is wrong
			return nil
		}
		defer rows.Close()
		t.types, _ = rows.ColumnTypes()
	}
	j.plan.Memo.Store(t)
	return t
}

// apply gives a header those types. If the UNION's have changed, then so have
// the tables or the arguments' types, and they are read again next time.
func (t *typing) apply(h *header, memo *atomic.Value) {
	if t == nil || t.types == nil {
		return
	}
	united := h.types
	t.united.CompareAndSwap(nil, &united)
	if len(t.types) == len(united) && slices.EqualFunc(*t.united.Load(), united, func(a, b *sql.ColumnType) bool {
		return a.Name() == b.Name() && a.DatabaseTypeName() == b.DatabaseTypeName()
	}) {
		h.types = t.types
	} else {
		memo.Store((*typing)(nil))
	}
}
