package guest

import (
	"cmp"
	"fmt"
	"slices"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// ledger keeps the cluster's record of whose each guest is. All on a tenant's row is
// the tenant's word, its state too, so only this record lets such a row have a guest.
type ledger struct{ *Guests }

func (l ledger) stored(vmid int) model.Holding { return l.pass.Tenancy.Stored.Of(vmid) }

// isOf reports whether a holding is that of a guest, and not of an earlier one on its VMID.
func isOf(h model.Holding, g *proxmox.Guest) bool {
	switch {
	case h.Tenant == 0 || g.Config == nil:
		return true
	case h.Unborn:
		return hasNonce(g.Config["description"], h.Nonce)
	}
	return match.Overlap(h.Birthmark, birthmark(g.Kind, g.Config)) || h.Use.Guests > 0 && h.Name == nameOf(g)
}

// mayHave reports whether a row may be a guest's. The first ledger takes the rows as they are.
func (l ledger) mayHave(vm *netbox.VM, g *proxmox.Guest) bool {
	t := l.pass.Tenancy
	if t == nil || t.Stored == nil || vm.Tenant.ID == 0 {
		return true
	}
	if h := l.stored(g.VMID); (h.Row != 0 || h.Tenant != 0) && isOf(h, g) {
		return h.Row == vm.ID || h.Tenant == vm.Tenant.ID
	}
	return l.ruledTenant(g) == vm.Tenant.ID
}

// ruledTenant is the id of the tenant that the config's rules give a guest, or 0.
func (l ledger) ruledTenant(g *proxmox.Guest) int {
	return resource.IDOf(l.pass.Tenancy.Named(placementOf(l.pass, g).Tenant))
}

// mayBring is mayHave for a row whose guest has moved here from another cluster.
func (l ledger) mayBring(vm *netbox.VM, g *proxmox.Guest) bool {
	return l.mayHave(vm, g) || slices.ContainsFunc(l.pass.Catalog.Clusters, func(home *netbox.Cluster) bool {
		h := resource.LedgerOf(home).Of(vmidIn(vm.State))
		return home.ID == vm.Cluster.ID && h.Row == vm.ID && match.Overlap(h.Birthmark, birthmark(g.Kind, g.Config))
	})
}

// confine keeps a row from the guests that it may not have.
func (l ledger) confine(row *match.Row, vm *netbox.VM) {
	if l.pass.Tenancy == nil || vm.Tenant.ID == 0 {
		return
	}
	row.MayHave = func(vmid int) bool { return l.mayHave(vm, l.listed[vmid]) }
	if row.Own != nil && l.listed[row.Own.VMID] != nil && !row.MayHave(row.Own.VMID) {
		row.Own, row.Closed = nil, true
	}
}

// claimsAnothers reports whether a row's state names a guest that the row never had.
func (l ledger) claimsAnothers(g *guest) bool {
	listed := l.listed[g.vmid]
	return listed != nil && g.state.Gone.IsZero() && (g.state.Build == nil || g.state.Build.Proven) &&
		!l.mayHave(g.vm, listed) && l.stored(g.vmid).Row != g.vm.ID
}

func (g *absence) refuseClaim() {
	g.Examined, g.Managed = true, g.vm.Managed()
	g.Hold(model.Blocked, "", fmt.Sprintf("this row stands for the VMID %d, which is no guest of the tenant %s; delete the row, or ask an operator to give that guest's own row to the tenant",
		g.vmid, g.vm.Tenant.Name))
	g.Say(netbox.VMs, &g.vm.Row)
}

// tenantOf is the id of a listed guest's tenant, or 0. A guest that has lost its row has not lost its tenant.
func (l ledger) tenantOf(g *guest) int {
	if g.Object != nil && g.Row != nil && g.placed.Tenant().ID != 0 {
		return g.placed.Tenant().ID
	}
	if g.stored {
		return g.vm.Tenant.ID
	}
	if h := l.stored(g.vmid); h.Tenant != 0 && isOf(h, g.pve) && l.pass.Tenancy.Row(h.Tenant).Name != "" {
		return h.Tenant
	}
	return l.ruledTenant(g.pve)
}

// returnToTenant gives a guest's new row the tenant of its last, so that no guest leaves a quota by losing its row.
func (l ledger) returnToTenant(g *guest) {
	if t := l.pass.Tenancy; t != nil && g.Row.IsNew() {
		if h := l.stored(g.vmid); isOf(h, g.pve) && t.Row(h.Tenant).Slug != "" {
			g.placed.Placement.Tenant, g.placed.Placement.TenantFromPool = t.Row(h.Tenant).Slug, false
		}
	}
}

// forgetForgedBuild drops a build that pvebox did not begin, which would let every edit pass as "create".
func (l ledger) forgetForgedBuild(g *guest) {
	if s := g.Row.Next; g.pve != nil && l.pass.Tenancy.Stored != nil && s.Build != nil && (s.Build.Nonce == "" || s.Build.Nonce != l.stored(g.vmid).Nonce) {
		s.Build = nil
	}
}

// open counts what the guests take, before any is planned.
func (l ledger) open() {
	if t := l.pass.Tenancy; t != nil {
		l.holdings = l.write()
		t.Open(l.holdings)
	}
}

// close enters what the plan has made of the guests.
func (l ledger) close() {
	t := l.pass.Tenancy
	if t == nil {
		return
	}
	next := l.write()
	if freed := t.Close(next, l.cluster.Row); freed {
		l.cluster.Unsettled = true
	}
	for _, g := range l.all {
		switch {
		case g.pve == nil || g.Object == nil || g.Row == nil:
		case g.Row.IsNew():
			t.AwaitRow(g.vmid, g.Row.Ref())
		case next.Of(g.vmid).Nonce != "" && g.Row.Next.Build == nil && g.Merged && g.Status().Healthy():
			g.Unsettled = true // A build leaves the ledger only once its row says that it has ended.
		}
	}
}

func (l ledger) write() *model.Ledger {
	next := &model.Ledger{Guests: map[int]model.Holding{}}
	alone := map[int]*guest{}
	for _, g := range l.all {
		if g.pve == nil {
			alone[g.vm.ID] = g
		} else if h := l.holding(g); h.Row != 0 || h.Tenant != 0 {
			next.Guests[g.vmid] = h
		}
	}
	if stored := l.pass.Tenancy.Stored; stored != nil {
		for vmid, h := range stored.Guests {
			if l.listed[vmid] == nil && l.carry(vmid, &h, alone[h.Row]) {
				next.Guests[vmid] = h
			}
		}
	}
	for _, g := range l.all {
		if g.pve != nil || g.Object == nil || g.Push == nil {
			continue
		}
		if build := g.Push.State().Build; build != nil {
			next.Guests[g.Push.VMID] = model.Holding{Row: g.vm.ID, Tenant: g.vm.Tenant.ID, Nonce: build.Nonce, Unborn: true, Use: g.limits.granted}
		}
	}
	return next
}

// carry reports whether the holding of a guest that is not listed stays, and empties it if the guest is gone.
func (l ledger) carry(vmid int, h *model.Holding, row *guest) bool {
	named := row != nil && vmidIn(row.state) == vmid
	if named {
		h.Tenant = row.vm.Tenant.ID
	}
	if h.Unborn && named && row.state.Build != nil && (row.vm.Status == plan.Staged && row.vm.Managed() || row.state.Task != nil) {
		return true
	}
	if h.Use != (model.Use{}) && l.pass.Proxmox.Quorate && l.pass.Live.Free.Find(vmid) {
		h.Use = model.Use{}
	}
	return named || h.Use != model.Use{}
}

// holding is that of a listed guest.
func (l ledger) holding(g *guest) model.Holding {
	old := l.stored(g.vmid)
	if !isOf(old, g.pve) {
		old = model.Holding{}
	}
	if g.pve.Config == nil && (old.Tenant != 0 || old.Unborn) {
		if g.stored && old.Row == g.vm.ID {
			old.Tenant = g.vm.Tenant.ID
		}
		return old
	}
	state := cmp.Or(g.state, &model.State{})
	h := model.Holding{Row: g.vm.ID, Tenant: l.tenantOf(g)}
	if b := state.Build; b != nil && (b.Nonce == old.Nonce || h.Tenant == 0 || l.pass.Tenancy.Stored == nil) {
		h.Nonce = b.Nonce
	}
	if g.Object != nil && g.Row != nil {
		state = g.Row.Next
	}
	if h.Tenant == 0 {
		return h
	}
	h.Name, h.Birthmark, h.Use = nameOf(g.pve), birthmark(g.kind, g.pve.Config), useOf(g.kind, g.pve.Config, nil)
	switch {
	case g.pve.Config == nil:
		h.Use = model.Use{Guests: 1, VCPUs: int64(g.vm.VCPUs), Memory: g.vm.Memory, Disk: g.vm.Disk}
	case h.Nonce != "" && old.Use.Guests > 0:
		h.Use = old.Use // A clone has its template's sizes for a moment.
	case state.Task != nil || state.Restart != nil:
		h.Use = h.Use.AtLeast(old.Use) // It may yet grow, or still runs with more.
	}
	if g.Object != nil && g.Push != nil {
		h.Use, h.Birthmark = h.Use.AtLeast(g.limits.granted), slices.Concat(h.Birthmark, birthmark(g.kind, g.edit.config))
	}
	if h.Birthmark = slices.Compact(slices.Sorted(slices.Values(h.Birthmark))); len(h.Birthmark) == 0 {
		h.Birthmark = nil
	}
	return h
}
