package firewall

import (
	"cmp"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// ownSuffix ends the name of a field's second baseline. That has the fingerprint of
// what is pvebox's in the field, and while a step is on record, the one that it leaves.
const ownSuffix = ".own"

// field is a value that takes several steps to change.
type field struct {
	name       string
	have, want string
	// fingerprint stands for what is pvebox's in it now.
	fingerprint string
}

// merge decides the field like any other, but for two things that are no drift: what
// pvebox's own steps have changed so far, and which of people's rules an edit asks for.
// It reports whether NetBox asks for a change that may be made, now or once a conflict is settled.
func (f field) merge(r *resource.Row, push func() error) (asked bool) {
	key := resource.IntentPrefix + f.name
	base, own := r.Next.Base[key], r.Next.Base[key+ownSuffix]
	untouched, underWay := own.Proxmox == f.fingerprint || own.NetBox == f.fingerprint, own.NetBox != ""
	if untouched && (underWay || !base.Lost && base.NetBox != model.Brief(f.want)) {
		r.SetBase(key, model.Agreed(f.have, f.have))
	}
	resource.MergeIntent(r, f.name, intent.PermitFirewall, f.have, f.want, func() error {
		asked = true
		return push()
	})
	if r.Next.Base[key] == model.Agreed(f.have, f.want) {
		r.SetBase(key+ownSuffix, model.Pair{Proxmox: f.fingerprint})
	}
	return asked || slices.ContainsFunc(r.Object.Holds, func(h model.Hold) bool { return h.Field == f.name && h.Status == model.Conflict })
}

// request makes a step of the field a request, which tells of the step's own change alone.
func (f field) request(o *resource.Object, s Step) resource.Request {
	r := resource.Request{Kind: s.kind, Target: s.subject, Write: s.Write, Sent: []resource.DesiredChange{}, Prepares: s.old+s.new == ""}
	change := model.FieldChange{Name: f.name, Old: s.old, New: s.new, Class: model.InPlace}
	for _, wish := range o.Desired {
		if wish.Name == f.name {
			change.Reason = cmp.Or(change.Reason, wish.Reason)
		}
	}
	if !r.Prepares {
		r.Change = model.Change{Action: model.ActionUpdate, Fields: []model.FieldChange{change}}
	}
	if s.leaves != "" {
		r.Prepare = func(state *model.State) {
			state.Base[resource.IntentPrefix+f.name+ownSuffix] = model.Pair{Proxmox: f.fingerprint, NetBox: s.leaves}
		}
	}
	return r
}
