package guest

import (
	"net/netip"
	"slices"

	"pvebox/internal/choose"
	"pvebox/internal/netbox"
	"pvebox/internal/resource/ipam"
)

// links is what NetBox will know of the NIC, to choose the prefixes of its addresses by.
func (n *nic) links() choose.Port {
	port := choose.Port{Machine: n.guest.machine, VRF: n.stored.VRF.ID}
	have, _ := n.proxmoxVLANs()
	have = n.shownVLANs(have)
	known := slices.Concat(n.chosen, n.storedVLANs())
	for _, vid := range append(have.tagged, have.untagged) {
		if i := slices.IndexFunc(known, func(link netbox.VLANLink) bool { return link.VID == vid }); i >= 0 {
			port.VLANs = append(port.VLANs, known[i])
		} else if vid != 0 {
			port.VLANs = append(port.VLANs, netbox.VLANLink{VID: vid})
		}
	}
	return port
}

func (n *nic) storedVLANs() []netbox.VLANLink {
	return slices.DeleteFunc(append([]netbox.VLANLink{n.stored.Untagged}, n.stored.Tagged...), func(link netbox.VLANLink) bool { return link.ID == 0 })
}

// networks lists the prefixes of the NIC's addresses, to choose its VLANs by.
func (n *nic) networks() choose.Prefixes {
	facts, port := n.guest.Plan.IPAM(), n.links()
	var found choose.Prefixes
	for _, row := range n.stored.Addresses {
		found = append(found, choose.Prefixes(facts.Holding(row.Address.Addr())).In(row.VRF.ID).Innermost()...)
	}
	for _, address := range n.addresses() {
		found = append(found, facts.Prefixes(traitsOf(n.guest.pve), address, port)...)
	}
	return found
}

// addresses are those that the NIC uses, and that have no row on it yet.
func (n *nic) addresses() []netip.Prefix {
	all := slices.Concat(n.configured(), n.reported[:min(len(n.reported), ipam.MaxReported)])
	return slices.DeleteFunc(all, func(address netip.Prefix) bool {
		return !address.Addr().IsGlobalUnicast() || slices.ContainsFunc(n.stored.Addresses, func(row *netbox.Address) bool { return row.Address.Addr() == address.Addr() })
	})
}
