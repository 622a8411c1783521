package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Logical is a statement on logical tables, to be planned and routed in its turn.
type Logical struct {
	Text string
	Args []any
}

// Stage is a query whose rows decide what a statement becomes.
type Stage struct {
	Logical
	// Why says what it is for.
	Why string
	// Latest asks for the latest committed rows, whatever a transaction's snapshot.
	Latest bool
	// Then is given the rows.
	Then func(Load) (Next, error)
	// Otherwise, if set, is what to run when they are past the row limit.
	Otherwise *Next
}

// Next is a further Stage, or else the statements that stand for the caller's.
// They are all or nothing, and their rows are its rows.
type Next struct {
	Stage      *Stage
	Statements []Logical
	// Settled says that they must not be narrowed or staged in the same way again.
	Settled bool
}

// logical returns the statement with edits, still on its logical tables.
func (p *Plan) logical(args []any, edits ...edit) Logical {
	return p.compose(args, func(w *writer) { w.splice(sqlscan.Span{End: len(p.text)}, edits) })
}

func (p *Plan) compose(args []any, write func(*writer)) Logical {
	w := p.writer(args)
	w.shard = noShard
	write(&w)
	return Logical{w.sql.String(), w.args}
}

// identity returns the columns that name a row and its shard, or nil.
func (t *Table) identity() (columns []*catalog.Column) {
	for _, name := range t.Shape.Primary() {
		columns = append(columns, t.Shape.Column(name))
	}
	if columns == nil || slices.Contains(columns, nil) {
		return nil
	}
	if !slices.Contains(columns, t.Shape.Key) {
		columns = append(columns, t.Shape.Key)
	}
	return columns
}

func (p *Plan) identityList() string {
	var names []string
	for _, c := range p.Table.identity() {
		names = append(names, p.top.Dialect.Quote(c.Name))
	}
	return strings.Join(names, ", ")
}

// identities selects those of the rows that pass the statement's WHERE, and
// with among set are among its rows.
func (p *Plan) identities(w *writer, among *Load) {
	top := p.st.Top
	w.sql.WriteString("SELECT " + p.identityList() + " FROM ")
	w.text(top.FromList)
	if among != nil {
		w.sql.WriteString(" WHERE ")
		p.restriction(w, *among)
	} else if !top.Where.Empty() {
		w.around(" WHERE ", top.Where.Span, "")
	}
}

// restriction writes the statement's condition, limited to the rows of a load.
func (p *Plan) restriction(w *writer, load Load) {
	if where := p.st.Top.Where; !where.Empty() {
		w.around("(", where.Span, ") AND ")
	}
	key := p.top.Dialect.Quote(p.Table.Shape.Key.Name)
	if len(load.Rows) == 0 {
		w.sql.WriteString(key + " IN (NULL)")
		return
	}
	w.sql.WriteString("(" + p.identityList() + ") IN (")
	for n, row := range load.Rows {
		w.item(n, "(")
		for i, value := range row {
			if w.item(i, ""); p.Table.identity()[i].Kind != catalog.Integer {
				value = p.top.Dialect.Rebind(value, load.Types[i])
			}
			w.bind(value)
		}
		w.sql.WriteString(")")
	}
	w.sql.WriteString(")")
}

// restrict limits the statement to the rows of a load.
func (p *Plan) restrict(load Load) edit {
	top := p.st.Top
	if !top.Where.Empty() {
		return edit{top.Where.Span, func(w *writer) { p.restriction(w, load) }}
	}
	at := top.Page.Start
	if top.Order != nil {
		at = top.OrderClause.Start
	}
	return edit{sqlscan.Span{Start: at, End: at}, func(w *writer) {
		w.sql.WriteString("WHERE ")
		p.restriction(w, load)
		w.sql.WriteString(" ")
	}}
}

func hasNull(load Load) bool {
	return slices.ContainsFunc(load.Rows, func(row []any) bool { return slices.Contains(row, nil) })
}

// chunkRows is the number of rows that a stage puts in one statement.
const chunkRows = 1000

// limitedChange locks the rows that an UPDATE or DELETE with LIMIT would change,
// and then changes those.
func (p *Plan) limitedChange(args []any) (Route, error) {
	top := p.st.Top
	if p.top.Mock {
		return Route{}, p.notMocked()
	}
	if p.Table.identity() == nil || len(top.From) > 1 || top.Odd != "" {
		return Route{}, p.unsupported("give the table a primary key, or limit the statement to one shard", "it spans shards and has LIMIT")
	}
	stage := &Stage{Why: "lock the rows to change", Logical: p.compose(args, func(w *writer) {
		p.identities(w, nil)
		w.clause(top.OrderClause)
		w.clause(top.Page.Span)
		w.sql.WriteString(p.top.Dialect.CurrentRead)
	})}
	stage.Then = func(load Load) (next Next, err error) {
		if hasNull(load) {
			return Next{}, p.unsupported("limit it to one shard", "it has LIMIT, and a row's shard key is NULL")
		}
		// A subquery would see the changes of an earlier statement.
		size := chunkRows
		if !p.simple() {
			size = max(size, len(load.Rows))
		}
		for at := 0; at == 0 || at < len(load.Rows); at += size {
			chunk := Load{load.Types, load.Rows[at:min(at+size, len(load.Rows))]}
			next.Statements = append(next.Statements, p.logical(args, p.restrict(chunk), literal(top.Page.Span, "")))
		}
		return next, nil
	}
	return Route{Kind: Staged, Stage: stage}, nil
}

// maxCandidates bounds the rows that skipLocked tries one by one.
const maxCandidates = 1000

// skipLocked locks no more rows than the page holds, so that other workers can
// have the rest. It returns nil where each shard must lock a page of its own.
func (p *Plan) skipLocked(args []any, hints Hints, page page) *Stage {
	top, latest := p.st.Top, p.top.Dialect.CurrentRead != ""
	wanted := int(page.end())
	if !top.SkipsLocked || !hints.InTransaction || hints.Settled || latest && hints.HasWritten || wanted <= 0 || wanted > maxCandidates/2 ||
		len(top.From) > 1 || p.forms().combines || p.Table.identity() == nil ||
		slices.ContainsFunc(p.forms().keys, func(k sortKey) bool { return k.value != k.Expr && k.column == nil }) {
		return nil
	}
	var locked Load
	tried := map[string]bool{}
	settle := func(edits ...edit) (Next, error) {
		return Next{Statements: []Logical{p.logical(args, edits...)}, Settled: true}, nil
	}
	var list func(n int) *Stage
	var try func(candidates Load, listed, asked int) (Next, error)
	list = func(n int) *Stage {
		return &Stage{Why: "list the candidates", Latest: latest, Logical: p.compose(args, func(w *writer) {
			p.identities(w, nil)
			(&merger{keys: p.forms().keys}).orderBy(w, func(_ int, k sortKey) { w.text(k.value.Span) })
			w.limit(int64(n))
		}), Then: func(load Load) (Next, error) {
			if listed := len(load.Rows); !hasNull(load) {
				load.Rows = slices.DeleteFunc(load.Rows, func(row []any) bool { return tried[spell(row)] })
				return try(load, listed, n)
			}
			return settle()
		}}
	}
	try = func(candidates Load, listed, asked int) (Next, error) {
		switch missing := wanted - len(locked.Rows); {
		case missing <= 0, len(candidates.Rows) == 0 && listed < asked:
			return settle(p.restrict(locked))
		case len(candidates.Rows) == 0 && asked == maxCandidates:
			return settle()
		case len(candidates.Rows) == 0:
			return Next{Stage: list(min(4*asked, maxCandidates))}, nil
		default:
			batch := Load{candidates.Types, candidates.Rows[:min(missing, len(candidates.Rows))]}
			candidates.Rows = candidates.Rows[len(batch.Rows):]
			for _, row := range batch.Rows {
				tried[spell(row)] = true
			}
			return Next{Stage: &Stage{Why: "lock them", Logical: p.compose(args, func(w *writer) {
				p.identities(w, &batch)
				w.clause(top.Lock)
			}), Then: func(load Load) (Next, error) {
				locked = Load{candidates.Types, append(locked.Rows, load.Rows...)}
				return try(candidates, listed, asked)
			}}}, nil
		}
	}
	return list(2*wanted + 16)
}

// insertSelect reads the rows of an INSERT … SELECT, and inserts them as values.
func (p *Plan) insertSelect(args []any) (Route, error) {
	st, d := p.st, p.top.Dialect
	switch {
	case p.top.Mock:
		return Route{}, p.notMocked()
	case st.Top.Odd != "":
		return Route{}, p.unsupported("put the WITH after the column list", "it is an INSERT that begins with WITH")
	case st.ColumnsEnd == 0 && !p.Table.Shape.Uniform:
		return Route{}, p.unsupported("list the columns", "it is an INSERT without a column list, and the shards' columns differ in order")
	}
	var names []string
	for _, c := range p.Table.Shape.Columns {
		names = append(names, d.Quote(c.Name))
	}
	width := len(st.Columns)
	if st.ColumnsEnd == 0 {
		width = len(names)
	}
	// An argument that is a whole item takes its type from the column that it fills.
	given, blanks := map[int]any{}, []edit(nil)
	for i := 0; st.Query.Odd == "" && !hasStar(st.Query) && i < len(st.Query.Items); i++ {
		if v := p.scan.Value(st.Query.Items[i].Expr); v.Kind == sqlscan.Bound && st.Query.Items[i].Alias == "" {
			given[i], blanks = args[v.Arg], append(blanks, literal(v.Span, "NULL"))
		}
	}

	stage := &Stage{Why: "read the rows to insert", Logical: p.compose(args, func(w *writer) {
		if !d.Embedded {
			w.splice(st.QueryText, blanks)
			p.bounded(w, st.Query)
			return
		}
		var plain, exact []string
		for i := range width {
			plain, exact = append(plain, hidden(i)), append(exact, fill(d.Exactly(""), hidden(i)))
		}
		w.sql.WriteString("WITH _snowshard (" + strings.Join(plain, ", ") + ") AS MATERIALIZED (")
		w.splice(st.QueryText, blanks)
		w.sql.WriteString(") SELECT " + strings.Join(exact, ", ") + " FROM _snowshard")
	})}
	stage.Then = func(load Load) (next Next, err error) {
		if len(load.Types) != width {
			return Next{}, p.unsupported("", "it selects %d columns for %d", len(load.Types), width)
		}
		for chunk := range slices.Chunk(load.Rows, min(chunkRows, d.MaxParams/2/width+1)) {
			next.Statements = append(next.Statements, p.logical(args, edit{st.QueryText, func(w *writer) {
				if st.ColumnsEnd == 0 {
					w.sql.WriteString("(" + strings.Join(names, ", ") + ") ")
				}
				p.writeValues(w, Load{load.Types, chunk}, given)
			}}))
		}
		return next, nil
	}
	return Route{Kind: Staged, Stage: stage}, nil
}

func (p *Plan) writeValues(w *writer, load Load, given map[int]any) {
	w.sql.WriteString("VALUES ")
	for n, row := range load.Rows {
		w.item(n, "(")
		for i, value := range row {
			arg, isGiven := given[i]
			if !isGiven {
				arg = p.top.Dialect.Rebind(p.top.Dialect.Unmark(value), load.Types[i])
			}
			w.item(i, "")
			w.bind(arg)
		}
		w.sql.WriteString(")")
	}
}

// bounded ends a query that is read beforehand. It stops just past the row
// limit, and within a write it reads as that would.
func (p *Plan) bounded(w *writer, sel *sqlscan.Select) {
	if sel.Odd != "" || !sel.Lock.Empty() {
		return
	}
	if sel.Page.Empty() {
		w.limit(p.top.RowLimit + 1)
	}
	if p.Writes() {
		w.sql.WriteString(p.top.Dialect.SharedRead)
	}
}
