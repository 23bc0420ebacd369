package guest

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// commit writes the interface, with its MAC. A MAC is a row of its own, and
// NetBox lets any number of them have one value, so one is made only if none is
// there to use.
func (n *nic) commit() {
	if resource.IsTooNew(n.Stored) {
		return
	}
	if !n.guest.Plan.Settings.Skips("vlans") {
		n.LeaveDuplicateVLANs(n.stored)
	}
	if n.newMAC == "" {
		n.foldMACs()
		n.Commit()
		return
	}
	g, stored := n.guest, n.stored
	if i := slices.IndexFunc(stored.MACs, func(link netbox.MACLink) bool { return strings.EqualFold(link.MAC, n.newMAC) }); i >= 0 {
		// It may be pvebox's, from a pass that ended before it was made primary.
		n.Next.OwnMAC = slices.ContainsFunc(g.Plan.Rows.MACs.Find(n.newMAC), func(row *netbox.MAC) bool {
			return row.ID == stored.MACs[i].ID && row.State.WasCreated()
		}) || n.Next.OwnMAC && len(stored.MACs) == 1
		n.Set("primary_mac_address", netbox.To(&netbox.Ref{ID: stored.MACs[i].ID}))
		n.Commit()
		return
	}
	if stored.PrimaryMAC.ID != 0 && n.Next.OwnMAC {
		op := &netbox.Op{Stage: netbox.StageParts, Verb: netbox.Patch, Model: netbox.MACs, Row: &netbox.Ref{ID: stored.PrimaryMAC.ID, Name: n.newMAC}}
		op.Body.Set("mac_address", netbox.Text(n.newMAC))
		g.Write(op, model.Change{})
		n.Op.After = append(n.Op.After, op)
		n.Commit()
		return
	}

	op := n.freeMAC()
	if n.Next.OwnMAC = op == nil; op == nil && canInlineMAC(g.Plan) {
		n.Set("mac_address", netbox.Text(n.newMAC))
		n.Commit()
		return
	}
	if op == nil {
		op = netbox.NewRow(netbox.StageParts, netbox.MACs, n.newMAC)
		op.Body.Set("mac_address", netbox.Text(n.newMAC))
		op.Body.State = &model.State{Version: model.StateVersion, Created: true}
	}
	op.Body.Set("assigned_object_type", netbox.Text(netbox.VMPorts.Type))
	op.Body.Set("assigned_object_id", netbox.To(n.Ref()))
	n.assignMAC(op)
}

// canInlineMAC reports whether an interface's write may create its MAC, which
// then cannot be given any custom field.
func canInlineMAC(p *resource.Plan) bool {
	required := func(f *netbox.FieldDefinition) bool {
		return f.Required && slices.Contains(f.ObjectTypes, netbox.MACs.Type)
	}
	return p.Catalog.Version.HasInlineMAC() && len(p.Settings.CustomFields[netbox.MACs.Type]) == 0 &&
		!slices.ContainsFunc(p.Catalog.Fields, required)
}

// foldMACs removes second rows for the primary MAC, which an overlapping process made.
func (n *nic) foldMACs() {
	g, primary := n.guest, n.stored.PrimaryMAC
	for _, link := range n.stored.MACs {
		if link.MAC != primary.MAC || link.ID == primary.ID {
			continue
		}
		for _, row := range g.Plan.Rows.MACs.Find(link.MAC) {
			if row.ID == link.ID {
				g.FoldDuplicate(netbox.MACs, &row.Row, link.MAC)
			}
		}
	}
}

// freeMAC returns the op that takes a row which somebody has entered for the MAC
// and left unassigned, or nil.
func (n *nic) freeMAC() *netbox.Op {
	all := n.guest.all
	for _, row := range all.pass.Rows.MACs.Find(n.newMAC) {
		if row.PortID == 0 && !all.macs[row.ID] {
			all.macs[row.ID] = true
			return &netbox.Op{Stage: netbox.StageParts, Verb: netbox.Patch, Model: netbox.MACs, Row: &row.Ref}
		}
	}
	return nil
}

// assignMAC orders the writes: the interface must exist before its MAC, and the
// MAC before it can be primary.
func (n *nic) assignMAC(mac *netbox.Op) {
	g, primary := n.guest, n.Op
	if n.IsNew() {
		if !n.Commit() {
			return
		}
		primary = &netbox.Op{Stage: netbox.StageParts, Verb: netbox.Patch, Model: netbox.VMPorts, Row: n.Ref(), Parent: n.Op.Parent}
	}
	if g.Write(mac, model.Change{}) {
		primary.After = append(primary.After, mac)
		primary.Body.Set("primary_mac_address", netbox.To(mac.Row))
		if n.IsNew() {
			g.Write(primary, model.Change{})
		}
	}
	if !n.IsNew() {
		n.Commit()
	}
}
