package resource

import (
	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Field is one row of a handler's table: a [FieldOf] any type. T holds both sides of one object.
type Field[T any] interface {
	// Merge decides the field for one row, and acts on it.
	Merge(r *Row, t T)
	Column() Column
	Export(t T, into *Values)
	Fill(r *Row, t T) error
}

// FieldOf is a field whose values are of type V.
type FieldOf[T, V any] struct {
	Name string
	// Doc says, for the field reference, where the value is on each side.
	Doc   string
	Owner model.Owner
	// Class is empty for a field that is only mirrored.
	Class model.Class
	// Permit is the word of push.allow that a push needs, if not "configure".
	Permit model.Permit
	// Alias is another name for the field in on_drift.
	Alias  string
	Traits Traits

	Codec Codec[V]
	Home  Home[T, V]
	// Proxmox reads that side. A value that is not known is left alone on both.
	Proxmox func(T) (value V, known bool)
	// Push puts a value into the next write to Proxmox. For a manual or immutable
	// field it only says what to do instead.
	Push func(T, V) error

	// Shown, if set, is what NetBox holds for a value of Proxmox's.
	Shown func(T, V) V
	// Alike, if set, reports whether two values differ only in form.
	Alike func(t T, proxmox, netbox V) bool
	// Exceeds, for a field that only grows, reports whether Proxmox's value is the larger.
	Exceeds func(proxmox, netbox V) bool
	// Live, if set, reports whether a change that can need a restart needs none here.
	Live func(T) bool
	// Adopts, if set, reports whether drift cannot be reverted, so is adopted.
	Adopts func(T) bool
}

// Traits are the ways in which a field departs from the plain merge.
type Traits uint8

// The traits.
const (
	// AdoptsByDefault fields follow Proxmox unless their own on_drift says otherwise.
	AdoptsByDefault Traits = 1 << iota
	// Refilled fields are mirrored again when they are emptied.
	Refilled
	// KeepWhenUnset fields keep a person's value on an adopted row while Proxmox has none.
	KeepWhenUnset
	// Rewritten fields may read back in another form than was sent.
	Rewritten
	// Unlisted changes need a restart, though Proxmox does not list them as pending.
	Unlisted
	// Secret values are never shown.
	Secret
)

// Column describes one field of a table, for the field reference and for tests
// that must cover every field.
type Column struct {
	Name, Doc string
	Owner     model.Owner
	Class     model.Class
	// CustomField is the one that the field lives in, if any.
	CustomField string
}

// Column describes the field.
func (f *FieldOf[T, V]) Column() Column {
	return Column{Name: f.Name, Doc: f.Doc, Owner: f.Owner, Class: f.Class, CustomField: f.Home.custom}
}

// Describe lists a table's fields.
func Describe[T any](table []Field[T]) []Column {
	return lo.Map(table, func(f Field[T], _ int) Column { return f.Column() })
}

// Fill pushes each value that a row has, to a part that Proxmox is still to get.
// It is false if one is held.
func Fill[T any](r *Row, t T, table []Field[T]) bool {
	for _, f := range table {
		if err := f.Fill(r, t); err != nil {
			r.Object.HoldFor(r.Prefix+f.Column().Name, err)
			return false
		}
	}
	return true
}

// Fill pushes the row's value, if it has one.
func (f *FieldOf[T, V]) Fill(r *Row, t T) error {
	if value, text := f.Home.get(r, t, f.Codec); text.Text != "" {
		return f.Push(t, value)
	}
	return nil
}
