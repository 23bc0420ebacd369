package sdn

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// The kinds of request. They are stored in rows, so their names are fixed.
const (
	Edit  = "SDN edit"
	Apply = "SDN apply"
)

// applyGoal is the same for every apply, so that one which fails backs off whatever else is edited.
var applyGoal = model.Hash(Apply)

// stager takes Proxmox's shared edits to the SDN that is wanted.
type stager struct {
	*planner
	edits proxmox.SDNEdits
	// own are the entries whose pending edit is pvebox's.
	own []key
	// obstacle is why nothing new may be staged or applied.
	obstacle error
}

func (s *planner) stage() {
	reload := s.followReloads()
	if len(s.wishes) == 0 && s.state.Staged == nil && !reload {
		return
	}
	edits, err := s.Plan.Live.SDNEdits.Get(observe.None{})
	if err != nil || s.Busy || s.unread {
		for _, r := range s.wishes {
			s.Skip(r.Part)
		}
		s.Partial = true
		if s.Skip(part); err != nil {
			s.HoldFor(part, resource.Unreadable(err))
		}
		return
	}
	pending := s.running.Differences(edits.Entries)
	if !slices.ContainsFunc(pending, func(k key) bool { return s.state.Staged[fieldOf(k)] != nil }) {
		s.state.Staged = nil
	} else if old := s.Row.Old; old.Task != nil && old.Task.Kind == Apply {
		reload = s.forgetApply()
	}
	own, foreign := lo.FilterReject(pending, func(k key, _ int) bool {
		return slices.Contains(s.state.Staged[fieldOf(k)], stamp(edits.Entries[k]))
	})
	applies := len(s.wishes) > 0 || reload
	if len(own) == 0 && !applies {
		return
	}
	if !s.Allows(part, model.PermitSDN) {
		tellPending(s.Object, `have "sdn" added to push.allow`)
		return
	}
	st := &stager{planner: s, edits: edits, own: own}
	if applies {
		st.obstacle = st.findObstacle(append(lo.Map(foreign, func(k key, _ int) string { return k.String() }), edits.Others...))
	}
	if st.addEdits(); applies {
		st.addApply(reload)
	}
}

// stamp stands for an entry's options, or for its absence.
func stamp(options proxmox.Config) string {
	if options == nil {
		return "removed"
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(options)) {
		parts = append(parts, name, options[name])
	}
	return model.Hash(parts...)[:12]
}

// findObstacle says why an apply would not be pvebox's alone, or could not be made at all.
func (s *stager) findObstacle(foreign []string) error {
	p := s.Plan
	if !p.Proxmox.Privileges.Has("/sdn", "SDN.Allocate") {
		return s.Lacks("SDN.Allocate", "/sdn")
	}
	// Proxmox filters lists in silence, and so would hide an edit.
	for _, path := range []string{"/sdn/zones", "/sdn/controllers", "/sdn/fabrics"} {
		if !p.Proxmox.Privileges.Has(path+"/*", "SDN.Audit") && !p.Proxmox.Privileges.Has(path+"/*", "SDN.Allocate") {
			return s.Lacks("SDN.Audit", path)
		}
	}
	switch {
	case len(foreign) > 0:
		return resource.Holdf(model.Waiting, "somebody has edits pending in Proxmox's SDN, which pvebox never applies (%s); "+
			"have them applied or undone there, under Datacenter > SDN", model.Line(strings.Join(foreign, ", "), 200))
	case slices.ContainsFunc(s.Outcomes(), func(o resource.Outcome) bool { return proxmox.SDNLocked(o.Err) }):
		return resource.Holdf(model.Waiting, "%s", "somebody holds the lock of Proxmox's SDN; if it was left behind, "+
			"have it released on a node: pvesh delete /cluster/sdn/lock --force 1")
	}
	if i := slices.IndexFunc(p.Objects, isRewiring); i >= 0 {
		return resource.Holdf(model.Waiting, "for the network of the node %s, which pvebox is changing", p.Objects[i].Name)
	}
	return s.checkNodes()
}

// isRewiring reports whether pvebox has begun to stage a node's network.
func isRewiring(o *resource.Object) bool {
	return o.Row != nil && o.Row.Next.Staging != nil && !o.Row.Next.Staging.Applied
}

// checkNodes finds a node that an apply, which reloads them all, would disturb.
func (s *stager) checkNodes() (obstacle error) {
	for _, node := range s.Plan.Proxmox.Nodes {
		if !node.Online {
			continue
		}
		network, err := s.Plan.Live.Network.Get(node.Name)
		tasks, tasksErr := s.tasksOf(node.Name)
		switch {
		case obstacle != nil: // Asking about all saves rounds of planning.
		case err != nil || tasksErr != nil:
			obstacle = resource.Holdf(model.Waiting, "the node %s cannot be read, and applying the SDN would apply what is staged there: %s",
				node.Name, lo.CoalesceOrEmpty(err, tasksErr).Error())
		case slices.ContainsFunc(tasks, func(t proxmox.TaskEntry) bool { return !t.Done && (isReload(t) || t.Type == "reloadnetworkall") }):
			s.Unsettled, obstacle = true, resource.Holdf(model.Waiting, "the node %s is reloading its network", node.Name)
		case network.Staged != "":
			obstacle = resource.Holdf(model.Waiting, "somebody has staged changes to the network of the node %s, which applying the SDN would apply too; "+
				"have them applied or reverted there", node.Name)
		}
	}
	return obstacle
}

// addEdits removes from the inside out, and then makes from the outside in.
func (s *stager) addEdits() {
	removals, others := lo.FilterReject(s.edits.Entries.Differences(s.want), func(k key, _ int) bool { return s.want[k] == nil })
	slices.Reverse(removals)
	var failed []key
	for _, k := range append(removals, others...) {
		r, wished := s.wishes[k]
		needs := func(other key) bool {
			return s.want[k] == nil && holds(k, other) || s.edits.Entries[other] == nil && holds(other, k)
		}
		switch {
		case !wished && !slices.Contains(s.own, k), slices.ContainsFunc(failed, needs):
			continue
		case wished:
			r = s.forward(k, r)
		default:
			r = s.takeBack(k)
		}
		r.Kind, r.Write, r.Change.Part = Edit, s.edits.Edit(k, s.want[k]), k.String()
		if s.Requests = append(s.Requests, r); s.BacksOff(r.Hash) {
			failed = append(failed, k)
		}
	}
}

func (s *stager) forward(k key, r resource.Request) resource.Request {
	// What is sent takes effect only with the apply, so the merge must not take it for done.
	r.Sent = nil
	field, form := fieldOf(k), stamp(s.want[k])
	r.Prepare = func(state *model.State) {
		state.SDN.Staged = lo.Assign(state.SDN.Staged, map[string][]string{field: lo.Union(state.SDN.Staged[field], []string{form})})
	}
	if r.Obstacle = s.obstacle; r.Obstacle == nil && s.BacksOff(applyGoal) {
		r.Obstacle = resource.Holdf(model.Waiting, "%s", "nothing more is edited until an apply has gone well")
	}
	if r.Obstacle != nil && !s.BacksOff(r.Hash) {
		r.Label = part
	}
	return r
}

// takeBack waits for nothing: anybody's apply would commit the edit.
func (s *stager) takeBack(k key) resource.Request {
	return s.For(fieldOf(k), model.Hash("take back", fieldOf(k)), resource.Request{
		Unguarded: true, Change: model.Change{Action: model.ActionUpdate, Note: "pvebox's pending edit is taken back"},
	})
}

func (s *stager) addApply(reload bool) {
	r := resource.Request{
		Kind: Apply, Obstacle: s.obstacle,
		Write:  proxmox.ApplySDN(proxmox.SDNReview{Running: s.running, Edited: s.edits.Entries, Nodes: s.Plan.Proxmox.Nodes}),
		Change: model.Change{Action: model.ActionUpdate, Part: "SDN", Note: "applied; every node reloads its network"},
		Stops:  slices.ContainsFunc(s.own, func(k key) bool { return s.want[k] == nil }),
		// It goes without an edit that has failed, but not with nothing to apply, nor with an edit that is out of date.
		Follows: len(s.own) == 0 && !reload || slices.ContainsFunc(s.own, func(k key) bool { return !s.want.Same(s.edits.Entries, k) }),
	}
	if s.obstacle == nil {
		unloaded := s.awaitedReloads(s.edits.Entries)
		r.Prepare = func(state *model.State) { state.SDN.Unloaded = unloaded }
	}
	s.Requests = append(s.Requests, s.For(part, applyGoal, r))
}
