package idgen

// Generator issues integer IDs. Every Generator in this package is safe for
// concurrent use and returns within a few seconds, whatever its store does.
type Generator interface {
	Next() (ID, error)
	// Fill gives every element an ID. After an error, use none of them.
	Fill(ids []ID) error
}

// StringGenerator issues keys that are text.
type StringGenerator interface {
	NextString() (string, error)
}

// one is Next for a generator whose work is done in Fill.
func one(g Generator) (ID, error) {
	var id [1]ID
	err := g.Fill(id[:])
	return id[0], err
}

// progression fills ids with first, first+step and so on.
func progression(ids []ID, first, step int64) {
	for i := range ids {
		ids[i] = ID(first)
		first += step
	}
}
