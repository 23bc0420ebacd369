package ifaces

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Edit is one request that stages a change to one interface.
type Edit struct {
	Name string
	// Write lacks its path, which names the interface unless the edit Creates it.
	proxmox.Write
	Creates bool
	// Staged is the whole network as it should read afterwards.
	Staged model.Network
}

// Edits leads from one network to another. Proxmox checks the file after every
// edit, so interfaces first give up, from the top down, what others are to take,
// and are then built from the bottom up.
func Edits(from, to model.Network) []Edit {
	changed := slices.DeleteFunc(Names(from, to), func(name string) bool { return maps.Equal(from[name], to[name]) })
	var edits []Edit
	// asked leaves out Proxmox's own additions, which are not to be taken back.
	asked, staged := from.Clone(), from
	each := func(kind string, next func(name string) (model.Interface, bool)) {
		for _, name := range changed {
			if cmp.Or(to[name]["type"], from[name]["type"]) != kind {
				continue
			}
			if iface, now := next(name); now && !maps.Equal(asked[name], iface) {
				e := edit(name, asked[name], iface, staged)
				edits, asked[name], staged = append(edits, e), iface, e.Staged
			}
		}
	}
	remove := func(name string) (model.Interface, bool) { return nil, to[name] == nil }
	release := func(name string) (model.Interface, bool) {
		return released(from[name], to[name]), len(changed) > 1 && from[name] != nil && to[name] != nil
	}
	build := func(name string) (model.Interface, bool) { return to[name], true }
	for _, kind := range []string{Bridge, Bond} {
		each(kind, remove)
		each(kind, release)
	}
	for _, kind := range []string{NIC, Bond, Bridge} {
		each(kind, build)
	}
	return edits
}

func mtu(iface model.Interface) int {
	n, _ := strconv.Atoi(iface["mtu"])
	return cmp.Or(n, 1500)
}

// released is an interface without the members, routes and MTU that it is to lose.
func released(from, to model.Interface) model.Interface {
	iface := lo.Assign(from)
	SetMembers(iface, slices.DeleteFunc(Members(from), func(name string) bool { return !slices.Contains(Members(to), name) }))
	for _, key := range []string{"cidr", "cidr6", "gateway", "gateway6"} {
		if to[key] == "" {
			delete(iface, key)
		}
	}
	if mtu(to) < mtu(from) {
		Set(iface, "mtu", to["mtu"])
	}
	return iface
}

func edit(name string, old, iface model.Interface, staged model.Network) Edit {
	staged = staged.Clone()
	if iface == nil {
		delete(staged, name)
		return Edit{Name: name, Write: proxmox.Delete("", nil), Staged: written(staged)}
	}
	e := Edit{Name: name, Write: proxmox.Put("", proxmox.Params{"type": iface["type"]})}
	if old == nil {
		e.Params["iface"], staged[name] = name, model.Interface{}
		e.Write, e.Creates = proxmox.Post("", e.Params), true
	}
	// Options that are not sent stay, but for addresses. A flag is turned off by
	// deleting it: Proxmox takes bridge_vlan_aware=0 as on.
	var gone []string
	for _, key := range append(Changed(old, iface), "cidr", "cidr6", "gateway", "gateway6") {
		if Set(staged[name], key, iface[key]); iface[key] != "" {
			e.Params[key] = iface[key]
		} else if old[key] != "" && !slices.Contains(gone, key) {
			gone = append(gone, key)
		}
	}
	if gone != nil {
		e.Params["delete"] = strings.Join(gone, ",")
	}
	e.Staged = written(staged)
	return e
}

// changedWords lists the words on the lines that a unified diff adds or removes.
func changedWords(diff, signs string) (lines [][]string) {
	for line := range strings.Lines(diff) {
		if strings.Contains(signs, line[:1]) && !strings.HasPrefix(line, "--- ") && !strings.HasPrefix(line, "+++ ") {
			lines = append(lines, strings.Fields(strings.TrimPrefix(line[1:], "#")))
		}
	}
	return lines
}

// Shows reports whether a diff has a trace of the change to one interface. If
// not, that change has been applied since, and what is staged is another.
func Shows(diff, name string, from, to model.Interface) bool {
	var traces []string
	for _, key := range Changed(from, to) {
		switch key {
		case "type", "autostart":
			traces = append(traces, name)
		case "bridge_vlan_aware":
			traces = append(traces, "bridge-vlan-aware")
		default:
			traces = append(traces, strings.Fields(from[key]+" "+to[key])...)
		}
	}
	return lo.Some(slices.Concat(changedWords(diff, "+-")...), traces)
}

// LostAddresses lists those that a diff drops and the API never showed: any edit
// keeps only the last address of each family, on every interface.
func LostAddresses(diff string, applied model.Network) []string {
	addresses := func(sign string) (found []string) {
		for _, words := range changedWords(diff, sign) {
			if len(words) > 1 && words[0] == "address" {
				found = append(found, host(words[1]))
			}
		}
		return found
	}
	known := addresses("+")
	for _, iface := range applied {
		known = append(known, host(iface["cidr"]), host(iface["cidr6"]))
	}
	return lo.Without(addresses("-"), known...)
}

func host(cidr string) string {
	address, _, _ := strings.Cut(cidr, "/")
	return address
}
