package sqlscan

// Verb is what a statement does.
type Verb uint8

// The verbs.
const (
	// Other may write: procedure calls, several statements, and the unknown.
	Other Verb = iota
	// Read is a SELECT in any form.
	Read
	Insert
	Update
	Delete
	// Define is CREATE, ALTER or DROP.
	Define
	// Inspect reads in some other way: SHOW, or EXPLAIN of what does not write.
	Inspect
	// Setting changes the connection: SET, RESET or PRAGMA.
	Setting
	Savepoint
	RollbackTo
	Release
	// Transaction begins or ends a transaction.
	Transaction
)

// Verb classifies the statement. For the savepoint verbs it also returns the name.
func (s *Source) Verb() (Verb, string) {
	n := len(s.tokens)
	if s.find(0, n, ";") < n && !s.is(0, "begin", "start") {
		return Other, ""
	}
	writes := false
	start := s.eachCTE(run{0, n}, func(_ int, body run) { writes = writes || s.mayWrite(body) })
	if writes {
		return Other, ""
	}
	switch s.at(start).text {
	case "select", "(":
		if s.find(0, n, "into") < n || s.is(start, "(") && s.mayWrite(run{start, n}) {
			return Other, ""
		}
		return Read, ""
	case "insert", "replace":
		return Insert, ""
	case "update":
		return Update, ""
	case "delete":
		return Delete, ""
	case "create", "alter", "drop":
		return Define, ""
	case "values", "table", "show", "describe", "desc", "explain":
		if s.mayWrite(run{0, n}) {
			return Other, ""
		}
		return Inspect, ""
	case "set", "reset", "pragma":
		return Setting, ""
	case "savepoint":
		return Savepoint, s.name(n - 1)
	case "release":
		return Release, s.name(n - 1)
	case "rollback":
		if s.find(0, n, "to") < n {
			return RollbackTo, s.name(n - 1)
		}
		return Transaction, ""
	case "begin", "start", "commit", "end", "abort":
		return Transaction, ""
	}
	return Other, ""
}

func (s *Source) mayWrite(r run) bool {
	for i := r.from; i < r.to; i++ {
		if s.is(i, "insert", "delete", "merge", "into") || s.startsUpdate(i) {
			return true
		}
	}
	return false
}

// startsUpdate tells the UPDATE that names a table from those of upserts,
// locking reads and foreign keys.
func (s *Source) startsUpdate(i int) bool {
	return s.is(i, "update") && !s.is(i-1, "key", "do", "for", "on")
}

// Recall is something that a connection remembers of an earlier statement.
type Recall uint32

// The kinds of Recall.
const (
	LastID Recall = 1 << iota
	RowCount
)

// Recalls returns what the text asks its connection to remember.
func (s *Source) Recalls() (r Recall) {
	for i := range s.tokens {
		switch {
		case !s.is(i+1, "(") || !s.is(i+2, ")"):
		case s.is(i, "last_insert_id", "last_insert_rowid", "lastval"):
			r |= LastID
		case s.is(i, "row_count", "changes"):
			r |= RowCount
		}
	}
	return r
}
