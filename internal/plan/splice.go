package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// mark is a place in the text that a physical statement fills in.
type mark struct {
	sqlscan.Span
	// arg is an argument's index, or one of the constants below.
	arg int
}

const (
	tableMark  = -1
	schemaMark = -2
)

func (p *Plan) mark() error {
	for _, m := range p.st.Mentions {
		if m.Schema.End > 0 && p.top.Schemas[0] != "" {
			p.names = append(p.names, mark{m.Schema, schemaMark})
		}
		p.names = append(p.names, mark{m.Name, tableMark})
	}
	if len(p.text) <= keptTextBytes {
		p.texts = new([keptTexts]atomic.Pointer[shardText])
	}
	p.marks = slices.Clone(p.names)
	for i, param := range p.st.Params {
		if param.Arg < 0 {
			return p.unsupported("", "it has the placeholder $0")
		}
		p.marks = append(p.marks, mark{param.Span, param.Arg})
		p.arity = max(p.arity, param.Arg+1)
		p.repeats = p.repeats || param.Arg != i
	}
	slices.SortFunc(p.marks, func(a, b mark) int { return cmp.Compare(a.Start, b.Start) })
	return nil
}

// name returns what stands at a table or schema mark in one shard.
func (p *Plan) name(m mark, shard int) string {
	switch {
	case shard == noShard:
		return p.text[m.Start:m.End]
	case m.arg == tableMark:
		return p.Table.quoted[p.Table.index(shard)]
	}
	return p.top.Dialect.Quote(p.top.Schemas[p.database(shard)])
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
		sql.WriteString(p.name(m, shard))
		at = m.End
	}
	sql.WriteString(p.text[at:])
	return sql.String()
}

// step returns the statement for one shard, with only its own part of each list.
func (p *Plan) step(shard int, lists []list, args []any) Step {
	if len(lists) == 0 {
		return p.single(shard, args).Only
	}
	w := p.writer(args)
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

// writer builds a physical statement from pieces of the text.
type writer struct {
	plan  *Plan
	given []any
	shard int
	// next is the first mark that the next copy may hold, unless it goes back.
	next int

	sql  strings.Builder
	args []any
	// numbers maps a given argument to its new number. Repeats must keep one
	// number, since PostgreSQL infers a parameter's type from any of its uses.
	numbers map[int]int
}

func (p *Plan) writer(args []any) writer {
	w := writer{plan: p, given: args}
	if p.repeats {
		w.numbers = map[int]int{}
	}
	return w
}

func (w *writer) step(shard int) Step {
	return Step{Database: w.plan.database(shard), Shard: shard, SQL: w.sql.String(), Args: w.args}
}

// statement writes a span of the text for one shard. Leaving out of an IN list
// what only other shards can match changes nothing, since no list is under a NOT.
func (w *writer) statement(shard int, span sqlscan.Span, lists []list) {
	w.shard, w.next = shard, 0
	at := span.Start
	for _, l := range lists {
		w.copy(at, l.rows[0].Start)
		own := l.own(shard)
		if len(own) == 0 { // the shard is needed for another branch of an OR
			w.copy(l.rows[0].Start, l.rows[0].End)
		}
		for n, i := range own {
			if n > 0 {
				w.sql.WriteByte(',')
			}
			w.copy(l.rows[i].Start, l.rows[i].End)
		}
		at = l.rows[len(l.rows)-1].End
	}
	w.copy(at, span.End)
}

// copy writes the text in [from, to), which lies after all that this statement
// has copied, filling in its marks.
func (w *writer) copy(from, to int) {
	text, marks := w.plan.text, w.plan.marks
	for end := len(marks); w.next < end && marks[w.next].Start < from; {
		if mid := (w.next + end) / 2; marks[mid].Start < from {
			w.next = mid + 1
		} else {
			end = mid
		}
	}
	for ; w.next < len(marks) && marks[w.next].Start < to; w.next++ {
		m := marks[w.next]
		w.sql.WriteString(text[from:m.Start])
		from = m.End
		if m.arg < 0 {
			w.sql.WriteString(w.plan.name(m, w.shard))
		} else {
			w.bindGiven(m.arg)
		}
	}
	w.sql.WriteString(text[from:to])
}

func (w *writer) bindGiven(arg int) {
	if w.numbers != nil {
		if number := w.numbers[arg]; number > 0 {
			w.placeholder(number)
			return
		}
		w.numbers[arg] = len(w.args) + 1
	}
	w.bind(w.given[arg])
}

func (w *writer) bind(value any) {
	w.args = append(w.args, value)
	w.placeholder(len(w.args))
}

func (w *writer) placeholder(number int) {
	if !w.plan.top.Dialect.Numbered {
		w.sql.WriteByte('?')
		return
	}
	var buf [8]byte
	w.sql.Write(strconv.AppendInt(append(buf[:0], '$'), int64(number), 10))
}
