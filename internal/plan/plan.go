// Package plan decides which shards a statement needs and what each is sent.
// Build analyses a text once; Plan.Route applies the result to the arguments
// of one call. It does no I/O.
package plan

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// Plan is what is known about one SQL text. It is safe for concurrent use.
type Plan struct {
	Verb sqlscan.Verb
	// Savepoint is the name in a savepoint statement.
	Savepoint string
	// Table is nil when the text names no sharded table, and so runs unchanged
	// on database 0. Otherwise it is the first of Sharded, or the one that is changed.
	Table   *Table
	Sharded []*Table
	// Undescribed lists the tables whose columns must be read before the plan can route.
	Undescribed []string
	// Definition is set when the text is DDL. It is then for Define, not Route.
	// Its Table is nil if it names only an index, which may be a sharded table's.
	Definition *sqlscan.Definition
	// Recalls is what the text asks its connection about earlier statements.
	Recalls sqlscan.Recall
	Effects sqlscan.Effects
	// Copied lists the broadcast tables that the text may change.
	Copied []*Table
	// Memo is for whoever runs the plan to keep something with it.
	Memo *atomic.Value

	top  *Topology
	text string
	st   *sqlscan.Statement
	// scan is nil for a plain INSERT, whose tokens are many and no longer needed.
	scan    *sqlscan.Source
	sources []*source
	// main is the source that is changed, or else the first that is sharded.
	main  *source
	local bool
	forms func() forms
	needs func() map[*source]*need
	// rewrite, if set, writes a step in the place of the plain text.
	rewrite func(*writer, []list)
	// arity is the number of arguments; repeats is set when one is used twice.
	arity   int
	repeats bool
	// marks are the places that differ between shards, in text order; names
	// leaves out the placeholders.
	marks, names []mark
	texts        *[keptTexts]atomic.Pointer[shardText]

	key, id string // column names, as sqlscan reports them
	// filter limits the shard key; nil allows any.
	filter *filter
	// direct is the filter that Direct reads, or nil.
	direct *filter
	// pin is the one value that the WHERE clause allows a spreadID.
	pin *sqlscan.Value
	// newKey and newID are what the SET list assigns to those columns.
	newKey, newID *sqlscan.Value
	// mayBreakTail is set for an upsert that is safe only when aimed at the ID.
	mayBreakTail bool
	// plainRows is set for an INSERT all of whose values, and nothing else, are arguments.
	plainRows bool
	// keyAt and idAt are positions in an INSERT's column list, or -1.
	keyAt, idAt int
}

// Build plans a text.
func (top *Topology) Build(text string) (*Plan, error) { return top.build(text, false) }

func (top *Topology) build(text string, again bool) (*Plan, error) {
	p := &Plan{top: top, text: text}
	suspect := top.suspect(text)
	source, err := sqlscan.Scan(text, top.Dialect.Syntax)
	switch {
	case err != nil && suspect == nil:
		return p, nil // the server will judge it
	case errors.Is(err, sqlscan.ErrLimit):
		return nil, fault.New(fault.ErrLimit, suspect.Name(), "send it in parts", "%w", err)
	case err != nil:
		return nil, fault.New(fault.ErrUnsupported, suspect.Name(), "", "%w", err)
	}

	p.Verb, p.Savepoint = source.Verb()
	p.Recalls, p.Effects = source.Recalls(), source.Effects()
	if p.Verb == sqlscan.Transaction {
		return nil, fault.New(fault.ErrUnsupported, "", "use Begin or Transaction", "it begins or ends a transaction as SQL text")
	}
	if p.Savepoint != "" || suspect == nil && p.Verb != sqlscan.Define {
		return p, nil
	}
	if p.Verb != sqlscan.Define && p.Verb != sqlscan.Other {
		if err := p.bind(source, nil); err != nil || p.main == nil {
			return p, err
		}
		if titled := p.titled(); titled != "" && !again {
			return top.build(titled, true)
		}
		return p, nil
	}
	d, err := source.Definition()
	if err != nil {
		return p, p.bind(source, err)
	}
	if p.Table = top.resolve(d.Table); p.Table != nil || d.Table.Name == "" {
		p.Definition = d
	} else if d.Action == sqlscan.Maintain { // an option may have been taken for the table
		return p, p.bind(source, nil)
	}
	return p, p.Table.Ruled()
}

// bind finds the tables that a statement other than plain DDL uses.
// notDefinition says why it is not that, if it might have been.
func (p *Plan) bind(source *sqlscan.Source, notDefinition error) (err error) {
	mentioned := source.Tables()
	for _, ref := range mentioned {
		switch t := p.top.resolve(ref); {
		case t == nil:
		case t.Role == Unruled:
			return t.Ruled()
		case t.Role != Broadcast || p.Verb == sqlscan.Define:
			p.Table = cmp.Or(p.Table, t)
		case p.Writes() && len(p.top.Schemas) > 1 && !slices.Contains(p.Copied, t):
			p.Copied = append(p.Copied, t)
		}
	}
	if p.Table == nil {
		return nil
	}
	if p.st, err = source.Statement(); err != nil {
		return p.unsupported("send one plain SELECT, INSERT, UPDATE or DELETE", "%w", cmp.Or(notDefinition, err))
	}
	p.scan, p.Memo = source, new(atomic.Value)
	if err := p.findSources(mentioned); err != nil || p.Undescribed != nil {
		return err
	}
	return p.analyse()
}

// Writes reports whether the statement may change rows or tables.
func (p *Plan) Writes() bool {
	switch p.Verb {
	case sqlscan.Insert, sqlscan.Update, sqlscan.Delete, sqlscan.Define, sqlscan.Other:
		return true
	}
	return false
}

// OnlyReads reports whether a replica can answer the statement.
func (p *Plan) OnlyReads() bool {
	return p.Verb == sqlscan.Read && !p.Effects.Locks && !p.Effects.Calls
}

// Text returns the SQL that was planned.
func (p *Plan) Text() string { return p.text }

// suspect returns a table whose name occurs in the text, or nil.
func (top *Topology) suspect(text string) *Table {
	text = strings.ToLower(text)
	for name, t := range top.Tables {
		if strings.Contains(text, strings.ToLower(name)) {
			return t
		}
	}
	return nil
}

// resolve returns the sharded table that ref names. A table of the same name
// in another schema is not it.
func (top *Topology) resolve(ref sqlscan.Table) *Table {
	if !top.owns(ref.Schema) {
		return nil
	}
	return top.Tables[ref.Name]
}

// owns reports whether a qualifier, or none, stands for one of the databases.
func (top *Topology) owns(qualifier string) bool {
	return qualifier == "" || slices.ContainsFunc(top.Schemas, func(schema string) bool { return schema == "" || top.Dialect.Syntax.Name(schema) == qualifier })
}

// Weight estimates the bytes that the plan keeps alive.
func (p *Plan) Weight() int {
	if p.st == nil {
		return 256 + len(p.text)
	}
	// Each value, bound or literal, takes about 150 bytes and at least two of the text.
	weight := 1024 + 2*len(p.text) + 150*(len(p.st.Params)+strings.Count(p.text, ","))
	if p.scan != nil {
		weight += 2048 + p.scan.Weight()
	}
	if p.texts != nil {
		weight += min(len(p.Table.locations), keptTexts) * (len(p.text) + 48)
	}
	return weight
}

// Returning reports whether a write may give rows.
func (p *Plan) Returning() bool { return p.st == nil || p.st.Returning }

func (p *Plan) unsupported(remedy, format string, args ...any) error {
	return fault.New(fault.ErrUnsupported, p.Table.Name(), remedy, format, args...)
}

// ChangesShards reports whether the statement is a write to a sharded table.
func (p *Plan) ChangesShards() bool { return p.main != nil && p.Writes() && p.main.sharded() }

func (p *Plan) analyse() (err error) {
	if err := p.checkSize(); err != nil && !p.simple() {
		return err
	}
	p.main = p.sources[slices.IndexFunc(p.sources, (*source).sharded)]
	if at := slices.IndexFunc(p.sources, func(s *source) bool { return s.sharded() && s.in == p.st.Top }); at >= 0 {
		p.main = p.sources[at]
	}
	if p.Writes() {
		if p.main, err = p.findTarget(); err != nil {
			return err
		}
		p.Copied = slices.DeleteFunc(p.Copied, func(t *Table) bool { return t != p.main.table })
		if len(p.Copied) == 0 {
			p.Copied = nil
		}
	}
	var renamed *source
	if p.Writes() || p.simple() && !p.namesRow() {
		renamed = p.main
	}
	if err := p.mark(renamed); err != nil {
		return err
	}
	p.findFilters()
	p.local, p.forms, p.needs = p.findLocal(), sync.OnceValue(p.findForms), sync.OnceValue(p.findNeeds)
	if !p.main.sharded() {
		return nil
	}
	p.Table, p.filter = p.main.table, p.main.filter
	if p.Verb == sqlscan.Insert && p.st.Query != nil {
		return nil
	}
	if p.Verb == sqlscan.Insert && p.st.Rows == nil {
		return p.unsupported("write INSERT INTO table (columns) VALUES (…), or … SELECT", "its columns and its rows of values were not found to match")
	}
	return p.analyseKey()
}

// analyseKey finds what the statement says of the main table's key and ID.
func (p *Plan) analyseKey() error {
	shape, syntax := p.Table.Shape, p.top.Dialect.Syntax
	p.key = syntax.Name(shape.Key.Name)
	if shape.ID != nil {
		p.id = syntax.Name(shape.ID.Name)
	}
	if shape.spreadID {
		p.pin = p.filterOn(p.main, p.main, shape.ID, shape.ID).only().value()
	}
	p.keyAt, p.idAt = slices.Index(p.st.Columns, p.key), -1
	if p.id != "" {
		p.idAt = slices.Index(p.st.Columns, p.id)
	}
	for i := range p.st.Set {
		if err := p.assign(&p.st.Set[i]); err != nil {
			return err
		}
	}
	p.plainRows = p.findPlainRows()
	if p.direct = p.directFilter(); p.Verb == sqlscan.Insert && p.simple() {
		p.scan = nil
	}
	return nil
}

// assign notes an assignment that could change the shard key or the ID.
func (p *Plan) assign(a *sqlscan.Assignment) error {
	column, v := a.Column, &a.Value
	if slices.Contains(p.top.Dialect.RowIDs, column) && p.Table.Shape.Column(column) == nil {
		column = p.id
	}
	shape, tailed := p.Table.Shape, p.Table.traits.TailBits > 0
	switch {
	case column != p.key && (column != p.id || !shape.spreadID && !tailed):
	case v.Kind == sqlscan.Column && v.Text == column && (p.simple() || p.owner(p.st.Top, v.Of, v.Text) == p.main):
	case v.Kind == sqlscan.Proposed && v.Text == column:
		// The proposed value chose the shard. Its tail fits the stored row too,
		// unless the two met on an index that holds neither the key nor the ID.
		p.mayBreakTail = tailed && shape.perShardUnique
	case column == p.key && p.newKey == nil:
		p.newKey = v
	case column == p.key:
		return p.keyChange("it assigns %s twice", column)
	case p.newID == nil && (p.pin != nil || tailed):
		p.newID = v
	default:
		return p.keyChange("it changes the ID %s, which could then repeat in another shard", column)
	}
	return nil
}

func (p *Plan) keyChange(format string, args ...any) error {
	return fault.New(fault.ErrKeyChange, p.Table.Name(), "delete the row and create it anew", format, args...)
}
