package cluster

import (
	"fmt"
	"net/netip"
	"slices"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/sdn"
)

// subnet is an SDN subnet and its prefix.
type subnet struct {
	*resource.Row
	pve    proxmox.Subnet
	vnet   proxmox.VNet
	stored *netbox.Prefix
	scope  resource.VLANScope
}

// subnetFields are all shared: a prefix is people's plan first, and pvebox only fills its gaps.
var subnetFields = []resource.Field[subnet]{
	&resource.FieldOf[subnet, string]{
		Name: "gateway", Owner: model.Shared,
		// People's text is remembered as they typed it, spaces and all.
		Codec: resource.Text, Home: resource.Computed(func(s subnet) string { return s.Custom(netbox.FieldGateway) }, subnet.mirrorGateway),
		Proxmox: func(s subnet) (string, bool) { return string(s.pve.Gateway.AppendTo(nil)), true },
	},
	&resource.FieldOf[subnet, int64]{
		Name: "vlans", Owner: model.Shared,
		Codec: resource.Positive, Home: resource.Computed(func(s subnet) int64 { return int64(s.stored.VLAN.VID) }, subnet.mirrorVLAN),
		Proxmox: func(s subnet) (int64, bool) { return int64(s.vnet.VLAN), true },
	},
}

func (s subnet) mirrorGateway(gateway string) error {
	s.SetCustom(netbox.FieldGateway, netbox.TextOrNull(gateway))
	return nil
}

func (s subnet) mirrorVLAN(vid int64) error {
	if vid == 0 {
		return s.Link("vlan", nil)
	}
	s.scope.Machine.Tenant = s.stored.Tenant.ID
	vlan, err := s.Object.Plan.VLAN(int(vid), s.scope)
	if err != nil {
		return err
	}
	return s.Link("vlan", vlan)
}

// PlanSDN pushes the zones that the row lists, and mirrors the VLANs and subnets of
// the vnets that no tagged row stands for. A site is the one that all the nodes are in.
func (c *Cluster) PlanSDN(site *netbox.Ref, nodes []choose.Machine) {
	p := c.Plan
	if c.left {
		return
	}
	if c.list != nil {
		sdn.Plan(c.list, c.wanted.Of(intent.Zones), c.wanted.IsFaulty(intent.Zones))
	} else {
		sdn.Forget(c.Object)
	}
	if p.Proxmox.SDNUnread != "" {
		p.NotRead("SDN networks", p.Proxmox.SDNUnread)
		return
	}
	scope := resource.VLANScope{Site: site, Placement: p.Settings.Placement, Machine: p.IPAM().Machine(resource.IDOf(site), nil)}
	if len(nodes) > 0 && !slices.ContainsFunc(nodes, func(m choose.Machine) bool { return m.Site != nodes[0].Site || m.Location != nodes[0].Location }) {
		if scope.Machine = nodes[0]; slices.ContainsFunc(nodes, func(m choose.Machine) bool { return m.Rack != nodes[0].Rack }) {
			scope.Machine.Rack = 0
		}
	}
	scope.Networks = func() choose.Prefixes { return nil }
	var listed []string
	c.Row.Next.VNetVLANs = nil
	for _, vnet := range p.Proxmox.VNets {
		if vnet.VLAN != 0 && !p.Settings.Skips("vlans") && !sdn.Claims(c.Row.Next.SDN, proxmox.SDNKey{VNet: vnet.Name}) {
			c.ensureVLAN(vnet, scope, nodes)
		}
		for _, s := range vnet.Subnets {
			s.Prefix = s.Prefix.Masked()
			if !p.Settings.Skips("prefixes") && p.Settings.Networks.Covers(s.Prefix.Addr()) && !slices.Contains(listed, s.Prefix.String()) {
				listed = append(listed, s.Prefix.String())
				if !sdn.Claims(c.Row.Next.SDN, proxmox.SDNKey{VNet: vnet.Name, Subnet: s.Prefix.String()}) {
					c.planSubnet(subnet{pve: s, vnet: vnet, scope: scope})
				}
			}
		}
	}
	c.noteFormerSubnets(listed)
}

// AppliesSDN reports whether the nodes may be about to reload for an apply of pvebox's. Ask once the cluster's plan is finished.
func (c *Cluster) AppliesSDN() bool {
	old := c.Row.Old
	return c.Push != nil && c.Push.Kind == sdn.Apply || old != nil && old.Task != nil && old.Task.Kind == sdn.Apply
}

// ensureVLAN creates a vnet's VLAN, unless NetBox has one that is in use here or reaches a node.
func (c *Cluster) ensureVLAN(vnet proxmox.VNet, scope resource.VLANScope, nodes []choose.Machine) {
	p := c.Plan
	if scope.Placement.VLANGroup == "" {
		if v := c.servingVLAN(vnet.VLAN, nodes); v != nil {
			if v.Site.ID == 0 && v.Group.ID != 0 && !v.State.WasCreated() {
				c.Row.Next.VNetVLANs = append(c.Row.Next.VNetVLANs, v.ID)
			}
			return
		}
	}
	if vlan, err := p.VLAN(vnet.VLAN, scope); err != nil {
		c.HoldFor("vnet "+vnet.Name, err)
	} else if vlan.Creation != nil {
		c.Ops = append(c.Ops, vlan.Creation)
	}
}

// servingVLAN finds a VLAN for a vnet. Groups are asked for last, and their answer is remembered.
func (c *Cluster) servingVLAN(vid int, nodes []choose.Machine) *netbox.VLAN {
	p := c.Plan
	reaches := func(v *netbox.VLAN) bool {
		return slices.ContainsFunc(nodes, func(m choose.Machine) bool { here, _ := choose.Reaches(p.IPAM(), v, m); return here })
	}
	rows := p.Rows.VLANs.Find(vid)
	for _, serves := range []func(*netbox.VLAN) bool{
		func(v *netbox.VLAN) bool { return c.Row.Old != nil && slices.Contains(c.Row.Old.VNetVLANs, v.ID) },
		func(v *netbox.VLAN) bool { return (v.Site.ID != 0 || v.Group.ID == 0) && reaches(v) },
		func(v *netbox.VLAN) bool {
			return slices.ContainsFunc(p.Inventory.VMs, func(vm *netbox.VM) bool {
				return slices.ContainsFunc(vm.Ports, func(port *netbox.Port) bool { return port.Untagged.ID == v.ID })
			})
		},
		reaches,
	} {
		if i := slices.IndexFunc(rows, serves); i >= 0 {
			return rows[i]
		}
	}
	return nil
}

// prefixes lists the rows of a subnet in one VRF: the config's, or else that of the row which the cluster has had.
func (c *Cluster) prefixes(network netip.Prefix) (rows choose.Prefixes, vrf *netbox.Ref, found bool) {
	p := c.Plan
	all := choose.Prefixes(p.Rows.Prefixes.Find(network))
	if vrf := p.IPAM().RuledVRF(model.Traits{}, network.Addr()); vrf != nil {
		return all.In(vrf.ID), vrf, true
	}
	if i := slices.IndexFunc(all, func(row *netbox.Prefix) bool { return row.State != nil && row.State.Cluster == p.Name }); i >= 0 {
		return all.In(all[i].VRF.ID), resource.RefOf(all[i].VRF), true
	}
	return nil, nil, false
}

// place is prefixes for a subnet that may be new. That goes to the VRF of its row, or else of a prefix around it.
func (c *Cluster) place(s subnet) (choose.Prefixes, *netbox.Ref, error) {
	p, network := c.Plan, s.pve.Prefix
	if rows, vrf, found := c.prefixes(network); found {
		return rows, vrf, nil
	}
	same := choose.Prefixes(p.Rows.Prefixes.Find(network))
	holding := same
	if len(same) == 0 || same.Ambiguous() {
		holding = slices.DeleteFunc(slices.Clone(p.IPAM().Holding(network.Addr())), func(row *netbox.Prefix) bool { return row.Prefix.Bits() > network.Bits() })
	}
	port := choose.Port{Machine: s.scope.Machine}
	if s.vnet.VLAN != 0 {
		port.VLANs = []netbox.VLANLink{{VID: s.vnet.VLAN}}
	}
	best := choose.Prefix(p.IPAM(), holding, network, port)
	if best.Ambiguous() {
		return nil, nil, fmt.Errorf("it could belong to %s; give the right one the vnet's VLAN or the cluster's site, or set vrf in pvebox's config", resource.Alternatives(best))
	}
	vrf := resource.VRFOf(best)
	return same.In(resource.IDOf(vrf)), vrf, nil
}

func (c *Cluster) planSubnet(s subnet) {
	p := c.Plan
	rows, vrf, err := c.place(s)
	if err != nil {
		c.HoldFor("subnet "+s.pve.Prefix.String(), err)
		return
	}
	if len(rows) == 0 {
		s.stored, s.Row = &netbox.Prefix{}, c.NewRow(netbox.Prefixes, netbox.StageShared, nil, nil, s.pve.Prefix.String())
		s.Set("prefix", netbox.Text(s.pve.Prefix.String()))
		s.Set("vrf", netbox.To(vrf))
	} else {
		s.stored, s.Row = rows[0], c.NewRow(netbox.Prefixes, netbox.StageParts, &rows[0].Row, rows[0].State, "")
		c.foldPrefixes(rows)
		// A prefix that two clusters use is kept by the first.
		if s.stored.Tags.Has(model.TagIgnore) || s.Old != nil && s.Old.Cluster != p.Name || resource.IsTooNew(&s.stored.Row) {
			return
		}
	}
	s.Part = "prefix " + s.pve.Prefix.String()
	s.Next.Cluster = p.Name
	resource.Merge(s.Row, s, subnetFields)
	if !s.Op.Body.Sets("vlan") && p.OriginalVLAN(s.stored.VLAN) != s.stored.VLAN.ID {
		s.Set("vlan", netbox.To(&netbox.Ref{ID: p.OriginalVLAN(s.stored.VLAN)}))
		s.LeftDuplicate()
	}
	tagged := resource.Placed{Row: s.Row, Host: &netbox.Host{Tags: s.stored.Tags}}
	tagged.Returned()
	tagged.Retag(false, nil, nil)
	s.Commit()
}

// noteFormerSubnets tags the prefixes of subnets that were removed. They are
// never deleted: addresses and plans hang on them.
func (c *Cluster) noteFormerSubnets(listed []string) {
	p := c.Plan
	if !p.Proxmox.Quorate || p.Proxmox.LeavingVNets != nil || p.Settings.Skips("prefixes") {
		return
	}
	for _, former := range c.Row.Next.Subnets {
		network, err := netip.ParsePrefix(former)
		if err != nil || slices.Contains(listed, former) {
			continue
		}
		rows, _, _ := c.prefixes(network)
		if len(rows) == 0 || !rows[0].State.WasCreated() || rows[0].State.Cluster != p.Name {
			continue
		}
		r := c.NewRow(netbox.Prefixes, netbox.StageParts, &rows[0].Row, rows[0].State, "")
		r.Part = "prefix " + former
		resource.Placed{Row: r, Host: &netbox.Host{Tags: rows[0].Tags}}.Orphan()
		r.Commit()
	}
	slices.Sort(listed)
	c.Row.Next.Subnets = listed
}
