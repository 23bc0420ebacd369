// Package resource is the kit from which every handler is made.
//
// A handler has a table of [Field] values for its kind. [Merge] walks the table,
// decides each field with package plan, and turns the outcome into a write to
// NetBox, a wish for Proxmox or a hold. The handlers are in the packages below:
// cluster, node and guest, with ipam for the addresses that they share.
//
// Nothing here does I/O. The result of planning is a [Plan] full of [Object]
// values, which package engine guards and carries out.
package resource

import (
	"cmp"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/resource/intent"
)

// PlanOptions is what the operator, and the pass so far, have to say to planning.
type PlanOptions struct {
	// OnDrift, if set, overrides every policy.
	OnDrift model.Policy
	Resolve *Resolve
	// Explain is an object whose fields are to be listed.
	Explain model.Key
	// Exporting is true if each object that was read is to get its Exporter.
	Exporting bool
	// Accept has the hashes of held plans that a person has let through.
	Accept []string
	// NoNewFields is true if the token may create no custom field. A kind of a later release is then left out.
	NoNewFields bool
	// MirrorOnly is true once the pass has stopped pushing.
	MirrorOnly bool
	// PushOnly is true if nothing will be mirrored. Guests without the tag are then counted, and
	// not merged: none of them has a change that counts against a push.
	PushOnly bool
	// Guarded objects wait for a person to accept their part of the plan.
	Guarded map[model.Key]bool
	// Held is what the guards leave on record, or nil until they have looked.
	Held model.HeldChanges
	// Hold is what the guards hold in this pass, or nil.
	Hold *model.GuardHold
	// NoStops is true in a pass that takes Proxmox's side: it stops, restarts and removes nothing there.
	NoStops bool
	// Refused has NetBox's reason for each write that it refused, by fingerprint.
	Refused map[string]string
	// Outcomes are those of the steps sent in this pass, by the id of the object's row.
	Outcomes map[observe.RowID][]Outcome
	// LedgerRefused is NetBox's reason, if it has refused the cluster's ledger in this pass.
	LedgerRefused string
	// Key makes hashes that NetBox's readers cannot test.
	Key model.Secret
}

// Resolve ends an object's conflicts in favour of one side.
type Resolve struct {
	// Name is the object's key. An empty Field means all.
	Name, Field string
	Use         model.Side
}

// Plan is all that is to be done for one cluster.
type Plan struct {
	*observe.Estate
	PlanOptions
	Order
	Kinds   []*Kind
	Objects []*Object
	Unread  []model.Unread
	// Declared is what the cluster's row lists, if that is tagged.
	Declared intent.Declared
	// Scope is what the guards measure against.
	Scope plan.Scope
	// GuardRecord is the cluster, if its row has news of the guards. No pass leaves that out.
	GuardRecord *Object
	Tenancy     *Tenancy
	VNets       DeclaredVNets
	// Err is a reason to write nothing at all.
	Err error

	tables      []*Kind
	unreadFacts []model.UnreadFacts
	// unsaved counts the rows that leave a hint unwritten.
	unsaved   int
	changes   map[*netbox.Op]model.Change
	shared    shared
	folded    map[observe.RowID]bool
	destroyed model.DestroyTimes
}

// NewPlan starts a plan with what NetBox needs before any other row.
func NewPlan(estate *observe.Estate, options PlanOptions, kinds []*Kind) *Plan {
	p := &Plan{Estate: estate, PlanOptions: options, Kinds: kinds, changes: map[*netbox.Op]model.Change{}, folded: map[observe.RowID]bool{}, destroyed: model.DestroyTimes{}}
	p.planSchema()
	p.Tenancy = newTenancy(p)
	return p
}

// Fail stops the pass. The first reason is kept.
func (p *Plan) Fail(err error) { p.Err = cmp.Or(p.Err, err) }

// NotRead records something that the pass leaves alone because it cannot see it.
func (p *Plan) NotRead(what, reason string) {
	if unread := (model.Unread{What: what, Reason: reason}); !slices.Contains(p.Unread, unread) {
		p.Unread = append(p.Unread, unread)
	}
}

// Change describes an op. Some, like journal entries, are only part of another's change.
func (p *Plan) Change(op *netbox.Op) (model.Change, bool) {
	change, ok := p.changes[op]
	return change, ok
}

// Admit completes an op, and marks it if NetBox has refused the same one in this pass.
func (p *Plan) Admit(op *netbox.Op) {
	if op.Verb == netbox.Create || op.Verb == netbox.Allocate {
		for name, value := range p.Settings.CustomFields[op.Model.Type] {
			op.Body.SetCustom(name, netbox.Raw(value))
		}
	}
	if len(p.Refused) == 0 {
		return
	}
	if reason, ok := p.Refused[op.Fingerprint()]; ok {
		op.Result, op.Reason = netbox.Refused, reason
	}
}

// Obstacle returns the refused op that keeps one from being sent, or nil.
func Obstacle(op *netbox.Op) *netbox.Op {
	if op == nil || op.Result == netbox.Refused {
		return op
	}
	for _, need := range op.Needs() {
		if refused := Obstacle(need); refused != nil {
			return refused
		}
	}
	return nil
}

// Obstacle is the function of that name, which it spares in a pass where NetBox has refused nothing.
func (p *Plan) Obstacle(op *netbox.Op) *netbox.Op {
	if len(p.Refused) == 0 {
		return nil
	}
	return Obstacle(op)
}

// Usable reports whether a row exists, or can still be created.
func Usable(ref *netbox.Ref) bool { return ref != nil && Obstacle(ref.Creation) == nil }
