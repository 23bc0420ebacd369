package kinds

import (
	"strconv"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

const (
	fieldHA               = "pvebox_ha"
	labelHA               = "High availability"
	permitHA model.Permit = "ha"
)

var ha = resource.Kind{
	Name: "HA", Doc: "Whether the HA manager looks after a guest", Permits: words(permitHA), Skips: []string{"ha"},
	CustomFields: []netbox.OwnField{
		{Name: fieldHA, Label: labelHA, Description: "True puts the guest under HA, and False takes it out. Empty follows Proxmox",
			Type: netbox.BooleanField, On: onVMs, Group: proxmoxGroup, Editable: true},
	},
	Privileges: []resource.Privilege{{Words: words(permitHA), Names: "Sys.Console", Path: "/"}},
	OfGuest: []resource.Field[*resource.Guest]{&resource.FieldOf[*resource.Guest, *bool]{
		Name: "ha", Doc: "Whether it is an HA resource. Joining never starts or stops it; leaving also deletes the HA rules that are left empty",
		Owner: model.OwnedByProxmox, Class: model.InPlace, Permit: permitHA, Traits: resource.Refilled,
		Codec: resource.Optional(resource.Flag), Home: resource.CustomField[*resource.Guest, *bool](fieldHA),
		Proxmox: resource.Always(readHA), Push: pushHA,
		Alike: func(_ *resource.Guest, have, want *bool) bool { return have == nil && want != nil && !*want },
		// Those who have not handed HA to pvebox go on managing it in Proxmox.
		Adopts: func(g *resource.Guest) bool {
			return !g.Plan.Settings.Push.Allows(permitHA) || !g.Object.Tenant.Has(permitHA)
		},
	}},
}

// readHA leaves the field empty for a guest outside HA, so most rows never need a write for it.
func readHA(g *resource.Guest) *bool {
	if !g.Proxmox.HA {
		return nil
	}
	return new(true)
}

func pushHA(g *resource.Guest, member *bool) error {
	const resources = "/cluster/ha/resources"
	pve := g.Proxmox
	sid := "vm:" + strconv.Itoa(pve.VMID)
	if pve.Kind == model.KindLXC {
		sid = "ct:" + strconv.Itoa(pve.VMID)
	}
	if !*member {
		g.Requests = append(g.Requests, resource.Request{Kind: "leave HA", Write: proxmox.Delete(resources+proxmox.Path(sid), nil), Follows: true, Risk: plan.Disturbs, Stops: true})
		return nil
	}
	if pve.Template {
		return resource.Holdf(model.Blocked, "a template never runs, so cannot be under HA; empty the field %q", labelHA)
	}
	if pve.Status == proxmox.PowerUnknown || pve.Lock != "" {
		// A backup, for one, stops a guest or starts its process for a while.
		return resource.Holdf(model.Waiting, "%s joins HA once it has no lock, and is plainly running or stopped", sid)
	}
	// The HA manager brings the guest into this state, and its default is "started".
	state := "started"
	if pve.Status == proxmox.Stopped {
		state = "stopped"
	}
	g.Requests = append(g.Requests, resource.Request{Kind: "join HA", Write: proxmox.Post(resources, proxmox.Params{"sid": sid, "state": state}), Follows: true, Risk: plan.Disturbs})
	return nil
}
