package resource

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// Wish is one field that is to change in Proxmox.
type Wish struct {
	model.FieldChange
	// Value has Proxmox's present value and NetBox's wanted one.
	Value model.Pair
	// Revert is true if it overwrites a change made in Proxmox.
	Revert   bool
	Unlisted bool
}

// Wish adds a wish.
func (o *Object) Wish(w Wish) {
	if w.Value == (model.Pair{}) {
		w.Value = model.Agreed(w.Old, w.New)
	}
	if w.Reason == "" {
		if w.Reason = "edited in NetBox"; w.Revert {
			w.Reason = "drift reverted"
		}
	}
	o.Wishes = append(o.Wishes, w)
}

// Allows reports whether push.allow has a word, and blocks the field if not.
// All that building a guest takes falls under "create", but for writing to its node.
func (o *Object) Allows(field string, word model.Permit) bool {
	if word = cmp.Or(word, model.PermitConfigure); o.Building && word != model.PermitNode {
		word = model.PermitCreate
	}
	if o.Pass.Settings.Push.Allows(word) {
		return true
	}
	o.Hold(model.Blocked, field, fmt.Sprintf("not allowed; add %q to push.allow in pvebox's config", word))
	return false
}

// Push is one request to Proxmox for one object. The engine writes Record, sends
// the request, reads the object again and plans anew, until nothing is left.
type Push struct {
	// Record is the journal entry and the state that must be in NetBox first.
	Record []*netbox.Op
	// Changes are what the request does, and Later what the following ones will.
	Changes, Later []model.Change
	Send           func(context.Context, *proxmox.Client) (proxmox.UPID, error)
	// VMID is the guest to read again afterwards, if any.
	VMID int
	// Sent has the wishes that the request carries.
	Sent []Wish
	// Task is how the request is recorded in the state.
	Task *model.Task
	// Prepare, if set, changes the state that is recorded, and Custom sets custom fields with it.
	Prepare func(*model.State)
	Custom  netbox.Attrs

	state *model.State
}

// Spent returns the push without its functions, which would keep their whole plan in memory.
func (p Push) Spent() *Push {
	p.Send, p.Prepare = nil, nil
	return &p
}

// Outcome is what became of a push.
type Outcome struct {
	Push *Push
	// Err is the request's. The task is done at once if UPID is empty.
	Err  error
	UPID proxmox.UPID
	Task proxmox.TaskState
}

// Succeeded reports whether the request and its task are known to have gone well.
func (o Outcome) Succeeded() bool { return o.Err == nil && o.Task.OK }

func (o *Object) wasSent(field, value string) bool {
	return slices.ContainsFunc(o.Outcomes(), func(outcome Outcome) bool {
		return outcome.Succeeded() && slices.ContainsFunc(outcome.Push.Sent, func(w Wish) bool {
			return w.Name == field && w.Value.NetBox == model.Brief(value)
		})
	})
}

// Propose makes a push the object's next.
func (o *Object) Propose(push *Push) {
	r := o.Row
	if o.Due = true; o.Pass.MirrorOnly {
		o.Hold(model.Waiting, "", "the next pass pushes this")
		o.Unsettled = true
		return
	}
	for _, changes := range [][]model.Change{push.Changes, push.Later} {
		for i := range changes {
			changes[i].Object, changes[i].Target = o.Object, model.Proxmox
		}
	}
	push.state = r.Next.Clone()
	for key, old := range r.unsafe {
		if delete(push.state.Base, key); old != nil {
			push.state.Base[key] = *old
		}
	}
	if push.state.Task = push.Task; push.Prepare != nil {
		push.Prepare(push.state)
	}
	record := &netbox.Op{Verb: netbox.Patch, Stage: netbox.StageRows, Model: r.Op.Model, Row: r.Ref()}
	record.Body = netbox.Body{State: push.state, Custom: maps.Clone(push.Custom)}
	r.fillRequired(record)
	if entry := o.pushEntry(push); entry != nil {
		record.After, push.Record = []*netbox.Op{entry}, []*netbox.Op{entry}
	}
	push.Record = append(push.Record, record)
	for _, op := range push.Record {
		if o.Pass.Admit(op); op.Result == netbox.Refused {
			o.HoldFor("", fmt.Errorf("nothing is pushed that is not on record: %w", refusal(op)))
			return
		}
	}
	o.Push = push
}

// Recorded updates what the pass knows of a row, once the push's record is in NetBox.
func (o *Object) Recorded() {
	stored := o.Row.Stored
	stored.State, stored.StateErr = o.Push.state, nil
	stored.State.Row = stored.ID
	for name, value := range o.Push.Custom {
		if stored.Custom == nil {
			stored.Custom = netbox.Custom{}
		}
		stored.Custom[name] = value.String()
	}
}
