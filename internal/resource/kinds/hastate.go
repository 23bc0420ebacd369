package kinds

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

const fieldHAState = "pvebox_ha_state"

var haState = resource.Kind{
	Name: "HA state", Doc: "How a guest stands with the HA manager", Facts: model.FactHA,
	CustomFields: []netbox.OwnField{
		{Name: fieldHAState, Label: "HA state", Description: "The manager's settled state, and the guest's rules or group", Type: netbox.TextField, On: onVMs, Group: factsGroup, Loose: true},
	},
	OfGuest: []resource.Field[*resource.Guest]{
		resource.Fact("ha_state", fieldHAState, "The HA manager's settled state, and the rules or group", resource.Text, readHAState),
	},
	Prefetch: func(e *observe.Estate) {
		if slices.ContainsFunc(e.Proxmox.Guests, func(g *proxmox.Guest) bool { return g.HA }) {
			e.Facts.HA.Find(e.Proxmox)
		}
	},
}

// settledStates last until somebody acts. The others, such as migrate and fence, pass by themselves.
var settledStates = []string{"started", "stopped", "disabled", "ignored", "error"}

func readHAState(g *resource.Guest) (string, bool) {
	if !g.Proxmox.HA {
		return "", true
	}
	all, err := g.Plan.Facts.HA.Get(g.Plan.Proxmox)
	r, listed := all[g.Proxmox.VMID]
	if !g.Plan.WasRead(model.FactHA, "HA states", err) || !listed || !slices.Contains(settledStates, r.State) {
		return "", false
	}
	parts := []string{r.State}
	if r.Group != "" {
		parts = append(parts, "group "+r.Group)
	}
	for _, rule := range r.Rules {
		parts = append(parts, "rule "+rule)
	}
	return model.Line(strings.Join(parts, ", "), 500), true
}
