package pvesim

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// Packet is the first of a connection, on its way to a guest or from it.
type Packet struct {
	// NIC is such as "net0", which is the default.
	NIC string
	// Out is true for a packet that the guest sends.
	Out              bool
	Proto            string
	From, To         netip.Addr
	FromPort, ToPort int
}

// Admits reports, for each packet, whether a guest's firewall lets it through. DHCP
// and neighbour discovery, which pass ahead of all rules, are not simulated.
func (s *Sim) Admits(vmid int, packets ...Packet) []bool {
	defer s.lock()()
	admitted := make([]bool, len(packets))
	for i, p := range packets {
		p.NIC = cmp.Or(p.NIC, "net0")
		admitted[i] = s.guests[vmid] != nil && s.admits(s.guests[vmid], p)
	}
	return admitted
}

func (s *Sim) admits(g *guest, p Packet) bool {
	f, nic := s.firewalls.of(g.vmid), g.parse(p.NIC, g.current[p.NIC])
	if s.firewalls.cluster.options.number("enable", 0) == 0 || !f.options.on("enable") || !nic.on("firewall") {
		return true
	}
	if !p.Out {
		return cmp.Or(s.verdict(&f.rules, f, p), f.options["policy_in"]) == "ACCEPT"
	}
	set := f.sets["ipfilter-"+p.NIC]
	// A container's static addresses are in its filter unasked.
	static := slices.ContainsFunc([]string{nic["ip"], nic["ip6"]}, func(ip string) bool { return strings.HasPrefix(ip, p.From.String()+"/") })
	if (set != nil || f.options.on("ipfilter")) && !static && (set == nil || !set.holds(p.From)) {
		return false
	}
	return cmp.Or(s.verdict(&f.rules, f, p), f.options["policy_out"], "ACCEPT") == "ACCEPT"
}

// verdict is the action of the first rule that matches, or "". A rule with an error, and a group that is missing, match nothing.
func (s *Sim) verdict(l *ruleList, f *firewallFile, p Packet) string {
	for _, r := range l.rules {
		if !r.on("enable") || cmp.Or(r["iface"], p.NIC) != p.NIC {
			continue
		}
		if r["type"] != "group" {
			if (r["type"] == "out") == p.Out && matchesPorts(r, p) && s.matchesAddress(f, r["source"], p.From) && s.matchesAddress(f, r["dest"], p.To) {
				return r["action"]
			}
		} else if group := s.firewalls.groups[r["action"]]; group != nil {
			if action := s.verdict(group, &s.firewalls.cluster, p); action != "" {
				return action
			}
		}
	}
	return ""
}

func matchesPorts(r Options, p Packet) bool {
	within := func(list string, port int) bool {
		if list == "" {
			return true
		}
		ranges, _ := portRanges(list)
		return slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= port && port <= r[1] })
	}
	return cmp.Or(r["proto"], p.Proto) == p.Proto && within(r["dport"], p.ToPort) && within(r["sport"], p.FromPort) &&
		(!r.has("macro") || slices.ContainsFunc(macros[r["macro"]], func(part Options) bool { return matchesPorts(part, p) }))
}

func (s *Sim) matchesAddress(f *firewallFile, list string, address netip.Addr) bool {
	if list == "" {
		return true
	}
	if name, isSet := strings.CutPrefix(list, "+"); isSet {
		set := s.findSet(f, name)
		return set != nil && set.holds(address)
	}
	ranges, _ := addressRanges(list)
	return slices.ContainsFunc(ranges, func(r addressRange) bool { return r.holds(address) })
}
