package nbsim

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// row is one object. A stored row never changes: a write replaces it, so
// keeping the old pointer is all that a rollback or a snapshot needs.
type row struct {
	model  *model
	id     int
	values []value
	custom object
}

func newRow(m *model) *row {
	r := &row{model: m, values: make([]value, len(m.columns))}
	for _, f := range m.columns {
		r.values[f.slot] = f.initial
	}
	return r
}

func (r *row) clone() *row {
	return &row{model: r.model, id: r.id, values: slices.Clone(r.values), custom: r.custom}
}

// get is null on a nil row, and for a field that this version lacks.
func (r *row) get(name string) value {
	if r == nil {
		return null
	}
	if name == "id" {
		return num(r.id)
	}
	if f := r.model.byName[name]; f != nil && f.stored() {
		return r.values[f.slot]
	}
	return null
}

func (r *row) text(name string) string { return r.get(name).text() }

func (r *row) set(name string, v value) {
	if f := r.model.byName[name]; f != nil && f.stored() {
		r.values[f.slot] = v
	}
}

func (r *row) is(other *row) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.model == other.model && r.id == other.id
}

// String is the row's "display".
func (r *row) String() string {
	switch {
	case r == nil:
		return "None"
	case r.model.display != nil:
		return r.model.display(r)
	}
	return r.text("name")
}

// indexKey names the rows whose field holds a key: a related row, or a folded text.
type indexKey struct {
	slot int
	key  string
}

// table holds a model's rows by id. As in PostgreSQL, no id is used twice,
// not even after a rollback.
type table struct {
	rows  []*row
	index map[indexKey][]int
}

// store is the database: a table for each model of the schema.
type store struct {
	*schema
	tables []table
}

func (s *store) table(m *model) *table { return &s.tables[m.number] }

func (s *store) nextID(m *model) int {
	t := s.table(m)
	t.rows = append(t.rows, nil)
	return len(t.rows)
}

func (s *store) find(m *model, id int) *row {
	if m == nil || id < 1 || id > len(s.table(m).rows) {
		return nil
	}
	return s.table(m).rows[id-1]
}

// all yields a model's rows by ascending id.
func (s *store) all(label string) iter.Seq[*row] {
	return func(yield func(*row) bool) {
		if m := s.byLabel[label]; m != nil {
			for _, r := range s.table(m).rows {
				if r != nil && !yield(r) {
					return
				}
			}
		}
	}
}

// replace stores a row, or removes it if next is nil, and returns what was there.
func (s *store) replace(m *model, id int, next *row) *row {
	t := s.table(m)
	old := t.rows[id-1]
	t.rows[id-1] = next
	if t.index == nil {
		t.index = map[indexKey][]int{}
	}
	for _, f := range m.indexes {
		if old != nil && next != nil && f.kind != kindGenericID && old.values[f.slot] == next.values[f.slot] {
			continue
		}
		for _, key := range f.keys(old) {
			t.unlink(indexKey{f.slot, key}, id)
		}
		for _, key := range f.keys(next) {
			t.link(indexKey{f.slot, key}, id)
		}
	}
	return old
}

func (t *table) link(key indexKey, id int) {
	if at, found := slices.BinarySearch(t.index[key], id); !found {
		t.index[key] = slices.Insert(t.index[key], at, id)
	}
}

func (t *table) unlink(key indexKey, id int) {
	if at, found := slices.BinarySearch(t.index[key], id); found {
		t.index[key] = slices.Delete(t.index[key], at, at+1)
	}
}

// keys lists what the index files a row under.
func (f *field) keys(r *row) []string {
	if r == nil || r.values[f.slot].isEmpty() {
		return nil
	}
	v := r.values[f.slot]
	switch f.kind {
	case kindMany:
		return strings.Split(string(v[1:len(v)-1]), ",")
	case kindGenericID:
		return []string{r.text(f.typeField) + string(v)}
	case kindAddress:
		host, _, _ := strings.Cut(v.text(), "/")
		return []string{host}
	}
	return []string{strings.ToLower(v.text())}
}

// keyOf is the key of the rows whose field points at target.
func (f *field) keyOf(target *row) string {
	if f.kind == kindGenericID {
		return target.model.label + strconv.Itoa(target.id)
	}
	return strconv.Itoa(target.id)
}

// lookup lists the rows filed under a key of an indexed field.
func (s *store) lookup(m *model, f *field, key string) []*row {
	return s.findAll(m, s.table(m).index[indexKey{f.slot, key}])
}

func (s *store) findAll(m *model, ids []int) []*row {
	rows := make([]*row, 0, len(ids))
	for _, id := range ids {
		if r := s.find(m, id); r != nil {
			rows = append(rows, r)
		}
	}
	return rows
}

// alike lists the other rows that the index files with r under that field.
func (s *store) alike(r *row, name string) []*row {
	f := r.model.byName[name]
	keys := f.keys(r)
	if len(keys) == 0 {
		return nil
	}
	return slices.DeleteFunc(s.lookup(r.model, f, keys[0]), r.is)
}

func (s *store) referrerIDs(label, name string, target *row) []int {
	m := s.byLabel[label]
	if m == nil || target == nil || m.byName[name] == nil {
		return nil
	}
	f := m.byName[name]
	return s.table(m).index[indexKey{f.slot, f.keyOf(target)}]
}

// referrers lists the rows of a model whose field points at target.
func (s *store) referrers(label, name string, target *row) []*row {
	return s.findAll(s.byLabel[label], s.referrerIDs(label, name, target))
}

// follow goes along single relations, and gives nil where one is empty.
func (s *store) follow(r *row, names ...string) *row {
	for _, name := range names {
		if r == nil {
			return nil
		}
		switch f := r.model.byName[name]; {
		case f == nil:
			return nil
		case f.kind == kindGeneric:
			r = s.find(s.byLabel[r.text(f.typeField)], r.get(f.idField).int())
		default:
			r = s.find(s.byLabel[f.target], r.get(name).int())
		}
	}
	return r
}

// members lists the rows of a many-to-many field.
func (s *store) members(r *row, name string) []*row {
	f := r.model.byName[name]
	if f == nil {
		return nil
	}
	return s.findAll(s.byLabel[f.target], r.get(name).ids())
}
