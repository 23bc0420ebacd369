package netbox

import (
	"encoding/json"
	"strings"
)

// This file has how the custom fields look. What an earlier release defined is brought
// up to date once, and a note on it says so. People's changes then last.

const (
	layoutNote = "pvebox has laid this field out, and leaves your changes to its look alone."
	colourNote = "pvebox has coloured these choices, and leaves your changes to the colours alone."
)

// Colours has the colour of each choice that has one, by NetBox's names for them.
type Colours map[string]string

// FieldLayout is how NetBox shows a custom field.
type FieldLayout struct {
	Description string `json:"description"`
	Comments    string `json:"comments"`
	Visible     Choice `json:"ui_visible"`
	Editable    Choice `json:"ui_editable"`
	ChoiceSet   struct {
		Link
		Description string `json:"description"`
	} `json:"choice_set"`
}

// Relayout returns the op that updates what is still as an earlier release made it, or nil.
func (f OwnField) Relayout(found *FieldDefinition) *Op {
	if found == nil || f.Editable || strings.Contains(found.Comments, layoutNote) {
		return nil
	}
	// The catalog is shared between passes, and a write moves its row's stamp.
	op := &Op{Stage: StageShared, Verb: Patch, Model: CustomFields, Row: new(found.Ref)}
	if found.Editable == "no" {
		op.Body.Set("ui_editable", Text("hidden"))
	}
	if f.OffPage && found.Visible == "if-set" {
		op.Body.Set("ui_visible", Text("hidden"))
	}
	if found.Description == "" && f.Description != "" {
		op.Body.Set("description", Text(f.Description))
	}
	if op.Body.Empty() {
		return nil
	}
	op.Body.Set("comments", Text(strings.TrimSpace(found.Comments+"\n\n"+layoutNote)))
	return op
}

// HasColours reports whether the field has colours, and a NetBox can show them.
func (f OwnField) HasColours(v Version) bool { return f.Colours != nil && v.AtLeast(6, 0) }

// Colour adds the field's colours to a write of its choice set.
func (f OwnField) Colour(op *Op, v Version) *Op {
	if f.HasColours(v) {
		raw, _ := json.Marshal(f.Colours) // Texts always marshal.
		op.Body.Set("choice_colors", Raw(raw))
		op.Body.Set("description", Text(colourNote))
	}
	return op
}
