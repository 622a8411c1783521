package plan

import (
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sqlscan"
)

// writer builds a physical statement from pieces of the text.
type writer struct {
	plan  *Plan
	given []any
	// shard is that of every sharded table that is copied, or noShard for the logical names.
	shard, database int
	// lists are those that splice splits.
	lists []list
	// narrow holds the sums that are cast back to 64 bits.
	narrow map[int]bool
	// next is the first mark that the next copy may hold, unless it goes back.
	next int

	sql         strings.Builder
	args        []any
	temporaries []Temporary
	err         error
	// numbers maps a given argument to its new number. Repeats must keep one
	// number, since PostgreSQL infers a parameter's type from any of its uses.
	numbers map[int]int
}

func (p *Plan) writer(args []any) writer {
	w := writer{plan: p, given: args}
	if p.repeats || p.top.Dialect.Numbered && p.Verb == sqlscan.Read && p.st.Top.Group != nil {
		w.numbers = map[int]int{}
	}
	return w
}

func (w *writer) step(shard int) Step {
	return Step{Database: w.database, Shard: shard, SQL: w.sql.String(), Args: w.args, Temporaries: w.temporaries}
}

// statement writes a span of the text for one shard. Leaving out of an IN list
// what only other shards can match changes nothing, since no list is under a NOT.
func (w *writer) statement(shard int, span sqlscan.Span, lists []list) {
	w.shard, w.next = shard, 0
	at := span.Start
	for _, l := range lists {
		if !span.Holds(l.rows[0].Span) {
			continue
		}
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
		for n := len(own); n > 0 && n < l.width; n++ {
			last := l.rows[own[len(own)-1]]
			w.sql.WriteByte(',')
			w.next = 0
			w.copy(last.Start, last.End)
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
			w.sql.WriteString(w.plan.name(m, w.shard, w.database))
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

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// text copies any span.
func (w *writer) text(span sqlscan.Span) { w.statement(w.shard, span, nil) }

func (w *writer) around(before string, span sqlscan.Span, after string) {
	w.sql.WriteString(before)
	w.text(span)
	w.sql.WriteString(after)
}

// fill writes a pattern with a span in the place of each {}.
func (w *writer) fill(pattern string, span sqlscan.Span) {
	for i, piece := range strings.Split(pattern, "{}") {
		if i > 0 {
			w.text(span)
		}
		w.sql.WriteString(piece)
	}
}

func fill(pattern, text string) string { return strings.ReplaceAll(pattern, "{}", text) }

// clause copies a clause, if there is one, after a space.
func (w *writer) clause(span sqlscan.Span) {
	if !span.Empty() {
		w.around(" ", span, "")
	}
}

// item begins item i of a list.
func (w *writer) item(i int, text string) {
	if i > 0 {
		w.sql.WriteString(", ")
	}
	w.sql.WriteString(text)
}

// maxLiteralLimit keeps deep pages from making a text each.
const maxLiteralLimit = 200

func (w *writer) limit(n int64) {
	switch {
	case n == NoLimit:
	// PostgreSQL comes to keep one plan for a costly UNION, and guesses a tenth of the rows for an argument.
	case w.plan.top.Dialect.Numbered && n <= maxLiteralLimit:
		w.sql.WriteString(" LIMIT " + strconv.FormatInt(n, 10))
	default:
		w.sql.WriteString(" LIMIT ")
		w.bind(n)
	}
}

func (w *writer) direction(t sqlscan.Term) {
	if t.Descending {
		w.sql.WriteString(" DESC")
	}
	if t.NullsFirst {
		w.sql.WriteString(" NULLS FIRST")
	} else if t.NullsLast {
		w.sql.WriteString(" NULLS LAST")
	}
}

// edit puts something else in the place of a span, which may be empty.
type edit struct {
	sqlscan.Span
	write func(*writer)
}

func literal(span sqlscan.Span, text string) edit {
	return edit{span, func(w *writer) { w.sql.WriteString(text) }}
}

// splice copies a span with those of the edits, which are in text order, that
// lie within it and not within another.
func (w *writer) splice(span sqlscan.Span, edits []edit) {
	at := span.Start
	for _, e := range edits {
		if e.Start >= at && e.End <= span.End {
			w.statement(w.shard, sqlscan.Span{Start: at, End: e.Start}, w.lists)
			e.write(w)
			at = e.End
		}
	}
	w.statement(w.shard, sqlscan.Span{Start: at, End: span.End}, w.lists)
}
