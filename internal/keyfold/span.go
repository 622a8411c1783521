package keyfold

// action says how the characters of a span fold.
type action uint8

const (
	keep    action = iota // to themselves
	replace               // all to the span's text, which may be empty
	shift                 // the first to the span's text, the others to the characters after it
	split                 // Hangul syllables, to their jamo
	refuse                // to nothing, and the key is not Exact
)

// span covers the characters from first up to the next span's first. The spans
// are sorted and start at U+0000.
type span struct {
	first  rune
	action action
	text   string
}

// find returns the span that holds r.
func find(r rune) *span {
	low, high := 0, len(spans)
	for high-low > 1 {
		if middle := (low + high) / 2; spans[middle].first <= r {
			low = middle
		} else {
			high = middle
		}
	}
	return &spans[low]
}
