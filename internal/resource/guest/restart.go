package guest

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// addressWait is how long after a restart the guest may take to report an address.
const addressWait = 3 * time.Minute

// awaitsAddress is the option of a restart that ends only once the guest has an address.
const awaitsAddress = "address"

// restarter restarts a guest for the changes that are pending.
type restarter struct{ *guest }

// expectRestart records, before a write to a running guest, what may then need a restart.
func (g *restarter) expectRestart(state *model.State, keys []string, wishes []resource.DesiredChange, hasDrive bool) {
	if !g.runs() || g.pve.Detail == nil {
		return
	}
	if state.Restart == nil {
		state.Restart = &model.Restart{PID: g.pve.Detail.PID, Node: g.pve.Node}
	}
	r := state.Restart
	r.Options = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Options, keys))))
	for _, w := range wishes {
		// All of a VM's unlisted changes are cloud-init's.
		if _, known := r.Running[w.Name]; known || !w.Unlisted || g.kind == model.KindQEMU && !hasDrive {
			continue
		}

		// A password reads the same whatever it is, so it cannot be seen to change back.
		running := model.Pair{Proxmox: w.Value.Proxmox, NetBox: w.Value.Proxmox, Lost: w.Name == "cloud_init.password"}
		r.Running = lo.Assign(r.Running, model.Baseline{w.Name: running})
	}
}

// outstanding lists pvebox's own changes that the running guest does not have
// yet, and forgets those that it has, or that were taken back.
func (g *restarter) outstanding() []string {
	s := g.Row.Next
	r := s.Restart
	if r == nil || g.pve.Detail == nil {
		return nil
	}
	if r.Node == g.pve.Node && r.PID != g.pve.Detail.PID {
		r.Running = nil
	}
	r.Node, r.PID = g.pve.Node, g.pve.Detail.PID
	r.Options = slices.DeleteFunc(r.Options, func(key string) bool { return !g.tasks.isPending(key) })
	maps.DeleteFunc(r.Running, func(name string, running model.Pair) bool { return g.Seen[name] == running || g.isOfRemovedNIC(name) })
	names := slices.Concat(r.Options, slices.Sorted(maps.Keys(r.Running)))
	if !g.runs() || len(names) == 0 {
		s.Restart = nil
		return nil
	}
	return names
}

// isOfRemovedNIC reports whether a field, such as "net0.vlan" or "networks.net0.ip", is of a NIC that the guest no longer has.
func (g *restarter) isOfRemovedNIC(name string) bool {
	slot, _, _ := strings.Cut(strings.TrimPrefix(name, "networks."), ".")
	return nicSlot.MatchString(slot) && g.pve.Config[slot] == ""
}

// restartStep returns the one restart that follows the other steps, if there is to be one.
func (g *restarter) restartStep(before []step) []step {
	names := g.outstanding()
	follows := slices.ContainsFunc(before, func(s step) bool {
		return slices.ContainsFunc(s.Sent, func(w resource.DesiredChange) bool { return w.Restart })
	})
	if len(names) == 0 && !follows || g.edit.power == proxmox.Shutdown {
		return nil
	}
	if why := g.whyNoRestart(); why != "" {
		if len(names) > 0 {
			g.Hold(model.PendingReboot, strings.Join(names, ", "), "applied, and in effect after a restart; "+why)
		}
		return nil
	}
	s := g.requests.newStep(taskRestart, model.ActionRestart, nil)
	if g.pve.Detail != nil {
		s.Target = strconv.Itoa(g.pve.Detail.PID)
	}
	// A guest that has no address, and stays on its networks, is not expected to get one.
	if !g.lacksAddress() || slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "net") }) {
		s.Options = []string{awaitsAddress}
	}
	s.Write = g.pve.Ref().Power(proxmox.Reboot, nil)
	return []step{s}
}

func (g *restarter) whyNoRestart() string {
	push := g.Plan.Settings.Push
	switch {
	case !push.Allows(model.PermitReboot):
		return `restart it from Proxmox, or add "reboot" to push.allow`
	case !g.Tenant.Has(model.PermitReboot):
		return "pvebox does not restart this tenant's guests unasked, so restart it yourself"
	case g.pve.Status != proxmox.Running || g.vm.Status != plan.Active:
		return "pvebox restarts only an active guest"
	case !push.RebootWindow.Open(g.Plan.Now):
		return "pvebox restarts it in its reboot window, " + push.RebootWindow.Text
	case g.pve.Detail == nil:
		return ""
	}
	for _, pending := range g.pve.Detail.Pending {
		if !g.isOwn(pending) {
			return "that would also apply somebody's pending change to " + pending.Key + ", so restart it from Proxmox"
		}
	}
	return ""
}

// isOwn reports whether a pending change is pvebox's, or one that Proxmox makes along with pvebox's.
func (g *restarter) isOwn(pending proxmox.Pending) bool {
	sets := func(key string) bool {
		own := g.Row.Next.Restart
		return own != nil && slices.Contains(own.Options, key) || g.edit.base[key] != g.edit.config[key]
	}
	switch {
	case sets(pending.Key):
		return true
	case pending.Key == "boot":
		return followsDevices(pending, g.pve.Config)
	case pending.Key == "bootdisk":
		return pending.Delete && sets("boot")
	case pending.Key == "machine":
		return sets("ostype") && intent.IsPinned(pending.Current, pending.Value)
	}
	return false
}

// lacksAddress reports whether a guest that could report an address has not done so.
func (g *restarter) lacksAddress() bool {
	own := macs(g.kind, g.pve.Config)
	if !hasAgent(g.pve) || g.pve.LiveUnread != "" || len(own) == 0 || g.Plan.Settings.Skips("addresses") {
		return false
	}
	return !slices.ContainsFunc(g.pve.Live, func(live proxmox.LiveInterface) bool {
		return slices.Contains(own, live.MAC) && slices.ContainsFunc(live.Addresses, func(a netip.Prefix) bool { return a.Addr().IsGlobalUnicast() })
	})
}
