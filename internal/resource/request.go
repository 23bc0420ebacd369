package resource

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
)

// DesiredChange is one field that is to change in Proxmox.
type DesiredChange struct {
	model.FieldChange
	// Value has Proxmox's present value and NetBox's wanted one.
	Value model.Pair
	// Revert is true if it overwrites a change made in Proxmox.
	Revert   bool
	Unlisted bool
}

// Desire adds a change that is to be made in Proxmox.
func (o *Object) Desire(w DesiredChange) {
	if o.Vet != nil {
		if err := o.Vet(); err != nil {
			o.HoldFor(w.Name, err)
			return
		}
	}
	if w.Value == (model.Pair{}) {
		w.Value = model.Agreed(w.Old, w.New)
	}
	if w.Reason == "" {
		if w.Reason = "edited in NetBox"; w.Revert {
			w.Reason = "drift reverted"
		}
	}
	o.Desired = append(o.Desired, w)
}

// Allows reports whether the object has a word, and blocks the field if not.
// All that building a guest takes falls under "create", but for what has a word of its own.
func (o *Object) Allows(field string, word model.Permit) bool {
	if word = cmp.Or(word, model.PermitConfigure); o.Building && word.IsPartOfBuild() {
		word = model.PermitCreate
	}
	if o.Plan.Settings.Push.Allows(word) && o.Tenant.Has(word) {
		return true
	}
	if o.Forbidden = true; o.Plan.Settings.Push.Allows(word) {
		o.HoldFor(field, o.Tenant.Refuse(fmt.Sprintf("do this, which takes the word %q", word), "undo the edit, or ask an operator to allow it"))
		return false
	}
	o.Hold(model.Blocked, field, fmt.Sprintf("not allowed; take the edit back, or ask pvebox's administrator to add %q to push.allow", word))
	return false
}

// Request is one write to Proxmox, as data. A queue orders, guards, records and follows it.
type Request struct {
	// Kind is stored in rows, so the names are fixed. Part is what the request is
	// for, such as "pools.web", and Label the field that its holds name, if any.
	Kind, Part, Label string
	// Hash stands for what is asked, so that a failure can be told from a new wish.
	Hash  string
	Write proxmox.Write
	// Token is set if the reply has a new token's secret.
	Token *TokenFile

	// Change, and any More, are what it does. One that only completes another has none.
	Change model.Change
	More   []model.Change
	// Prepares is true if it changes nothing yet, and a later one tells of what both do.
	Prepares bool
	// Sent has the wishes that it carries.
	Sent []DesiredChange
	Risk plan.Risk
	// Stops is true if it stops or removes something.
	Stops bool

	// Node, Target, Options and Fields go on record as those of [model.Task].
	Node, Target string
	Options      []string
	Fields       model.Readings
	// Prepare, if set, changes the state that is recorded, and Custom sets custom fields with it.
	Prepare func(*model.State)
	Custom  netbox.Attrs

	// Needs must be there first. Makes and Removes say what other requests can wait for.
	Needs          []Thing
	Makes, Removes Thing
	// Follows is true if it needs all of its object's earlier requests, and Leads if all later ones need it.
	Follows, Leads bool
	// Line, if set, names a series. The request needs the earlier ones of that, and those of no other series need it.
	Line string
	// Obstacle, if set, is why it cannot be sent yet, and Barred why it is never sent.
	Obstacle, Barred error
	// Unguarded requests leave things safer than they are, so no guard holds them. One
	// that Repairs takes back the work of its failed goal, so does not back off with it.
	Unguarded, Repairs bool
}

// TokenFile is where the secret of the token with an id is saved.
type TokenFile struct{ ID, Path string }

// Changes lists all that the request does.
func (r Request) Changes() []model.Change {
	if r.Change.Action == "" {
		return slices.Clone(r.More)
	}
	return append([]model.Change{r.Change}, r.More...)
}

// Push is an object's next request. The engine writes Record, sends the request,
// reads the object again and plans anew, until nothing is left.
type Push struct {
	Request
	// Record is the journal entry and the state that must be in NetBox first.
	Record []*netbox.Op
	// First are the request's changes, and Later those of the ones that follow.
	First, Later []model.Change
	// Made has what it and those make.
	Made []Thing
	// VMID is the guest to read again afterwards, if any.
	VMID int
	// Task is how the request is recorded in the state.
	Task *model.Task
	// Failed has the goals whose failure goes on record with it, and which the pass must not try again.
	Failed map[string]bool

	state *model.State
}

// State is the row's once the push is on record.
func (p Push) State() *model.State { return p.state }

// Spent returns the push without what would keep its whole plan, or a secret, in memory.
func (p Push) Spent() *Push {
	p.Write, p.Prepare = proxmox.Write{}, nil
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
		return outcome.Succeeded() && slices.ContainsFunc(outcome.Push.Sent, func(w DesiredChange) bool {
			return w.Name == field && w.Value.NetBox == model.Brief(value)
		})
	})
}

// Record makes a push the object's next, with the writes that put it on record.
func (o *Object) Record(push *Push) {
	r := o.Row
	if o.Plan.MirrorOnly {
		o.Wait("the next pass pushes this")
		return
	}
	for _, changes := range [][]model.Change{push.First, push.Later} {
		for i := range changes {
			changes[i].Object, changes[i].Target = o.Object, model.Proxmox
		}
	}
	push.state, push.Custom = r.Next.Clone(), lo.Assign(push.Custom, o.Acting.Clears)
	for key, old := range r.unsafe {
		if delete(push.state.Base, key); old != nil {
			push.state.Base[key] = *old
		}
	}
	if push.state.Task = push.Task; push.Prepare != nil {
		push.Prepare(push.state)
	}
	record := &netbox.Op{Verb: netbox.Patch, Stage: netbox.StageRows, Model: r.Op.Model, Row: r.Ref()}
	record.Body.State = push.state
	for name, value := range push.Custom {
		record.Body.SetCustom(name, value)
	}
	r.fillRequired(record)
	if entry := o.pushEntry(push); entry != nil {
		record.After, push.Record = []*netbox.Op{entry}, []*netbox.Op{entry}
	}
	push.Record = append(push.Record, record)
	for _, op := range push.Record {
		if o.Plan.Admit(op); op.Result == netbox.Refused {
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
		stored.Custom = lo.Assign(stored.Custom, netbox.Custom{name: value.String()})
	}
}
