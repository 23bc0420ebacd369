package resource

import (
	"slices"
	"strconv"

	"github.com/samber/lo"

	"pvebox/internal/netbox"
)

// NetBox lets two processes make the same cluster, VLAN, prefix, MAC or address
// at once. The later row is a duplicate, and is folded into the first.

// FoldDuplicate deletes a duplicate, unless it holds something of people's or is in use.
// It returns that reason, or "".
func (o *Object) FoldDuplicate(m *netbox.Model, duplicate *netbox.Row, name string) string {
	return o.NewRow(m, netbox.StageDeletes, duplicate, duplicate.State, name).Fold(name)
}

// Fold is [Object.FoldDuplicate] for a row that is open.
func (r *Row) Fold(name string) string {
	folded := r.Object.Plan.folded
	if folded[r.ID()] {
		return ""
	}
	keep := r.ReasonToKeep()
	if r.Part = r.Op.Model.Name + " " + name; keep == "" {
		folded[r.ID()] = true
		r.Delete("a second row, made by an overlapping pvebox")
	}
	return keep
}

func vlanName(vid int) string { return "VLAN " + strconv.Itoa(vid) }

// OriginalVLAN returns the id of the VLAN that one is a duplicate of, or else its own.
func (p *Plan) OriginalVLAN(link netbox.VLANLink) int {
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

// LeaveDuplicateVLANs moves an interface from duplicates to their originals, unless its VLANs are being written anyway.
func (r *Row) LeaveDuplicateVLANs(port *netbox.Port) {
	p := r.Object.Plan
	isDuplicate := func(link netbox.VLANLink) bool { return p.OriginalVLAN(link) != link.ID }
	if r.Op.Body.Sets("mode") || !isDuplicate(port.Untagged) && !slices.ContainsFunc(port.Tagged, isDuplicate) {
		return
	}
	if isDuplicate(port.Untagged) {
		r.Set("untagged_vlan", netbox.To(&netbox.Ref{ID: p.OriginalVLAN(port.Untagged)}))
	}
	if len(port.Tagged) > 0 {
		originals := lo.Map(port.Tagged, func(link netbox.VLANLink, _ int) *netbox.Ref { return &netbox.Ref{ID: p.OriginalVLAN(link)} })
		r.Set("tagged_vlans", netbox.ToAll(originals))
	}
	r.LeftDuplicate()
}

// LeftDuplicate notes that a row no longer refers to a duplicate, which the next pass can then delete.
func (r *Row) LeftDuplicate() {
	r.Note, r.Object.Unsettled = "to the first of two rows for its VLAN", true
}

// FoldVLANs deletes the duplicates of some VIDs. One that another cluster still uses
// is left to that cluster's pass.
func (o *Object) FoldVLANs(vids []int) {
	for _, vid := range vids {
		for _, v := range o.Plan.Rows.VLANs.Find(vid) {
			if o.Plan.OriginalVLAN(netbox.VLANLink{ID: v.ID, VID: vid}) != v.ID {
				o.FoldDuplicate(netbox.VLANs, &v.Row, strconv.Itoa(vid))
			}
		}
	}
}
