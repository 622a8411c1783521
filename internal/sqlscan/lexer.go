package sqlscan

import (
	"fmt"
	"strings"
)

// Flavor is a family of lexical rules.
type Flavor uint8

// The flavors. MariaDB lexes as MySQL does.
const (
	MySQL Flavor = iota
	Postgres
	SQLite
)

// Syntax is how one server reads SQL text.
type Syntax struct {
	Flavor Flavor
	// BackslashEscapes makes a backslash escape the next byte in a string.
	BackslashEscapes bool
	// DoubleQuotedStrings makes "x" a string, not an identifier.
	DoubleQuotedStrings bool
}

// Name returns an exact identifier in the form that this package reports, in
// which names that the server calls equal are equal.
func (s Syntax) Name(identifier string) string {
	if s.Flavor == Postgres {
		return identifier
	}
	return strings.ToLower(identifier)
}

// Spelling returns a name as written without its quotes, in the case that the server stores.
func (s Syntax) Spelling(written string) string {
	switch {
	case !isWordByte(written[0]):
		return unquote(written)
	case s.Flavor == Postgres:
		return strings.ToLower(written)
	}
	return written
}

type kind uint8

const (
	tokenEnd kind = iota
	tokenWord
	tokenQuoted // a quoted identifier
	tokenString
	tokenOpaque // a literal whose value this package does not work out
	tokenNumber
	tokenParam
	tokenVariable // @x, or a named parameter
	tokenSymbol
	tokenOpen
	tokenClose
)

type token struct {
	Span
	kind kind
	// link is the index of the partner of a bracket, or the argument of a parameter.
	link int
	// text is lower case for a word, and otherwise as written.
	text string
}

type lexer struct {
	*Source
	pos  int
	open []int
}

func (l *lexer) run() error {
	for l.pos < len(l.text) {
		start := l.pos
		kind, err := l.next()
		if err != nil {
			return err
		}
		if kind != tokenEnd {
			if err := l.emit(kind, start); err != nil {
				return err
			}
		}
	}
	if len(l.open) > 0 {
		return fmt.Errorf("the bracket at byte %d is not closed", l.tokens[l.open[0]].Start)
	}
	return nil
}

func (l *lexer) emit(kind kind, start int) error {
	t := token{Span: Span{start, l.pos}, kind: kind, text: l.text[start:l.pos]}
	switch kind {
	case tokenWord:
		t.text = strings.ToLower(t.text)
	case tokenParam:
		t.link = len(l.params)
		if t.text != "?" {
			t.link = ordinal(t.text[1:]) - 1
		}
		l.params = append(l.params, Param{t.Span, t.link})
	case tokenOpen:
		if l.open = append(l.open, len(l.tokens)); len(l.open) > MaxDepth {
			return fmt.Errorf("%w: brackets nest deeper than %d", ErrLimit, MaxDepth)
		}
	case tokenClose:
		if len(l.open) == 0 {
			return fmt.Errorf("the bracket at byte %d closes nothing", start)
		}
		t.link, l.open = l.open[len(l.open)-1], l.open[:len(l.open)-1]
		l.tokens[t.link].link = len(l.tokens)
	}
	l.tokens = append(l.tokens, t)
	return nil
}

// ordinal reads decimal digits, saturating far above any real argument count.
func ordinal(digits string) (n int) {
	for i := range len(digits) {
		n = min(n*10+int(digits[i]-'0'), MaxBytes)
	}
	return n
}

// next consumes one token. Space and comments give tokenEnd.
func (l *lexer) next() (kind, error) {
	flavor, c, after := l.syntax.Flavor, l.text[l.pos], l.peek(1)
	switch {
	case c <= ' ':
		l.pos++
		return tokenEnd, nil
	case c == '-' && after == '-' && (flavor != MySQL || l.peek(2) <= ' '), c == '#' && flavor == MySQL:
		l.skip(func(c byte) bool { return c != '\n' && (c != '\r' || flavor != Postgres) })
		return tokenEnd, nil
	case c == '/' && after == '*':
		return tokenEnd, l.comment()
	case c == '*' && after == '/' && l.conditional:
		l.pos += 2
		return tokenEnd, nil
	case c == '\'', c == '"' && l.syntax.DoubleQuotedStrings:
		return l.quoted(tokenString, c, l.syntax.BackslashEscapes)
	case c == '"', c == '`' && flavor != Postgres:
		return l.quoted(tokenQuoted, c, false)
	case c == '[' && flavor == SQLite:
		return l.quoted(tokenQuoted, ']', false)
	case c|0x20 == 'e' && after == '\'' && flavor == Postgres:
		l.pos++
		return l.quoted(tokenOpaque, '\'', true)
	case c == '$' && flavor == Postgres:
		return l.dollar()
	case c == '?' && flavor != Postgres && !isDigit(after):
		l.pos++
		return tokenParam, nil
	case c == '@' && flavor != Postgres, flavor == SQLite && (c == '?' || c == ':' || c == '$'):
		l.pos++
		l.skip(isWordByte)
		return tokenVariable, nil
	case isWordByte(c):
		return l.word(), nil
	}

	l.pos++
	switch {
	case c == '(' || c == '[' || c == '{':
		return tokenOpen, nil
	case c == ')' || c == ']' || c == '}':
		return tokenClose, nil
	case c == '|' && after == '|', after == '=' && (c == ':' || c == '=' || c == '<' || c == '>'):
		l.pos++
	}
	return tokenSymbol, nil
}

// word consumes a keyword, a bare name or a number.
func (l *lexer) word() kind {
	start := l.pos
	l.skip(isDigit)
	switch numeric := l.pos > start; {
	case numeric && l.peek(0) == '.':
		l.pos++
		l.skip(isDigit)
		return tokenOpaque
	case numeric && !isWordByte(l.peek(0)):
		return tokenNumber
	}
	l.skip(isWordByte)
	return tokenWord
}

func (l *lexer) peek(n int) byte {
	if l.pos+n < len(l.text) {
		return l.text[l.pos+n]
	}
	return 0
}

func (l *lexer) skip(while func(byte) bool) {
	for l.pos < len(l.text) && while(l.text[l.pos]) {
		l.pos++
	}
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isWordByte(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}

func (l *lexer) comment() error {
	start, rest := l.pos, l.text[l.pos+2:]
	if l.syntax.Flavor == MySQL && (strings.HasPrefix(rest, "!") || strings.HasPrefix(rest, "M!")) {
		// The server may run what is inside, so it is lexed as code.
		l.conditional = true
		l.pos += 3 + strings.IndexByte(rest, '!')
		l.skip(isDigit)
		return nil
	}
	depth := 1
	for l.pos += 2; l.pos < len(l.text); l.pos++ {
		switch c, after := l.text[l.pos], l.peek(1); {
		case c == '*' && after == '/':
			l.pos++
			if depth--; depth == 0 {
				l.pos++
				return nil
			}
		case c == '/' && after == '*' && l.syntax.Flavor == Postgres:
			l.pos++
			depth++
		}
	}
	return fmt.Errorf("the comment at byte %d is not closed", start)
}

func (l *lexer) quoted(kind kind, closer byte, backslash bool) (kind, error) {
	start := l.pos
	for l.pos++; l.pos < len(l.text); l.pos++ {
		switch c := l.text[l.pos]; {
		case c == '\\' && backslash:
			kind = tokenOpaque
			l.pos++
		case c == closer && l.peek(1) == closer && closer != ']':
			l.pos++
		case c == closer:
			l.pos++
			return kind, nil
		}
	}
	return 0, fmt.Errorf("the quote at byte %d is not closed", start)
}

// dollar consumes PostgreSQL's $1 or $tag$text$tag$.
func (l *lexer) dollar() (kind, error) {
	start := l.pos
	l.pos++
	if isDigit(l.peek(0)) {
		l.skip(isDigit)
		return tokenParam, nil
	}
	l.skip(func(c byte) bool { return isWordByte(c) && c != '$' })
	if l.peek(0) == '$' {
		l.pos++
		tag := l.text[start:l.pos]
		if n := strings.Index(l.text[l.pos:], tag); n >= 0 {
			l.pos += n + len(tag)
			return tokenOpaque, nil
		}
	}
	return 0, fmt.Errorf("the dollar quote at byte %d is not closed", start)
}
