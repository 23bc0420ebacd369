package ifaces

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Check says why an interface must not be changed as it is between two networks,
// or returns nil. The node is reached at the management addresses.
func Check(name string, from, to model.Network, management []netip.Addr) error {
	old, iface := from[name], to[name]
	if maps.Equal(old, iface) {
		return nil
	}
	if what := cuts(old, iface); what != "" && slices.Contains(lifeline(from, management), name) {
		return fmt.Errorf("%s could cut the node's management address, and Proxmox has no rollback; make this change at the node", what)
	}
	if iface == nil {
		return checkUnused(name, to)
	}
	if method := cmp.Or(old["method"], old["method6"]); method != "" {
		return fmt.Errorf("its address method is %s, which an edit through Proxmox's API would drop; make this change at the node", method)
	}
	return checkWhole(name, to)
}

// cuts names what in a change can make an interface stop carrying its traffic.
func cuts(old, iface model.Interface) string {
	if iface == nil {
		return "removing it"
	}
	for _, key := range Changed(old, iface) {
		switch key {
		case "comments", "mtu", "bond_xmit_hash_policy":
		case "bridge_ports", "slaves":
			if !lo.Every(Members(iface), Members(old)) {
				return "taking a member out"
			}
		default:
			if old[key] != "" || key == "bond_mode" {
				return "changing its " + key
			}
		}
	}
	return ""
}

// below lists the interfaces that one stands on.
func below(name string, iface model.Interface) []string {
	names := strings.Fields(strings.Join([]string{
		iface["bridge_ports"], iface["slaves"], iface["ovs_ports"], iface["ovs_bonds"], iface["ovs_bridge"], iface["vlan-raw-device"],
	}, " "))
	if i := strings.LastIndexAny(name, ".:"); i > 0 {
		names = append(names, name[:i])
	}
	return names
}

// lifeline lists the interfaces that carry a management address, with all below
// them. If one of those addresses is on none, any with an address may carry it.
func lifeline(w model.Network, management []netip.Addr) []string {
	holders := func(has func(model.Interface) bool) []string {
		return slices.DeleteFunc(Names(w), func(name string) bool { return !has(w[name]) })
	}
	var names []string
	for i, addr := range management {
		found := holders(func(iface model.Interface) bool {
			return addr.IsValid() && (parsed(iface["cidr"]) == addr || parsed(iface["cidr6"]) == addr)
		})
		if len(found) == 0 && i == 0 {
			found = holders(func(iface model.Interface) bool {
				return cmp.Or(iface["cidr"], iface["cidr6"], iface["method"], iface["method6"]) != ""
			})
		}
		names = append(names, found...)
	}
	for i := 0; i < len(names); i++ {
		names = append(names, lo.Without(lo.Uniq(below(names[i], w[names[i]])), names...)...)
	}
	return names
}

func parsed(cidr string) netip.Addr {
	prefix, _ := netip.ParsePrefix(cidr) // What is no address equals none.
	return prefix.Addr()
}

func checkUnused(name string, w model.Network) error {
	for _, other := range Names(w) {
		for _, lower := range below(other, w[other]) {
			if lower == name || strings.HasPrefix(lower, name+".") {
				return fmt.Errorf("it is not purged, since %s stands on it; change that first", other)
			}
		}
	}
	return nil
}

// checkWhole finds what Proxmox would refuse, drop in silence, or take and then not work with.
func checkWhole(name string, w model.Network) error {
	iface := w[name]
	if iface["type"] == Bond && iface["slaves"] == "" {
		return errors.New("a bond needs members; set the LAG field on their interface rows")
	}
	if iface["bond_xmit_hash_policy"] != "" && !hashes(iface["bond_mode"]) {
		return errors.New("bond_xmit_hash_policy needs the bond_mode 802.3ad or balance-xor; set one of those, or the policy to null")
	}
	for _, family := range []string{"", "6"} {
		if iface["gateway"+family] != "" && iface["cidr"+family] == "" {
			return errors.New("a gateway needs an address of its family; assign one to the interface")
		}
	}
	for _, other := range slices.DeleteFunc(Names(w), func(other string) bool { return other == name }) {
		for _, key := range []string{"gateway", "gateway6"} {
			if iface[key] != "" && w[other][key] != "" {
				return fmt.Errorf("a node has one %s, and %s has it; take one of them away", key, other)
			}
		}
		for _, key := range []string{"cidr", "cidr6"} {
			if iface[key] != "" && parsed(iface[key]) == parsed(w[other][key]) {
				return fmt.Errorf("%s has the address %s too; assign another", other, host(iface[key]))
			}
		}
		for _, member := range Members(iface) {
			if slices.Contains(Members(w[other]), member) {
				return fmt.Errorf("%s is a member of %s too; clear one of the two on its row", member, other)
			}
			if member == other && cmp.Or(w[other]["cidr"], w[other]["cidr6"], w[other]["method"]) != "" {
				return fmt.Errorf("its member %s has an address, which it would lose the use of; take that off first", member)
			}
		}
	}
	return nil
}
