package sdn

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/ipam"
)

// subnet is a tagged prefix and its place in the SDN.
type subnet struct {
	key
	prefix *netbox.Prefix
	vlan   *netbox.VLAN
}

var address = resource.Codec[netip.Addr]{Format: func(a netip.Addr) string { return string(a.AppendTo(nil)) }}

// planSubnets is for the vnets of one zone. Removals come first: a zone has each prefix once.
func (s *planner) planSubnets(vnets []vnet) {
	var subnets []subnet
	var read []key
	for _, v := range vnets {
		rows, err := s.Plan.Rows.OnVLAN.Get(v.vlan.ID)
		if err != nil {
			s.unread = true
			s.HoldFor(fieldOf(v.key), err)
		}
		if err != nil || slices.Contains(s.Plan.Proxmox.LeavingVNets, v.VNet) {
			s.Partial = true
			s.keep(v.key)
			continue
		}
		read = append(read, v.key)
		for _, row := range rows {
			if row.Tags.Manages() && !resource.IsTooNew(&row.Row) {
				subnets = append(subnets, subnet{s.subnetKey(v.key, row.Prefix), row, v.vlan})
			}
		}
	}
	for _, link := range s.former {
		k := keyOf(link)
		stays := func(n subnet) bool { return n.key == k && !n.prefix.Tags.Has(model.TagDestroy) }
		if slices.Contains(read, k.Parent()) && !slices.ContainsFunc(subnets, stays) && s.running[k] != nil {
			s.planFormerSubnet(link)
		}
	}
	for i, n := range subnets {
		switch {
		case n.prefix.Tags.Has(model.TagDestroy):
			if s.running[n.key] != nil && !Claims(*s.state, n.key) {
				s.Hold(model.Blocked, fieldOf(n.key), staleMark("prefix"))
			}
		case slices.ContainsFunc(subnets[:i], func(other subnet) bool { return other.key == n.key && !other.prefix.Tags.Has(model.TagDestroy) }):
			s.Hold(model.Blocked, fieldOf(n.key), fmt.Sprintf("two prefixes of the VLAN have these numbers; take the tag %s off the one with id %d", model.TagManaged, n.prefix.ID))
		default:
			s.mergeSubnet(n)
		}
	}
}

// subnetKey keeps the spelling that a subnet has in Proxmox, which is part of its id there.
func (s *planner) subnetKey(vnet key, prefix netip.Prefix) key {
	fresh := key{Zone: vnet.Zone, VNet: vnet.VNet, Subnet: prefix.String()}
	if s.running[fresh] != nil {
		return fresh
	}
	return lo.FindOrElse(s.running.Keys(), fresh, func(k key) bool { return k.Parent() == vnet && k.Prefix() == prefix })
}

// planFormerSubnet removes a subnet whose tagged prefix now says otherwise. A prefix that was untagged or deleted removes nothing.
func (s *planner) planFormerSubnet(link model.SDNLink) {
	rows, err := s.Plan.Rows.PrefixByID.Get(link.Row)
	switch k := keyOf(link); {
	case err != nil:
		s.unread, s.Partial = true, true
		s.keep(k)
		s.HoldFor(fieldOf(k), err)
	case len(rows) > 0 && rows[0].Tags.Manages() && !resource.IsTooNew(&rows[0].Row):
		s.remove(k, s.Plan.Tenancy.Of(rows[0].Tenant))
	}
}

func (s *planner) mergeSubnet(n subnet) {
	e := entryOf(n.key)
	s.link(n.key, n.prefix.ID)
	gateway, err := ipam.Gateway(n.prefix)
	if err != nil {
		s.Skip(e.Field(), e)
		s.HoldFor(e.Field(), err)
		return
	}
	if s.running[n.key] == nil && gateway.IsValid() {
		e.Values["gateway"] = gateway.String()
	}
	if s.merge(n.key, e, func(options proxmox.Config) error { return s.vetSubnet(n, options) }); s.running[n.key] != nil {
		s.mergeGateway(n, gateway)
	}
}

func (s *planner) vetSubnet(n subnet, options proxmox.Config) error {
	prefix := n.prefix.Prefix
	if gateway, err := netip.ParseAddr(options["gateway"]); err == nil && !prefix.Contains(gateway) && !prefix.IsSingleIP() {
		return fmt.Errorf("the gateway %s is not in the prefix; correct the prefix's field Gateway", gateway)
	}
	for _, k := range s.want.Keys() {
		if k.Zone == n.Zone && k.VNet != n.VNet && k.Prefix() == prefix {
			return fmt.Errorf("the vnet %s has this subnet, and a zone has each only once; remove it there first", k.VNet)
		}
	}
	tenant := s.Plan.Tenancy.Of(n.prefix.Tenant)
	return cmp.Or(checkTenant(tenant), tenant.MayUse(fmt.Sprintf("the VLAN %d", n.vlan.VID), n.vlan.Tenant.ID))
}

// mergeGateway is two-way, as the prefix has a field for it. The baseline is the cluster's own: others may share the prefix.
func (s *planner) mergeGateway(n subnet, gateway netip.Addr) {
	name, have := fieldOf(n.key)+".gateway", s.running[n.key]
	row := s.NewRow(netbox.Prefixes, netbox.StageParts, &n.prefix.Row, n.prefix.State, "")
	row.Part = "prefix " + n.prefix.Prefix.String()
	field := resource.FieldOf[subnet, netip.Addr]{
		Name: name, Owner: model.OwnedByProxmox, Class: model.InPlace, Permit: model.PermitSDN, Codec: address,
		Home: resource.Computed(func(subnet) netip.Addr { return gateway }, func(_ subnet, value netip.Addr) error {
			row.SetCustom(netbox.FieldGateway, netbox.TextOrNull(address.Format(value)))
			row.Changed("gateway", address.Format(gateway), address.Format(value))
			return nil
		}),
		Proxmox: func(subnet) (netip.Addr, bool) { value, _ := netip.ParseAddr(have["gateway"]); return value, true },
		Push: func(_ subnet, value netip.Addr) error {
			options := lo.OmitByValues(lo.Assign(have, proxmox.Config{"gateway": address.Format(value)}), []string{""})
			return s.wish(n.key, options, func(options proxmox.Config) error { return s.vetSubnet(n, options) })
		},
	}
	before, hadBase := s.Row.Next.Base[name]
	from, listed := len(s.Desired), len(s.Row.Fields)
	if field.Merge(s.Row, n); len(s.Desired) > from {
		change := s.Desired[from].FieldChange
		change.Name = "gateway"
		s.wishes[n.key] = s.For(fieldOf(n.key), model.Hash(name, change.New), resource.Request{
			Risk: plan.AltersResource, Change: model.Change{Action: model.ActionUpdate, Fields: []model.FieldChange{change}},
		})
	}
	s.Row.Fields = s.Row.Fields[:listed]
	if s.markPrefix(row, n.prefix); !row.Commit() && row.Fields != nil {
		// What NetBox refuses to mirror must not read as an edit there.
		if delete(s.Row.Next.Base, name); hadBase {
			s.Row.SetBase(name, before)
		}
	}
}

// markPrefix does what the mirror would: the first cluster to have the subnet marks its row.
func (s *planner) markPrefix(row *resource.Row, stored *netbox.Prefix) {
	if row.Old == nil || row.Old.Cluster == s.Plan.Name {
		placed := resource.Placed{Row: row, Host: &netbox.Host{Tags: stored.Tags}}
		row.Next.Cluster = s.Plan.Name
		placed.Returned()
		placed.Retag(false, nil, nil)
	}
}

// forgetGateways drops the baselines of the subnets that no prefix stands for.
func (s *planner) forgetGateways() {
	linked := lo.SliceToMap(s.state.Links, func(link model.SDNLink) (string, bool) { return fieldOf(keyOf(link)) + ".gateway", true })
	maps.DeleteFunc(s.Row.Next.Base, func(name string, _ model.Pair) bool { return strings.HasPrefix(name, part+".") && !linked[name] })
}
