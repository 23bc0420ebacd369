package firewall

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// A NIC's filter is an IP set. It acts as soon as it has its name, so it is filled under another.
const (
	filterPrefix = "ipfilter-"
	draftPrefix  = mark + "-"
)

// Filter is what one NIC's filter is to be.
type Filter struct {
	// Addresses are all that the NIC may send from.
	Addresses []netip.Addr
	// Off is true if it is to have no filter of pvebox's.
	Off bool
}

// ownAddresses are those that pvebox has put into a set.
func ownAddresses(set proxmox.IPSet) []proxmox.IPSetEntry {
	return lo.Filter(set.Entries, func(e proxmox.IPSetEntry, _ int) bool {
		return isMarked(e.Comment) && !e.Excludes && addressOf(e).IsValid()
	})
}

func addressOf(e proxmox.IPSetEntry) netip.Addr {
	address, _ := netip.ParseAddr(e.CIDR) // A network or an alias is no address of IPAM's.
	return address
}

func holds(set proxmox.IPSet, address netip.Addr) bool {
	return slices.ContainsFunc(set.Entries, func(e proxmox.IPSetEntry) bool { return addressOf(e) == address })
}

// isWhollyOwn reports whether deleting a set takes nothing of people's.
func isWhollyOwn(set proxmox.IPSet) bool {
	return isMarked(set.Comment) && len(ownAddresses(set)) == len(set.Entries)
}

// filterSteps leads to some filters: narrow are the steps that let less through, and widen the others.
func filterSteps(have proxmox.Firewall, want map[string]Filter) (narrow, widen []Step) {
	s := sets{Firewall: have}
	s.Sets = lo.Assign(have.Sets)
	for _, narrowing := range []bool{true, false} {
		narrow, s.steps, s.widening = s.steps, nil, !narrowing
		for _, nic := range slices.Sorted(maps.Keys(want)) {
			s.lead(nic, want[nic], narrowing)
		}
	}
	return narrow, s.steps
}

// sets are a guest's, as the steps so far leave them.
type sets struct {
	proxmox.Firewall
	steps []Step
	// widening is true while the steps that are taken let more through.
	widening bool
}

// lead takes the steps of one direction for one NIC.
func (s *sets) lead(nic string, want Filter, narrowing bool) {
	name, draft := filterPrefix+nic, draftPrefix+nic
	set, exists := s.Sets[name]
	// With this option of people's, a NIC without a set may send from no address, not from any.
	setNarrows := !s.Options.Bool("ipfilter")
	if (exists || want.Off) && isWhollyOwn(s.Sets[draft]) {
		s.deleteSet(draft, "")
	}
	switch {
	case want.Off && isWhollyOwn(set) && narrowing != setNarrows:
		s.deleteSet(name, describeFilter(nic, set, nil))
	case want.Off:
	case exists:
		s.fill(nic, name, want.Addresses, narrowing)
	case narrowing == setNarrows:
		if !lo.HasKey(s.Sets, draft) {
			s.Sets[draft] = proxmox.IPSet{Comment: mark}
			s.take(Step{Write: s.CreateSet(draft, mark), kind: "create IP set", subject: draft})
		}
		s.fill("", draft, want.Addresses, true)
		s.fill("", draft, want.Addresses, false)
		s.Sets[name] = s.Sets[draft]
		delete(s.Sets, draft)
		s.take(Step{Write: s.RenameSet(draft, name), kind: "rename IP set", subject: name, new: describeFilter(nic, s.Sets[name], want.Addresses)})
	}
}

// fill takes addresses out of a set, or puts them in. Those of a draft have no NIC, and change nothing yet.
func (s *sets) fill(nic, name string, want []netip.Addr, narrowing bool) {
	set := s.Sets[name]
	change := func(address string) string { return lo.Ternary(nic == "", "", nic+": "+address) }
	for _, e := range ownAddresses(set) {
		if narrowing && !slices.Contains(want, addressOf(e)) {
			set.Entries = lo.Without(set.Entries, e)
			s.Sets[name] = set
			s.take(Step{Write: s.RemoveAddress(name, e.CIDR), kind: "delete address", subject: name + " " + e.CIDR, old: change(e.CIDR)})
		}
	}
	for _, address := range want {
		if text := address.String(); !narrowing && !holds(set, address) {
			set.Entries = append(slices.Clip(set.Entries), proxmox.IPSetEntry{CIDR: text, Comment: mark})
			s.Sets[name] = set
			s.take(Step{Write: s.AddAddress(name, text, mark), kind: "add address", subject: name + " " + text, new: change(text)})
		}
	}
}

func (s *sets) deleteSet(name, old string) {
	delete(s.Sets, name)
	s.take(Step{Write: s.DeleteSet(name), kind: "delete IP set", subject: name, old: old})
}

func (s *sets) take(step Step) {
	step.field, step.leaves = fieldFilter, filterFingerprint(s.Sets)
	if step.old+step.new != "" {
		step.filters = &proxmox.Match{Type: "out", Source: step.kind + " " + step.subject}
	}
	if step.filters != nil && s.widening {
		step.opens = []proxmox.Match{*step.filters}
	}
	s.steps = append(s.steps, step)
}

// describeFilter lists a set's addresses as they are merged: pvebox's, and the wanted ones that people have put there.
func describeFilter(nic string, set proxmox.IPSet, want []netip.Addr) string {
	addresses := lo.Map(ownAddresses(set), func(e proxmox.IPSetEntry, _ int) netip.Addr { return addressOf(e) })
	return listAddresses(nic, lo.Union(addresses, lo.Filter(want, func(a netip.Addr, _ int) bool { return holds(set, a) })))
}

func listAddresses(nic string, addresses []netip.Addr) string {
	texts := lo.Map(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare), func(a netip.Addr, _ int) string { return a.String() })
	return nic + ": " + lo.Ternary(len(texts) == 0, "no address", strings.Join(texts, ", "))
}

// describeFilters gives both sides of the merge. They are equal if there is no step to take.
func describeFilters(have proxmox.Firewall, want map[string]Filter) (inProxmox, inNetBox string) {
	var is, wanted []string
	for _, nic := range slices.Sorted(maps.Keys(want)) {
		if set, exists := have.Sets[filterPrefix+nic]; exists && (!want[nic].Off || isWhollyOwn(set)) {
			is = append(is, describeFilter(nic, set, want[nic].Addresses))
		}
		if isWhollyOwn(have.Sets[draftPrefix+nic]) {
			is = append(is, nic+": unfinished")
		}
		if !want[nic].Off {
			wanted = append(wanted, listAddresses(nic, want[nic].Addresses))
		}
	}
	return strings.Join(is, "; "), strings.Join(wanted, "; ")
}

// filterFingerprint stands for what is pvebox's in a guest's sets.
func filterFingerprint(all map[string]proxmox.IPSet) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if set := all[name]; isMarked(set.Comment) || len(ownAddresses(set)) > 0 {
			parts = append(parts, describeFilter(name, set, nil))
		}
	}
	return model.Hash(parts...)
}
