package node

import (
	"net/netip"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/match"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// Identify gives what tells each node of a cluster from others.
func Identify(s *proxmox.Snapshot) []match.Node {
	return lo.Map(s.Nodes, func(pve *proxmox.Node, _ int) match.Node { return identify(pve) })
}

func identify(pve *proxmox.Node) match.Node {
	return match.Node{Name: pve.Name, Addresses: []netip.Addr{pve.Address}}
}

// Remembered gives the nodes that a cluster's row had in its last pass.
func Remembered(devices []*netbox.Device, row *netbox.Cluster) []match.Node {
	var nodes []match.Node
	for _, d := range devices {
		if d.Cluster.ID == row.ID && d.State != nil && d.State.Cluster == row.State.Cluster && d.State.Gone.IsZero() {
			nodes = append(nodes, remembered(d))
		}
	}
	return nodes
}

// remembered is the node that a device with a state stood for. The first release recorded no address.
func remembered(d *netbox.Device) match.Node {
	n := match.Node{Name: d.State.Key, Addresses: []netip.Addr{d.State.NodeAddress}}
	for _, primary := range []netbox.AddressLink{d.PrimaryIP4, d.PrimaryIP6} {
		if address, err := netip.ParsePrefix(primary.Address); err == nil && !d.State.NodeAddress.IsValid() {
			n.Addresses = append(n.Addresses, address.Addr())
		}
	}
	return n
}

// findRenamed returns the device of a node that had this one's address until now, under another name.
func (n *Node) findRenamed() *netbox.Device {
	p := n.Plan
	return lo.FindOrElse(p.Inventory.Devices, nil, func(d *netbox.Device) bool {
		return d.State != nil && d.State.Cluster == p.Name && d.State.Gone.IsZero() && p.Proxmox.Node(d.State.Key) == nil &&
			identify(n.pve).SameAddress(remembered(d))
	})
}

// followRename gives the device its node's new name, unless people have named it or another device has that.
func (n *Node) followRename() {
	r, d := n.Row, n.device
	if r.Old == nil || r.Old.Key == "" || r.Old.Key == n.pve.Name {
		return
	}
	r.Note = "the node was called " + r.Old.Key
	taken := slices.ContainsFunc(n.Plan.Rows.Devices.Find(n.pve.Name), func(other *netbox.Device) bool { return other.ID != d.ID && other.Site.ID == d.Site.ID })
	if r.Old.Created && d.Name == r.Old.Key && !taken {
		r.Set("name", netbox.Text(n.pve.Name))
		r.Changed("name", d.Name, n.pve.Name)
	}
}

// FormerName returns the node that a device last stood for, or "".
func (nodes *Nodes) FormerName(device int) string {
	p := nodes.cluster.Plan
	for _, d := range p.Inventory.Devices {
		if d.ID == device && d.State != nil && d.State.Cluster == p.Name {
			return d.State.Key
		}
	}
	return ""
}
