package kinds

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

const (
	fieldHA = "pvebox_ha"
	labelHA = "High availability"

	// The kinds of request. They are stored in rows, so their names are fixed.
	joinHA  = "join HA"
	leaveHA = "leave HA"
	editHA  = "HA settings"
)

var ha = resource.Kind{
	Name: "HA", Doc: "Whether the HA manager looks after a guest, how and where", Permits: words(model.PermitHA), Skips: []string{"ha"},
	CustomFields: []netbox.OwnField{
		{Name: fieldHA, Label: labelHA, Description: "True puts the guest under HA, and False takes it out. Empty follows Proxmox",
			Type: netbox.BooleanField, On: onVMs, Group: proxmoxGroup, Editable: true},
	},
	Privileges: []resource.Privilege{{Words: words(model.PermitHA), Names: "Sys.Console", Path: "/"}},
	OfGuest: []resource.Field[*resource.Guest]{&resource.FieldOf[*resource.Guest, *bool]{
		Name: "ha", Doc: "Whether it is an HA resource. Joining never starts or stops it; leaving also deletes the HA rules that are left empty",
		Owner: model.OwnedByProxmox, Class: model.InPlace, Permit: model.PermitHA, Traits: resource.Refilled,
		Codec: resource.Optional(resource.Flag), Home: resource.CustomField[*resource.Guest, *bool](fieldHA),
		Proxmox: resource.Always(readHA), Push: pushHAField,
		Alike:  func(_ *resource.Guest, have, want *bool) bool { return have == nil && want != nil && !*want },
		Adopts: followsProxmox,
	}},
	Service: &resource.Service{Key: intent.HA, Plan: planHA, Export: exportHA},
}

// readHA leaves the field empty for a guest outside HA, so most rows never need a write for it.
func readHA(g *resource.Guest) *bool {
	if !g.Proxmox.HA {
		return nil
	}
	return new(true)
}

// followsProxmox is true for those who have not handed HA to pvebox, and for a guest that has left as its context asks.
func followsProxmox(g *resource.Guest) bool {
	hasLeft := !g.Proxmox.HA && g.Wanted != nil && g.Wanted.Purged()
	return hasLeft || !g.Plan.Settings.Push.Allows(model.PermitHA) || !g.Tenant.Has(model.PermitHA)
}

// membership is the text of being under HA or not, as the field has it.
func membership(member bool) string { return map[bool]string{true: "true"}[member] }

func pushHAField(g *resource.Guest, member *bool) error {
	request, err := changeMembership(g, *member)
	if err != nil {
		return err
	}
	if *member && g.Wanted != nil && g.Wanted.Purged() {
		// The field wins over the context, which must not take the join for drift.
		request.Prepare = func(state *model.State) {
			state.Base[resource.IntentPrefix+intent.HA.Key] = model.Agreed(membership(true), membership(false))
		}
	}
	g.Requests = append(g.Requests, request)
	return nil
}

func changeMembership(g *resource.Guest, member bool) (resource.Request, error) {
	pve := g.Proxmox
	switch {
	case !member:
		return resource.Request{Kind: leaveHA, Write: pve.Ref().LeaveHA(), Risk: plan.Disturbs, Follows: true, Stops: true}, nil
	case pve.Template:
		return resource.Request{}, resource.Holdf(model.Blocked, "a template never runs, so cannot be under HA; empty the field %q", labelHA)
	case pve.Status == proxmox.PowerUnknown || pve.Lock != "":
		// A backup, for one, stops a guest or starts its process for a while.
		return resource.Request{}, resource.Holdf(model.Waiting, "%s joins HA once it has no lock, and is plainly running or stopped", pve.Ref().SID())
	}
	return resource.Request{Kind: joinHA, Write: pve.Ref().JoinHA(pve.Status != proxmox.Stopped), Risk: plan.Disturbs, Follows: true}, nil
}

// haGuest is a guest with what the HA manager is told.
type haGuest struct {
	*resource.Guest
	config *proxmox.HAConfig
}

func planHA(g *resource.Guest) {
	if !g.Proxmox.HA && strings.HasSuffix(g.VM.Custom[netbox.FieldKind], "-template") {
		return // One site's context reaches its templates too.
	}
	config, err := g.Plan.Live.HA.Get(g.Plan.Proxmox)
	if !g.CouldRead(err) {
		return
	}
	h, wanted := haGuest{g, config}, !g.Wanted.Purged()
	refused := g.Row.Custom(fieldHA) == "false" && !g.Plan.Settings.Skips("ha")
	switch {
	case refused && wanted:
		g.Remark("ha", "the field "+labelHA+" is False, so ha in the config context has no effect; empty the field to let it speak")
		g.ForgetKey("ha")
	case len(g.Requests) == 0 && (wanted || !refused):
		h.mergeMembership(wanted)
	}
	joins := slices.ContainsFunc(g.Requests, func(r resource.Request) bool { return r.Kind == joinHA })
	if joins {
		for _, a := range intent.HA.Attributes {
			g.ForgetKey("ha." + a.Path) // They went when the guest left.
		}
	}
	switch member := joins || g.Proxmox.HA; {
	case member && wanted && !refused:
		h.mergeSettings()
		h.mergeNodes()
	case !member:
		h.dropIdleGroup()
	}
}

func (h haGuest) mergeMembership(wanted bool) {
	h.MergeKey("ha", membership(h.Proxmox.HA), membership(wanted), func() error {
		request, err := changeMembership(h.Guest, wanted)
		if err != nil {
			return err
		}
		if !wanted {
			// The field is True only as a mirror, and must not take the leave for drift.
			request.Custom = netbox.Attrs{fieldHA: netbox.Null}
		}
		h.Requests = append(h.Requests, request)
		return nil
	})
}

// settings are the keys that the resource itself holds. A group holds failback for its guests.
func (h haGuest) settings() []string {
	if h.config.HasGroups {
		return []string{"max_restart", "max_relocate"}
	}
	return []string{"failback", "max_restart", "max_relocate"}
}

func (h haGuest) mergeSettings() {
	changed := proxmox.Params{}
	for _, name := range h.settings() {
		h.MergeAttribute(name, h.config.Resources[h.Proxmox.VMID][name], func(value string) error { changed[name] = value; return nil })
	}
	switch change := h.Tells("", "ha", "ha.failback", "ha.max_restart", "ha.max_relocate"); {
	case len(h.Requests) > 0:
		h.Requests[0].Change = change // The join carries them.
		maps.Copy(h.Requests[0].Write.Params, changed)
	case len(changed) > 0:
		h.Requests = append(h.Requests, resource.Request{Kind: editHA, Write: proxmox.EditHA(h.Proxmox.Ref().SID(), changed), Change: change, Risk: plan.Disturbs})
	}
}

// exportHA says nothing of a guest that is simply under HA: the field has that.
func exportHA(g *resource.Guest, out *resource.Export) (json.RawMessage, error) {
	if !g.Proxmox.HA {
		return nil, nil
	}
	config, err := g.Plan.Live.HA.Get(g.Plan.Proxmox)
	if err != nil {
		return nil, err
	}
	h := haGuest{g, config}
	have := lo.PickByKeys(config.Resources[g.Proxmox.VMID], h.settings())
	if own := h.ownRule(); own != nil && own.Binds(g.Proxmox.VMID) {
		have["nodes"], have["strict"], have["failback"] = own.Config["nodes"], own.Config["strict"], intent.Digit(config.FailsBack(g.Proxmox.VMID))
	}
	switch entry := out.Attributes(intent.HA, have); {
	case len(entry) > 0:
		return intent.JSON(entry), nil
	case g.Intent.Services.Find(intent.HA, "") != nil:
		return intent.JSON(true), nil
	}
	return nil, nil
}
