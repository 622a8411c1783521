// Package sqlscan finds the structure of SQL text, with byte offsets, so that
// callers can splice the text without reprinting it. It knows clauses, not the
// whole grammar: what it does not understand it reports as opaque, or refuses.
package sqlscan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Limits on a statement.
const (
	MaxBytes = 16 << 20
	MaxDepth = 256
)

// ErrLimit reports a statement past MaxBytes or MaxDepth.
var ErrLimit = errors.New("too large to analyse")

// Span is a range of bytes in the text.
type Span struct{ Start, End int }

// Param is a placeholder and the index of its argument.
type Param struct {
	Span
	Arg int
}

// Source is lexed SQL text.
type Source struct {
	text   string
	syntax Syntax
	tokens []token
	params []Param
	// conditional is set when the text holds a MySQL /*! */ comment.
	conditional bool
	// proposed is the qualifier by which an upsert names the row it would insert.
	proposed string
}

// Scan lexes text. It fails on unbalanced quotes or brackets.
func Scan(text string, syntax Syntax) (*Source, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrLimit, len(text), MaxBytes)
	}
	s := &Source{text: text, syntax: syntax, tokens: make([]token, 0, min(len(text)/3+1, 4096))}
	if err := (&lexer{Source: s}).run(); err != nil {
		return nil, err
	}
	for s.is(len(s.tokens)-1, ";") {
		s.tokens = s.tokens[:len(s.tokens)-1]
	}
	return s, nil
}

// Weight estimates the bytes that the tokens take.
func (s *Source) Weight() int { return 48 * cap(s.tokens) }

var endToken token

// at returns token i, or an end token when there is none.
func (s *Source) at(i int) *token {
	if i < 0 || i >= len(s.tokens) {
		return &endToken
	}
	return &s.tokens[i]
}

// is reports whether token i is one of the keywords or symbols. Quoted tokens
// keep their quotes, so they never match; a word after a dot is a name.
func (s *Source) is(i int, texts ...string) bool {
	t := s.at(i)
	return slices.Contains(texts, t.text) && (t.kind != tokenWord || s.at(i-1).text != ".")
}

// after returns the index past token i, and past its brackets if it opens any.
func (s *Source) after(i int) int {
	if t := s.at(i); t.kind == tokenOpen {
		return t.link + 1
	}
	return i + 1
}

// find returns the first of the texts outside brackets in [from, to), or to.
func (s *Source) find(from, to int, texts ...string) int {
	for i := from; i < to; i = s.after(i) {
		if s.is(i, texts...) {
			return i
		}
	}
	return to
}

// run is a range of token indexes.
type run struct{ from, to int }

// split cuts a run at its commas outside brackets.
func (s *Source) split(r run) []run {
	var parts []run
	for r.from < r.to {
		comma := s.find(r.from, r.to, ",")
		parts = append(parts, run{r.from, comma})
		r.from = comma + 1
	}
	return parts
}

// inside returns the content of r if r is exactly one pair of parentheses, around
// anything but a query.
func (s *Source) inside(r run) (run, bool) {
	inner := run{r.from + 1, r.to - 1}
	return inner, r.from < r.to && s.is(r.from, "(") && s.after(r.from) == r.to && !s.isQuery(inner)
}

func (s *Source) span(r run) Span {
	if r.from >= r.to {
		return Span{}
	}
	return Span{s.at(r.from).Start, s.at(r.to - 1).End}
}

func (s *Source) isName(i int) bool {
	return s.at(i).kind == tokenWord || s.at(i).kind == tokenQuoted
}

// name returns identifier i in the form of Syntax.Name.
func (s *Source) name(i int) string {
	if t := s.at(i); t.kind == tokenQuoted || t.kind == tokenString {
		return s.syntax.Name(unquote(t.text))
	}
	return s.at(i).text
}

func unquote(text string) string {
	closer := text[len(text)-1:]
	return strings.ReplaceAll(text[1:len(text)-1], closer+closer, closer)
}

// dotted returns the index of the last part of the name that starts at i.
func (s *Source) dotted(i int) int {
	for s.is(i+1, ".") && s.isName(i+2) {
		i += 2
	}
	return i
}
