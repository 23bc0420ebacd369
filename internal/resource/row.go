package resource

import (
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
)

// Row is one NetBox row while it is merged: the write that it will get, and the
// state that travels with that write.
type Row struct {
	Object *Object
	// Stored is nil for a row that is to be created.
	Stored *netbox.Row
	Op     *netbox.Op
	// Old is nil if the row has no state of use.
	Old, Next *model.State
	// Part names the row in a plan ("interface net0"), and Prefix its fields ("net0.").
	Part, Prefix string
	// Fresh is true if a person has just added the row, so that its values are wishes.
	Fresh bool
	// Action and Note replace the usual ones in the plan.
	Action model.Action
	Note   string
	Fields []model.FieldChange

	// unsafe has the old baseline of each field that is being mirrored.
	unsafe map[string]*model.Pair
	// hints are baselines that are not worth a write of their own.
	hints model.Baseline
	// tags are those that the write sets, if it sets any.
	tags []*netbox.Ref
}

// NewRow starts the merge of a row, which is created if stored is nil. A state
// that is not the object's own is passed as nil.
func (o *Object) NewRow(m *netbox.Model, stage netbox.Stage, stored *netbox.Row, state *model.State, name string) *Row {
	r := &Row{Object: o, Stored: stored, Old: state, Next: state.Clone()}
	if stored == nil {
		r.Op, r.Next.Created = netbox.NewRow(stage, m, name), true
	} else {
		r.Op = &netbox.Op{Stage: stage, Verb: netbox.Patch, Model: m, Row: &stored.Ref}
	}
	return r
}

// OpenPart starts the merge of a part that exists. A state that is not the object's own is passed as nil.
func (o *Object) OpenPart(m *netbox.Model, stage netbox.Stage, part *netbox.Part, state *model.PartState) *Row {
	r := o.NewRow(m, stage, &netbox.Row{Ref: part.Ref, Custom: part.Custom, StateErr: part.StateErr}, state.Whole(), "")
	r.Op.Row = &part.Ref
	return r
}

// Own makes a row the object's own. If it exists, it is patched after all its parts.
func (o *Object) Own(r *Row) *Row {
	o.Row = r
	if !r.IsNew() {
		r.Op.Stage = netbox.StageRows
		o.URL = r.Op.Model.Page(o.Plan.NetBoxURL, r.Stored.ID)
	}
	return r
}

// PartOf makes the row the given slot of another.
func (r *Row) PartOf(holder *Row, slot string) *Row {
	r.Part, r.Prefix = r.Op.Model.Name+" "+slot, slot+"."
	r.Op.Parent, r.Op.Body.Holder = holder.Ref(), holder.Ref()
	r.Next.Key, r.Next.Parent = slot, holder.Ref().ID
	return r
}

// PartState returns a part's state, unless that was written under another holder.
func PartState(part *netbox.Part, holder int) *model.PartState {
	if part.State == nil || part.State.Parent != holder {
		return nil
	}
	return part.State
}

// Ref is a handle on the row, whether it exists yet or not.
func (r *Row) Ref() *netbox.Ref { return r.Op.Row }

// ID names the row.
func (r *Row) ID() observe.RowID { return observe.RowID{Model: r.Op.Model, ID: r.Op.Row.ID} }

// IsNew reports whether the row is still to be created.
func (r *Row) IsNew() bool { return r.Stored == nil }

// Adopting reports whether this pass takes over a row that was there before.
func (r *Row) Adopting() bool { return r.Stored != nil && r.Old == nil }

// Set writes a native field.
func (r *Row) Set(name string, value netbox.Attr) { r.Op.Body.Set(name, value) }

// SetCustom writes a custom field.
func (r *Row) SetCustom(name string, value netbox.Attr) { r.Op.Body.SetCustom(name, value) }

// Custom is a custom field's stored value.
func (r *Row) Custom(name string) string {
	if r.Stored == nil {
		return ""
	}
	return r.Stored.Custom[name]
}

// Shown is a custom field's value once the row is written.
func (r *Row) Shown(name string) string {
	if value, written := r.Op.Body.CustomValue(name); written {
		return value.String()
	}
	return model.Clean(r.Custom(name))
}

// maxUnsaved is how many rows may leave a hint unwritten. Each costs later passes a request.
const maxUnsaved = 8

// Hint records a baseline that only spares later passes a request. It waits for the
// row's next write, unless too many rows have one waiting.
func (r *Row) Hint(key string, pair model.Pair) {
	if r.IsNew() {
		r.SetBase(key, pair)
		return
	}
	if r.hints == nil {
		r.hints = model.Baseline{}
	}
	r.hints[key] = pair
}

// Changed lists a field in the plan.
func (r *Row) Changed(name, old, value string) {
	r.Fields = append(r.Fields, model.FieldChange{Name: name, Old: model.Line(old, 200), New: model.Line(value, 200)})
}

// Change is how the row's write appears in the plan.
func (r *Row) Change() model.Change {
	r.Fields = slices.Clone(r.Fields) // The report outlives the plan, and keeps no spare room.
	change := model.Change{Action: r.Action, Part: r.Part, Fields: r.Fields, Note: r.Note}
	switch {
	case change.Action != "":
	case r.IsNew():
		change.Action = model.ActionCreate
	case r.Adopting():
		change.Action = model.ActionAdopt
	default:
		change.Action = model.ActionUpdate
		if len(r.Fields) == 0 && r.Note == "" {
			change.Note = "only pvebox's own record of it"
		}
	}
	return change
}

// Dirty reports whether the row needs a write.
func (r *Row) Dirty() bool { return !r.Op.Body.Empty() || !r.Next.Equal(r.Old) }

// Commit adds the row's write to the plan, if it needs one. It is false if
// NetBox has refused that write.
func (r *Row) Commit() bool {
	if plan := r.Object.Plan; !r.Dirty() && (r.hints == nil || plan.unsaved < maxUnsaved) {
		plan.unsaved += min(len(r.hints), 1)
		return true
	}
	for key, pair := range r.hints {
		r.SetBase(key, pair)
	}
	r.Op.Body.State = r.Next
	r.fillRequired(r.Op)
	return r.Object.Write(r.Op, r.Change())
}

// fillRequired gives other people's required fields their configured values
// where a row lacks them, since it would refuse every patch.
func (r *Row) fillRequired(op *netbox.Op) {
	pass := r.Object.Plan
	for name, value := range pass.Settings.CustomFields[op.Model.Type] {
		if field := pass.Catalog.Field(name); field != nil && field.Required && r.Custom(name) == "" {
			op.Body.SetCustom(name, netbox.Raw(value))
		}
	}
}

// ReasonToKeep names what of people's would be lost if the row were deleted. It is
// empty only for a row that pvebox created, and that holds nothing of theirs.
func (r *Row) ReasonToKeep() string {
	pass := r.Object.Plan
	switch {
	case !r.Old.WasCreated():
		return "it was in NetBox before pvebox"
	case pass.Catalog.HoldsForeign(r.Stored.Custom, pass.Settings.CustomFields[r.Op.Model.Type], func(name string) bool { return IsOwnField(pass.Kinds, name) }):
		return "it has a value in somebody's custom field"
	}
	if what := pass.Rows.Attachments.Find(r.ID()).What; what != "" {
		return "it has " + what
	}
	return ""
}

// Delete plans the row's deletion in place of any other write.
func (r *Row) Delete(note string) bool {
	r.Op.Stage, r.Op.Verb, r.Op.Body = netbox.StageDeletes, netbox.Delete, netbox.Body{}
	return r.Object.Write(r.Op, model.Change{Action: model.ActionDelete, Part: r.Part, Note: note})
}

// SetTags writes the row's tags, if adding and removing some changes them.
func (r *Row) SetTags(have netbox.TagList, add []*netbox.Ref, remove func(netbox.Named) bool) bool {
	var refs []*netbox.Ref
	for i := range have {
		if remove == nil || !remove(have[i]) {
			refs = append(refs, &have[i].Ref)
		}
	}
	changed := len(refs) != len(have)
	for _, tag := range add {
		same := func(ref *netbox.Ref) bool { return ref == tag || ref.ID != 0 && ref.ID == tag.ID }
		if Usable(tag) && !slices.ContainsFunc(refs, same) {
			refs, changed = append(refs, tag), true
		}
	}
	if changed {
		r.tags = refs
		r.Set("tags", netbox.ToAll(refs))
	}
	return changed
}

// DropTag takes a tag off the row, on top of what [Row.SetTags] has done.
func (r *Row) DropTag(have netbox.TagList, slug string) {
	dropped := func(tag netbox.Named) bool { return tag.Slug == slug }
	if r.tags == nil {
		r.SetTags(have, nil, dropped)
	} else if i := slices.IndexFunc(have, dropped); i >= 0 {
		r.tags = slices.DeleteFunc(r.tags, func(ref *netbox.Ref) bool { return ref.ID == have[i].ID })
		r.Set("tags", netbox.ToAll(r.tags))
	}
}

// Mark gives the row pvebox's tag.
func (r *Row) Mark(have netbox.TagList) {
	r.SetTags(have, []*netbox.Ref{r.Object.Plan.OwnTag(model.TagOwn)}, nil)
}
