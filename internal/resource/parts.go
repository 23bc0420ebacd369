package resource

import (
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Retire deals with the row of a part that is gone from Proxmox. It is deleted
// after the given ops, unless there is a reason to keep it.
func (r *Row) Retire(keep string, after []*netbox.Op) {
	if keep == "" {
		r.Op.After = after
		r.Delete("gone from Proxmox")
		return
	}
	r.Object.Remark(r.Part, "gone from Proxmox; its row is kept, as "+keep)
	if r.Next.Gone.IsZero() {
		r.Next.Gone, r.Action, r.Note = r.Object.Plan.Now, model.ActionOrphan, "gone from Proxmox"
	}
	r.Commit()
}

// PortReasonToKeep is [Row.ReasonToKeep] for an interface among others. Addresses do not
// count: they can be unassigned.
func (r *Row) PortReasonToKeep(port *netbox.Port, others []*netbox.Port) string {
	if keep := r.ReasonToKeep(); keep != "" {
		return keep
	}
	if base := r.Old.Base["description"]; port.Description != "" && base != model.Agreed(port.Description, port.Description) {
		return "it has a description"
	}
	if slices.ContainsFunc(port.Addresses, func(a *netbox.Address) bool { return a.Tags.Has(model.TagIgnore) || a.IsTooNew() }) {
		return "it has an address that pvebox must leave alone"
	}
	if len(port.MACs) > 1 || len(port.MACs) == 1 && !r.Old.OwnMAC {
		return "it has a MAC that somebody entered"
	}
	if slices.ContainsFunc(others, func(other *netbox.Port) bool { return other.Parent.ID == port.ID && !other.State.WasCreated() }) {
		return "another interface is its child"
	}
	return ""
}
