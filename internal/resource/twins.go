package resource

import (
	"slices"
	"strconv"

	"pvebox/internal/netbox"
	"pvebox/internal/observe"
)

// NetBox lets two processes make the same cluster, VLAN, prefix, MAC or address
// at once. The later row is a twin, and is folded into the first.

// FoldTwin deletes a twin, unless it holds something of people's or is in use.
// It returns that reason, or "".
func (o *Object) FoldTwin(m *netbox.Model, twin *netbox.Row, name string) string {
	if o.Pass.folded[observe.RowID{Model: m, ID: twin.ID}] {
		return ""
	}
	r := o.NewRow(m, netbox.StageDeletes, twin, twin.State, name)
	keep := r.Keepsake()
	if r.Part = m.Name + " " + name; keep == "" {
		o.Pass.folded[r.ID()] = true
		r.Delete("a second row, made by an overlapping pvebox")
	}
	return keep
}

func vlanName(vid int) string { return "VLAN " + strconv.Itoa(vid) }

// ElderVLAN returns the id of the VLAN that one is a twin of, or else its own.
func (p *Pass) ElderVLAN(link netbox.VLANLink) int {
	if link.ID == 0 {
		return 0
	}
	all := p.Rows.VLANs.Find(link.VID)
	i := slices.IndexFunc(all, func(v *netbox.VLAN) bool { return v.ID == link.ID })
	if i < 0 || !all[i].State.WasCreated() || all[i].Name != vlanName(link.VID) {
		return link.ID
	}
	return all[slices.IndexFunc(all, func(v *netbox.VLAN) bool {
		return v.State.WasCreated() && v.Site.ID == all[i].Site.ID && v.Group.ID == all[i].Group.ID
	})].ID
}

// LeaveTwinVLANs moves an interface from twins to their elders, unless its VLANs are being written anyway.
func (r *Row) LeaveTwinVLANs(port *netbox.Port) {
	p := r.Object.Pass
	isTwin := func(link netbox.VLANLink) bool { return p.ElderVLAN(link) != link.ID }
	if _, written := r.Op.Body.Attrs["mode"]; written || !isTwin(port.Untagged) && !slices.ContainsFunc(port.Tagged, isTwin) {
		return
	}
	if isTwin(port.Untagged) {
		r.Set("untagged_vlan", netbox.To(&netbox.Ref{ID: p.ElderVLAN(port.Untagged)}))
	}
	if len(port.Tagged) > 0 {
		elders := make([]*netbox.Ref, len(port.Tagged))
		for i, link := range port.Tagged {
			elders[i] = &netbox.Ref{ID: p.ElderVLAN(link)}
		}
		r.Set("tagged_vlans", netbox.ToAll(elders))
	}
	r.LeftTwin()
}

// LeftTwin notes that a row no longer refers to a twin, which the next pass can then delete.
func (r *Row) LeftTwin() {
	r.Note, r.Object.Unsettled = "to the first of two rows for its VLAN", true
}

// FoldVLANs deletes the twins of some VIDs. One that another cluster still uses
// is left to that cluster's pass.
func (o *Object) FoldVLANs(vids []int) {
	for _, vid := range vids {
		for _, v := range o.Pass.Rows.VLANs.Find(vid) {
			if o.Pass.ElderVLAN(netbox.VLANLink{ID: v.ID, VID: vid}) != v.ID {
				o.FoldTwin(netbox.VLANs, &v.Row, strconv.Itoa(vid))
			}
		}
	}
}
