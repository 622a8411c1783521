package main

import (
	"slices"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A word is a sequence of symbols. A symbol is a character or, above
// unicode.MaxRune, one weight of one collation.
type word []rune

// solver makes words equal by defining symbols in terms of others. A symbol
// without a definition stands for itself. Definitions are only added, so words
// that are equal stay equal.
type solver struct {
	definitions map[rune]word
	// trail lists the defined symbols in order, for undoing a failed attempt.
	trail []rune
}

// reduce expands all definitions and shortens each run of s to one.
func (s *solver) reduce(w word) word {
	var out word
	for _, symbol := range w {
		part := word{symbol}
		if definition, ok := s.definitions[symbol]; ok {
			part = s.reduce(definition)
		}
		out = append(out, part...)
	}
	return slices.CompactFunc(out, func(a, b rune) bool { return a == 's' && b == 's' })
}

func (s *solver) define(symbol rune, w word) {
	s.definitions[symbol] = w
	s.trail = append(s.trail, symbol)
}

// equate makes all the words equal by defining only symbols that free allows.
// If it cannot, it changes nothing.
func (s *solver) equate(words []word, free func(rune) bool) bool {
	mark := len(s.trail)
	for _, w := range words[1:] {
		if !s.unify(words[0], w, free) {
			for _, symbol := range s.trail[mark:] {
				delete(s.definitions, symbol)
			}
			s.trail = s.trail[:mark]
			return false
		}
	}
	return true
}

func (s *solver) unify(left, right word, free func(rune) bool) bool {
	for {
		a, b := difference(s.reduce(left), s.reduce(right))
		if len(a)+len(b) == 0 {
			return true
		}
		if !s.step(a, b, free) {
			return false
		}
	}
}

// step adds one definition that brings two different words closer. It keeps
// information where it can: dropping a symbol is the last resort.
func (s *solver) step(a, b word, free func(rune) bool) bool {
	if len(b) == 1 && (len(a) != 1 || rank(b[0]) > rank(a[0])) {
		a, b = b, a
	}
	for _, pair := range [][2]word{{a, b}, {b, a}} {
		if one, other := pair[0], pair[1]; len(one) == 1 && free(one[0]) && !slices.Contains(other, one[0]) {
			s.define(one[0], other)
			return true
		}
	}
	candidates := slices.DeleteFunc(slices.Concat(a, b), func(symbol rune) bool { return !free(symbol) })
	if len(candidates) == 0 {
		return false
	}
	s.define(slices.MaxFunc(candidates, func(x, y rune) int { return rank(x) - rank(y) }), nil)
	return true
}

// difference removes the common start and end of two words.
func difference(a, b word) (word, word) {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return a, b
}

// rank is lowest for the symbol that should stand for its class: a plain
// lower-case letter before its variants, and any character before a weight.
func rank(symbol rune) int {
	class := 0
	switch {
	case isWeight(symbol):
		class = 4
	case !norm.NFKD.IsNormalString(string(symbol)):
		class = 3
	case unicode.ToLower(symbol) != symbol:
		class = 2
	case !unicode.In(symbol, unicode.L, unicode.Nd):
		class = 1
	}
	return class<<24 | int(symbol)
}

func isWeight(symbol rune) bool { return symbol > unicode.MaxRune }
