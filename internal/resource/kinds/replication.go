package kinds

import (
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/resource"
)

const (
	fieldReplication = "pvebox_replication"
	failing          = ": failing"
)

var replication = resource.Kind{
	Name: "replication", Doc: "Where a guest's disks are replicated to", Facts: model.FactReplication,
	CustomFields: []netbox.OwnField{
		{Name: fieldReplication, Label: "Replication", Description: "Each target, and whether it is ok, failing, disabled or not synced yet", Type: netbox.TextField, On: onVMs, Group: factsGroup, Loose: true},
	},
	OfGuest: []resource.Field[*resource.Guest]{
		resource.Fact("replication", fieldReplication, "Each replication job's target and health", resource.Text, readReplication),
	},
	Prefetch: func(e *observe.Estate) { e.Facts.Replication.Find(e.Proxmox) },
	Report: func(p *resource.Plan, facts *model.Facts) {
		for o, text := range showing(p, fieldReplication) {
			facts.Replication = append(facts.Replication, model.GuestReplication{Object: o.Linked(), Failing: strings.Contains(text, failing)})
		}
	},
}

// readReplication leaves the error's words out: they differ from one try to the next.
func readReplication(g *resource.Guest) (string, bool) {
	all, err := g.Plan.Facts.Replication.Get(g.Plan.Proxmox)
	if !g.Plan.WasRead(model.FactReplication, "replication jobs", err) {
		return "", false
	}
	var targets []string
	for _, job := range all[g.Proxmox.VMID] {
		health := ": ok"
		switch {
		case job.Disabled:
			health = ": disabled"
		case !g.Plan.WasRead(model.FactReplication, "replication on node "+g.Proxmox.Node, job.Err) || !job.Read:
			return "", false
		case job.Failing:
			health = failing
		case !job.Synced:
			health = ": not synced yet"
		}
		targets = append(targets, job.Target+health)
	}
	return model.Line(strings.Join(targets, ", "), 500), true
}
