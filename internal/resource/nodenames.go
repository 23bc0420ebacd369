package resource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/intent"
)

// SpellNodes sorts a list such as "PVE1:2,pve2", and spells each node as Proxmox does.
// The error is for the first that is no node of the cluster.
func (p *Plan) SpellNodes(list string) (spelt string, err error) {
	names := lo.Map(p.Proxmox.Nodes, func(n *proxmox.Node, _ int) string { return n.Name })
	entries := intent.SplitList(list)
	for i, entry := range entries {
		name, _, _ := strings.Cut(entry, ":")
		if at := slices.IndexFunc(names, func(node string) bool { return strings.EqualFold(node, name) }); at >= 0 {
			entries[i] = names[at] + entry[len(name):]
		} else if err == nil {
			err = fmt.Errorf("%s is not a node of this cluster; choose from %s", name, strings.Join(names, ", "))
		}
	}
	return proxmox.HANodes(strings.Join(entries, ",")), err
}

// AwaitsRules is why an HA rule cannot be written on Proxmox 9 while the cluster has groups.
func AwaitsRules() error {
	return Holdf(model.Waiting, "%s", "Proxmox writes no HA rule until it has turned its groups into rules, which it does once every node runs Proxmox 9")
}
