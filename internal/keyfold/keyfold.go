// Package keyfold normalises string shard keys, so that strings which a
// column's collation calls equal reach the same shard.
//
// The fold is a stored format. It depends on the table in this package and on
// no Unicode data elsewhere. docs/string-keys.md describes it.
package keyfold

import (
	"strings"
	"unicode/utf8"
)

// ascii is the fold of each ASCII character, or 0 for one that is dropped. It
// repeats the start of spans in a form that needs no search.
//
// The letters a, e and o are dropped and y is u because of latin1_swedish_ci,
// in which ä and æ equal a backslash, ö equals a bracket and ü equals y.
const ascii = "" +
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
	"0123456789\x00\x00\x00\x00\x00\x00" +
	"\x00\x00bcd\x00fghijklmn\x00pqrstuvwxuz\x00\x00\x00\x00\x00" +
	"\x00\x00bcd\x00fghijklmn\x00pqrstuvwxuz\x00\x00\x00\x00\x00"

// Append appends the folded key to dst. It allocates only when dst lacks room
// for the result, which can be longer than the key.
//
// A key that is not valid UTF-8 is binary. It folds to its own bytes, less the
// trailing NULs and spaces that a fixed-width column pads with.
func Append(dst []byte, key string) []byte {
	start := len(dst)
	if !utf8.ValidString(key) {
		return append(dst, strings.TrimRight(key, "\x00 ")...)
	}
	for i := 0; i < len(key); {
		if c := key[i]; c < utf8.RuneSelf {
			if c = ascii[c]; c != 0 {
				dst = appendByte(dst, start, c)
			}
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(key[i:])
		dst = appendRune(dst, start, r)
		i += size
	}
	return dst
}

// Exact reports whether the key is sure to fold like every other Exact key
// that a covered collation calls equal to it. It is false for a key with a
// character on which the collations contradict each other.
//
// A binary key is Exact: only a binary column can hold it.
func Exact(key string) bool {
	for _, r := range key {
		if r >= utf8.RuneSelf && find(r).action == refuse {
			return !utf8.ValidString(key)
		}
	}
	return true
}

// appendByte extends the fold that begins at dst[start]. A run of s counts as
// one, because ß is "s" in some collations and "ss" in others.
func appendByte(dst []byte, start int, c byte) []byte {
	if c == 's' && len(dst) > start && dst[len(dst)-1] == 's' {
		return dst
	}
	return append(dst, c)
}

func appendRune(dst []byte, start int, r rune) []byte {
	switch s := find(r); s.action {
	case keep:
		return utf8.AppendRune(dst, r)
	case shift:
		base, _ := utf8.DecodeRuneInString(s.text)
		return utf8.AppendRune(dst, base+r-s.first)
	case split:
		return appendJamo(dst, r)
	case replace, refuse:
		for i := range len(s.text) {
			dst = appendByte(dst, start, s.text[i])
		}
	}
	return dst
}

// appendJamo appends the letters of a Hangul syllable. Syllables are numbered
// by leading consonant, then vowel, then final consonant, of which 0 is none.
func appendJamo(dst []byte, syllable rune) []byte {
	const vowels, finals = 21, 28
	n := syllable - 0xAC00
	dst = utf8.AppendRune(dst, 0x1100+n/(vowels*finals))
	dst = utf8.AppendRune(dst, 0x1161+n/finals%vowels)
	if n%finals != 0 {
		dst = utf8.AppendRune(dst, 0x11A7+n%finals)
	}
	return dst
}
