package guest

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/resource"
	"pvebox/internal/resource/ipam"
)

// absence plans a row that has no guest.
type absence struct{ *guest }

// planAlone is for a row that has no guest.
func (g *absence) planAlone() {
	p, vm := g.all.pass, g.vm
	foreign := vm.State != nil && vm.State.Cluster != p.Name
	if foreign || vm.Tags.Has(model.TagIgnore) {
		return
	}
	if g.copied {
		g.dropCopiedState()
		return
	}
	unborn := g.vmid == 0 || g.state.Build != nil && !g.state.Build.Proven
	if unborn && !vm.Managed() && vm.Custom[netbox.FieldSync] == "" && !(orderForm{g.guest}).lacksOnlyTheTag() {
		return // It is people's own.
	}
	g.Object = p.NewObject(g.key(), vm.Name)
	switch wanted := vm.Managed() && (vm.Status == plan.Staged || vm.Status == plan.Planned && unborn); {
	case g.TooNew(netbox.VMs, &vm.Row):
	case ledger{g.all}.claimsAnothers(g.guest):
		g.refuseClaim()
	case g.duplicate:
		g.start()
		g.fold()
	case wanted && (unborn || !g.state.Gone.IsZero()):
		g.start()
		g.actions.begin()
		g.builder.planBuild()
	case unborn:
		g.explainNoGuest()
	default:
		g.start()
		g.actions.begin()
		g.planGone()
	}
}

// dropCopiedState clears a state that came from another row. Once that row is gone,
// nothing would tell it from pvebox's own, and a row of people's could be pruned.
func (g *absence) dropCopiedState() {
	g.Object = g.all.pass.NewObject(g.key(), g.vm.Name)
	g.Ignored = true
	r := g.Own(g.NewRow(netbox.VMs, netbox.StageRows, &g.vm.Row, nil, ""))
	r.SetCustom(netbox.FieldState, netbox.Null)
	g.Unsettled = g.Write(r.Op, model.Change{Action: model.ActionUpdate, Note: "its " + netbox.FieldState + " was copied from another row"})
}

// explainNoGuest is for a row that never had a guest, and does not ask for one.
func (g *absence) explainNoGuest() {
	g.Examined = true
	if g.Managed = g.vm.Managed(); g.Managed {
		if g.vm.Status == plan.Decommissioning {
			g.Remark("", "no guest in Proxmox is this row's, so there is nothing to retire; the row can be deleted")
		} else {
			g.Hold(model.Blocked, "", "no guest in Proxmox is this row's; set the status to Staged to create one")
		}
		g.Say(netbox.VMs, &g.vm.Row)
		return
	}
	if (orderForm{g.guest}).lacksOnlyTheTag() {
		g.Hold(model.Waiting, "", "to order this guest, add the tag "+model.TagManaged)
		g.Say(netbox.VMs, &g.vm.Row)
		return
	}
	g.Ignored = true
	r := g.Own(g.NewRow(netbox.VMs, netbox.StageRows, &g.vm.Row, nil, ""))
	r.SetCustom(netbox.FieldSync, netbox.Null)
	r.SetCustom(netbox.FieldMessage, netbox.Null)
	g.Write(r.Op, model.Change{Action: model.ActionUpdate, Note: "it is no longer managed"})
}

// provenGone reports whether the cluster, with quorum, calls the VMID free, or has
// given it to another guest. The listing proves nothing: it is filtered in silence.
func (g *absence) provenGone() bool {
	p := g.Plan
	if !p.Proxmox.Quorate {
		return false
	}
	if g.all.listed[g.vmid] != nil {
		return true
	}
	free, err := p.Live.Free.Get(g.vmid)
	switch {
	case err != nil:
		p.NotRead("whether "+string(g.Key)+" is gone", err.Error())
	case !free:
		p.NotRead("guests that are not listed, though their VMIDs are in use", "the token may not see them; grant it VM.Audit on /vms")
	}
	return err == nil && free
}

func (g *absence) planGone() {
	p, s := g.Plan, g.Row.Next
	p.Scope.Guests++
	destroyed := s.Task != nil && s.Task.Kind == taskDestroy
	if s.Gone.IsZero() {
		if p.Scope.Live++; !g.provenGone() {
			return
		}
		if !destroyed {
			g.Risk(plan.Orphans, "", model.Change{Target: model.NetBox, Action: model.ActionOrphan})
		}
		if g.Guarded() {
			return
		}
	}
	if destroyed && !g.readDestroyTask() {
		return
	}
	s.Destroyed, g.Examined = s.Destroyed || destroyed, true
	s.EndRetirement()
	s.Task, s.Restart, s.Undo, s.Build, s.Redrive = nil, nil, nil, nil, false
	g.queue.ForgetFailures(func(part string) bool { return s.Failures[part].Shows && g.Resolution("") == "" })
	due := !s.Gone.IsZero() && p.Settings.PruneAfter > 0 && !p.Now.Before(s.Gone.Add(p.Settings.PruneAfter))
	if due && !g.Managed && g.prune() {
		return
	}
	if g.placed.Orphan(); g.Managed {
		g.retirement.dropDestroyTag() // It was for the guest that is gone.
	}
	switch {
	case len(s.Failures) > 0:
		g.Hold(model.Failed, "destroy", s.Failures[taskDestroy].Reason+". The guest is gone; look for volumes that it left, and then "+g.Acting.Step("use-proxmox")+": pvebox resolve "+string(g.Key)+" --use proxmox")
	case s.Destroyed:
		g.Remark("", "destroyed by pvebox; this row is only a record now, and can be deleted")
	case g.Managed && g.vm.Status == plan.Decommissioning:
		g.Remark("", "the guest is gone from Proxmox; this row is only a record now, and can be deleted")
	case g.Managed && g.vm.Status == plan.Staged:
		g.Wait("the guest is gone from Proxmox; the next pass builds it anew")
	case g.Managed && g.vm.Status != plan.Decommissioning && g.vm.Status != plan.Planned:
		g.Hold(model.Drifted, "", "the guest is gone from Proxmox; set the status to Staged to build it anew, or remove the tag "+model.TagManaged)
	}
	g.enterAddresses(func(port *ipam.Port) { port.Frees = s.Destroyed })
	g.finish = g.Finish
}

// readDestroyTask keeps the failure of a destroy that has removed the guest all the same. It is false while that runs.
func (g *absence) readDestroyTask() bool {
	t, err := g.queue.Follow()
	if err != nil && t.UPID != "" {
		g.Row.Next.Failures = model.Failures{taskDestroy: {RequestHash: t.RequestHash, Reason: model.Line("the destroy task failed: "+err.Error(), 400), Shows: true}}
	}
	g.finish = g.Finish
	return !g.queue.Busy
}

func (g *absence) enterAddresses(adjust func(*ipam.Port)) {
	for _, stored := range g.vm.Ports {
		port := &ipam.Port{Name: stored.Name, Model: netbox.VMPorts, Ref: &stored.Ref, Rows: stored.Addresses}
		adjust(port)
		g.ports = append(g.ports, port)
	}
	g.all.book.Add(&ipam.Holder{Placed: g.placed, Gone: true, Ports: g.ports})
}

// prune deletes an orphan whose time has passed, and reports whether it does.
func (g *absence) prune() bool {
	if keep := g.reasonToKeep(); keep != "" {
		g.Remark("", "gone from Proxmox; it is not pruned, as "+keep)
		return false
	}
	if g.Examined = g.provenGone(); !g.Examined {
		return false
	}
	g.Risk(plan.Prunes, "", model.Change{Target: model.NetBox, Action: model.ActionDelete})
	if !g.Guarded() {
		g.remove("an orphan since " + g.Row.Next.Gone.Format("2006-01-02"))
	}
	return !g.Guarded()
}

// fold removes a second row that an overlapping process made for one guest.
func (g *absence) fold() {
	keep := g.reasonToKeep()
	if keep == "" && !g.Managed {
		g.remove("a second row for VMID " + g.vm.Custom[netbox.FieldVMID])
		return
	}
	g.Hold(model.Blocked, "", fmt.Sprintf("another row stands for VMID %d; move what you need there, and delete this one", g.vmid))
	g.finish = g.Finish
}

// remove deletes the row once its addresses have left: NetBox would delete them with it.
func (g *absence) remove(why string) {
	g.Ignored = true
	g.enterAddresses(func(port *ipam.Port) { port.Removed, port.Deleted = true, true })
	g.finish = func() {
		g.Row.Op.After = lo.FlatMap(g.ports, func(port *ipam.Port, _ int) []*netbox.Op { return port.Leaving })
		g.Row.Delete(why)
	}
}

// reasonToKeep names what of people's would be lost with the row and its parts, or is empty.
func (g *absence) reasonToKeep() string {
	vm, base := g.vm, g.Row.Next.Base
	if keep := g.Row.ReasonToKeep(); keep != "" {
		return keep
	}
	for _, shared := range [][2]string{{"comments", model.Clean(vm.Comments)}, {"tenant", vm.Tenant.Name}, {"role", vm.Role.Name}, {"platform", vm.Platform.Name}} {
		if name, value := shared[0], shared[1]; value != "" && base[name] != model.Agreed(value, value) {
			return "somebody has set its " + name
		}
	}
	mirrored := tagsIn(base["tags"].Proxmox)
	if slices.ContainsFunc(vm.Tags, func(tag netbox.Named) bool {
		return !netbox.IsOwnTag(tag.Slug) && mirrored[resource.TagKey(resource.ProxmoxTag(tag))] == ""
	}) {
		return "somebody has tagged it"
	}
	if !plan.IsPower(string(vm.Status)) || vm.CloudInit != nil && vm.CloudInit.IsIntent {
		return "somebody has given it a status, or cloud-init values, of their own"
	}
	keep := ""
	part := func(m *netbox.Model, row *netbox.Part) *resource.Row {
		return g.OpenPart(m, netbox.StageParts, row, resource.PartState(row, vm.ID))
	}
	for _, port := range vm.Ports {
		if why := part(netbox.VMPorts, &port.Part).PortReasonToKeep(port, vm.Ports); why != "" {
			keep = "of its interface " + port.Name + ": " + why
		}
	}
	for _, disk := range vm.Disks {
		if why := part(netbox.Disks, &disk.Part).ReasonToKeep(); why != "" {
			keep = "of its disk " + disk.Name + ": " + why
		}
	}
	return keep
}
