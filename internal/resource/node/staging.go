package node

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/node/ifaces"
)

// This file takes a node from the network that it has to the one that is wanted:
// stage each edit, read it back, apply once. While anything is staged Proxmox no
// longer shows what is applied, so that is put on record with the first edit, and
// every plan until the apply starts from it again.

// networkPart names the network in holds and in the state.
const networkPart = "network"

// settleNetwork reads the network again if this pass has written to the node, and
// ends pvebox's claim on it once nothing of pvebox's is staged and the node is back.
func (n *Node) settleNetwork(ended *model.Task, failure error) {
	s := n.Row.Next.Staging
	if len(n.Outcomes()) > 0 {
		live, err := n.Plan.Live.Network.Get(n.pve.Name)
		fresh := *n.pve
		if fresh.Interfaces, fresh.Staged, n.pve = live.Interfaces, live.Staged, &fresh; err != nil {
			fresh.Unread = err.Error()
		}
	}
	if s == nil {
		return
	}
	reloaded := ended != nil && ended.Kind == declared.Apply && ended.UPID != ""
	if reloaded && failure == nil {
		s.Edited = nil
	}
	if n.ownsStaged = n.pve.Unread == "" && n.isOwn(s); reloaded && failure != nil && !n.ownsStaged {
		s.Broken = model.Line(failure.Error(), 300)
	}
	switch {
	case s.Applied && !n.pve.Online:
		n.Hold(model.Failed, networkPart, "the node has not come back since its network was applied, and no other node's is changed; see to it at its console")
	case n.ownsStaged, n.list.Busy, n.pve.Unread != "":
	case s.Broken != "" && n.Resolution(networkPart) == "":
		n.Hold(model.Failed, networkPart, fmt.Sprintf("the node has the new file, but could not load it: %s. No other node's network is changed. "+
			"Repair it there (ifreload -a), and then run: pvebox resolve %s --use proxmox", s.Broken, n.Key))
	case s.Applied && (len(n.Outcomes()) > 0 || !n.Plan.Proxmox.Quorate):
		n.Wait("its network is applied; the next pass checks that it is still in the cluster")
	default:
		n.Row.Next.Staging = nil
	}
}

// isOwn reports whether an edit of pvebox's is among what is staged.
func (n *Node) isOwn(s *model.Staging) bool {
	staged := ifaces.Read(n.pve.Interfaces)
	shows := func(name string) bool { return ifaces.Shows(n.pve.Staged, name, s.Before[name], staged[name]) }
	if !slices.ContainsFunc(s.Edited, shows) {
		return false
	}
	// A first edit that was recorded may never have been sent, and a person may have made another.
	sent := slices.ContainsFunc(n.Outcomes(), func(o resource.Outcome) bool { return o.Push.Task.Kind == declared.Stage && o.Err == nil })
	return sent || len(s.Edited) > 1 || ifaces.Hash(staged[s.Edited[0]]) == s.First
}

// tellStaged is for a device that has lost its tag. It keeps the record of pvebox's edits, and names them, while they may be staged.
func (n *Node) tellStaged() {
	s, unread := n.Row.Next.Staging, n.pve.Unread != ""
	if s == nil || len(s.Edited) == 0 || !unread && !n.isOwn(s) {
		n.Row.Next.Staging = nil
		return
	}
	n.Hold(model.Blocked, networkPart, fmt.Sprintf("edits of pvebox's %s staged on the node (%s), and a reboot would apply them. So that pvebox can "+
		"finish them or take them back, tag this row %s again; or have them reverted in Proxmox, under System > Network",
		lo.Ternary(unread, "may still be", "are"), strings.Join(lo.Uniq(s.Edited), ", "), model.TagManaged))
}

// stageNetwork adds the requests that the merged network needs.
func (nodes *Nodes) stageNetwork(n *Node) {
	w, s := n.wiring, n.Row.Next.Staging
	if s != nil {
		// A guest needs a bridge to be up, not only to be in the file.
		for _, pve := range n.pve.Interfaces {
			if pve.Type == ifaces.Bridge && s.Before[pve.Name] == nil {
				n.Plan.Missing = append(n.Plan.Missing, n.bridge(pve.Name))
			}
		}
	}
	var edits []ifaces.Edit
	if w == nil {
		n.skipNetwork()
	} else if w.sound {
		edits = ifaces.Edits(w.applied, w.want)
	}
	goal := ""
	for _, e := range edits {
		goal = model.Hash(goal, e.Name, ifaces.Hash(e.Staged[e.Name]))
	}
	switch other := nodes.rewiring; {
	case n.ownsStaged:
		n.continueStaging(edits, goal)
	case len(edits) == 0, s != nil:
	case n.list.BacksOff(goal):
		n.addEdits(edits, 0, goal)
	case other != nil:
		// Its turn is sure to come, so it counts now.
		if n.list.Skip(networkPart); n.list.Declare(n.applyRequest(goal)) {
			n.Hold(model.Waiting, networkPart, "one node's network is changed at a time, and "+other.Name+" is not done")
		}
	default:
		nodes.rewiring = n
		n.addEdits(edits, 0, goal)
	}
}

// awaitSDN keeps the node from beginning to stage: the reload that follows an apply of the SDN would apply half of it.
func (n *Node) awaitSDN() {
	for i, r := range n.list.Requests {
		if r.Part == networkPart && n.Row.Next.Staging == nil {
			n.list.Requests[i].Obstacle, n.Unsettled = resource.Holdf(model.Waiting, "%s", "for the SDN to be applied"), true
		}
	}
}

// skipNetwork is for a network that cannot be merged in this pass.
func (n *Node) skipNetwork() {
	n.list.Skip(networkPart, append(n.wanted.Of(intent.Bonds), n.wanted.Of(intent.Bridges)...)...)
	switch {
	case n.Plan.Settings.Skips("node_networks"):
		return
	case n.pve.Unread != "":
		n.Hold(model.Waiting, networkPart, "not read: "+n.pve.Unread)
	case n.pve.Staged != "" && !n.ownsStaged:
		n.Hold(model.Waiting, networkPart, "somebody has staged changes in Proxmox, which pvebox never applies; apply or revert them there")
	}
	for _, row := range n.device.Ports {
		active := func(pve proxmox.NodeInterface) bool { return pve.Name == row.Name && pve.Options.Bool("active") }
		if row.Type == "bridge" && row.State == nil && !slices.ContainsFunc(n.pve.Interfaces, active) {
			n.Plan.Missing = append(n.Plan.Missing, n.bridge(row.Name))
		}
	}
}

// continueStaging goes on from the last edit that shows, if all that is staged is
// as the edits up to there should leave it. Otherwise it discards what is staged.
func (n *Node) continueStaging(edits []ifaces.Edit, goal string) {
	q, s, staged := n.list, n.Row.Next.Staging, ifaces.Read(n.pve.Interfaces)
	done := slices.IndexFunc(edits, func(e ifaces.Edit) bool { return ifaces.Differences(e.Staged, staged) == nil }) + 1
	strays := ifaces.LostAddresses(n.pve.Staged, s.Before)
	for i, address := range strays {
		strays[i] = "the address " + address + " would be lost"
	}
	if done == 0 && len(edits) > 0 {
		strays = append(strays, ifaces.Differences(edits[min(len(s.Edited), len(edits))-1].Staged, staged)...)
	}
	switch {
	case q.Busy:
		q.Skip(networkPart)
		return
	case len(edits) == 0, q.BacksOff(goal):
	case len(strays) > 0:
		q.Fail(networkPart, goal, "the staged network held more than pvebox asked for, so it was discarded: "+strings.Join(strays, "; "))
	default:
		n.addEdits(edits, done, goal)
		return
	}
	if n.Allows(networkPart, model.PermitNodeNetwork) {
		discard := n.networkRequest(declared.Discard, goal, "", proxmox.Delete("", nil))
		discard.Change = model.Change{Action: model.ActionDelete, Part: "staged network changes", Note: "discarded; the node's network is as it was"}
		discard.Repairs = true
		discard.Prepare = func(state *model.State) { state.Staging.Applied = false }
		// It comes before all else: a reboot would apply what is staged.
		q.Requests = slices.Insert(q.Requests, 0, discard)
	}
}

// networkRequest passes the guards if pvebox has staged anything: that is seen through or discarded, as a reboot would apply it.
func (n *Node) networkRequest(kind, goal, iface string, w proxmox.Write) resource.Request {
	return n.list.For(networkPart, goal, resource.Request{
		Kind: kind, Write: proxmox.EditNetwork(w, n.pve.Name, iface, n.pve.Staged), Risk: plan.AltersResource, Unguarded: n.Row.Next.Staging != nil,
	})
}

// applyRequest has all the changes, as nothing has changed on the node until then.
func (n *Node) applyRequest(goal string) resource.Request {
	apply := n.networkRequest(declared.Apply, goal, "", proxmox.Put("", nil))
	apply.More, apply.Prepare = n.wiring.changes(), func(state *model.State) { state.Staging.Applied = true }
	return apply
}

// addEdits adds the edits after those that are done, and the one apply.
func (n *Node) addEdits(edits []ifaces.Edit, done int, goal string) {
	w := n.wiring
	var steps []resource.Request
	if done < len(edits) {
		e, path := edits[done], edits[done].Name
		if e.Creates {
			path = ""
		}
		stage := n.networkRequest(declared.Stage, goal, path, e.Write)
		stage.Options = []string{strconv.Itoa(done)}
		stage.Prepare = func(state *model.State) {
			state.Staging = &model.Staging{Before: w.applied, First: ifaces.Hash(edits[0].Staged[edits[0].Name])}
			state.Staging.Edited = lo.Map(edits[:done+1], func(e ifaces.Edit, _ int) string { return e.Name })
		}
		steps = append(steps, stage)
	}
	at := len(n.list.Requests)
	if done > 0 {
		at = 0 // The less time it stays staged, the less can get mixed into it.
	}
	n.list.Requests = slices.Insert(n.list.Requests, at, append(steps, n.applyRequest(goal))...)
}

func (w *wiring) changes() []model.Change {
	var changes []model.Change
	for _, name := range ifaces.Names(w.applied, w.want) {
		old, iface := w.applied[name], w.want[name]
		change := model.Change{Action: model.ActionUpdate, Part: "interface " + name}
		for _, key := range ifaces.Changed(old, iface) {
			change.Fields = append(change.Fields, model.FieldChange{Name: key, Old: old[key], New: iface[key], Class: model.InPlace, Reason: w.reason})
		}
		switch {
		case len(change.Fields) == 0:
			continue
		case old == nil:
			change.Action = model.ActionCreate
		case iface == nil:
			change.Action = model.ActionDelete
		}
		changes = append(changes, change)
	}
	return changes
}
