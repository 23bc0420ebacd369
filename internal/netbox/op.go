package netbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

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
	add(op.Body.Holder)
	for _, f := range op.Body.attrs {
		add(f.refs()...)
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

// SavedState is the state that the op leaves on its row, or nil if it writes none. It shares its lists and maps with the body's.
func (op *Op) SavedState() *model.State {
	state := op.Body.state()
	if state == nil {
		return nil
	}
	if state.Row = op.Row.ID; op.Body.Holder != nil {
		state.Parent = op.Body.Holder.ID
	}
	return state
}

// item is the op's entry in a bulk request.
func (op *Op) item() (Attrs, error) {
	item, custom := op.Body.Attrs(), op.Body.Custom()
	if op.Verb == Patch || op.Verb == Delete {
		item["id"] = To(op.Row)
	}
	if state := op.SavedState(); state != nil {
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
