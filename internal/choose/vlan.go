package choose

import (
	"cmp"
	"slices"

	"pvebox/internal/netbox"
)

// Reaching lists the VLANs with a VID that a machine can be on. It fails if there is
// none, but for those of which it cannot tell.
func Reaching(ipam IPAM, vid int, m Machine) ([]*netbox.VLAN, error) {
	var unread error
	rows := those(func(v *netbox.VLAN) bool {
		here, err := Reaches(ipam, v, m)
		unread = cmp.Or(unread, err)
		return here
	})(ipam.VLANs(vid))
	if len(rows) == 0 {
		return nil, unread
	}
	return rows, nil
}

// VLAN chooses among those that reach a machine, and returns several if it cannot.
// networks gives the prefixes of the interface's addresses.
func VLAN(ipam IPAM, rows []*netbox.VLAN, m Machine, networks func() Prefixes) []*netbox.VLAN {
	c := vlanChoice{ipam, m}
	// Several of pvebox's own in one place are copies of the first.
	made := func(rows []*netbox.VLAN) bool {
		return len(rows) == 1 || !slices.ContainsFunc(rows, func(v *netbox.VLAN) bool {
			return !v.State.WasCreated() || v.Site.ID != rows[0].Site.ID || v.Group.ID != rows[0].Group.ID
		})
	}
	rows = narrow(rows, made,
		func(rows []*netbox.VLAN) []*netbox.VLAN {
			prefixes := networks()
			return those(func(v *netbox.VLAN) bool {
				return slices.ContainsFunc(prefixes, func(p *netbox.Prefix) bool { return p.VLAN.ID == v.ID })
			})(rows)
		},
		ownTenant(m, c.tenant),
		those(func(v *netbox.VLAN) bool { return !v.State.WasCreated() }),
		those(func(v *netbox.VLAN) bool { return v.Status != "deprecated" }),
		highest(c.nearness),
		those(func(v *netbox.VLAN) bool { return v.Site.ID != 0 }),
		highest(c.prefixFit),
		hostsTenant(ipam, m, c.tenant),
	)
	if len(rows) > 1 && rows[0].State.WasCreated() {
		return rows[:1]
	}
	return rows
}

type vlanChoice struct {
	ipam    IPAM
	machine Machine
}

func (c vlanChoice) nearness(v *netbox.VLAN) int {
	scope, _ := scopeOf(c.ipam, v) // It is known to reach.
	return nearness(scope)
}

// tenant is a VLAN's or its group's, or else the one that its prefixes share.
func (c vlanChoice) tenant(v *netbox.VLAN) int {
	if id := TenantOf(c.ipam, v); id != 0 {
		return id
	}
	return Prefixes(c.ipam.PrefixesOn(v.ID)).Tenant().ID
}

// prefixFit puts a VLAN with a prefix scoped to the machine first, and one whose
// prefixes are all elsewhere last.
func (c vlanChoice) prefixFit(v *netbox.VLAN) int {
	prefixes := c.ipam.PrefixesOn(v.ID)
	here := those(func(p *netbox.Prefix) bool { return !isElsewhere(c.ipam, p.Scope, c.machine) })(prefixes)
	switch {
	case slices.ContainsFunc(here, func(p *netbox.Prefix) bool { return p.Target.ID != 0 }):
		return 1
	case len(here) == 0 && len(prefixes) > 0:
		return -1
	}
	return 0
}
