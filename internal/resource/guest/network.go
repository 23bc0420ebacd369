package guest

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/ipam"
)

// This file puts a new guest's NIC on the network of the prefix that its address comes
// from. A guest that exists is never moved for it: its interface says where it is.

// askedNetwork is a prefix that the form or a context names for a NIC.
type askedNetwork struct {
	intent.Setting
	prefix netip.Prefix
}

func (a askedNetwork) family() family {
	if a.prefix.Addr().Is6() {
		return ipv6
	}
	return ipv4
}

func (n *nic) askedNetworks() (asked []askedNetwork) {
	if len(n.guest.intent.Settings) == 0 {
		return nil
	}
	for _, key := range []string{"prefix", "prefix6"} {
		s, _ := n.guest.intent.Get("networks." + n.slot + "." + key)
		if prefix, err := netip.ParsePrefix(s.Value); err == nil {
			asked = append(asked, askedNetwork{s, prefix})
		}
	}
	return asked
}

// rowOf finds the prefix. The form names its very row, and a context only its numbers.
func (n *nic) rowOf(a askedNetwork) (*netbox.Prefix, error) {
	g := n.guest
	if a.Field != "" {
		return orderForm{g}.prefix()
	}
	return ipam.Source(g.Object, traitsOf(g.pve), n.links(), a.prefix)
}

// isElsewhere reports whether the NIC has been given an address that is not from the prefix.
func (n *nic) isElsewhere(a askedNetwork) bool {
	row := n.assigned(a.family())
	return row != nil && !a.prefix.Contains(row.Address.Addr())
}

// plugIn sets the bridge and tag of a new guest's NIC. Until Proxmox has them, they
// are not mirrored: the template's would read as somebody's choice.
func (n *nic) plugIn() {
	g := n.guest
	if !g.Building || n.stored.Mode != "" {
		return
	}
	for _, a := range n.askedNetworks() {
		if n.isElsewhere(a) {
			continue
		}
		bridge, tag, err := n.socket(a)
		switch {
		case err != nil && a.Field == "" && n.assigned(a.family()) != nil && n.onPrefix == nil:
			// The address is there, so the prefix need not be.
		case err != nil:
			g.HoldFor(labelOf(a.Setting), err)
			n.unplaced = true
			return
		case bridge != "":
			n.place("bridge", "bridge", bridge)
			n.place("vlan", "tag", resource.Positive.Format(int64(tag)))
			return
		}
	}
}

func (n *nic) place(field, part, value string) {
	g := n.guest
	have := g.edit.props(g.edit.config, n.slot, "").Get(part)
	if have == value {
		return
	}
	if n.unplaced = true; !g.Allows(n.slot+"."+field, model.PermitCreate) {
		return
	}
	if err := n.put(part, value); err != nil {
		g.HoldFor(n.slot+"."+field, err)
		return
	}
	g.Desire(resource.DesiredChange{FieldChange: model.FieldChange{Name: n.slot + "." + field, Old: have, New: value, Class: model.InPlace}})
}

// socket is the bridge and tag that reach a prefix. The bridge is "" if the prefix has neither VLAN nor vnet.
func (n *nic) socket(a askedNetwork) (bridge string, tag int, err error) {
	g := n.guest
	row, err := n.rowOf(a)
	if err != nil {
		return "", 0, err
	}
	n.onPrefix = row
	if vlan := choose.RowOf(g.Plan.IPAM(), row.VLAN); vlan != nil {
		if here, err := choose.Reaches(g.Plan.IPAM(), vlan, g.machine); err == nil && !here {
			return "", 0, fmt.Errorf("%s is on VLAN %d of another site or cluster; choose a prefix that reaches this one", row.Prefix, vlan.VID)
		}
	}
	if why := g.Plan.Proxmox.SDNUnread; why != "" && row.State != nil && row.State.Cluster != "" {
		return "", 0, resource.Holdf(model.Waiting, "the vnet of %s cannot be read: %s", row.Prefix.String(), why)
	}
	if err := n.awaitVNet(row, labelOf(a.Setting)); err != nil {
		return "", 0, err
	}
	named, vid := model.Clean(n.stored.Custom[netbox.FieldBridge]), row.VLAN.VID
	bridge = cmp.Or(named, g.edit.props(g.edit.config, n.slot, "").Get("bridge"))
	vnets := n.vnetsOf(row)
	if len(vnets) == 0 && vid == 0 {
		return "", 0, nil
	}
	isVNet := slices.ContainsFunc(g.Plan.Proxmox.VNets, func(v proxmox.VNet) bool { return v.Name == bridge })
	switch {
	case named != "" && !bridgeName.MatchString(named):
		return "", 0, nil // The interface's own field is held for that.
	case slices.Contains(vnets, bridge):
		return bridge, 0, nil
	case named != "" && (isVNet || vid == 0):
		return "", 0, fmt.Errorf("the bridge %s does not reach %s; empty the interface's field Proxmox bridge, or choose another prefix", named, row.Prefix)
	case named != "":
		return named, vid, nil
	case len(vnets) == 1:
		return vnets[0], 0, nil
	case len(vnets) > 1:
		return "", 0, fmt.Errorf("%s could be on the vnet %s or %s; add the interface %s, and name one in its field Proxmox bridge", row.Prefix, vnets[0], vnets[1], n.slot)
	case isVNet || bridge == "":
		return cmp.Or(g.intent.Text("bridge"), "vmbr0"), vid, nil
	}
	return bridge, vid, nil
}

// awaitVNet says why the guest cannot be on the vnet that a prefix's tagged VLAN asks for, or not yet.
func (n *nic) awaitVNet(row *netbox.Prefix, field string) error {
	p, node := n.guest.Plan, n.guest.pve.Node
	vnet := p.VNets.OfVLAN(row.VLAN.ID)
	if vnet == nil {
		if vlan := choose.RowOf(p.IPAM(), row.VLAN); vlan != nil && vlan.Tags.Manages() && p.VNets.Incomplete {
			return resource.Holdf(model.Waiting, "the VLAN of %s may be a vnet's, and the cluster's zones are held; its row says why", row.Prefix.String())
		}
		return nil
	}
	_, missing := p.Awaited(node, func(t resource.Thing) bool { return t.Kind == resource.ThingBridge && t.Name == vnet.Name })
	switch {
	case vnet.Leaving:
		return fmt.Errorf("the VLAN of %s has the tag %s; choose another prefix", row.Prefix, model.TagDestroy)
	case len(vnet.Nodes) > 0 && !slices.Contains(vnet.Nodes, node):
		return fmt.Errorf("the vnet of %s is not on the node %s; choose as the device %s", row.Prefix, node, strings.Join(vnet.Nodes, " or "))
	case missing || vnet.Name == "":
		wait := resource.Holdf(model.Waiting, "for the vnet %s of %s; the cluster's row says how that stands", vnet.Name, row.Prefix.String())
		if !n.guest.blueprint || vnet.Name == "" {
			return wait
		}
		// The draft goes on as if it were there, so that the plan can show the build.
		n.guest.HoldFor(field, wait)
		n.guest.vnets = append(n.guest.vnets, resource.Thing{Kind: resource.ThingBridge, Name: vnet.Name})
	}
	return nil
}

// vnetsOf lists the vnet of a prefix's tagged VLAN, or else those that have the prefix as their subnet, or else those on its VLAN.
func (n *nic) vnetsOf(row *netbox.Prefix) []string {
	p, vid := n.guest.Plan, row.VLAN.VID
	if vnet := p.VNets.OfVLAN(row.VLAN.ID); vnet != nil && vnet.Name != "" {
		return []string{vnet.Name}
	}
	those := func(fits func(proxmox.VNet) bool) []string {
		return lo.FilterMap(p.Proxmox.VNets, func(v proxmox.VNet, _ int) (string, bool) { return v.Name, fits(v) })
	}
	bySubnet := those(func(v proxmox.VNet) bool {
		same := slices.ContainsFunc(v.Subnets, func(s proxmox.Subnet) bool { return s.Prefix.Masked() == row.Prefix })
		// The same numbers in another VRF are another network. The subnet's own row has a state.
		return same && (vid == 0 || v.VLAN == 0 || v.VLAN == vid) && (row.State != nil || len(p.Rows.Prefixes.Find(row.Prefix)) == 1)
	})
	if len(bySubnet) > 0 || vid == 0 {
		return bySubnet
	}
	return those(func(v proxmox.VNet) bool { return v.VLAN == vid })
}

// missesNetwork says why the NIC, as it is about to be, does not reach a prefix, or is "".
// An untagged NIC may be on any VLAN, so only the form takes that for a fault.
func (n *nic) missesNetwork(a askedNetwork, row *netbox.Prefix) string {
	e := &n.guest.edit
	props := e.props(e.config, n.slot, "")
	tag, _ := strconv.Atoi(props.Get("tag"))
	have, vid, vnets := cmp.Or(tag, n.guest.Plan.VNetVLAN(props.Get("bridge"))), row.VLAN.VID, n.vnetsOf(row)
	switch {
	case slices.Contains(vnets, props.Get("bridge")), vid != 0 && (have == vid || slices.Contains(parseVIDs(props.Get("trunks")), vid)):
	case have == 0 && (a.Field == "" || n.guest.Plan.Proxmox.SDNUnread != ""):
	case vid != 0:
		return fmt.Sprintf("%s is on VLAN %d, and %s is not; give the interface that untagged VLAN, or choose another prefix", row.Prefix, vid, n.slot)
	case len(vnets) > 0:
		return fmt.Sprintf("%s is on the vnet %s, and %s is not; enter that as the interface's Proxmox bridge, or choose another prefix", row.Prefix, vnets[0], n.slot)
	}
	return ""
}

// remarkOnNetwork is for a NIC that has its address, and so takes none from the prefix.
func (n *nic) remarkOnNetwork(a askedNetwork) {
	g := n.guest
	if n.isElsewhere(a) {
		if a.Field != "" {
			g.Remark(labelNetwork, "no effect, as "+n.slot+" has the address "+n.assigned(a.family()).Address.String()+
				"; to move the guest, change that interface's VLAN and delete the address")
		}
		return
	}
	if row, err := n.rowOf(a); err == nil && !n.unplaced {
		if why := n.missesNetwork(a, row); why != "" {
			g.Remark(labelOf(a.Setting), why)
		}
	}
}

// addOrderedNIC gives a clone net0 if its template has none, and the row names a network for it.
func addOrderedNIC(g *guest) {
	const slot = "net0"
	n := &nic{part: part{guest: g, slot: slot}, stored: &netbox.Port{}}
	if !g.Building || g.edit.config[slot] != "" || len(g.vm.Ports) > 0 || n.askedNetworks() == nil || !g.Allows(slot, model.PermitCreate) {
		return
	}
	g.edit.put(slot, g.blankNIC(slot))
	g.Desire(resource.DesiredChange{FieldChange: model.FieldChange{Name: slot, New: g.edit.config[slot], Class: model.InPlace}})
	n.Row = g.NewRow(netbox.VMPorts, netbox.StageParts, nil, nil, slot)
	n.plugIn()
}
