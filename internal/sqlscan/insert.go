package sqlscan

import "errors"

// insert reads (columns) VALUES rows [upsert] [RETURNING …].
func (s *Source) insert(st *Statement, table Table) error {
	n, list := len(s.tokens), table.last+1
	if s.is(list, "as") {
		list += 2
	}
	values := s.find(list, n, "values", "value")
	if !s.is(list, "(") || values == n {
		return errors.New("it is not of the form INSERT INTO table (columns) VALUES (…)")
	}
	closing := s.at(list).link
	st.Columns, st.ColumnsEnd = s.columns(run{list + 1, closing}), s.at(closing).Start

	end := s.find(values+1, n, "on", "as", "returning")
	var ok bool
	if st.Rows, ok = s.rows(run{values + 1, end}, len(st.Columns), false); !ok {
		return errors.New("a row of its VALUES list does not match the column list")
	}

	returning := s.find(end, n, "returning")
	st.Returning = returning < n
	st.Upsert = s.find(0, table.first, "ignore", "replace") < table.first
	s.proposed = "excluded"
	if s.is(end, "as") {
		s.proposed = s.name(end + 1)
	}
	// SQLite allows several ON CONFLICT clauses.
	for on := s.find(end, returning, "on"); on < returning; {
		next := s.find(on+1, returning, "on")
		if err := s.upsert(st, run{on, next}); err != nil {
			return err
		}
		on = next
	}
	return nil
}

func (s *Source) upsert(st *Statement, r run) error {
	if target := r.from + 2; s.is(target, "(") && !st.Upsert {
		st.Target = s.columns(run{target + 1, s.at(target).link})
	} else {
		st.Target = nil
	}
	st.Upsert = true

	set := s.find(r.from, r.to, "update") + 1
	if s.is(set, "set") {
		set++
	}
	return s.assignments(st, run{set, s.find(set, r.to, "where")})
}
