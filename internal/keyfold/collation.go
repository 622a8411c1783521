package keyfold

import "strings"

// Covers reports whether keys that a MySQL or MariaDB collation calls equal
// fold alike, provided that they are Exact. The name is one that
// information_schema reports. Collations tailored to a language are not
// covered, except the old default, latin1_swedish_ci.
func Covers(collation string) bool {
	name := strings.ToLower(collation)
	// MariaDB lists its UCA 14 collations without a character set.
	if name == "binary" || isUCA1400(name) {
		return true
	}
	charset, rules, _ := strings.Cut(name, "_")
	switch charset {
	case "ascii":
		return isBinary(rules) || rules == "general_ci" || rules == "general_nopad_ci"
	case "latin1":
		return isBinary(rules) || rules == "swedish_ci" || rules == "swedish_nopad_ci"
	case "utf8", "utf8mb3", "utf8mb4":
		switch rules {
		case "general_ci", "general_nopad_ci", "unicode_ci", "unicode_nopad_ci", "unicode_520_ci", "unicode_520_nopad_ci":
			return true
		case "0900_ai_ci", "0900_as_ci", "0900_as_cs", "0900_bin":
			return charset == "utf8mb4"
		}
		return isBinary(rules) || isUCA1400(rules)
	}
	return false
}

func isBinary(rules string) bool { return rules == "bin" || rules == "nopad_bin" }

func isUCA1400(rules string) bool {
	levels, ok := strings.CutPrefix(rules, "uca1400_")
	switch strings.TrimPrefix(levels, "nopad_") {
	case "ai_ci", "ai_cs", "as_ci", "as_cs":
		return ok
	}
	return false
}
