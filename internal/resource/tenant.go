package resource

import (
	"fmt"
	"slices"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
)

// ruledTenant is the tenant that the config gives a host, or nil. One that is named
// after a pool may be missing, which is that guest's trouble alone.
func (p Placed) ruledTenant() *netbox.Ref {
	pass := p.Object.Plan
	if !p.Placement.TenantFromPool {
		return pass.Existing(netbox.Tenants, p.Placement.Tenant)
	}
	return pass.find(observe.Listing{Model: netbox.Tenants}, p.Placement.Tenant)
}

// awaitsTenant reports whether the host would get its pool's tenant, if NetBox had that.
func (p Placed) awaitsTenant() bool {
	have := p.Host.Tenant.Name
	return p.Placement.TenantFromPool && p.ruledTenant() == nil && (have == "" || p.Next.Base["tenant"] == model.Agreed(have, have))
}

// HoldMissingTenant says so if the host's pool has no tenant.
func (p Placed) HoldMissingTenant() {
	if p.awaitsTenant() {
		p.Object.Hold(model.Blocked, "tenant", fmt.Sprintf(
			"its pool gives it the tenant %q, which NetBox does not have; create that tenant, or set another on this row", p.Placement.Tenant))
	}
}

// KeepTenant gives a new row the tenant of the row that it replaces. That is people's, unless a rule gives the same.
func (p Placed) KeepTenant(tenant netbox.Link) {
	ruled := p.ruledTenant()
	if IDOf(ruled) == tenant.ID {
		return
	}
	p.Host.Tenant = tenant
	p.Set("tenant", netbox.To(&netbox.Ref{ID: tenant.ID, Name: tenant.Name}))
	p.Fields = slices.DeleteFunc(p.Fields, func(f model.FieldChange) bool { return f.Name == "tenant" })
	if p.Changed("tenant", "", tenant.Name); ruled != nil {
		p.SetBase("tenant", model.Agreed(ruled.Name, tenant.Name))
	}
}

// Tenant is the host's once its row is written.
func (p Placed) Tenant() netbox.Link {
	if p.Op.Body.Sets("tenant") && (!p.IsNew() || p.Host.Tenant.ID == 0) {
		tenant := p.ruledTenant()
		return netbox.Link{ID: IDOf(tenant), Name: NameOf(tenant)}
	}
	return p.Host.Tenant
}

// Machine says where the host is and whose, once its row is written. The device may be nil.
func (p Placed) Machine(site *netbox.Ref, device *netbox.Device) choose.Machine {
	m := p.Object.Plan.IPAM().Machine(IDOf(site), device)
	if m.Tenant = p.Tenant().ID; p.awaitsTenant() {
		m.Tenant, m.AwaitsTenant = 0, true
	}
	return m
}
