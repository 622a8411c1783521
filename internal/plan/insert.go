package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

func (p *Plan) routeInsert(args []any, hints Hints) (Route, error) {
	if err := p.checkInsert(hints); err != nil {
		return Route{}, err
	}
	dest, err := p.destination(args)
	if err != nil {
		return Route{}, err
	}

	rows := p.st.Rows
	var buf [8]int
	var missing []int
	shards, same := buf[:0], true
	for i := range rows {
		shard, err := p.storedShard(&rows[i].Values[p.keyAt], args)
		if err != nil {
			return Route{}, p.Table.BadKey(i, err)
		}
		if dest != anyShard && dest != shard {
			return Route{}, p.Stranded()
		}
		if hints.pins(p.Table) && shard != hints.Shard {
			return Route{}, p.Table.BadKey(i, fmt.Errorf("it belongs in shard %d, and OnShard names %d", shard, hints.Shard))
		}
		if p.Table.traits.TailBits > 0 {
			if err := p.checkTail(i, args); err != nil {
				return Route{}, err
			}
		}
		if !p.Table.has(shard) && !slices.Contains(missing, shard) {
			missing = append(missing, shard)
		}
		shards = append(shards, shard)
		same = same && shard == shards[0]
	}

	if missing != nil {
		return Route{Unknown: true, Creates: true, Periods: missing}, nil
	}
	var r Route
	if same {
		r = p.single(shards[0], args)
	} else {
		if err := p.checkFanOut(min(len(rows), len(p.Table.locations)), []list{{rows: rows}}); err != nil {
			return Route{}, err
		}
		r = p.split(slices.Clone(shards), args) // so that buf stays on the stack
	}
	if !hints.AllFresh {
		r.Claims, err = p.claims(shards, args)
	}
	return r, err
}

func (p *Plan) checkInsert(hints Hints) error {
	shape, onID := p.Table.Shape, hints.ConflictOnID || slices.Contains(p.st.Target, p.id)
	switch {
	case p.mayBreakTail && !onID:
		return p.keyChange("the upsert may give a stored row a key or an ID that does not fit the other")
	case p.keyAt < 0:
		return p.Table.BadKey(0, errLeftOut)
	case p.st.Upsert && hints.SomeFresh && shape.perShardUnique && p.key == p.id && !onID:
		return fault.New(fault.ErrUniqueIndex, p.Table.Name(), "look the row up first, or shard by a column of the index",
			"a new ID picks the upsert's shard, so it would miss a conflicting row in another")
	}
	return nil
}

var errLeftOut = errors.New("the INSERT leaves it out")

// BadKey is the error for a new row whose key has no shard.
func (t *Table) BadKey(row int, cause error) error {
	return fault.New(fault.ErrShardKey, t.name, "", "column %s of row %d: %w", cmp.Or(t.KeyName(), t.IDColumn, "id"), row, cause)
}

// split gives each shard its own rows, in their order.
func (p *Plan) split(shards []int, args []any) Route {
	l := newList(p.st.Rows, shards)
	r := Route{Kind: Scatter, Limit: NoLimit, Steps: make([]Step, 0, min(len(shards), 16))}
	var values []any
	if p.plainRows {
		values = make([]any, 0, len(args))
	}
	for rest := l.order; len(rest) > 0; {
		shard := shards[rest[0]]
		step := Step{Database: p.database(shard), Shard: shard, Rows: l.own(shard)}
		if own := step.Rows; p.plainRows && p.rewrite == nil {
			width, start := len(p.st.Columns), len(values)
			for _, i := range own {
				values = append(values, args[i*width:(i+1)*width]...)
			}
			step.SQL, step.Args = p.Repeat(shard, len(own)), values[start:len(values):len(values)]
		} else {
			step = p.step(shard, []list{l}, args)
			step.Rows = own
		}
		r.Steps, rest = append(r.Steps, step), rest[len(step.Rows):]
	}
	if !p.top.Mock { // in the order of every other statement
		slices.SortStableFunc(r.Steps, func(a, b Step) int { return cmp.Compare(a.Database, b.Database) })
	}
	return r
}

// claims lists the IDs that the caller chose, where no index keeps them unique.
func (p *Plan) claims(shards []int, args []any) ([]Claim, error) {
	shape := p.Table.Shape
	if !shape.spreadID || p.top.Mock {
		return nil, nil
	}
	var claims []Claim
	seen := map[string]int{}
	for i, shard := range shards {
		v := &sqlscan.Value{}
		if p.idAt >= 0 {
			v = &p.st.Rows[i].Values[p.idAt]
		}
		k, err := p.stored(v, args, shape.ID)
		switch {
		case shape.ID.Kind != catalog.Integer && (errors.Is(err, errComputed) || errors.Is(err, router.ErrNullKey)):
			continue // such as a UUID that the server makes
		case err != nil:
			return nil, fault.New(fault.ErrShardKey, p.Table.Name(), "give every row a plain ID",
				"ID %s of row %d cannot be checked against the other shards: %w", p.id, i, err)
		}
		if other, ok := seen[k.String()]; ok && other != shard {
			return nil, p.Table.DuplicateID()
		}
		seen[k.String()] = shard
		id, _ := argument(v, args)
		claims = append(claims, Claim{id, k, shard})
	}
	return claims, nil
}

// DuplicateID is the error for a Claim that does not hold.
func (t *Table) DuplicateID() error {
	return fault.New(fault.ErrDuplicateID, t.Name(), "to change a row's shard key, delete it and create it anew",
		"a row with the same %s has another %s", t.Shape.ID.Name, t.Shape.Key.Name)
}

// WithoutID returns the rows of an INSERT that leave their ID to the database.
func (p *Plan) WithoutID(args []any) []int {
	if p.Verb != sqlscan.Insert || !p.ChangesShards() || !p.Table.Shape.Generates || len(args) != p.arity {
		return nil
	}
	var rows []int
	for i, row := range p.st.Rows {
		if p.idAt >= 0 {
			k, err := compared(&row.Values[p.idAt], args, p.Table.Shape.ID)
			zero := err == nil && p.top.Dialect.ZeroGenerates && !k.IsText() && k.String() == "0"
			if !zero && !errors.Is(err, router.ErrNullKey) {
				continue
			}
		}
		rows = append(rows, i)
	}
	return rows
}

// WithIDs rewrites an INSERT, still on the logical table, so that the rows
// from WithoutID have the given IDs. It reports whether those are all its rows.
func (p *Plan) WithIDs(args []any, rows []int, ids []any) (text string, newArgs []any, all bool) {
	w := p.writer(args)
	w.shard = noShard
	at := 0
	if p.idAt < 0 {
		at = p.st.ColumnsEnd
		w.copy(0, at)
		w.sql.WriteString("," + p.top.Dialect.Quote(p.Table.Shape.ID.Name))
	}
	for n, i := range rows {
		if row := p.st.Rows[i]; p.idAt < 0 {
			w.copy(at, row.End-1)
			w.sql.WriteByte(',')
			at = row.End - 1
		} else {
			w.copy(at, row.Values[p.idAt].Start)
			at = row.Values[p.idAt].End
		}
		w.bind(ids[n])
	}
	w.copy(at, len(p.text))
	return w.sql.String(), w.args, len(rows) == len(p.st.Rows)
}

// InsertedID returns the ID of row i of an INSERT.
func (p *Plan) InsertedID(i int, args []any) (router.Key, bool) {
	if p.idAt < 0 {
		return router.Key{}, false
	}
	k, err := compared(&p.st.Rows[i].Values[p.idAt], args, p.Table.Shape.ID)
	return k, err == nil
}

// StoresAll reports whether the statement is an INSERT that stores each of its
// rows or fails, and ends where its text does.
func (p *Plan) StoresAll() bool {
	return p.Verb == sqlscan.Insert && p.main != nil && p.simple() && !p.st.Upsert && !p.st.Returning && p.st.Rows[len(p.st.Rows)-1].End == len(p.text)
}

// findPlainRows reports whether an INSERT's arguments are its values, one after another.
func (p *Plan) findPlainRows() bool {
	if p.Verb != sqlscan.Insert || !p.simple() || p.repeats || p.arity != len(p.st.Rows)*len(p.st.Columns) {
		return false
	}
	return !slices.ContainsFunc(p.st.Rows, func(row sqlscan.Row) bool {
		return slices.ContainsFunc(row.Values, func(v sqlscan.Value) bool { return v.Kind != sqlscan.Bound })
	})
}

// Repeatable reports whether the rows of several calls can be put in one such INSERT.
func (p *Plan) Repeatable() bool {
	return p.plainRows && p.StoresAll() && len(p.st.Rows) == 1 && !p.top.Dialect.Lenient
}

// MaxRepeats is the most rows that Repeat may be asked for.
func (p *Plan) MaxRepeats() int { return p.top.Dialect.MaxParams / len(p.st.Columns) }

// Repeat returns an INSERT of plain rows for one shard, with n rows.
func (p *Plan) Repeat(shard, n int) string {
	rows, width := p.st.Rows, len(p.st.Columns)
	first, last := rows[0], rows[len(rows)-1]
	w := p.writer(nil)
	w.database = p.database(shard)
	w.sql.Grow(len(p.text) - (last.End - first.Start) + 16 + n*(last.End-last.Start+1))
	w.statement(shard, sqlscan.Span{End: first.Start}, nil)
	for i := range n {
		if i > 0 {
			w.sql.WriteByte(',')
		}
		if !p.top.Dialect.Numbered {
			w.sql.WriteString(p.text[first.Start:first.End])
			continue
		}
		for column := range width {
			w.sql.WriteByte("(,"[min(column, 1)])
			w.placeholder(i*width + column + 1)
		}
		w.sql.WriteByte(')')
	}
	if last.End < len(p.text) {
		w.statement(shard, sqlscan.Span{Start: last.End, End: len(p.text)}, nil)
	}
	return w.sql.String()
}
