package netbox

import (
	"encoding/json"

	"github.com/samber/lo"
)

// Attr is the value of a field in a write. It is small, as a first pass holds some fifty for each guest.
type Attr struct {
	raw      string
	relation *relation
}

type relation struct {
	refs []*Ref
	list bool
}

// Null clears a field.
var Null = Attr{raw: "null"}

// Raw is a value that is already JSON.
func Raw(value json.RawMessage) Attr { return Attr{raw: string(value)} }

func (a Attr) refs() []*Ref { return lo.FromPtr(a.relation).refs }

// Text is a text.
func Text(text string) Attr {
	raw, _ := json.Marshal(text) // A string always marshals.
	return Raw(raw)
}

// TextOrNull is a text, and null for the empty one.
func TextOrNull(text string) Attr {
	if text == "" {
		return Null
	}
	return Text(text)
}

// Literal is a number or boolean in its canonical text, and null for the empty text.
func Literal(text string) Attr {
	if text == "" {
		return Null
	}
	return Attr{raw: text}
}

// To is a relation, and null for nil.
func To(ref *Ref) Attr {
	if ref == nil {
		return Null
	}
	return Attr{relation: &relation{refs: []*Ref{ref}}}
}

// ToAll is a relation to many rows.
func ToAll(refs []*Ref) Attr { return Attr{relation: &relation{refs: refs, list: true}} }

// MarshalJSON implements json.Marshaler. All rows referred to must exist by now.
func (a Attr) MarshalJSON() ([]byte, error) {
	if a.relation == nil {
		return []byte(a.raw), nil
	}
	ids := lo.Map(a.refs(), func(ref *Ref, _ int) int { return ref.ID })
	if a.relation.list {
		return json.Marshal(ids)
	}
	return json.Marshal(ids[0])
}

// String is the value as [Custom] would hold it.
func (a Attr) String() string { return customText([]byte(a.raw)) }

// Attrs maps a field's name to its new value.
type Attrs map[string]Attr
