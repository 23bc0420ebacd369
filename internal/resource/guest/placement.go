package guest

import (
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// This file keeps pvebox from putting a guest where HA or replication would not have it.

// suitability ranks a node for a new guest: first by HA's priority, then by not being its only replica's.
func (g *builder) suitability(node string) int {
	nodes := func(service *intent.Resource, attribute string) string {
		e := g.intent.Services.Find(service, "")
		if e == nil {
			return ""
		}
		list, _ := g.Plan.SpellNodes(e.Values[attribute]) // The service tells of an unknown node.
		return list
	}
	rank := 2 * proxmox.HAPriority(nodes(intent.HA, "nodes"), node)
	if nodes(intent.Replication, "target") == node {
		rank--
	}
	return rank
}

// checkHAAllows says why the HA manager would refuse a migration, or take it back.
func checkHAAllows(g *guest, target string) error {
	if !g.pve.HA {
		return nil
	}
	config, err := g.Plan.Live.HA.Get(g.Plan.Proxmox)
	if err != nil || config.Resources[g.vmid]["state"] == "ignored" {
		return resource.Unreadable(err)
	}
	if rule := config.Placing(g.vmid); rule != nil {
		nodes := rule.Config["nodes"]
		priority := proxmox.HAPriority(nodes, target)
		better := slices.ContainsFunc(g.Plan.Proxmox.Nodes, func(n *proxmox.Node) bool { return n.Online && proxmox.HAPriority(nodes, n.Name) > priority })
		if priority < 0 && rule.Config.Bool("strict") || better && config.FailsBack(g.vmid) && g.runs() {
			return fmt.Errorf("the HA manager would move it back, as its %s prefers %s; set the device back, or change those nodes", rule, strings.ReplaceAll(nodes, ",", ", "))
		}
	}
	for _, rule := range config.Rules {
		for _, vmid := range rule.VMIDs {
			if other := g.all.listed[vmid]; rule.Config["affinity"] == "negative" && rule.Binds(g.vmid) && other != nil && other.Node == target {
				return fmt.Errorf("the %s keeps it apart from %s, which is on %s; choose another device", &rule, nameOf(other), target)
			}
		}
	}
	return nil
}
