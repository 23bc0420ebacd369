package sdn

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// The task of an apply ends well whatever becomes of the nodes, so each node's own reload is followed.

func isReload(t proxmox.TaskEntry) bool { return t.Type == "srvreload" && t.UPID.ID() == "networking" }

func (s *planner) tasksOf(node string) ([]proxmox.TaskEntry, error) {
	return s.Plan.Live.Tasks.Get(proxmox.Ref{Node: node})
}

// awaitedReloads is what each node has to load once some edits are applied.
func (s *planner) awaitedReloads(edited proxmox.SDN) map[string]model.SDNReload {
	var fresh []string
	for _, k := range edited.Keys() {
		if k.VNet != "" && k.Subnet == "" && (s.running[k] == nil || edited[k.Parent()]["nodes"] != s.running[k.Parent()]["nodes"]) {
			fresh = append(fresh, k.VNet)
		}
	}
	reloads := map[string]model.SDNReload{}
	for _, node := range s.Plan.Proxmox.Nodes {
		reload := model.SDNReload{VNets: lo.Union(s.state.Unloaded[node.Name].VNets, fresh), Away: !node.Online}
		if node.Online {
			tasks, _ := s.tasksOf(node.Name) // Nothing is applied unless they were read.
			reload.Before = proxmox.Newest(tasks)
		}
		reloads[node.Name] = reload
	}
	return reloads
}

// followReloads keeps guests off the new vnets of each node that has not loaded them.
// It reports whether a node has missed its reload, and so needs another apply.
func (s *planner) followReloads() (missed bool) {
	for _, name := range slices.Sorted(maps.Keys(s.state.Unloaded)) {
		node, awaited := s.Plan.Proxmox.Node(name), s.state.Unloaded[name]
		switch {
		case node == nil:
			delete(s.state.Unloaded, name)
		case s.Busy:
		case !node.Online:
			s.Remark(part, "the node "+name+" is offline, and gets the SDN's last changes when it is back")
		default:
			missed = awaited.Away || !s.followReload(name, awaited) || missed
		}
		for _, vnet := range s.state.Unloaded[name].VNets {
			s.Plan.Missing = append(s.Plan.Missing, bridge(vnet, name))
		}
	}
	if len(s.state.Unloaded) == 0 {
		s.state.Unloaded = nil
	}
	return missed
}

// forgetApply is for one that is on record, but was not made. A node is then behind only with the vnets of an earlier one.
func (s *planner) forgetApply() (missed bool) {
	runs := func(name string) bool {
		return slices.ContainsFunc(s.Plan.Proxmox.VNets, func(v proxmox.VNet) bool { return v.Name == name })
	}
	maps.DeleteFunc(s.state.Unloaded, func(_ string, r model.SDNReload) bool { return !r.Away && !slices.ContainsFunc(r.VNets, runs) })
	return s.followReloads()
}

// followReload is false if the node has not begun one. The newest counts, whoever asked for it.
func (s *planner) followReload(node string, awaited model.SDNReload) bool {
	tasks, err := s.tasksOf(node)
	task, found := lo.Find(tasks, func(t proxmox.TaskEntry) bool { return isReload(t) && t.Follows(awaited.Before) })
	switch {
	case err != nil:
		s.HoldFor(part, resource.Unreadable(fmt.Errorf("the reload of the node %s cannot be followed: %w", node, err)))
	case !found:
		return false
	case !task.Done:
		s.Wait("the node " + node + " is loading the SDN")
	case !task.OK:
		s.Hold(model.Failed, part, fmt.Sprintf("the node %s could not load the SDN: %s. Have that repaired, and the SDN applied again under Datacenter > SDN", node, task.Exit))
	default:
		delete(s.state.Unloaded, node)
	}
	return true
}
