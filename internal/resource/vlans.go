package resource

import (
	"fmt"
	"slices"
	"strconv"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// VLANScope is where a VLAN is looked for.
type VLANScope struct {
	// Site is that of the interface's holder, and may be nil.
	Site      *netbox.Ref
	Placement model.Placement
	Machine   choose.Machine
	// Networks gives the prefixes that are used on the VLAN.
	Networks func() choose.Prefixes
}

// VLANs lists those with a VID that count: the configured group's, or else all that reach the machine.
func (p *Plan) VLANs(vid int, scope VLANScope) ([]*netbox.VLAN, error) {
	if group := p.Existing(netbox.VLANGroups, scope.Placement.VLANGroup); group != nil {
		return slices.DeleteFunc(slices.Clone(p.Rows.VLANs.Find(vid)), func(v *netbox.VLAN) bool { return v.Group.ID != group.ID }), nil
	}
	rows, err := choose.Reaching(p.IPAM(), vid, scope.Machine)
	if err != nil {
		return nil, Holdf(model.Mirrored, "VLAN %s is left out, as pvebox cannot tell which one reaches here: %s", strconv.Itoa(vid), err.Error())
	}
	return rows, nil
}

// VLAN returns the VLAN that a VID means. A missing one is created.
func (p *Plan) VLAN(vid int, scope VLANScope) (*netbox.Ref, error) {
	rows, err := p.VLANs(vid, scope)
	if err != nil {
		return nil, err
	}
	switch rows = choose.VLAN(p.IPAM(), rows, scope.Machine, scope.Networks); len(rows) {
	case 0:
		return p.newVLAN(vid, scope, p.Existing(netbox.VLANGroups, scope.Placement.VLANGroup))
	case 1:
		return &rows[0].Ref, nil
	}
	names := make([]string, len(rows))
	for i, v := range rows {
		names[i] = fmt.Sprintf("%q (id %d)", v.Name, v.ID)
	}
	return nil, fmt.Errorf("VLAN %d could be %s; choose one on the interface, or set vlan_group in pvebox's config", vid, anyOf(names))
}

func (p *Plan) newVLAN(vid int, scope VLANScope, group *netbox.Ref) (*netbox.Ref, error) {
	name := vlanName(vid)
	home, field := group, "group"
	if group == nil && scope.Placement.Site != "" {
		home, field = scope.Site, "site"
	}
	key := strconv.Itoa(vid)
	if home != nil {
		key += " in " + home.Name
	}
	ref := p.Once(netbox.VLANs, key, func(op *netbox.Op) {
		op.Body.Set("name", netbox.Text(name))
		op.Body.Set("vid", netbox.Literal(strconv.Itoa(vid)))
		if home != nil {
			op.Body.Set(field, netbox.To(home))
		}
	})
	if !Usable(ref) {
		return nil, refusal(Obstacle(ref.Creation))
	}
	return ref, nil
}
