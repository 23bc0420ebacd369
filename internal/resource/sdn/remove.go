package sdn

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// staleMark is for a row that asks for the removal of something which it never stood for.
func staleMark(row string) string {
	return fmt.Sprintf("it is not removed, as the %s had the tag %s before pvebox knew this as its own; take that tag off, and add it again after the next pass",
		row, model.TagDestroy)
}

// remove takes an entry away with all that is in it, or nothing.
func (s *planner) remove(k key, tenant *resource.Tenant) {
	e := entryOf(k)
	e.Values["purged"] = "1"
	if s.running[k] != nil {
		s.keep(k)
	}
	s.merge(k, e, func(proxmox.Config) error { return cmp.Or(checkTenant(tenant), s.checkRemovable(k)) })
	whole, wished := s.wishes[k]
	if !wished {
		return
	}
	for _, inner := range s.running.Keys() {
		if !holds(k, inner) {
			continue
		}
		delete(s.want, inner)
		s.wishes[inner] = s.For(fieldOf(inner), model.Hash(whole.Hash, fieldOf(inner)), whole)
		if inner.VNet != "" && inner.Subnet == "" {
			// No guest is to be put on it meanwhile.
			s.Plan.Missing = append(s.Plan.Missing, bridge(inner.VNet, ""))
		}
	}
}

func (s *planner) checkRemovable(k key) error {
	for _, inner := range s.running.Keys() {
		switch {
		case !holds(k, inner):
		case inner != k && !Claims(*s.state, inner):
			return fmt.Errorf("it is not removed, since it has the %s, which no tagged row stands for; remove that in Proxmox first", inner)
		case s.running[inner]["dhcp-range"] != "":
			return fmt.Errorf("it is not removed, since the %s has a DHCP range; remove that in Proxmox first", inner)
		}
	}
	user, err := s.userOf(k, nil)
	if user != "" {
		return fmt.Errorf("it is not removed, since %s; move that guest first", user)
	}
	return err
}

// userOf names a guest that needs an entry, on some nodes or with nil on any. Proxmox does
// not check that. A guest that cannot be seen or read might need it, so is an error.
func (s *planner) userOf(k key, nodes []string) (string, error) {
	var vnets []string
	for _, other := range s.running.Keys() {
		if other.VNet != "" && other.Subnet == "" && (holds(k, other) || holds(other, k)) {
			vnets = append(vnets, other.VNet)
		}
	}
	if vnets == nil {
		return "", nil
	}
	live := s.Plan.Live.Fresh
	guests := lo.Filter(s.Plan.Proxmox.Guests, func(g *proxmox.Guest, _ int) bool { return nodes == nil || slices.Contains(nodes, g.Node) })
	// What the pass has read is enough to find a user. To prove that there is none, each guest is read with what it has pending.
	for _, g := range guests {
		if user := use(g, vnets, k.Prefix()); user != "" && !live.Asked(g) {
			return user, nil
		}
	}
	var unread error
	for _, g := range guests {
		fresh, err := live.Get(g)
		if err != nil {
			unread = resource.Holdf(model.Waiting, "it stays while %s, which may use it, cannot be read", model.GuestKey(g.Kind, g.VMID))
		} else if user := use(fresh, vnets, k.Prefix()); user != "" {
			return user, nil
		}
	}
	if !s.Plan.Proxmox.Privileges.Has("/vms/*", "VM.Audit") {
		return "", s.Lacks("VM.Audit", "/vms")
	}
	return "", unread
}

// use says how a guest is on one of some vnets, and in a subnet if that is valid.
func use(g *proxmox.Guest, vnets []string, subnet netip.Prefix) string {
	for _, vnet := range vnets {
		slots := g.NICsOn(vnet)
		if len(slots) > 0 && !subnet.IsValid() {
			return fmt.Sprintf("%s is on the vnet %s", model.GuestKey(g.Kind, g.VMID), vnet)
		}
		if address, has := lo.Find(addresses(g, slots), func(a netip.Prefix) bool { return subnet.Contains(a.Addr()) }); has && len(slots) > 0 {
			return fmt.Sprintf("%s has the address %s", model.GuestKey(g.Kind, g.VMID), address.Addr())
		}
	}
	return ""
}

// addresses lists those that some NICs are given, and all that the guest reports.
func addresses(g *proxmox.Guest, slots []string) (all []netip.Prefix) {
	for _, slot := range slices.Sorted(slices.Values(slots)) {
		props := proxmox.ParseProps(g.Config[slot]+","+g.Config["ipconfig"+strings.TrimPrefix(slot, "net")], "")
		for _, family := range []string{"ip", "ip6"} {
			if address, err := netip.ParsePrefix(props.Get(family)); err == nil {
				all = append(all, address)
			}
		}
	}
	for _, live := range g.Live {
		all = append(all, live.Addresses...)
	}
	return all
}
