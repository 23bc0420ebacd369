// Package ifaces knows a node's interfaces file as Proxmox's API shows it: which
// edits lead from one state to another, what Proxmox makes of each, and which
// would cut the node off. It does no I/O.
package ifaces

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// The types of interface that pvebox edits.
const (
	Bridge = "bridge"
	Bond   = "bond"
	NIC    = "eth"
)

// MemberLists has the option in which each type lists its members.
var MemberLists = map[string]string{Bridge: "bridge_ports", Bond: "slaves"}

// derived options follow from others or from the running system, or Proxmox adds them as it writes.
var derived = strings.Fields("iface priority active exists families address address6 netmask netmask6 bridge_stp bridge_fd bond_miimon")

// defaults are the values that say the same as no value.
var defaults = model.Interface{
	"method": "manual", "method6": "manual", "autostart": "0", "bridge_vlan_aware": "0", "bond_mode": "balance-rr", "bridge_vids": "2-4094",
}

// Read gives interfaces in the form in which they are compared and stored.
func Read(list []proxmox.NodeInterface) model.Network {
	w := model.Network{}
	for _, listed := range list {
		iface := model.Interface{}
		for key, value := range listed.Options {
			switch family, isMethod := strings.CutPrefix(key, "method"); {
			case slices.Contains(derived, key), isMethod && value == "static" && listed.Options["cidr"+family] != "":
			case strings.HasPrefix(key, "options"):
				// These are lines of any kind, and may hold a password.
				Set(iface, key, model.Hash(value))
			case key == "comments6" && listed.Options["comments"] == "":
				// Proxmox moves the comment of an interface that has only IPv6.
				Set(iface, "comments", value)
			default:
				Set(iface, key, value)
			}
		}
		w[listed.Name] = iface
	}
	return w
}

// List is the reverse of [Read], as far as the mirror needs it.
func List(w model.Network) []proxmox.NodeInterface {
	var list []proxmox.NodeInterface
	for _, name := range Names(w) {
		list = append(list, proxmox.NodeInterface{Name: name, Type: w[name]["type"], Options: proxmox.Config(w[name])})
	}
	return list
}

// Names lists the interfaces of some networks, sorted.
func Names(networks ...model.Network) []string {
	return slices.Sorted(maps.Keys(lo.Assign(networks...)))
}

// Set gives an option a value, or with "" or its default removes it.
func Set(iface model.Interface, key, value string) {
	if value = strings.TrimSpace(value); key == "bridge_ports" || key == "slaves" {
		value = strings.Join(slices.Compact(slices.Sorted(strings.FieldsSeq(value))), " ")
	}
	if value == "" || value == defaults[key] {
		delete(iface, key)
	} else {
		iface[key] = value
	}
}

// Members lists a bridge's ports or a bond's slaves.
func Members(iface model.Interface) []string {
	return strings.Fields(iface[MemberLists[iface["type"]]])
}

// SetMembers replaces them.
func SetMembers(iface model.Interface, members []string) {
	Set(iface, MemberLists[iface["type"]], strings.Join(members, " "))
}

// Changed lists the options in which two states of an interface differ, sorted.
func Changed(a, b model.Interface) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(lo.Assign(a, b))), func(key string) bool { return a[key] == b[key] })
}

// Hash stands for a state of an interface.
func Hash(iface model.Interface) string {
	return model.Hash(lo.FlatMap(Changed(nil, iface), func(key string, _ int) []string { return []string{key, iface[key]} })...)
}

func hashes(mode string) bool { return mode == "802.3ad" || mode == "balance-xor" }

// written is what Proxmox makes of a network as it writes the file.
func written(w model.Network) model.Network {
	w = w.Clone()
	for _, iface := range w {
		if !hashes(iface["bond_mode"]) {
			delete(iface, "bond_xmit_hash_policy")
		}
		if iface["bond_mode"] != "active-backup" {
			delete(iface, "bond-primary")
		}
		if iface["bridge_vlan_aware"] == "" {
			delete(iface, "bridge_vids")
		}
		for slave := range strings.FieldsSeq(iface["slaves"] + " " + iface["ovs_bonds"]) {
			if w[slave] != nil {
				w[slave]["autostart"] = "1"
			}
		}
	}
	return w
}

// Differences names each interface, with its options, in which two networks differ once written.
func Differences(a, b model.Network) []string {
	a, b = written(a), written(b)
	var found []string
	for _, name := range Names(a, b) {
		switch keys := Changed(a[name], b[name]); {
		case a[name] == nil || b[name] == nil:
			found = append(found, name)
		case len(keys) > 0:
			found = append(found, name+" ("+strings.Join(keys, ", ")+")")
		}
	}
	return found
}
