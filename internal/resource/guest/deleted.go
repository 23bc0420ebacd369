package guest

import (
	"slices"
	"strconv"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// This file is for a guest whose managed row somebody has deleted. The new row gets the old
// one's tenant, so that its team can see it, and nothing that the old one asked for.

// deletedRow returns the managed row that a guest without one has had, or nil.
func deletedRow(g *guest) *netbox.DeletedVM {
	p := g.Plan
	if g.stored || p.Cluster == nil || p.Cluster.State == nil {
		return nil
	}
	rows := slices.DeleteFunc(slices.Clone(p.Rows.DeletedVMs.Find(g.key())), func(row netbox.DeletedVM) bool {
		s := row.State
		return s.Cluster != p.Name || !s.Gone.IsZero() || !match.Overlap(s.Birthmark, birthmark(g.kind, g.pve.Config))
	})
	if len(rows) == 0 {
		return nil
	}
	// Whoever may edit a row can write its state, so two claims on one guest give it to neither.
	if slices.ContainsFunc(rows, func(row netbox.DeletedVM) bool { return row.Tenant.ID != 0 && row.Tenant != rows[0].Tenant }) {
		rows[0].Tenant = netbox.Link{}
	}
	return &rows[0]
}

// takeOverDeleted follows the merge of the placement, as the old row's tenant wins over a rule's.
func takeOverDeleted(g *guest) {
	old := deletedRow(g)
	if old == nil {
		return
	}
	// Where there is a ledger, that says whose guest it is: the deleted row's state may be forged.
	if t := g.Plan.Tenancy; old.Tenant.ID != 0 && (t == nil || t.Stored == nil) {
		g.placed.KeepTenant(old.Tenant)
	}
	text := "This guest's row was deleted, and pvebox has made it anew, as the guest is still in Proxmox. Deleting a row never destroys its guest.\n\n" +
		"Nothing that the old row asked for still counts, and edits here have no effect until you add the tag `" + model.TagManaged + "` again. " +
		"To retire the guest, do that, and then set the status to Decommissioning."
	g.Write(netbox.NewEntry(netbox.VMs, g.Row.Ref(), netbox.ToneInfo, text, model.Hash("deleted", strconv.Itoa(old.ID))), model.Change{})
}
