package resource

import (
	"bytes"
	"encoding/json"

	"pvebox/internal/model"
)

// Exporter says, as intent, what an object is in Proxmox now.
type Exporter interface {
	Traits() model.Traits
	// Export is given what the object's contexts hold under pvebox's key, or nil.
	// Its own context overrides whatever in there would change the object.
	Export(inherited json.RawMessage) Export
}

// Export is one object as intent.
type Export struct {
	Key model.Key `json:"key"`
	// Fields, Interfaces and Disks have what lives on rows, by the names of the field tables.
	Fields     Values   `json:"fields,omitempty"`
	Interfaces []Values `json:"interfaces,omitempty"`
	Disks      []Values `json:"disks,omitempty"`
	// Context is the value for pvebox's key in the config context, and Resources
	// that for a cluster's pvebox_resources.
	Context   json.RawMessage `json:"context,omitempty"`
	Resources json.RawMessage `json:"resources,omitempty"`
	Gaps      []Gap           `json:"gaps,omitempty"`
}

// Gap is something that intent alone would not bring back.
type Gap struct {
	// Option is Proxmox's name for it, with any part after a dot.
	Option string `json:"option"`
	Reason string `json:"reason"`
}

// Unsayable is the reason for a gap that no key could fill.
const Unsayable = "intent has no way to say this; pvebox leaves it as it is"

// Lacks adds a gap.
func (e *Export) Lacks(option, reason string) { e.Gaps = append(e.Gaps, Gap{option, reason}) }

// Values is a JSON object that keeps its order.
type Values []Value

// Value is one field of a row.
type Value struct {
	Name string
	JSON json.RawMessage
}

// Add appends a field, unless it is empty. A literal is a number or a boolean.
func (v *Values) Add(name, text string, literal bool) {
	raw := json.RawMessage(text)
	if !literal || !json.Valid(raw) {
		raw, _ = json.Marshal(text) // A text always marshals.
	}
	if text != "" {
		*v = append(*v, Value{name, raw})
	}
}

// MarshalJSON implements json.Marshaler.
func (v Values) MarshalJSON() ([]byte, error) {
	pairs := make([][]byte, len(v))
	for i, value := range v {
		name, _ := json.Marshal(value.Name) // A text always marshals.
		pairs[i] = append(append(name, ':'), value.JSON...)
	}
	return append(append([]byte{'{'}, bytes.Join(pairs, []byte{','})...), '}'), nil
}

// Read appends Proxmox's side of each field of a table.
func Read[T any](v Values, t T, table []Field[T]) Values {
	for _, f := range table {
		f.Export(t, &v)
	}
	return v
}

// Export adds the field's value in Proxmox to an export.
func (f *FieldOf[T, V]) Export(t T, into *Values) {
	if f.Class == "" {
		return // What is only mirrored is no intent.
	}
	if value, known := f.Proxmox(t); known {
		into.Add(f.Name, f.Codec.Format(value), f.Codec.Literal)
	}
}
