package resource

import (
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Home is where a field lives in NetBox.
type Home[T, V any] struct {
	attribute, custom string
	read              func(T) (value V, known bool)
	write             func(*Row, T, V) error
}

// Attribute is a field of NetBox's own, by its name in the API.
func Attribute[T, V any](name string, stored func(T) V) Home[T, V] {
	return Home[T, V]{attribute: name, read: Always(stored)}
}

// CustomField is a custom field of the row.
func CustomField[T, V any](name string) Home[T, V] { return Home[T, V]{custom: name} }

// Relation is an attribute that points to another row.
func Relation[T any](name string, stored func(T) netbox.Link) Home[T, *netbox.Ref] {
	return Home[T, *netbox.Ref]{
		read:  func(t T) (*netbox.Ref, bool) { return &netbox.Ref{ID: stored(t).ID, Name: stored(t).Name}, true },
		write: func(r *Row, _ T, target *netbox.Ref) error { return r.Link(name, target) },
	}
}

// Intent is what people ask for and pvebox never writes, such as a key of the config context.
func Intent[T, V any](wanted func(T) (value V, known bool)) Home[T, V] {
	return Home[T, V]{read: wanted}
}

// Computed is a home that takes code of its own, such as one that spans several attributes or rows.
func Computed[T, V any](stored func(T) V, write func(T, V) error) Home[T, V] {
	return Home[T, V]{read: Always(stored), write: func(_ *Row, t T, value V) error { return write(t, value) }}
}

// Always makes a reader of a value that is never unknown.
func Always[T, V any](read func(T) V) func(T) (V, bool) {
	return func(t T) (V, bool) { return read(t), true }
}

// writable is false for a home that only people fill.
func (h *Home[T, V]) writable() bool { return h.attribute != "" || h.custom != "" || h.write != nil }

func (h *Home[T, V]) get(r *Row, t T, codec Codec[V]) (V, model.Value) {
	if h.custom != "" {
		// The text tells a field that is empty from one that is false or zero.
		text := model.Clean(r.Custom(h.custom))
		return codec.Parse(text), model.Text(text)
	}
	value, known := h.read(t)
	return value, model.Value{Text: codec.Format(value), Known: known}
}

func (h *Home[T, V]) set(r *Row, t T, codec Codec[V], value V) error {
	switch text := codec.Format(value); {
	case h.write != nil:
		return h.write(r, t, value)
	case h.custom != "" && codec.Literal:
		r.SetCustom(h.custom, netbox.Literal(text))
	case h.custom != "":
		r.SetCustom(h.custom, netbox.TextOrNull(text))
	case codec.Literal:
		r.Set(h.attribute, netbox.Literal(text))
	default:
		r.Set(h.attribute, netbox.Text(text))
	}
	return nil
}
