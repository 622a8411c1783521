package plan

// Limits on one UNION ALL. SQLite allows 500 arms.
const (
	maxArms       = 256
	maxUnionBytes = 1 << 20
)

// union is a statement with one arm for each of several shards of a database,
// which gives them one round trip and one snapshot. Each of its functions is
// told whether its arm stands alone.
type union struct {
	head, arm, tail func(w *writer, alone bool)
	// locks and pages are set when an arm has a locking clause, or ORDER BY or LIMIT.
	locks, pages bool
	// lanes, if more than 1, is the number of statements to share a database's shards among.
	lanes int
}

// unions returns as few statements as hold the shards, which are in order of database.
func (p *Plan) unions(shards []int, args []any, u union) []Step {
	return p.unionsOf(p.Table, shards, args, u)
}

func (p *Plan) unionsOf(t *Table, shards []int, args []any, u union) (steps []Step) {
	for len(shards) > 0 {
		n := 1
		for n < len(shards) && t.database(shards[n]) == t.database(shards[0]) {
			n++
		}
		size := min((n-1)/max(u.lanes, 1)+1, maxArms)
		for own := shards[:n]; len(own) > 0; {
			step, used := p.unite(t, own[:min(size, len(own))], args, u)
			steps, own = append(steps, step), own[used:]
		}
		shards = shards[n:]
	}
	return steps
}

// unite writes as many leading shards as fit in one statement.
func (p *Plan) unite(t *Table, shards []int, args []any, u union) (step Step, used int) {
	w := p.writer(args)
	w.database = t.database(shards[0])
	w.sql.Grow(min(len(shards)*(len(p.text)+32), maxUnionBytes))
	alone := len(shards) == 1
	if u.head != nil {
		u.head(&w, alone)
	}
	// An arm may hold an argument in its items, its keys and its ORDER BY.
	for used < len(shards) && (used == 0 || len(w.args)+2*len(p.st.Params)+4 <= p.top.Dialect.MaxParams && w.sql.Len() <= maxUnionBytes) {
		w.arm(u, shards[used], used, alone)
		used++
	}
	if used == 1 && !alone {
		return p.unite(t, shards[:1], args, u)
	}
	if u.tail != nil {
		u.tail(&w, alone)
	}
	return w.step(shards[0]), used
}

// arm writes the arm at a position in its UNION.
func (w *writer) arm(u union, shard, position int, alone bool) {
	if position > 0 {
		w.sql.WriteString(" UNION ALL ")
	}
	before, after := "", ""
	switch d := w.plan.top.Dialect; {
	case alone:
	case u.locks && d.WrapsLocks, u.pages && !d.BracketedArms:
		before, after = "SELECT * FROM (", ") AS arm"
	case d.BracketedArms:
		before, after = "(", ")"
	}
	w.shard = shard
	w.sql.WriteString(before)
	u.arm(w, alone)
	w.sql.WriteString(after)
}
