package choose

import (
	"slices"

	"pvebox/internal/netbox"
)

// scopeTypes run from the widest to the narrowest.
var scopeTypes = []string{
	"", netbox.Regions.Type, netbox.SiteGroups.Type, netbox.Sites.Type, netbox.Locations.Type,
	netbox.RackGroups.Type, netbox.Racks.Type, netbox.ClusterGroups.Type, netbox.Clusters.Type,
}

// nearness orders the scopes that reach one machine.
func nearness(s netbox.Scope) int {
	const deepest = 1000
	return slices.Index(scopeTypes, s.Type)*deepest + s.Target.Depth
}

// reaches reports whether a machine is in a scope, or in one below it.
func reaches(ipam IPAM, s netbox.Scope, m Machine) (bool, error) {
	within := func(id int) (bool, error) {
		if id == 0 {
			return false, nil
		}
		return ipam.Within(s, id)
	}
	switch id := s.Target.ID; {
	case id == 0:
		return true, nil
	case s.Type == netbox.Regions.Type, s.Type == netbox.SiteGroups.Type:
		return within(m.Site)
	case s.Type == netbox.Locations.Type && m.Location != 0 && m.Location != id:
		return within(m.Device)
	case s.Type == netbox.RackGroups.Type:
		return within(m.Rack)
	}
	own := map[string]int{
		netbox.Sites.Type: m.Site, netbox.Locations.Type: m.Location, netbox.Racks.Type: m.Rack,
		netbox.ClusterGroups.Type: m.ClusterGroup, netbox.Clusters.Type: m.Cluster,
	}
	return own[s.Type] == s.Target.ID, nil
}

// isElsewhere reports whether a scope is known not to reach a machine.
func isElsewhere(ipam IPAM, s netbox.Scope, m Machine) bool {
	here, err := reaches(ipam, s, m)
	return !here && err == nil
}

// scopeOf is a VLAN's site, or else its group's scope.
func scopeOf(ipam IPAM, v *netbox.VLAN) (netbox.Scope, error) {
	switch {
	case v.Site.ID != 0:
		return netbox.Scope{Type: netbox.Sites.Type, Target: netbox.Node{ID: v.Site.ID}}, nil
	case v.Group.ID == 0:
		return netbox.Scope{}, nil
	}
	group, err := ipam.Group(v.Group.ID)
	if err != nil {
		return netbox.Scope{}, err
	}
	return group.Scope, nil
}

// Reaches reports whether a machine can be on a VLAN.
func Reaches(ipam IPAM, v *netbox.VLAN, m Machine) (bool, error) {
	scope, err := scopeOf(ipam, v)
	if err != nil {
		return false, err
	}
	return reaches(ipam, scope, m)
}

// TenantOf is a VLAN's own, or else its group's.
func TenantOf(ipam IPAM, v *netbox.VLAN) int {
	if v.Tenant.ID == 0 && v.Group.ID != 0 {
		if group, err := ipam.Group(v.Group.ID); err == nil {
			return group.Tenant.ID
		}
	}
	return v.Tenant.ID
}

// RowOf returns the VLAN that a link names, or nil.
func RowOf(ipam IPAM, link netbox.VLANLink) *netbox.VLAN {
	if link.ID == 0 {
		return nil
	}
	rows := ipam.VLANs(link.VID)
	if i := slices.IndexFunc(rows, func(v *netbox.VLAN) bool { return v.ID == link.ID }); i >= 0 {
		return rows[i]
	}
	return nil
}
