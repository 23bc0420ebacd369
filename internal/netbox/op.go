package netbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Verb is what an op does.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	Patch  Verb = "update"
	Delete Verb = "delete"
	// Allocate creates the next free address of the prefix in From.
	Allocate Verb = "allocate"
)

// Stage orders ops. Within a stage, an op follows those it depends on.
type Stage int

// The stages. A row's own patch comes last, so that its state and status never
// claim more than its parts and its journal hold.
const (
	StageSchema Stage = iota
	StageShared
	StageHosts
	// StagePark frees a name that another row is about to take.
	StagePark
	StageVMs
	StageParts
	// StageRelease clears a primary IP, which can be neither moved nor unassigned.
	StageRelease
	StageAddresses
	StageDeletes
	StageJournal
	StageRows
)

// Op is one write to one row.
type Op struct {
	Stage Stage
	Verb  Verb
	Model *Model
	Row   *Ref
	Body  Body
	// After lists ops that must have succeeded first.
	After []*Op
	// Parent is the row whose counters the write updates. Two batches in flight
	// never share one, or they could deadlock.
	Parent *Ref
	From   *Ref
	// Marker, on a journal entry, is the text that shows it was already written.
	Marker string

	Result Result
	// Reason is NetBox's, if it refused.
	Reason string
}

// Result is what became of an op.
type Result int

// The results.
const (
	// NotSent is also the result of an op that depended on one that failed.
	NotSent Result = iota
	Done
	// Stale means that NetBox is not, or may not be, as it was read: the row changed
	// or went, or a crash hid whether it was saved.
	Stale
	Refused
)

// NewRow returns the op that creates a row. Its Row may be used in other ops at once.
func NewRow(stage Stage, m *Model, name string) *Op {
	op := &Op{Stage: stage, Verb: Create, Model: m}
	op.Row = &Ref{Name: name, Creation: op}
	return op
}

// Needs lists the ops that must succeed before this one is sent.
func (op *Op) Needs() []*Op {
	needs := slices.Clone(op.After)
	add := func(refs ...*Ref) {
		for _, ref := range refs {
			if ref != nil && ref.Creation != nil && ref.Creation != op {
				needs = append(needs, ref.Creation)
			}
		}
	}
	// Planning asks this of every op many times, so only the relations are sorted.
	relations := make([]string, 0, 8)
	for name, attr := range op.Body.Attrs {
		if attr.relation != nil {
			relations = append(relations, name)
		}
	}
	slices.Sort(relations)
	add(op.Body.Holder)
	for _, name := range relations {
		add(op.Body.Attrs[name].refs()...)
	}
	add(op.Row, op.From)
	return needs
}

// Fingerprint is equal for ops that would send the same request.
func (op *Op) Fingerprint() string {
	return model.Hash(op.Model.Type, string(op.Verb), op.Row.describe(), op.From.describe(), op.Body.describe())
}

func (r *Ref) describe() string {
	switch {
	case r == nil:
		return ""
	case r.ID == 0:
		return "new " + r.Name
	}
	return strconv.Itoa(r.ID)
}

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

// Attrs maps a field's name to its new value.
type Attrs map[string]Attr

// Body is the fields that a write sets. No other field is in the request.
type Body struct {
	Attrs, Custom Attrs
	State         *model.State
	// Holder, if set, becomes the state's Parent.
	Holder *Ref

	// sealed is the state as JSON, in place of State.
	sealed string
}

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

// Set sets a native field.
func (b *Body) Set(name string, value Attr) {
	if b.Attrs == nil {
		b.Attrs = Attrs{}
	}
	b.Attrs[name] = value
}

// SetCustom sets a custom field.
func (b *Body) SetCustom(name string, value Attr) {
	if b.Custom == nil {
		b.Custom = Attrs{}
	}
	b.Custom[name] = value
}

// Empty reports whether the body sets nothing.
func (b *Body) Empty() bool { return len(b.Attrs)+len(b.Custom)+len(b.sealed) == 0 && b.State == nil }

func (b *Body) describe() string {
	var parts []string
	for _, attrs := range []Attrs{b.Attrs, b.Custom} {
		for _, name := range slices.Sorted(maps.Keys(attrs)) {
			parts = append(parts, name, attrs[name].raw)
			for _, ref := range attrs[name].refs() {
				parts = append(parts, ref.describe())
			}
		}
	}
	if state := b.state(); state != nil {
		state.Parent, state.Row = 0, 0
		parts = append(parts, string(state.JSON()))
	}
	return model.Hash(parts...)
}

// item is the op's entry in a bulk request.
func (op *Op) item() (Attrs, error) {
	item, custom := lo.Assign(op.Body.Attrs), lo.Assign(op.Body.Custom)
	if op.Verb == Patch || op.Verb == Delete {
		item["id"] = To(op.Row)
	}
	if state := op.Body.state(); state != nil {
		state.Row = op.Row.ID
		if op.Body.Holder != nil {
			state.Parent = op.Body.Holder.ID
		}
		custom[FieldState] = Raw(state.JSON())
	}
	if len(custom) > 0 {
		raw, err := json.Marshal(custom)
		if err != nil {
			return nil, fmt.Errorf("encode %s %s: %w", op.Model.Name, op.Row.Name, err)
		}
		item["custom_fields"] = Raw(raw)
	}
	return item, nil
}

// bodyOf turns one of go-netbox's write models into a body.
func bodyOf(request json.Marshaler) Body {
	var body Body
	var fields map[string]json.RawMessage
	raw, _ := request.MarshalJSON()  // The models hold only texts, numbers and lists.
	_ = json.Unmarshal(raw, &fields) // And each is an object.
	for name, value := range fields {
		body.Set(name, Raw(value))
	}
	return body
}

// String is the value as [Custom] would hold it.
func (a Attr) String() string { return customText([]byte(a.raw)) }
