package guest

import (
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// mergeKinds merges the registry's kinds that belong to a guest, and returns their requests.
func mergeKinds(g *guest) (steps []step) {
	r := g.Row
	// A replacement counts once the row has taken the new birthmark.
	replaced := g.replaced && slices.Equal(r.Next.Birthmark, birthmark(g.kind, g.pve.Config))
	for _, kind := range g.Plan.Tables() {
		if g.blueprint && kind.Facts != "" {
			continue
		}
		if g.Building && kind.Facts == "" {
			// A new guest has none of it, so what the row says is a wish for the pass after the build.
			for _, column := range resource.Describe(kind.OfGuest) {
				r.SetBase(column.Name, model.Pair{})
				g.awaitsKinds = g.awaitsKinds || r.Custom(column.CustomField) != ""
			}
			continue
		}
		part, from := &resource.Guest{Object: g.Object, Placed: g.placed, Proxmox: g.pve, Replaced: replaced}, len(g.Desired)
		resource.Merge(r, part, kind.OfGuest)
		for _, s := range part.Requests {
			s.Part, s.Label, s.Node, s.Follows, s.Sent = kind.Name, kind.Name, g.pve.Node, true, slices.Clone(g.Desired[from:])
			s.Change.Action = model.ActionUpdate
			s.Change.Fields = lo.Map(s.Sent, func(w resource.DesiredChange, _ int) model.FieldChange { return w.FieldChange })
			steps = append(steps, s)
		}
		g.Desired = g.Desired[:from] // They are no options of the guest's config.
	}
	return steps
}
