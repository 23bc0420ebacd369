package resource

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
)

// IPAM answers package choose from the plan's lookups, and reports what the token may not view.
type IPAM struct{ plan *Plan }

// IPAM returns the facts for placing addresses and VLANs.
func (p *Plan) IPAM() IPAM { return IPAM{p} }

func ask[K comparable, V any](i IPAM, l *observe.Lookup[K, V], key K, what string) (V, error) {
	value, err := l.Get(key)
	if err != nil && !errors.Is(err, observe.ErrPending) {
		i.plan.NotRead(what, err.Error())
	}
	return value, err
}

// Holding implements [choose.IPAM].
func (i IPAM) Holding(addr netip.Addr) []*netbox.Prefix {
	rows, _ := ask(i, i.plan.Rows.Holding, addr, "NetBox's prefixes, so only the config's rules give an address a VRF")
	return rows
}

// Addresses implements [choose.IPAM].
func (i IPAM) Addresses(addr netip.Addr) []*netbox.Address { return i.plan.Rows.Addresses.Find(addr) }

// VLANs implements [choose.IPAM].
func (i IPAM) VLANs(vid int) []*netbox.VLAN { return i.plan.Rows.VLANs.Find(vid) }

// PrefixesOn implements [choose.IPAM].
func (i IPAM) PrefixesOn(vlan int) []*netbox.Prefix {
	rows, _ := ask(i, i.plan.Rows.OnVLAN, vlan, "the prefixes of VLANs")
	return rows
}

// Group implements [choose.IPAM].
func (i IPAM) Group(id int) (*netbox.VLANGroup, error) {
	group, err := ask(i, i.plan.Rows.Groups, id, "the scopes of VLAN groups")
	if group == nil && err == nil {
		err = fmt.Errorf("NetBox does not show the VLAN group with id %d; take the constraint off the token's %s", id, netbox.VLANGroups.Permission("view"))
	}
	return group, err
}

// Within implements [choose.IPAM].
func (i IPAM) Within(scope netbox.Scope, id int) (bool, error) {
	return ask(i, i.plan.Rows.Within, observe.Member{Scope: scope, ID: id}, "what a scope reaches")
}

// Tenant implements [choose.IPAM].
func (i IPAM) Tenant(m *netbox.Model, id int) int {
	if id == 0 {
		return 0
	}
	tenant, _ := ask(i, i.plan.Rows.Tenants, observe.RowID{Model: m, ID: id}, "the tenants of VRFs and sites")
	return tenant.ID
}

// Machine is one of the cluster's in a site, on a device that may be nil.
func (i IPAM) Machine(site int, device *netbox.Device) choose.Machine {
	m := choose.Machine{Site: site}
	if c := i.plan.Cluster; c != nil {
		m.Cluster, m.ClusterGroup, m.ClusterTenant = c.ID, c.Group.ID, c.Tenant.ID
	} else {
		m.ClusterTenant = IDOf(i.plan.Existing(netbox.Tenants, i.plan.Settings.ClusterTenant()))
	}
	if device != nil {
		m.Device, m.Location, m.Rack = device.ID, device.Location.ID, device.Rack.ID
	}
	return m
}

// RuledVRF returns the VRF that the config gives an address of an object, or nil.
func (i IPAM) RuledVRF(traits model.Traits, addr netip.Addr) *netbox.Ref {
	traits.Address = addr
	return i.plan.Existing(netbox.VRFs, i.plan.Settings.Place(traits).VRF)
}

// Prefixes chooses among those that hold a port's address, within the VRF that the config gives it.
func (i IPAM) Prefixes(traits model.Traits, address netip.Prefix, port choose.Port) choose.Prefixes {
	holding := choose.Prefixes(i.Holding(address.Addr()))
	if vrf := i.RuledVRF(traits, address.Addr()); vrf != nil {
		holding = holding.In(vrf.ID)
	}
	return choose.Prefix(i, holding, address, port)
}

// VRFOf is that of the first prefix, and nil for the global table.
func VRFOf(rows choose.Prefixes) *netbox.Ref {
	if len(rows) == 0 {
		return nil
	}
	return RefOf(rows[0].VRF)
}

// RefOf is a handle on the row that a link names, or nil.
func RefOf(link netbox.Link) *netbox.Ref {
	if link.ID == 0 {
		return nil
	}
	return &netbox.Ref{ID: link.ID, Name: link.Name}
}

// TableName names a VRF in a message.
func TableName(vrf *netbox.Ref) string {
	if vrf == nil {
		return "the global table"
	}
	return "the VRF " + vrf.Name
}

// Alternatives names the prefixes of an ambiguous choice.
func Alternatives(rows choose.Prefixes) string {
	rows = slices.SortedStableFunc(slices.Values(rows), func(a, b *netbox.Prefix) int { return cmp.Compare(a.VRF.ID, b.VRF.ID) })
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = fmt.Sprintf("%s in %s", row.Prefix, TableName(RefOf(row.VRF)))
	}
	return anyOf(names)
}

// anyOf joins a few names, so that a message keeps room for its fix.
func anyOf(names []string) string {
	const shown = 4
	if len(names) > shown {
		names = append(names[:shown-1:shown-1], fmt.Sprintf("%d others", len(names)-shown+1))
	}
	return strings.Join(names, " or ")
}
