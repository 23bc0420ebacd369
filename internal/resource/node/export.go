package node

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// exporter is a node as it was read.
type exporter struct {
	node   *Node
	dns    proxmox.Config
	dnsErr error
}

func newExporter(n *Node) exporter {
	x := exporter{node: n}
	x.dns, x.dnsErr = n.Plan.Live.DNS.Get(n.pve.Name)
	return x
}

func (x exporter) Traits() model.Traits { return x.node.traits() }

// exportedKinds has the kinds of interface that pvebox makes, by Proxmox's type.
var exportedKinds = map[string]*intent.Resource{"bond": intent.Bonds, "bridge": intent.Bridges}

// derived are options that Proxmox works out from others, or gives every bond or bridge.
var derived = strings.Fields("type active exists families method method6 priority address netmask address6 netmask6 altnames " +
	"bridge_fd bridge_stp bond_miimon")

// Export gives the node's interfaces, and as its context its DNS and the options of its bonds and bridges.
func (x exporter) Export(inherited json.RawMessage) resource.Export {
	pve := x.node.pve
	out := resource.Export{Key: x.node.Key}
	out.Fields.Add("name", pve.Name, false)
	section := ""
	if top, _ := intent.AsObject(inherited); top["node"] != nil {
		section = "node." // It has the last word within a context.
	}
	declare := func(path string, entry intent.Object) {
		out.Context = intent.Overlay(out.Context, intent.At(section+path, intent.JSON(entry)))
	}

	servers := strings.Join([]string{x.dns["dns1"], x.dns["dns2"], x.dns["dns3"]}, " ")
	switch dns, unsaid := intent.DNS.Write(proxmox.Config{"search": x.dns["search"], "nameservers": servers}); {
	case x.dnsErr != nil:
		out.Lacks("dns", "not read: "+x.dnsErr.Error())
	case dns["search"] == nil || unsaid != nil:
		out.Lacks("dns", resource.Unsayable)
	default:
		declare(intent.DNS.Key, dns)
	}
	out.Lacks("images", "Proxmox keeps no record of where a file came from; declare them under images and config_drives")

	switch {
	case pve.Unread != "":
		out.Lacks("interfaces", "not read: "+pve.Unread)
	case pve.Staged != "":
		out.Lacks("interfaces", "the network has changes that are not applied; apply or revert them")
	default:
		for _, iface := range pve.Interfaces {
			if entry := exportInterface(&out, iface); entry != nil {
				declare(exportedKinds[iface.Type].Key+"."+iface.Name, entry)
			}
		}
	}
	return out
}

// exportInterface adds what lives on an interface's row, and returns the rest as an entry, or nil.
func exportInterface(out *resource.Export, iface proxmox.NodeInterface) intent.Object {
	options, kind := iface.Options, exportedKinds[iface.Type]
	var row resource.Values
	row.Add("name", iface.Name, false)
	row.Add("type", cmp.Or(portTypes[iface.Type], "other"), false)
	for _, name := range []string{"mtu", "cidr", "cidr6"} {
		row.Add(name, options[name], name == "mtu")
	}
	if members := strings.Fields(options["slaves"] + " " + options["bridge_ports"]); len(members) > 0 {
		row = append(row, resource.Value{Name: "members", JSON: intent.JSON(members)})
	}
	out.Interfaces = append(out.Interfaces, row)
	if kind == nil {
		if portTypes[iface.Type] != "" || options["cidr"]+options["cidr6"]+options["mtu"] != "" {
			out.Lacks(iface.Name, "pvebox configures only Linux bonds and bridges")
		}
		return nil
	}

	rest := lo.Assign(proxmox.Config{"autostart": "0"}, options, proxmox.Config{kind.KeyedBy: iface.Name})
	maps.DeleteFunc(rest, func(name, value string) bool {
		return kind.Homes[name] != "" || slices.Contains(derived, name) || name == "bridge_vids" && value == "2-4094"
	})
	entry, unsaid := kind.Write(rest)
	if entry[kind.KeyedBy] == nil {
		out.Lacks(iface.Name, resource.Unsayable)
		return nil
	}
	for _, name := range unsaid {
		out.Lacks(iface.Name+"."+name, resource.Unsayable)
	}
	delete(entry, kind.KeyedBy)
	return entry
}
