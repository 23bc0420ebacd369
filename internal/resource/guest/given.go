package guest

import (
	"net/netip"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/resource"
	"pvebox/internal/resource/ipam"
)

// listNICs gives the guest's NICs as the registry's kinds see them.
func (g registered) listNICs() (nics []resource.NIC) {
	for _, n := range g.nics {
		if g.pve.Config[n.slot] != "" {
			nics = append(nics, resource.NIC{Slot: n.slot, Firewall: n.props.Bool("firewall", false), Addresses: n.given()})
		}
	}
	return nics
}

// given are the addresses that people have assigned to the NIC, and its static ones, which
// IPAM mirrors. A guest can report any address, so a row that came of that proves nothing.
func (n *nic) given() (addresses []netip.Addr) {
	for _, row := range n.stored.Addresses {
		if observed := ipam.IsPlaced(row) && row.State.Origin != model.Allocated; !observed && row.Status != "deprecated" {
			addresses = append(addresses, row.Address.Addr())
		}
	}
	for _, static := range append(n.configured(), n.stillRunning()...) {
		addresses = append(addresses, static.Addr())
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// stillRunning are the static addresses that pvebox has replaced, and that the guest has until it restarts.
func (n *nic) stillRunning() (old []netip.Prefix) {
	g := n.guest
	r, detail := g.Row.Next.Restart, g.pve.Detail
	if r == nil || !g.runs() || detail != nil && r.Node == g.pve.Node && r.PID != detail.PID {
		return nil
	}
	for _, f := range []family{ipv4, ipv6} {
		if address, err := netip.ParsePrefix(r.Running[n.slot+"."+f.ip].Proxmox); err == nil {
			old = append(old, address)
		}
	}
	return old
}
