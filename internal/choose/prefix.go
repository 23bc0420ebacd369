package choose

import (
	"net/netip"
	"slices"

	"pvebox/internal/netbox"
)

// Prefixes are the best that hold an address. The choice is made if they are in one VRF.
type Prefixes []*netbox.Prefix

// Ambiguous reports whether they are in several VRFs.
func (rows Prefixes) Ambiguous() bool {
	return slices.ContainsFunc(rows, func(row *netbox.Prefix) bool { return row.VRF.ID != rows[0].VRF.ID })
}

// In keeps those of one VRF.
func (rows Prefixes) In(vrf int) Prefixes {
	return those(func(row *netbox.Prefix) bool { return row.VRF.ID == vrf })(rows)
}

// Tenant is the one that they all have, if any.
func (rows Prefixes) Tenant() netbox.Link {
	if len(rows) == 0 || slices.ContainsFunc(rows, func(row *netbox.Prefix) bool { return row.Tenant.ID != rows[0].Tenant.ID }) {
		return netbox.Link{}
	}
	return rows[0].Tenant
}

// Innermost keeps the longest of each VRF. A container in the global table spans all
// VRFs, and a prefix that pvebox made beside people's is a copy, so both give way.
func (rows Prefixes) Innermost() Prefixes {
	spans := func(row *netbox.Prefix) bool { return row.VRF.ID == 0 && row.Status == "container" }
	return those(func(row *netbox.Prefix) bool {
		return !slices.ContainsFunc(rows, func(other *netbox.Prefix) bool {
			return other.VRF.ID == row.VRF.ID && other.Prefix.Bits() > row.Prefix.Bits() ||
				spans(row) && other.VRF.ID != 0 && other.Prefix.Bits() >= row.Prefix.Bits() ||
				row.State.WasCreated() && !other.State.WasCreated() && other.Prefix == row.Prefix
		})
	})(rows)
}

// Prefix chooses among the prefixes that hold a port's address, or a whole network.
func Prefix(ipam IPAM, holding Prefixes, address netip.Prefix, port Port) Prefixes {
	c := prefixChoice{ipam, holding, address, port}
	made := func(rows []*netbox.Prefix) bool {
		return !Prefixes(rows).Ambiguous() && Prefixes(rows).Tenant() == rows[0].Tenant && (len(rows) == 1 || rows[0].Tenant.ID != 0)
	}
	return narrow(holding.Innermost(), made,
		those(func(row *netbox.Prefix) bool { return port.VRF != 0 && row.VRF.ID == port.VRF }),
		those(func(row *netbox.Prefix) bool { return row.VLAN.ID != 0 && slices.Contains(port.VLANs, row.VLAN) }),
		those(c.isHere),
		highest(c.vidFit),
		ownTenant(port.Machine, c.tenant),
		those(c.isBooked),
		those(func(row *netbox.Prefix) bool { return row.Status != "container" && row.Status != "deprecated" }),
		those(func(row *netbox.Prefix) bool { return row.Prefix.Bits() == address.Bits() }),
		highest(func(row *netbox.Prefix) int { return nearness(c.scope(row)) }),
		hostsTenant(ipam, port.Machine, c.tenant),
		highest(func(row *netbox.Prefix) int { return row.Prefix.Bits() }),
	)
}

type prefixChoice struct {
	ipam    IPAM
	holding Prefixes
	address netip.Prefix
	port    Port
}

// parents lists the prefixes around one in its VRF, from the inside out.
func (c prefixChoice) parents(row *netbox.Prefix) Prefixes {
	parents := those(func(other *netbox.Prefix) bool { return other.Prefix.Bits() < row.Prefix.Bits() })(c.holding.In(row.VRF.ID))
	slices.SortStableFunc(parents, func(a, b *netbox.Prefix) int { return b.Prefix.Bits() - a.Prefix.Bits() })
	return parents
}

// scope is a prefix's own, else its VLAN's, else that of a prefix around it.
func (c prefixChoice) scope(row *netbox.Prefix) netbox.Scope {
	if row.Target.ID != 0 {
		return row.Scope
	}
	if vlan := RowOf(c.ipam, row.VLAN); vlan != nil {
		if scope, err := scopeOf(c.ipam, vlan); err == nil && scope.Target.ID != 0 {
			return scope
		}
	}
	for _, parent := range c.parents(row) {
		if parent.Target.ID != 0 {
			return parent.Scope
		}
	}
	return netbox.Scope{}
}

func (c prefixChoice) isHere(row *netbox.Prefix) bool {
	return !isElsewhere(c.ipam, c.scope(row), c.port.Machine)
}

// tenant is a prefix's own, else its VLAN's, else that of a prefix around it, else its VRF's.
func (c prefixChoice) tenant(row *netbox.Prefix) int {
	if row.Tenant.ID != 0 {
		return row.Tenant.ID
	}
	if vlan := RowOf(c.ipam, row.VLAN); vlan != nil && TenantOf(c.ipam, vlan) != 0 {
		return TenantOf(c.ipam, vlan)
	}
	for _, parent := range c.parents(row) {
		if parent.Tenant.ID != 0 {
			return parent.Tenant.ID
		}
	}
	return c.ipam.Tenant(netbox.VRFs, row.VRF.ID)
}

// vidFit puts a prefix on one of the port's VIDs first, and one on another VID last.
// An untagged port may be on any.
func (c prefixChoice) vidFit(row *netbox.Prefix) int {
	switch {
	case row.VLAN.ID == 0 || len(c.port.VLANs) == 0:
		return 0
	case slices.ContainsFunc(c.port.VLANs, func(link netbox.VLANLink) bool { return link.VID == row.VLAN.VID }):
		return 1
	}
	return -1
}

// isBooked reports whether a prefix's VRF has the address, and no one machine holds it.
func (c prefixChoice) isBooked(row *netbox.Prefix) bool {
	return slices.ContainsFunc(c.ipam.Addresses(c.address.Addr()), func(a *netbox.Address) bool {
		return a.VRF.ID == row.VRF.ID && (a.PortID == 0 || a.IsShared())
	})
}
