package nbsim

import "slices"

// Dump is the database at one moment.
type Dump struct{ rows [][]*row }

// Dump copies the database, as pg_dump does.
func (s *Server) Dump() Dump {
	s.mu.Lock()
	defer s.mu.Unlock()
	var d Dump
	for _, t := range s.store.tables {
		d.rows = append(d.rows, slices.Clone(t.rows))
	}
	return d
}

// Restore replaces the database with a dump. The change log goes back with it, and
// the ids that were given out since are given out again.
func (s *Server) Restore(d Dump) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for number, rows := range d.rows {
		s.store.tables[number] = table{rows: make([]*row, len(rows))}
		for _, r := range rows {
			if r != nil {
				s.store.replace(r.model, r.id, r)
			}
		}
	}
}
