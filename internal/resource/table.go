package resource

import "pvebox/internal/model"

// Column describes one field of a table, for the field reference and for tests
// that must cover every field.
type Column struct {
	Name, Doc string
	Owner     model.Owner
	Class     model.Class
}

// Describe lists a table's fields.
func Describe[T any](table []Field[T]) []Column {
	columns := make([]Column, len(table))
	for i, f := range table {
		columns[i] = Column{Name: f.Name, Doc: f.Doc, Owner: f.Owner, Class: f.Class}
	}
	return columns
}
