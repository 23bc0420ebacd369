package intent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
)

// What one of Proxmox's rules holds at most. A range of ports counts as two.
const (
	maxPorts         = 15
	maxAddressesText = 512
)

// MaxRules is the most rules of Proxmox's that a guest or a security group may ask for.
const MaxRules = 256

// ErrTooManyRules is why more are refused.
var ErrTooManyRules = fmt.Errorf("this makes over %d rules in Proxmox; use prefixes, ranges of ports, or an IP set", MaxRules)

var (
	withPorts    = words("tcp udp udplite sctp dccp 6 17 33 132 136")
	icmpVersions = map[string]int{"icmp": 4, "icmpv6": 6, "ipv6-icmp": 6}
)

// Rules gives an entry of [GuestRule] or [GroupRule] as Proxmox takes it, which may be as several rules.
func (e Entry) Rules() ([]proxmox.Rule, error) {
	v := e.Values
	r := proxmox.Rule{Comment: v["comment"], Match: proxmox.Match{Type: proxmox.GroupRule, Action: v["group"], Interface: v["interface"]}}
	if r.Action != "" {
		if others := sortedKeys(lo.OmitByKeys(v, words("group interface comment"))); len(others) > 0 {
			return nil, fmt.Errorf("a rule that names a group takes no %s; make that a rule of its own", others[0])
		}
		return []proxmox.Rule{r}, nil
	}
	r.Type, r.Action, r.Log = e.Text("direction"), strings.ToUpper(v["action"]), strings.TrimPrefix(v["log"], "nolog")
	r.Proto, r.Macro, r.ICMPType = strings.ToLower(v["proto"]), strings.ToLower(v["macro"]), v["icmp_type"]
	ports, portErr := e.ports("port")
	sourcePorts, sourcePortErr := e.ports("source_port")
	sources, sourceErr := e.Addresses("source")
	dests, destErr := e.Addresses("dest")
	switch r.SourcePort = strings.Join(sourcePorts, ","); {
	case r.Action == "":
		return nil, errors.New("it needs an action: accept, drop or reject")
	case len(ports)+len(sourcePorts) > 0 && !slices.Contains(withPorts, r.Proto):
		return nil, errors.New("a port needs a protocol that has ports, such as proto: tcp")
	case r.ICMPType != "" && icmpVersions[r.Proto] == 0:
		return nil, errors.New("icmp_type needs proto: icmp, or ipv6-icmp")
	}
	return Spread(r, ports, sources, dests), cmp.Or(portErr, sourcePortErr, sourceErr, destErr)
}

// items refuses a list that is there but empty, as a rule without the key matches everything.
func (e Entry) items(name string) ([]string, error) {
	if e.Has(name) && e.Values[name] == "" {
		return nil, fmt.Errorf("%s is empty; fill it in, or take the key out to mean any", name)
	}
	return SplitList(e.Values[name]), nil
}

func (e Entry) ports(name string) ([]string, error) {
	items, err := e.items(name)
	for i, item := range items {
		if items[i] = strings.ToLower(item); item[0] > '9' {
			continue // A service's name, which only the node knows.
		}
		items[i] = strings.Replace(item, "-", ":", 1)
		from, to, isRange := strings.Cut(items[i], ":")
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || isRange && (lastErr != nil || last < first) {
			return nil, fmt.Errorf("%s has %s; a port is at most 65535, and a range goes upwards", name, item)
		}
	}
	return items, err
}

// Addresses checks and returns an attribute that lists sources or destinations.
func (e Entry) Addresses(name string) ([]string, error) {
	items, err := e.items(name)
	for i, item := range items {
		network, notNetwork := netip.ParsePrefix(item)
		switch {
		case notNetwork == nil && network != network.Masked():
			return nil, fmt.Errorf("%s has %s; write %s for the network, or %s for the one address", name, item, network.Masked(), network.Addr())
		case ipVersion(item) == 0 && !matches(`\+?((dc|guest|sdn)/)?[A-Za-z][A-Za-z0-9_-]{1,63}`, item):
			return nil, fmt.Errorf("entry %d of %s is no address, prefix, range, alias or +ipset; an example is 192.0.2.0/24", i+1, name)
		}
	}
	return items, err
}

// ipVersion is that of an address, a prefix or a range, and 0 for anything else.
func ipVersion(item string) int {
	from, to, isRange := strings.Cut(item, "-")
	first, _ := netip.ParseAddr(from)
	last, _ := netip.ParseAddr(to)
	if network, err := netip.ParsePrefix(item); err == nil {
		first = network.Addr()
	}
	if !first.IsValid() || first.Zone()+last.Zone() != "" || isRange && (last.BitLen() != first.BitLen() || last.Less(first)) {
		return 0
	}
	return lo.Ternary(first.Is4(), 4, 6)
}

// Spread gives a rule its ports and addresses, in as many copies as Proxmox needs: one holds few ports,
// and addresses of one IP version. An empty list matches everything. It stops once it is past [MaxRules].
func Spread(r proxmox.Rule, ports, sources, dests []string) (rules []proxmox.Rule) {
	destLists, portLists := addressLists(dests), pack(ports, func(list, port string) bool {
		both := list + "," + port
		return 1+strings.Count(both, ",")+strings.Count(both, ":") <= maxPorts
	})
	for _, r.Source = range addressLists(sources) {
		for _, r.Dest = range destLists {
			if versions := lo.Uniq(lo.Compact([]int{listVersion(r.Source), listVersion(r.Dest), icmpVersions[r.Proto]})); len(versions) > 1 {
				continue
			}
			for _, r.Port = range portLists {
				if rules = append(rules, r); len(rules) > MaxRules {
					return rules
				}
			}
		}
	}
	return rules
}

func listVersion(list string) int {
	first, _, _ := strings.Cut(list, ",")
	return ipVersion(first)
}

// addressLists leaves each range and name on its own, as Proxmox demands.
func addressLists(items []string) []string {
	return pack(items, func(list, item string) bool {
		both := list + "," + item
		return ipVersion(item) != 0 && ipVersion(item) == listVersion(list) && !strings.Contains(both, "-") && len(both) <= maxAddressesText
	})
}

// pack joins each item to the first list that it fits. No items make one empty list.
func pack(items []string, fits func(list, item string) bool) []string {
	var lists []string
	for _, item := range items {
		if i := slices.IndexFunc(lists, func(list string) bool { return fits(list, item) }); i >= 0 {
			lists[i] += "," + item
		} else if lists = append(lists, item); len(lists) > MaxRules {
			break
		}
	}
	if lists == nil {
		return []string{""}
	}
	return lists
}

// RuleValues is the reverse of [Entry.Rules], for [Resource.Write].
func RuleValues(r proxmox.Rule) proxmox.Config {
	if r.Type == proxmox.GroupRule {
		return proxmox.Config{"group": r.Action, "interface": r.Interface, "comment": r.Comment}
	}
	return proxmox.Config{
		"direction": r.Type, "action": strings.ToLower(r.Action), "proto": r.Proto, "port": r.Port, "source_port": r.SourcePort, "source": r.Source, "dest": r.Dest,
		"macro": r.Macro, "icmp_type": r.ICMPType, "interface": r.Interface, "log": r.Log, "comment": r.Comment,
	}
}
