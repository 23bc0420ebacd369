package observe

import (
	"maps"
	"slices"
)

// VIDs lists those of the VLANs that the cluster's guests and vnets are on.
func (e *Estate) VIDs() []int {
	vids := map[int]bool{}
	for _, vnet := range e.Proxmox.VNets {
		vids[vnet.VLAN] = true
	}
	for _, vm := range e.Inventory.VMs {
		for _, port := range vm.Ports {
			vids[port.Untagged.VID] = true
			for _, link := range port.Tagged {
				vids[link.VID] = true
			}
		}
	}
	delete(vids, 0)
	return slices.Sorted(maps.Keys(vids))
}

// Prefetch asks for what every plan will ask for, which saves a round of planning.
func (e *Estate) Prefetch() {
	if !e.Settings.Skips("vlans") {
		for _, vid := range e.VIDs() {
			e.Rows.VLANs.Find(vid)
		}
	}
	// A plan that took a subnet for new would ask where to place it.
	for _, vnet := range e.Proxmox.VNets {
		for _, s := range vnet.Subnets {
			if network := s.Prefix.Masked(); !e.Settings.Skips("prefixes") && e.Settings.Networks.Covers(network.Addr()) {
				e.Rows.Prefixes.Find(network)
			}
		}
	}
}
