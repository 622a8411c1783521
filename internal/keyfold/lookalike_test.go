package keyfold

import (
	"math/rand/v2"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// pair holds two strings that some collation may call equal.
type pair [2]string

// speller finds other spellings of a string from the weights that a server
// gives to single characters. It knows nothing of the fold.
type speller struct {
	weights  map[rune]string
	byWeight map[string][]rune
	// varied lists the characters that share a weight or have several.
	varied []rune
}

// respell cuts the string's weights at random places and picks a character for
// each piece, so it finds expansions in both directions.
func (s *speller) respell(random *rand.Rand, text string) string {
	var weights, out string
	for _, r := range text {
		weights += s.weights[r]
	}
	for weights != "" {
		var sizes []int
		for size := 1; size <= len(weights); size++ {
			if len(s.byWeight[weights[:size]]) > 0 {
				sizes = append(sizes, size)
			}
		}
		if len(sizes) == 0 {
			return text
		}
		size := pick(random, sizes)
		out += string(pick(random, s.byWeight[weights[:size]]))
		weights = weights[size:]
		if ignorable := s.byWeight[""]; len(ignorable) > 0 && random.IntN(8) == 0 {
			out += string(pick(random, ignorable))
		}
	}
	return out
}

// pairs respells each character that may expand, and n random strings.
func (s *speller) pairs(random *rand.Rand, n int) []pair {
	var pairs []pair
	for _, r := range s.varied {
		if len(s.weights[r]) > len(s.weights['a']) {
			pairs = append(pairs, pair{string(r), s.respell(random, string(r))})
		}
	}
	for range n {
		text := ""
		// Neighbours are of one script, so they meet in contractions.
		near := pick(random, s.varied)
		for range 2 + random.IntN(4) {
			r := pick(random, []rune{pick(random, s.varied), near ^ random.Int32N(64), random.Int32N(0x100), 's'})
			if _, known := s.weights[r]; known {
				text += string(r)
			}
		}
		pairs = append(pairs, pair{text, s.respell(random, text) + strings.Repeat(" ", random.IntN(4)/3)})
	}
	return pairs
}

// unicodePairs returns the spellings that Unicode itself relates: cases,
// decompositions, and the sequences that its collation table contracts.
func unicodePairs() []pair {
	pairs := []pair{{"l·", "l"}, {"L\u0387", "ŀ"}, {"ß", "ss"}, {"sß", "ßs"}, {"Bob", "bOB"}, {"Bob", "Bob  "}, {"a", "a "}}
	for r := range characters {
		if unicode.Is(unicode.Cn, r) || r >= 0xF0000 {
			continue
		}
		text := string(r)
		for _, other := range []string{norm.NFD.String(text), norm.NFKD.String(text), strings.ToUpper(text), strings.ToLower(text)} {
			if next := (pair{text, other}); other != text && next != pairs[len(pairs)-1] {
				pairs = append(pairs, next)
			}
		}
		if unicode.Is(unicode.Logical_Order_Exception, r) {
			for consonant := r &^ 0x7F; consonant < r; consonant++ {
				pairs = append(pairs, pair{text + string(consonant), string(consonant) + text})
			}
		}
	}
	return pairs
}

func pick[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }
