package resource

import (
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/plan"
)

// policy says what follows drift in a field, and whether that is for this pass only.
func (o *Object) policy(name, alias string, adoptsByDefault bool) (policy model.Policy, temporary bool) {
	switch {
	case o.Acting.Restored:
		return model.Adopt, true
	case o.Plan.OnDrift != "":
		return o.Plan.OnDrift, true
	case o.Row.Old == nil || !o.Row.Old.Managed:
		// The row may be stale when it is tagged, and must revert nothing.
		return model.Adopt, true
	}
	names := []string{name, alias, name[strings.LastIndexByte(name, '.')+1:]}
	for rest := name; strings.Contains(rest, "."); {
		rest = rest[:strings.LastIndexByte(rest, '.')]
		names = append(names, rest)
	}
	for _, name := range names {
		if policy, ok := o.Drift[name]; ok {
			return policy, false
		}
	}
	if adoptsByDefault {
		return model.Adopt, false
	}
	if policy, ok := o.Drift["default"]; ok {
		return policy, false
	}
	return o.Plan.Settings.Push.OnDrift, false
}

// resolve applies a person's choice of side to a field on which they differ.
func (o *Object) resolve(name string, outcome plan.Outcome) plan.Outcome {
	held := outcome == plan.Conflict || outcome == plan.Drifted
	switch use := o.Resolution(name); {
	case use == model.Proxmox && (held || outcome.Pushes()), o.Acting.Restored && outcome == plan.Drifted:
		return plan.Mirror
	case use == model.NetBox && held:
		return plan.Revert
	}
	return outcome
}

// Sides says which of the two have something.
type Sides struct{ Proxmox, NetBox bool }

// Presence is something of a managed object's that is there or not, and has no
// baseline to itself: a tag, a NIC or a disk.
type Presence struct {
	// Name and Alias are what on_drift calls it.
	Name, Alias string
	Now         Sides
	// Was is how the sides last agreed, or nil if they never have.
	Was *Sides
	// Building is true if a build overrules the policy.
	Building bool
}

// Decide merges a presence like any field, and leaves it to the caller to act.
func (o *Object) Decide(p Presence) plan.Outcome {
	c := plan.Case{Proxmox: model.Flag(p.Now.Proxmox), NetBox: model.Flag(p.Now.NetBox), Owner: model.OwnedByProxmox, Managed: true, Building: p.Building}
	if c.Shown = c.Proxmox.Text; p.Was != nil {
		c.Base = &model.Pair{Proxmox: Flag.Format(p.Was.Proxmox), NetBox: Flag.Format(p.Was.NetBox)}
	}
	c.Policy, _ = o.policy(p.Name, p.Alias, false)
	return o.resolve(p.Name, plan.Merge(c))
}
