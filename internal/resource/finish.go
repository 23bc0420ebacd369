package resource

import (
	"errors"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Finish writes the object's own row, with its status and journal entry, after
// all its parts. It is the last thing that a handler does.
func (o *Object) Finish() {
	r := o.Row
	if r.IsNew() {
		r.setStatus(&r.Op.Body)
		r.Commit()
		return
	}
	// Until every part has been merged as tagged, the next pass is a first one too.
	if failed := slices.ContainsFunc(o.Holds, func(h model.Hold) bool { return h.Status == model.Failed }); o.Merged && !failed || !o.Managed {
		r.Next.Managed = o.Managed
	}
	parts := slices.Clone(o.Ops)
	if r.Op.Stage == netbox.StageRows {
		r.Op.After = append(r.Op.After, parts...)
	}
	if !o.conclude(r, parts) {
		o.sayOnly(r.Old, parts)
	}
}

// conclude adds the status and journal entry to a row's write, and commits it.
func (o *Object) conclude(r *Row, parts []*netbox.Op) bool {
	if !o.Managed {
		if r.Next.Noted != nil {
			r.Next.Noted, r.Next.Notes = nil, r.Next.Notes+1
		}
	} else if entry := o.holdEntry(r.Next); entry != nil {
		if entry.After = parts; o.Write(entry, model.Change{}) && r.Op.Stage == netbox.StageRows {
			r.Op.After = append(r.Op.After, entry)
		}
	}
	r.setStatus(&r.Op.Body)
	return r.Commit()
}

// sayOnly is for a row that refused its write: it gets only its status, or
// failing that, a journal entry.
func (o *Object) sayOnly(state *model.State, parts []*netbox.Op) {
	full := o.Row
	o.Ops, o.Adoption = parts, model.Adoption{}
	r := o.NewRow(full.Op.Model, netbox.StageRows, full.Stored, state, "")
	if state != nil {
		// What became of a push must not be lost with the mirrored values.
		r.Next.Task, r.Next.Failure, r.Next.Undo = full.Next.Task, full.Next.Failure, full.Next.Undo
		r.Next.Unfinished = full.Next.Unfinished
		r.Next.Restart, r.Next.Named, r.Next.Destroyed = full.Next.Restart, full.Next.Named, full.Next.Destroyed
		r.Next.Failures, r.Next.Staging, r.Next.Unsaved = full.Next.Failures, full.Next.Staging, full.Next.Unsaved
		r.Next.Guards, r.Next.SDN = full.Next.Guards, full.Next.SDN
		r.keepAction(full)
	}
	holds := len(o.Holds)
	var said bool
	if state == nil {
		r.setStatus(&r.Op.Body)
		said = r.Op.Body.Empty() || o.Write(r.Op, model.Change{Action: model.ActionUpdate, Fields: r.Fields})
	} else {
		said = o.conclude(r, parts)
	}
	if said {
		return
	}
	o.Ops, o.Holds = parts, o.Holds[:holds]
	if entry := o.entry(&model.State{}, holdMatters(o.Holds), netbox.ToneDanger, "pvebox cannot write this row:"); entry != nil {
		o.Write(entry, model.Change{})
	}
}

func (r *Row) setStatus(body *netbox.Body) {
	o := r.Object
	if status := string(o.Status()); r.Custom(netbox.FieldSync) != status {
		body.SetCustom(netbox.FieldSync, netbox.Text(status))
		if !r.IsNew() && !r.Adopting() {
			r.Changed("sync", r.Custom(netbox.FieldSync), status)
		}
	}
	if message := o.Message(); model.Clean(r.Custom(netbox.FieldMessage)) != message {
		body.SetCustom(netbox.FieldMessage, netbox.TextOrNull(message))
		if len(r.Fields) == 0 && r.Note == "" {
			r.Note = "its message"
		}
	}
}

// Say writes the object's status and message to a row that pvebox does not
// merge, and leaves all else on it alone.
func (o *Object) Say(m *netbox.Model, stored *netbox.Row) {
	r := o.Own(o.NewRow(m, netbox.StageRows, stored, &model.State{}, ""))
	if r.setStatus(&r.Op.Body); !r.Op.Body.Empty() {
		o.Write(r.Op, r.Change())
	}
}

// Leave gives up on an object for this pass: nothing of it is written.
func (o *Object) Leave() { o.Ops, o.Push, o.Adoption = nil, nil, model.Adoption{} }

// TooNew reports whether a newer pvebox has written a row's state. The row is
// then left alone, but for a message.
func (o *Object) TooNew(m *netbox.Model, stored *netbox.Row) bool {
	if !IsTooNew(stored) {
		return false
	}
	o.Hold(model.Blocked, "", "a newer pvebox wrote this row's state, so it is left alone; ask its administrator to upgrade pvebox")
	o.Say(m, stored)
	return true
}

// IsTooNew reports whether a row's state is in a format that this build cannot read.
func IsTooNew(stored *netbox.Row) bool {
	return stored != nil && errors.Is(stored.StateErr, model.ErrNewerState)
}
