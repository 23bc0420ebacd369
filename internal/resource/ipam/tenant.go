package ipam

import (
	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// An address gets its tenant when it is placed. One that it has from its machine
// follows that machine's, and one that people have set or cleared is theirs.

// tenantFor is the tenant of an address's prefix, or else its machine's.
func tenantFor(prefixes choose.Prefixes, machine netbox.Link) (netbox.Link, model.AddressTenant) {
	if tenant := prefixes.Tenant(); tenant.ID != 0 {
		return tenant, model.AddressTenant{ID: tenant.ID}
	}
	return machine, model.AddressTenant{ID: machine.ID, Follows: true}
}

// hasOwnTenant reports whether the row's tenant is still as pvebox left it.
func (h *holding) hasOwnTenant() bool {
	return h.stored.State != nil && h.stored.State.Tenant.ID == h.stored.Tenant.ID
}

// placeTenant gives the row its tenant, unless people have.
func (h *holding) placeTenant(vrf int) {
	if h.stored.Tenant.ID != 0 && !h.hasOwnTenant() {
		h.row.Next.Tenant = model.AddressTenant{}
		return
	}
	holder := h.port.holder
	facts := holder.Object.Plan.IPAM()
	prefixes := choose.Prefix(facts, choose.Prefixes(facts.Holding(h.address.Addr())).In(vrf), h.address, h.port.Links)
	h.setTenant(tenantFor(prefixes, holder.Tenant()))
}

// followTenant places the tenant anew if the machine's has changed.
func (h *holding) followTenant() {
	if !h.hasOwnTenant() || !h.stored.State.Tenant.Follows || h.stored.Tenant.ID == h.port.holder.Tenant().ID {
		return
	}
	h.open()
	h.placeTenant(h.stored.VRF.ID)
}

// releaseTenant takes pvebox's tenant off a row that it leaves.
func (h *holding) releaseTenant() {
	if h.row.Next.Tenant = (model.AddressTenant{}); h.hasOwnTenant() {
		h.setTenant(netbox.Link{}, model.AddressTenant{})
	}
}

func (h *holding) setTenant(tenant netbox.Link, record model.AddressTenant) {
	if h.row.Next.Tenant = record; tenant.ID != h.stored.Tenant.ID {
		h.row.Set("tenant", netbox.To(resource.RefOf(tenant)))
		h.row.Changed("tenant", h.stored.Tenant.Name, tenant.Name)
	}
}
