package netbox

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Body is the fields that a write sets. No other field is in the request.
type Body struct {
	State *model.State
	// Holder, if set, becomes the state's Parent.
	Holder *Ref

	attrs, custom fields
	// sealed is the state as JSON, in place of State.
	sealed string
}

// fields are sorted by name. Most bodies have so few that a map would be four times their size.
type fields []field

type field struct {
	name string
	Attr
}

func (list fields) find(name string) (int, bool) {
	return slices.BinarySearchFunc(list, name, func(f field, name string) int { return strings.Compare(f.name, name) })
}

func (list fields) with(name string, value Attr) fields {
	i, found := list.find(name)
	if !found {
		return slices.Insert(list, i, field{name, value})
	}
	list[i].Attr = value
	return list
}

func (list fields) attrs() Attrs {
	return lo.SliceToMap(list, func(f field) (string, Attr) { return f.name, f.Attr })
}

// BodyOf returns a body that sets some native fields.
func BodyOf(attrs Attrs) (body Body) {
	for name, value := range attrs {
		body.Set(name, value)
	}
	return body
}

// bodyOfModel turns one of go-netbox's write models into a body.
func bodyOfModel(request json.Marshaler) Body {
	var values map[string]json.RawMessage
	raw, _ := request.MarshalJSON()  // The models hold only texts, numbers and lists.
	_ = json.Unmarshal(raw, &values) // And each is an object.
	return BodyOf(lo.MapValues(values, func(value json.RawMessage, _ string) Attr { return Raw(value) }))
}

// Set sets a native field.
func (b *Body) Set(name string, value Attr) { b.attrs = b.attrs.with(name, value) }

// SetCustom sets a custom field.
func (b *Body) SetCustom(name string, value Attr) { b.custom = b.custom.with(name, value) }

// Sets reports whether the body sets a native field.
func (b *Body) Sets(name string) bool {
	_, found := b.attrs.find(name)
	return found
}

// CustomValue is what the body sets a custom field to, if it sets that.
func (b *Body) CustomValue(name string) (Attr, bool) {
	if i, found := b.custom.find(name); found {
		return b.custom[i].Attr, true
	}
	return Attr{}, false
}

// Attrs returns a copy of the native fields.
func (b *Body) Attrs() Attrs { return b.attrs.attrs() }

// Custom returns a copy of the custom fields, the state aside.
func (b *Body) Custom() Attrs { return b.custom.attrs() }

// Empty reports whether the body sets nothing.
func (b *Body) Empty() bool { return len(b.attrs)+len(b.custom)+len(b.sealed) == 0 && b.State == nil }

// Seal encodes the state of a new row, which can then be neither read nor changed, and takes a fifth of the room.
func (b *Body) Seal() {
	if b.State != nil {
		b.State, b.sealed = nil, string(b.State.JSON())
	}
}

// state returns a copy of the state, sealed or not, or nil.
func (b *Body) state() *model.State {
	if b.State != nil {
		return new(*b.State)
	}
	state, _ := model.ParseState([]byte(b.sealed), 0) // It is as Seal encoded it.
	return state
}

func (b *Body) describe() string {
	var parts []string
	for _, f := range slices.Concat(b.attrs, b.custom) {
		parts = append(parts, f.name, f.raw)
		for _, ref := range f.refs() {
			parts = append(parts, ref.describe())
		}
	}
	if state := b.state(); state != nil {
		state.Parent, state.Row = 0, 0
		parts = append(parts, string(state.JSON()))
	}
	return model.Hash(parts...)
}
