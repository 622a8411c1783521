package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// fold is the outcome for one character.
type fold struct {
	text    string
	inexact bool
}

// derivation looks for a meaning of every weight such that, in every
// collation, the weights of a character spell that character's fold. Strings
// with equal weights then have equal folds.
type derivation struct {
	solver
	collations []*collation
	symbols    map[weight]rune
	inexact    map[rune]bool
}

type weight struct {
	collation *collation
	bytes     string
}

// derive returns the folds of the repertoire. Characters are settled from the
// most to the least needed, and one that contradicts the earlier is inexact.
func derive(collations []*collation) (map[rune]fold, error) {
	d := &derivation{
		solver:     solver{definitions: map[rune]word{}},
		collations: collations,
		symbols:    map[weight]rune{},
		inexact:    map[rune]bool{},
	}
	var basic, supplementary []rune
	for _, r := range repertoire() {
		switch {
		case r > 0xFFFF:
			// general_ci and unicode_ci call all of these equal.
			d.define(r, nil)
			supplementary = append(supplementary, r)
		case r < utf8.RuneSelf && !unicode.In(r, unicode.L, unicode.Nd):
			d.define(r, nil)
			fallthrough
		default:
			basic = append(basic, r)
		}
	}
	// A character is settled after the ones it expands to.
	slices.SortStableFunc(basic[0x100:], func(a, b rune) int {
		return cmp.Or(d.expansion(a)-d.expansion(b), rank(a)-rank(b))
	})
	for _, r := range basic {
		free := notEveryday
		if r < 0x100 {
			// Only latin1_swedish_ci may cost ASCII letters: it calls ä, æ and ö
			// equal to punctuation, and ü equal to y.
			free = notDigit
		}
		d.settle(r, free)
	}
	if err := d.settleContractions(); err != nil {
		return nil, err
	}
	for _, r := range supplementary {
		d.settle(r, isWeight)
	}
	return d.folds(), nil
}

// settle makes a character agree with its lower case and with its weights.
func (d *derivation) settle(r rune, free func(rune) bool) {
	if mayGainCase(r) {
		d.inexact[r] = true
		return
	}
	words := []word{{r}, {unicode.ToLower(r)}}
	for _, c := range d.collations {
		if weights, ok := c.weights[r]; ok {
			words = append(words, d.spell(c, weights))
		}
	}
	d.inexact[r] = !d.equate(words, free)
}

func (d *derivation) settleContractions() error {
	for _, c := range d.collations {
		for _, text := range slices.Sorted(maps.Keys(c.contractions)) {
			if slices.ContainsFunc(word(text), func(r rune) bool { return d.inexact[r] }) {
				continue
			}
			if !d.equate([]word{word(text), d.spell(c, c.contractions[text])}, notEveryday) {
				return fmt.Errorf("%s: the contraction %+q contradicts an everyday letter", c.name, text)
			}
		}
	}
	return nil
}

// spell turns a WEIGHT_STRING into symbols. The weights that belong to
// supplementary characters alone are left out, as those characters are.
func (d *derivation) spell(c *collation, weights string) word {
	var w word
	for weights != "" {
		size, supplementary := 2, false
		switch {
		case c.charset() == "latin1":
			size = 1
		case c.isUCA() && weights[0] == 0xFB && len(weights) >= 4:
			// An implicit weight: a base plus the code point's top bits, then the rest.
			size, supplementary = 4, weights[1] < 0x40 || weights[1]&0x3F >= 2
		default:
			supplementary = weights[:2] == "\xFF\xFD"
		}
		if key := (weight{c, weights[:size]}); !supplementary {
			if d.symbols[key] == 0 {
				d.symbols[key] = unicode.MaxRune + 1 + rune(len(d.symbols))
			}
			w = append(w, d.symbols[key])
		}
		weights = weights[size:]
	}
	return w
}

// expansion is the length of a character's longest spelling.
func (d *derivation) expansion(r rune) int {
	longest := 1
	for _, c := range d.collations {
		longest = max(longest, len(d.spell(c, c.weights[r])))
	}
	return longest
}

func (d *derivation) folds() map[rune]fold {
	folds := map[rune]fold{}
	for _, r := range repertoire() {
		if d.inexact[r] {
			folds[r] = fold{inexact: true}
			continue
		}
		// A weight that is still undefined may mean anything, so it means nothing.
		folds[r] = fold{text: string(d.reduce(slices.DeleteFunc(d.reduce(word{r}), isWeight)))}
	}
	return folds
}

func notDigit(symbol rune) bool { return symbol < '0' || symbol > '9' }

// notEveryday protects ASCII, and the common letters that would otherwise be
// dropped for the sake of a rare character: iota, alef, waw, yeh and Uyghur u.
func notEveryday(symbol rune) bool {
	return symbol >= utf8.RuneSelf && !strings.ContainsRune("\u03b9\u0627\u0648\u064a\u06c7", symbol)
}

// mayGainCase reports whether r is a gap among letters that have case. A later
// Unicode may put there the capital of an existing letter, as 16.0 did at
// U+A7CB, and PostgreSQL's lower() would follow.
func mayGainCase(r rune) bool {
	if !unicode.Is(unicode.Cn, r) {
		return false
	}
	if r > 0xFFFF {
		return r>>8 == 0x1DF // Latin Extended-G
	}
	for near := r &^ 0x7F; near <= r|0x7F; near++ {
		if unicode.SimpleFold(near) != near {
			return true
		}
	}
	return false
}
