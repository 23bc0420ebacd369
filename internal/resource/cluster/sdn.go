package cluster

import (
	"net/netip"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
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
	vlan, err := s.Object.Plan.VLAN(int(vid), s.scope)
	if err != nil {
		return err
	}
	return s.Link("vlan", vlan)
}

// PlanSDN mirrors the vnets' VLANs and subnets. A site is that of the nodes.
func (c *Cluster) PlanSDN(site *netbox.Ref) {
	p := c.Plan
	if c.left {
		return
	}
	if p.Proxmox.SDNUnread != "" {
		p.NotRead("SDN networks", p.Proxmox.SDNUnread)
		return
	}
	scope := resource.VLANScope{Site: site, Placement: p.Settings.Placement}
	var listed []string
	for _, vnet := range p.Proxmox.VNets {
		if vnet.VLAN != 0 && !p.Settings.Skips("vlans") {
			if vlan, err := p.VLAN(vnet.VLAN, scope); err != nil {
				c.HoldFor("vnet "+vnet.Name, err)
			} else if vlan.Creation != nil {
				c.Ops = append(c.Ops, vlan.Creation)
			}
		}
		for _, s := range vnet.Subnets {
			s.Prefix = s.Prefix.Masked()
			if !p.Settings.Skips("prefixes") && p.Settings.Networks.Covers(s.Prefix.Addr()) && !slices.Contains(listed, s.Prefix.String()) {
				listed = append(listed, s.Prefix.String())
				c.planSubnet(subnet{pve: s, vnet: vnet, scope: scope})
			}
		}
	}
	c.noteFormerSubnets(listed)
}

func (c *Cluster) prefixes(network netip.Prefix) ([]*netbox.Prefix, *netbox.Ref) {
	p := c.Plan
	vrf := p.Existing(netbox.VRFs, p.Settings.Place(model.Traits{Address: network.Addr()}).VRF)
	return slices.DeleteFunc(slices.Clone(p.Rows.Prefixes.Find(network)), func(row *netbox.Prefix) bool { return row.VRF.ID != resource.IDOf(vrf) }), vrf
}

func (c *Cluster) planSubnet(s subnet) {
	p := c.Plan
	rows, vrf := c.prefixes(s.pve.Prefix)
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
	if _, written := s.Op.Body.Attrs["vlan"]; !written && p.OriginalVLAN(s.stored.VLAN) != s.stored.VLAN.ID {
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
	if !p.Proxmox.Quorate || p.Settings.Skips("prefixes") {
		return
	}
	for _, former := range c.Row.Next.Subnets {
		network, err := netip.ParsePrefix(former)
		if err != nil || slices.Contains(listed, former) {
			continue
		}
		rows, _ := c.prefixes(network)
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
