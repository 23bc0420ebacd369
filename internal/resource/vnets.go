package resource

import (
	"slices"

	"pvebox/internal/netbox"
)

// DeclaredVNet is the vnet of a tagged VLAN, whether Proxmox has it yet or not.
type DeclaredVNet struct {
	Name string
	VLAN *netbox.VLAN
	// Nodes are those of its zone, or none for all.
	Nodes []string
	// Leaving is true if it is to be removed.
	Leaving bool
}

// DeclaredVNets are those of all the zones that the cluster's row lists.
type DeclaredVNets struct {
	All []DeclaredVNet
	// Incomplete is true if a tagged VLAN that is not among them may be a vnet's all the same.
	Incomplete bool
	// Linked names all that have been a tagged VLAN's, and are not known to be no longer.
	Linked []string
}

// IsUnknown reports whether a vnet may be that of a tagged VLAN which this plan cannot see.
func (d DeclaredVNets) IsUnknown(name string) bool {
	return d.Incomplete && d.Named(name) == nil && slices.Contains(d.Linked, name)
}

// OfVLAN returns the vnet of the VLAN with an id, or nil.
func (d DeclaredVNets) OfVLAN(id int) *DeclaredVNet {
	return d.find(func(v DeclaredVNet) bool { return v.VLAN.ID == id })
}

// Named returns the vnet with a name, or nil.
func (d DeclaredVNets) Named(name string) *DeclaredVNet {
	return d.find(func(v DeclaredVNet) bool { return v.Name == name })
}

func (d DeclaredVNets) find(picks func(DeclaredVNet) bool) *DeclaredVNet {
	if i := slices.IndexFunc(d.All, picks); i >= 0 {
		return &d.All[i]
	}
	return nil
}

// VNetVLAN is the VID that a NIC is on by naming a vnet, or 0. A tagged VLAN's own comes
// first: while a new VID waits to be applied, it must not read as an edit of each interface.
func (p *Plan) VNetVLAN(name string) int {
	if declared := p.VNets.Named(name); declared != nil {
		return declared.VLAN.VID
	}
	for _, vnet := range p.Proxmox.VNets {
		if vnet.Name == name {
			return vnet.VLAN
		}
	}
	return 0
}
