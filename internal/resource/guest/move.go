package guest

import (
	"slices"

	"pvebox/internal/choose"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/node"
)

// locate notes where the guest is, and where its row had it if that is elsewhere.
// The device is that of its node, if it has one.
func (g *guest) locate(device *netbox.Device) {
	devices := g.Plan.Inventory.Devices
	var former *netbox.Device
	if i := slices.IndexFunc(devices, func(d *netbox.Device) bool { return d.ID == g.vm.Device.ID }); i >= 0 {
		former = devices[i]
	}
	moves := g.Row.Op.Body.Sets("device")
	if !moves {
		device = former
	}
	g.machine, g.cameFrom, g.Row.Next.LeftVLANs = g.placed.Machine(g.site, device), nil, nil
	site := g.vm.Site.ID
	// A move that was asked for in NetBox is on the row before it is made.
	if last := g.lastNode(); !moves && last != nil && last.Name != g.pve.Node {
		moves, former, site = true, last.Stored(), resource.IDOf(last.Site)
	}
	if !g.stored || !moves && g.machine.Site == site {
		return
	}
	g.cameFrom = new(g.Plan.IPAM().Machine(site, former))
	for _, c := range g.Plan.Catalog.Clusters {
		if c.ID == g.vm.Cluster.ID {
			g.cameFrom.Cluster, g.cameFrom.ClusterGroup = c.ID, c.Group.ID
		}
	}
}

// lastNode is the one that the guest was on in the last pass, or nil.
func (g *guest) lastNode() *node.Node {
	if g.state == nil {
		return nil
	}
	return g.all.nodes.Device(g.state.Base["device"].Proxmox)
}

// leavesBehind reports whether the guest has moved out of a VLAN's reach. A VLAN that
// did not reach it before is somebody's choice, and stays.
func (n *nic) leavesBehind(link netbox.VLANLink) bool {
	g, facts := n.guest, n.guest.Plan.IPAM()
	noted := g.state != nil && slices.Contains(g.state.LeftVLANs, link.ID)
	if !noted && g.cameFrom == nil {
		return false
	}
	vlan := choose.RowOf(facts, link)
	if vlan == nil {
		return false
	}
	ruled := g.Plan.Existing(netbox.VLANGroups, g.placed.Placement.VLANGroup)
	if vlan.Site.ID == 0 && (g.Plan.Settings.Skips("vlans") || vlan.Group.ID == resource.IDOf(ruled)) {
		return false
	}
	if here, err := choose.Reaches(facts, vlan, g.machine); here || err != nil {
		return false
	}
	if noted || vlan.Site.ID != 0 {
		return true
	}
	there, _ := choose.Reaches(facts, vlan, *g.cameFrom) // If that cannot be told, the VLAN stays.
	return there
}

// followMove gives the interface the same VLANs of the guest's new place. With
// those of another site, it would refuse every later write.
func (n *nic) followMove() {
	g := n.guest
	left := slices.DeleteFunc(n.storedVLANs(), func(link netbox.VLANLink) bool { return !n.leavesBehind(link) })
	if n.stored.Mode == "q-in-q" || len(left) == 0 {
		return
	}
	// The guest's row is written first, and no later pass would see that it has moved.
	for _, link := range left {
		g.Row.Next.LeftVLANs = append(g.Row.Next.LeftVLANs, link.ID)
	}
	if !n.Op.Body.Sets("mode") {
		if err := n.mirrorVLANs(n.netboxVLANs()); err != nil {
			g.HoldFor(n.slot+".vlan", err)
			return
		}
		n.Note = "its VLANs are those of the guest's new place"
	}
	// The next pass takes the note off again. A group that the config names may leave all as it is.
	if slices.ContainsFunc(left, func(link netbox.VLANLink) bool { return !slices.Contains(n.chosen, link) }) {
		g.Unsettled = g.Unsettled || len(g.Plan.Refused) == 0
	}
}
