package kinds

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// This file keeps a guest's preferred nodes in a rule or group that has no other guest.

const (
	nodesKey = "ha.nodes"

	writeRule  = "HA rule"
	joinGroup  = "HA group"
	removeRule = "delete HA rule"
)

// ownRule is the guest's, unless people have put others into it; or nil.
func (h haGuest) ownRule() *proxmox.HARule {
	vmid := h.Proxmox.VMID
	if r := h.config.Rule(intent.OwnHARule(vmid)); r != nil && len(lo.Without(r.VMIDs, vmid)) == 0 {
		return r
	}
	return nil
}

func (h haGuest) mergeNodes() {
	own, placing := h.ownRule(), h.config.Placing(h.Proxmox.VMID)
	want, unknown := h.Plan.SpellNodes(h.Wanted.Values["nodes"])
	switch {
	case !h.Wanted.Has("nodes"):
		return
	case want == "" || h.isAboutToBeDestroyed():
		h.mergeNoNodes(own)
		return
	}
	have, changed := lo.FromPtr(placing).Config, proxmox.Params{}
	set := func(name, value string) error {
		err := h.obstacle(placing, unknown)
		if err == nil {
			changed[name] = value
		}
		return err
	}
	h.MergeKey(nodesKey, have["nodes"], want, func() error { return set("nodes", want) })
	if placing == nil {
		if len(changed) == 0 {
			return
		}
		h.ForgetKey("ha.strict") // It went with the rule.
	}
	h.MergeAttribute("strict", have["strict"], func(value string) error { return set("strict", value) })
	if h.config.HasGroups {
		if placing == nil {
			h.ForgetKey("ha.failback")
		}
		h.MergeAttribute("failback", intent.Digit(!have.Bool("nofailback")), func(value string) error { return set("nofailback", intent.Digit(value == "0")) })
	}
	switch {
	case len(changed) == 0:
	case placing == nil:
		h.place(own, changed)
	default:
		h.add(resource.Request{Kind: writeRule, Write: own.Update(changed)})
	}
}

// obstacle says why the guest's own rule cannot be written.
func (h haGuest) obstacle(placing *proxmox.HARule, unknown error) error {
	switch own := h.ownRule(); {
	case placing != nil && placing != own:
		return fmt.Errorf("the %s places this guest, and only one may; set nodes to null in the config context, or ask an operator to take the guest out of that",
			placing)
	case own != nil && h.config.HasGroups && !own.IsGroup:
		return resource.AwaitsRules()
	}
	return unknown
}

// place gives a guest that nothing places its rule. One may be there, turned off or left by an earlier guest.
func (h haGuest) place(own *proxmox.HARule, params proxmox.Params) {
	ref, name := h.Proxmox.Ref(), intent.OwnHARule(h.Proxmox.VMID)
	var requests []resource.Request
	if own == nil {
		params["type"], params["resources"] = proxmox.NodeAffinity, ref.SID()
		requests = append(requests, resource.Request{Kind: writeRule, Write: h.config.Create(name, params)})
	} else if changed := differing(own.Config, params); len(changed) > 0 {
		requests = append(requests, resource.Request{Kind: writeRule, Write: own.Update(changed)})
	}
	if h.config.HasGroups {
		requests = append(requests, resource.Request{Kind: joinGroup, Write: proxmox.EditHA(ref.SID(), proxmox.Params{"group": name})})
	}
	h.add(requests...)
}

// differing is what makes a rule have some values, and no flag besides.
func differing(have proxmox.Config, want proxmox.Params) proxmox.Params {
	changed := lo.PickBy(want, func(key, value string) bool { return have[key] != value })
	for _, flag := range []string{"strict", "nofailback", "disable"} {
		if delete(changed, flag); have.Bool(flag) != (want[flag] == "1") {
			changed[flag] = intent.Digit(!have.Bool(flag))
		}
	}
	return changed
}

// mergeNoNodes is for a guest that is to have no rule of its own.
func (h haGuest) mergeNoNodes(own *proxmox.HARule) {
	removes := false
	if h.MergeKey(nodesKey, lo.FromPtr(own).Config["nodes"], "", func() error { removes = true; return nil }); !removes {
		return
	}
	var requests []resource.Request
	rule := resource.Thing{Kind: intent.HARules.Noun, Name: own.Name}
	if own.IsGroup && len(own.VMIDs) > 0 {
		requests = append(requests, resource.Request{Kind: joinGroup, Target: "none", Write: proxmox.EditHA(h.Proxmox.Ref().SID(), proxmox.Params{"group": ""}), Removes: rule})
	}
	h.add(append(requests, resource.Request{Kind: removeRule, Write: own.Remove(), Removes: rule})...)
}

// add takes the requests for the guest's nodes. The last completes the change, so tells of it.
func (h haGuest) add(requests ...resource.Request) {
	names := []string{nodesKey, "ha.strict"}
	if h.config.HasGroups {
		names = append(names, "ha.failback")
	}
	for i, r := range requests {
		if r.Change = h.Tells("", names...); i < len(requests)-1 {
			r.Change = h.Tells("HA group " + intent.OwnHARule(h.Proxmox.VMID))
		}
		r.Risk, r.Prepare = plan.Disturbs, resource.CarriesOn(nodesKey)
		h.Requests = append(h.Requests, r)
	}
}

// isAboutToBeDestroyed is true only where the guest would leave its group behind.
func (h haGuest) isAboutToBeDestroyed() bool {
	return h.config.HasGroups && h.VM.Status == plan.Decommissioning && h.VM.Tags.Has(model.TagDestroy) && h.Proxmox.Status == proxmox.Stopped &&
		h.Plan.Settings.Push.Allows(model.PermitDestroy)
}

// dropIdleGroup deletes the group that a guest has left behind on leaving HA. A rule goes by itself.
func (h haGuest) dropIdleGroup() {
	own := h.ownRule()
	held := slices.ContainsFunc(h.Holds, func(hold model.Hold) bool { return hold.Field == "ha" && !hold.Status.Healthy() })
	if own != nil && own.IsGroup && len(own.VMIDs) == 0 && !held {
		h.ForgetKey(nodesKey)
		h.mergeNoNodes(own)
	}
}
