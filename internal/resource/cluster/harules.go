package cluster

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

// regroup is the kind of request that moves a guest into or out of a group.
const regroup = "HA group"

// haRule is an entry of ha_rules, with what the HA manager is told.
type haRule struct {
	*Cluster
	entry  intent.Entry
	config *proxmox.HAConfig
	// have is nil if Proxmox lacks it.
	have *proxmox.HARule
	// members are the guests of the entry that the rule can have now, sorted.
	members []int
}

func (c *Cluster) haRule(e intent.Entry) declared.Item {
	it := declared.Item{Entry: e, Thing: resource.Thing{Kind: e.Noun, Name: e.ID()}}
	config, err := c.Plan.Live.HA.Get(c.Plan.Proxmox)
	if it.Unread = err; err != nil || c.list.Held {
		return it
	}
	r := &haRule{Cluster: c, entry: e, config: config, have: config.Rule(e.ID())}
	if r.have != nil {
		it.Have = r.have.Config
	}
	if it.Remove = r.remove; e.Purged() {
		return it
	}
	nodes, unknown := c.Plan.SpellNodes(e.Values["nodes"])
	if it.Values = maps.Clone(e.Values); nodes != "" {
		it.Values["nodes"] = nodes
	}
	if r.chooseMembers(); e.Has("resources") {
		it.Values["resources"] = r.config.SIDs(r.members)
	}
	switch {
	case r.have != nil && r.have.IsGroup:
		delete(it.Values, "resources") // Each guest names its group.
		r.mergeGroupMembers()
	case config.HasGroups: // A new group's guests follow it.
	default:
		if it.Unread = r.lacksMembers(); it.Unread != nil {
			// Proxmox deletes a rule with its last guest. That is no drift, and it is made again when it can be.
			delete(c.Row.Next.Base, resource.IntentPrefix+e.Field())
		}
	}
	it.Create = func(params proxmox.Params) (resource.Request, error) {
		request := resource.Request{Kind: declared.Create, Write: config.Create(e.ID(), params), Prepare: resource.CarriesOn(r.membersField())}
		return request, cmp.Or(unknown, r.obstacle())
	}
	it.Refuses = func(attribute, _ string) error {
		if attribute == "nodes" && unknown != nil {
			return unknown
		}
		return r.obstacle()
	}
	it.Update = func(changed proxmox.Params) (resource.Request, error) {
		return resource.Request{Kind: declared.Update, Write: r.have.Update(changed)}, nil
	}
	return it
}

func (r *haRule) membersField() string { return r.entry.Field() + ".resources" }

// obstacle says why the rule cannot be written on this cluster.
func (r *haRule) obstacle() error {
	needsRules := r.entry.Values["affinity"] != "" || r.entry.Values["disable"] == "1" || r.have != nil && !r.have.IsGroup
	switch {
	case r.have != nil && r.have.Config["type"] != r.entry.Values["type"]:
		return errors.New("the rule of that name in Proxmox is of another type, so it is left alone")
	case !needsRules || !r.config.HasGroups:
		return nil
	case r.Plan.Proxmox.Version.Major < 9:
		return errors.New("Proxmox 8 has only groups, with no affinity between guests and no disable; take that out, or upgrade to 9")
	}
	return resource.AwaitsRules()
}

// chooseMembers finds the guests that the entry names. One that the rule cannot have yet holds up no other.
func (r *haRule) chooseMembers() {
	field := r.membersField()
	for _, name := range intent.SplitList(r.entry.Values["resources"]) {
		vmid, err := r.guestCalled(name)
		places := r.entry.Values["type"] == proxmox.NodeAffinity && r.entry.Values["disable"] != "1"
		switch other := r.config.Placing(vmid); {
		case err != nil:
			r.HoldFor(field, err)
		case r.config.Resources[vmid] == nil:
			r.Hold(model.Waiting, field, "for "+name+" to be under HA; set High availability on its row, or take it out of this rule")
		case places && other != nil && other != r.have:
			r.Hold(model.Blocked, field, "the "+other.String()+" places "+name+", and only one may; take it out of one of them")
		default:
			r.members = append(r.members, vmid)
		}
	}
	r.members = slices.Compact(slices.Sorted(slices.Values(r.members)))
}

// guestCalled finds a VMID by a row's name, or reads one. It is 0 for a row whose guest is still to be built.
func (r *haRule) guestCalled(name string) (int, error) {
	if vmid, err := strconv.Atoi(name[strings.IndexByte(name, ':')+1:]); err == nil {
		return vmid, nil
	}
	rows := lo.Filter(r.Plan.Inventory.VMs, func(vm *netbox.VM, _ int) bool { return strings.EqualFold(vm.Name, name) })
	switch {
	case len(rows) == 0:
		return 0, errors.New("this cluster has no virtual machine called " + name + "; correct the name, or give the VMID")
	case len(rows) > 1:
		return 0, errors.New("several virtual machines are called " + name + "; give the VMID")
	case rows[0].State == nil || !rows[0].State.Gone.IsZero():
		return 0, nil
	}
	vmid, _ := strconv.Atoi(model.Key(rows[0].State.Key).ID())
	return vmid, nil
}

// lacksMembers is a reason to wait if Proxmox would take no rule with so few guests.
func (r *haRule) lacksMembers() error {
	least, words := 1, "a guest"
	if r.entry.Values["affinity"] != "" {
		least, words = 2, "two guests"
	}
	if len(r.members) >= least || r.have != nil && (!r.entry.Has("resources") || slices.Equal(r.members, r.have.VMIDs)) {
		return nil
	}
	return resource.Holdf(model.Waiting, "Proxmox takes this rule only with %s under HA; list them under resources, or purge it", words)
}

// mergeGroupMembers gives the group its guests, with a request for each.
func (r *haRule) mergeGroupMembers() {
	if !r.entry.Has("resources") {
		return
	}
	have := r.have.VMIDs
	r.list.MergeValue(r.entry, "resources", r.config.SIDs(have), r.config.SIDs(r.members), func() {
		leaving, joining := lo.Difference(have, r.members)
		risk := lo.Ternary(len(leaving) == 0, plan.AddsResource, plan.AltersResource)
		for _, vmid := range slices.Concat(leaving, joining) {
			request := r.move(vmid, lo.Ternary(slices.Contains(joining, vmid), r.have.Name, ""))
			request.Risk, request.Prepare = risk, resource.CarriesOn(r.membersField())
			r.list.Requests = append(r.list.Requests, request)
		}
	})
}

// move is the request that gives a guest a group, or with "" none.
func (r *haRule) move(vmid int, group string) resource.Request {
	sid := r.config.Resources[vmid]["sid"]
	change := model.FieldChange{Name: "resources", New: sid}
	if group == "" {
		change.Old, change.New = sid, ""
	}
	return r.list.For(r.entry.Field(), model.Hash(regroup, sid, group), resource.Request{
		Kind: regroup, Write: proxmox.EditHA(sid, proxmox.Params{"group": group}), Line: r.entry.Field(),
		Change: model.Change{Action: model.ActionUpdate, Part: r.entry.String(), Fields: []model.FieldChange{change}},
	})
}

// remove empties a group first, as Proxmox deletes none that is in use.
func (r *haRule) remove() (resource.Request, error) {
	if r.have.IsGroup {
		for _, vmid := range r.have.VMIDs {
			request := r.move(vmid, "")
			request.Risk, request.Stops = plan.AltersResource, true
			r.list.Requests = append(r.list.Requests, request)
		}
	}
	return resource.Request{Kind: declared.Delete, Write: r.have.Remove(), Line: r.entry.Field()}, nil
}

// exportedHARule leaves out the rules of one guest's own, which are in that guest's export.
func exportedHARule(id string, have proxmox.Config) proxmox.Config {
	if have["rule"] = id; intent.IsOwnHARule(id) {
		return nil
	}
	return lo.OmitBy(have, func(key, value string) bool { return key == "type" || value == "0" })
}
