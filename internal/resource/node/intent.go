package node

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

// prepare reads a tagged device's context, and finds out what became of its last
// request. All nodes do so before any is merged: each must know what the others are busy with.
func (nodes *Nodes) prepare(n *Node) {
	if n.Managed = n.device.Managed(); !n.Managed {
		declared.Forget(n.Row.Next)
		n.tellStaged()
		n.Examined = true
		return
	}
	n.Plan.Scope.Resources++ // Its network.
	if n.device.Context == nil {
		// The row was edited while it was read.
		n.left, n.Unsettled = true, true
		return
	}
	key := n.Plan.Settings.ContextKey
	wanted, problems := intent.ParseNode(n.device.Context[key], key)
	for _, problem := range problems {
		n.HoldFor("", fmt.Errorf("in the config context, %w", problem))
	}
	n.list, n.wanted, n.Drift = declared.NewList(n.Object, n.pve.Name), wanted, wanted.Drift
	n.list.Held = len(problems) > 0
	n.settleNetwork(n.list.End())
	if t := n.Row.Next.Task; t != nil {
		nodes.fetches[t.Target] = n.pve.Name
	}
	if n.Row.Next.Staging != nil {
		nodes.rewiring = cmp.Or(nodes.rewiring, n)
	}
}

// push merges what the context declares. The order is that of the requests: a
// download needs the resolver and the network.
func (nodes *Nodes) push(n *Node) {
	q := n.list
	if !n.pve.Online {
		q.Held = true
		n.Hold(model.Waiting, "", "the node is offline")
		return
	}
	for _, e := range n.wanted.Of(intent.DNS) {
		q.Merge(n.dns(e))
	}
	nodes.stageNetwork(n)
	for _, e := range append(n.wanted.Of(intent.Images), n.wanted.Of(intent.ConfigDrives)...) {
		q.File(e, nodes.fetches)
	}
	n.Merged = !q.Held && (n.wiring != nil || n.Plan.Settings.Skips("node_networks"))
}

func (n *Node) dns(e intent.Entry) declared.Item {
	resolver, err := n.Plan.Live.DNS.Get(n.pve.Name)
	have := proxmox.Config{"search": resolver["search"], "nameservers": resolver["dns1"] + " " + resolver["dns2"] + " " + resolver["dns3"]}
	return declared.Item{Entry: e, Have: have, Unread: err, Update: func(changed proxmox.Params) (resource.Request, error) {
		// Proxmox removes the servers that are not sent.
		whole := lo.Assign(have, proxmox.Config(changed))
		params := proxmox.Params{"search": whole["search"]}
		for i, server := range strings.Fields(whole["nameservers"]) {
			params["dns"+strconv.Itoa(i+1)] = server
		}
		return resource.Request{Kind: declared.Update, Write: proxmox.Put(proxmox.Path("nodes", n.pve.Name, "dns"), params)}, nil
	}}
}
