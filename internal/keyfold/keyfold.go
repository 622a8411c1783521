// Package keyfold normalises string shard keys, so that strings which a
// column's collation calls equal reach the same shard.
package keyfold

import (
	"strings"
	"unicode/utf8"
)

// Append appends the folded key to dst.
func Append(dst []byte, key string) []byte {
	if !utf8.ValidString(key) {
		return append(dst, strings.TrimRight(key, "\x00 ")...)
	}
	for i := range len(key) {
		switch c := key[i]; {
		case '0' <= c && c <= '9', 'a' <= c && c <= 'z':
			dst = append(dst, c)
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		}
	}
	return dst
}

// Exact reports whether the key folds like every other Exact key that a
// covered collation calls equal to it. Only ASCII and binary keys do.
func Exact(key string) bool {
	return !utf8.ValidString(key) || utf8.RuneCountInString(key) == len(key)
}

// Covers reports whether the contract of Exact holds for a MySQL or MariaDB
// collation.
func Covers(collation string) bool {
	switch collation {
	case "binary", "ascii_bin", "ascii_general_ci", "utf8mb4_bin", "utf8mb4_general_ci", "utf8mb4_0900_ai_ci":
		return true
	}
	return false
}
