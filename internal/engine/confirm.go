package engine

import (
	"context"
	"slices"
	"strconv"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// guestsInTurn is how many guests the daemon reads in each pass with no hint. Each takes up to three requests.
const guestsInTurn = 24

// recall says what a pass may take from the last one's snapshot. A plan that is only shown is made of nothing remembered.
func (r *reader) recall(dryRun bool) *proxmox.Recall {
	if r.memory == nil || dryRun {
		return nil
	}
	recall := &proxmox.Recall{Share: r.engine.options.GuestsInTurn, AgentsInTurn: !r.site.Settings.AgentIntervalGiven, Edited: map[int]bool{}}
	if r.refreshed == nil {
		return recall
	}
	recall.Earlier = r.memory.proxmox
	for _, vm := range r.estate.Inventory.VMs {
		if r.edited[vm.ID] && vm.State != nil {
			recall.Edited[vmidOf(model.Key(vm.State.Key))] = true
		}
	}
	return recall
}

// vmidOf is 0 unless the key is a guest's.
func vmidOf(key model.Key) int {
	if kind := key.Kind(); kind != model.KindQEMU && kind != model.KindLXC {
		return 0
	}
	vmid, _ := strconv.Atoi(key.ID())
	return vmid
}

func isRemembered(g *proxmox.Guest) bool { return g.Remembered }

// confirmGuests reads the remembered guests on which a plan's writes rest, and reports whether there were any.
func (r *reader) confirmGuests(ctx context.Context, next *resource.Plan, selected func(*resource.Object) bool) (bool, error) {
	e := r.estate
	if !slices.ContainsFunc(e.Proxmox.Guests, isRemembered) {
		return false, nil
	}
	all, written := next.Err != nil || next.Tenancy != nil && next.Tenancy.Grows(), map[int]bool{}
	for _, o := range next.Objects {
		if selected(o) && (len(o.Ops) > 0 || o.Push != nil || len(o.Risky) > 0) {
			written[vmidOf(o.Key)], all = true, all || r.restsOnAll(o)
		}
	}
	picks := func(g *proxmox.Guest) bool { return (all || written[g.VMID]) && g.Remembered }
	if !slices.ContainsFunc(e.Proxmox.Guests, picks) {
		return false, nil
	}
	if e.BeforeProxmox != nil {
		e.BeforeProxmox()
	}
	return true, r.site.proxmox.Confirm(ctx, e.Proxmox, picks)
}

// restsOnAll reports whether an object's plan could be wrong for what another guest has become.
//
// A row may be deleted, or an address taken away, only if no other guest uses it. And the
// guards must see drift whole: found a few guests a pass, it would never reach their limits.
// That leaves the edit of one row, which is all there in NetBox.
func (r *reader) restsOnAll(o *resource.Object) bool {
	if slices.ContainsFunc(o.Ops, takesAway) {
		return true
	}
	if o.Push == nil && !slices.ContainsFunc(o.Risky, func(c plan.RiskyChange) bool { return c.Risk != plan.Orphans }) {
		return false
	}
	if vmidOf(o.Key) == 0 || o.Row == nil || o.Row.IsNew() || !r.edited[o.Row.Ref().ID] {
		return true
	}
	vms := r.estate.Inventory.VMs
	i, found := slices.BinarySearchFunc(vms, o.Row.Ref().ID, func(vm *netbox.VM, id int) int { return vm.ID - id })
	return !found || establishedGuest(vms[i], r.estate.Proxmox) == nil
}

func takesAway(op *netbox.Op) bool {
	return op.Verb == netbox.Delete || op.Verb == netbox.Patch && op.Body.Sets("assigned_object_id")
}
