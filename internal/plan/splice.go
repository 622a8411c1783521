package plan

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// mark is a place in the text that a physical statement fills in.
type mark struct {
	sqlscan.Span
	// arg is an argument's index, or one of the constants below.
	arg    int
	source *source
}

const (
	// tableMark is the physical table, and aliasMark that with the logical name as its alias.
	tableMark = -1 - iota
	aliasMark
	schemaMark
	// blankMark is the schema before an alias, which cannot have one.
	blankMark
)

// markNames finds where the statement names a sharded table, or the schema of a
// broadcast one. The qualifiers of renamed get the physical name. Any other
// physical table takes the logical name as its alias.
func (p *Plan) markNames(renamed *source) {
	name := func(s *source, m sqlscan.Mention, kind int) {
		if m.Schema.End > 0 && p.top.Schemas[0] != "" {
			p.names = append(p.names, mark{m.Schema, schemaMark, s})
		}
		if s.sharded() {
			p.names = append(p.names, mark{m.Name, kind, s})
		}
	}
	for _, s := range p.sources {
		if s.table != nil && (s == renamed || s.Alias != "") {
			name(s, s.Mention, tableMark)
		} else if s.table != nil {
			name(s, s.Mention, aliasMark)
		}
	}
	for _, sel := range p.st.Selects {
		for _, r := range sel.Refs {
			if r.Of == "" {
				continue
			}
			switch s := p.owner(sel, r.Of, r.Name); {
			case s == nil || s.table == nil || s.Alias != "":
			case s == renamed || !s.sharded():
				name(s, r.Table, tableMark)
			case r.Table.Schema.End > 0:
				p.names = append(p.names, mark{sqlscan.Span{Start: r.Start, End: r.Table.Name.Start}, blankMark, s})
			}
		}
	}
	slices.SortFunc(p.names, func(a, b mark) int { return cmp.Compare(a.Start, b.Start) })
}

// namesRow reports whether a read uses its table's name for the whole row.
func (p *Plan) namesRow() bool {
	return slices.ContainsFunc(p.st.Top.Refs, func(r sqlscan.Ref) bool {
		return r.Of == "" && r.Name == p.main.Table.Name && p.main.column(r.Name) == nil
	})
}

// titled returns the text with an alias for each item that MySQL or SQLite would
// name after a physical table, or "" if there is none. A mock is promised the
// text that GORM wrote.
func (p *Plan) titled() string {
	if p.top.Mock || p.top.Dialect.Numbered || len(p.st.Selects) == 0 {
		return ""
	}
	// A UNION's columns are named after its first arm's.
	sel := p.st.Top
	if at := slices.IndexFunc(p.st.Selects, func(s *sqlscan.Select) bool { return s.Items != nil && sel.Holds(s.Span) }); p.Verb == sqlscan.Read && at >= 0 {
		sel = p.st.Selects[at]
	}
	var text strings.Builder
	at := 0
	for _, it := range sel.Items {
		first, _ := slices.BinarySearchFunc(p.names, it.Start, func(m mark, offset int) int { return cmp.Compare(m.Start, offset) })
		if it.Alias != "" || it.Star || first == len(p.names) || p.names[first].End > it.End || p.scan.Value(it.Expr).Kind == sqlscan.Column {
			continue
		}
		if title, ok := p.scan.Title(it.Expr); ok {
			text.WriteString(p.text[at:it.End] + " AS " + p.top.Dialect.Quote(title))
			at = it.End
		}
	}
	if at == 0 {
		return ""
	}
	return text.String() + p.text[at:]
}

// aliasing returns the plan with every table under its logical name, as it must
// be where a UNION stands for one.
func (p *Plan) aliasing() *Plan {
	if p.Writes() || !p.simple() {
		return p
	}
	q := *p
	q.names = nil
	_ = q.mark(nil) // it has succeeded once
	return &q
}

func (p *Plan) mark(renamed *source) error {
	p.markNames(renamed)
	if len(p.text) <= keptTextBytes {
		p.texts = new([keptTexts]atomic.Pointer[shardText])
	}
	p.marks = slices.Clone(p.names)
	for i, param := range p.st.Params {
		if param.Arg < 0 {
			return p.unsupported("", "it has the placeholder $0")
		}
		p.marks = append(p.marks, mark{Span: param.Span, arg: param.Arg})
		p.arity = max(p.arity, param.Arg+1)
		p.repeats = p.repeats || param.Arg != i
	}
	slices.SortFunc(p.marks, func(a, b mark) int { return cmp.Compare(a.Start, b.Start) })
	// Writing relies on marks that lie apart, which in malformed text they may not.
	for i := 1; i < len(p.marks); i++ {
		if p.marks[i].Start < p.marks[i-1].End {
			return p.unsupported("check its syntax", "the name at byte %d can be read in two ways", p.marks[i].Start)
		}
	}
	return nil
}

// name returns what stands at a table or schema mark in one shard.
func (p *Plan) name(m mark, shard, database int) string {
	switch t := m.source.table; {
	case shard == noShard:
		return p.text[m.Start:m.End]
	case m.arg == tableMark:
		return t.quoted[t.index(shard)]
	case m.arg == aliasMark:
		return t.quoted[t.index(shard)] + " AS " + p.text[m.Start:m.End]
	case m.arg == blankMark:
		return ""
	}
	return p.top.Dialect.Quote(p.top.Schemas[database])
}

// A plan for a short text keeps its physical texts, each in the slot of its
// shard mod keptTexts.
const (
	keptTexts     = 32
	keptTextBytes = 512
)

type shardText struct {
	shard int
	text  string
}

// physical returns the whole text for one shard, with its placeholders as they are.
func (p *Plan) physical(shard int) string {
	if p.texts == nil {
		return p.rename(shard)
	}
	slot := &p.texts[shard%keptTexts]
	kept := slot.Load()
	if kept != nil && kept.shard == shard {
		return kept.text
	}
	text := p.rename(shard)
	if kept == nil || p.Table.Periodic() { // the newest period is the busy one
		slot.Store(&shardText{shard, text})
	}
	return text
}

func (p *Plan) rename(shard int) string {
	var sql strings.Builder
	sql.Grow(len(p.text) + 8*len(p.names))
	at := 0
	for _, m := range p.names {
		sql.WriteString(p.text[at:m.Start])
		sql.WriteString(p.name(m, shard, p.database(shard)))
		at = m.End
	}
	sql.WriteString(p.text[at:])
	return sql.String()
}

// step returns the statement for one shard, with only its own part of each list.
func (p *Plan) step(shard int, lists []list, args []any) Step {
	if len(lists) == 0 && p.rewrite == nil {
		return p.single(shard, args).Only
	}
	w := p.writer(args)
	if w.shard, w.database = shard, p.database(shard); p.rewrite != nil {
		rewritten := w // a copy, so that w can stay on the stack
		p.rewrite(&rewritten, lists)
		return rewritten.step(shard)
	}
	size, values := len(p.text)+8*len(p.names), len(args)
	for _, l := range lists {
		first, dropped := l.rows[0], len(l.rows)-max(len(l.own(shard)), 1)
		size -= dropped * (first.End - first.Start)
		values -= dropped * len(first.Values)
	}
	w.sql.Grow(max(size, 0))
	w.args = make([]any, 0, max(values, 0))
	w.statement(shard, sqlscan.Span{End: len(p.text)}, lists)
	return w.step(shard)
}
