package resource

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// VLANScope is where a VLAN is looked for.
type VLANScope struct {
	// Site is that of the interface's holder, and may be nil.
	Site      *netbox.Ref
	Placement model.Placement
}

// VLAN returns the VLAN with a VID: the one in the configured group, else the
// site's, else the one with no site. A missing one is created.
func (p *Plan) VLAN(vid int, scope VLANScope) (*netbox.Ref, error) {
	group := p.Existing(netbox.VLANGroups, scope.Placement.VLANGroup)
	site := 0
	if scope.Site != nil {
		site = scope.Site.ID
	}
	tiers := []func(*netbox.VLAN) bool{
		func(v *netbox.VLAN) bool { return site != 0 && v.Site.ID == site },
		func(v *netbox.VLAN) bool { return v.Site.ID == 0 },
	}
	if group != nil {
		tiers = []func(*netbox.VLAN) bool{func(v *netbox.VLAN) bool { return v.Group.ID == group.ID }}
	}
	for _, fits := range tiers {
		found := slices.DeleteFunc(slices.Clone(p.Rows.VLANs.Find(vid)), func(v *netbox.VLAN) bool { return !fits(v) })
		if len(found) > 0 {
			return p.chooseVLAN(found)
		}
	}
	return p.newVLAN(vid, scope, group)
}

// chooseVLAN takes people's VLAN over pvebox's own, and the oldest of its own.
func (p *Plan) chooseVLAN(found []*netbox.VLAN) (*netbox.Ref, error) {
	theirs := slices.DeleteFunc(slices.Clone(found), func(v *netbox.VLAN) bool { return v.State.WasCreated() })
	switch len(theirs) {
	case 0:
		return &found[0].Ref, nil
	case 1:
		return &theirs[0].Ref, nil
	}
	names := make([]string, len(theirs))
	for i, v := range theirs {
		names[i] = fmt.Sprintf("%q (id %d)", v.Name, v.ID)
	}
	return nil, fmt.Errorf("VLAN %d could be %s; choose one on the interface, or set vlan_group in pvebox's config",
		found[0].VID, strings.Join(names, " or "))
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
