package proxmox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// Firewalls reads a cluster's.
type Firewalls struct{ *Client }

// Rule is one rule of a firewall. It has no id, only its place in a list.
type Rule struct {
	Match
	Log, Comment string
	Disabled     bool
	// Fault is why Proxmox skips the rule, such as an IP set that was deleted.
	Fault string
}

// Match is what a rule does to which packets.
type Match struct {
	// Type is "in" or "out", or "group" for a rule whose Action is a security group's name.
	Type, Action string
	// Macro is in lower case, as Proxmox takes it in any.
	Macro, Interface, Proto, Port, SourcePort, ICMPType, Source, Dest string
}

// GroupRule is the type of a rule that stands for a security group's.
const GroupRule = "group"

// fields has a rule's texts by their names in the API.
func (r *Rule) fields() map[string]*string {
	return map[string]*string{
		"type": &r.Type, "action": &r.Action, "macro": &r.Macro, "iface": &r.Interface, "proto": &r.Proto, "dport": &r.Port, "sport": &r.SourcePort,
		"icmp-type": &r.ICMPType, "source": &r.Source, "dest": &r.Dest, "log": &r.Log, "comment": &r.Comment,
	}
}

func (r Rule) params() Params {
	params := Params{"enable": lo.Ternary(r.Disabled, "0", "1")}
	for name, text := range r.fields() {
		params[name] = *text
	}
	return params
}

func parseRule(entry Config, _ int) Rule {
	r := Rule{Disabled: !entry.Bool("enable")}
	for name, text := range r.fields() {
		*text = entry[name]
	}
	if r.Macro = strings.ToLower(r.Macro); r.Log == "nolog" {
		r.Log = ""
	}
	r.Fault = strings.Join(slices.Sorted(maps.Values(entry.object("errors"))), "; ")
	return r
}

// RulesOf is the path of a list of rules.
type RulesOf string

// ClusterRules are the datacenter's own.
const ClusterRules RulesOf = "/cluster/firewall/rules"

// NodeRules are a node's own.
func NodeRules(node string) RulesOf { return RulesOf(Path("nodes", node, "firewall", "rules")) }

// GroupRules are a security group's.
func GroupRules(group string) RulesOf { return RulesOf(Path("cluster", "firewall", "groups", group)) }

// Rules are the guest's own.
func (r Ref) Rules() RulesOf { return RulesOf(r.path("firewall", "rules")) }

// RuleList is a list as it was read. A write by position is refused once the list has changed.
type RuleList struct {
	Of     RulesOf
	Rules  []Rule
	Digest string
}

// Rules reads a list of rules.
func (c Firewalls) Rules(ctx context.Context, of RulesOf) (RuleList, error) {
	entries, err := c.GetList(ctx, string(of), nil)
	slices.SortStableFunc(entries, func(a, b Config) int { return cmp.Compare(a.Int("pos"), b.Int("pos")) })
	return RuleList{Of: of, Rules: lo.Map(entries, parseRule), Digest: listDigest(entries)}, err
}

// listDigest is on each entry, so an empty list has none.
func listDigest(entries []Config) string { return lo.FirstOrEmpty(entries)["digest"] }

func (l RuleList) at(pos int) string { return string(l.Of) + Path(strconv.Itoa(pos)) }

// Add puts a rule at the top, the only place where Proxmox adds one. Sent twice, it adds two.
func (l RuleList) Add(r Rule) Write {
	return Post(string(l.Of), lo.OmitByValues(r.params(), []string{""}))
}

// Replace changes all of one rule at once.
func (l RuleList) Replace(pos int, r Rule) Write { return Put(l.at(pos), Edit(r.params(), l.Digest)) }

// Move puts a rule in front of the one that is at a position now.
func (l RuleList) Move(pos, before int) Write {
	return Put(l.at(pos), Params{"moveto": strconv.Itoa(before)}.with("digest", l.Digest))
}

// Remove deletes a rule.
func (l RuleList) Remove(pos int) Write { return Delete(l.at(pos), Params{}.with("digest", l.Digest)) }

// SecurityGroups reads the cluster's, without their rules.
func (c Firewalls) SecurityGroups(ctx context.Context) (Index, error) {
	return readIndex(ctx, c.Client, "/cluster/firewall/groups", "group", nil)
}

// IsOn reads the cluster's switch, without which no rule has any effect.
func (c Firewalls) IsOn(ctx context.Context) (bool, error) {
	options, err := c.Get(ctx, "/cluster/firewall/options", nil)
	return options.Int("enable") > 0, err
}

// Firewall is a guest's.
type Firewall struct {
	Guest   Ref
	Options Config
	RuleList
	// Sets are its IP sets, by name.
	Sets       map[string]IPSet
	setsDigest string
}

// IPSet is a named list of addresses and networks.
type IPSet struct {
	Comment, Digest string
	Entries         []IPSetEntry
}

// IPSetEntry is an address, a network or an alias.
type IPSetEntry struct {
	CIDR, Comment string
	// Excludes is true if it is taken out of a wider entry.
	Excludes bool
}

// Of reads a guest's firewall.
func (c Firewalls) Of(ctx context.Context, g *Guest) (f Firewall, err error) {
	f = Firewall{Guest: g.Ref(), Sets: map[string]IPSet{}}
	if f.Options, err = c.Get(ctx, f.Guest.path("firewall", "options"), nil); err != nil {
		return f, err
	}
	if f.RuleList, err = c.Rules(ctx, f.Guest.Rules()); err != nil {
		return f, err
	}
	sets, err := c.GetList(ctx, f.setPath(), nil)
	f.setsDigest = listDigest(sets)
	for _, set := range sets {
		entries, err := c.GetList(ctx, f.setPath(set["name"]), nil)
		if err != nil {
			return f, err
		}
		f.Sets[set["name"]] = IPSet{Comment: set["comment"], Digest: listDigest(entries), Entries: lo.Map(entries, func(e Config, _ int) IPSetEntry {
			return IPSetEntry{CIDR: e["cidr"], Comment: e["comment"], Excludes: e.Bool("nomatch")}
		})}
	}
	return f, err
}

func (f Firewall) setPath(below ...string) string {
	return f.Guest.path(append([]string{"firewall", "ipset"}, below...)...)
}

// Switch turns the guest's firewall on or off.
func (f Firewall) Switch(on bool) Write {
	return Put(f.Guest.path("firewall", "options"), Params{"enable": lo.Ternary(on, "1", "0")}.with("digest", f.Options["digest"]))
}

// CreateSet makes an empty IP set.
func (f Firewall) CreateSet(name, comment string) Write {
	return Post(f.setPath(), Params{"name": name, "comment": comment})
}

// RenameSet gives a set another name, with all that is in it.
func (f Firewall) RenameSet(old, name string) Write {
	return Post(f.setPath(), Params{"name": name, "rename": old}.with("digest", f.setsDigest))
}

// DeleteSet removes a set, with all that is in it.
func (f Firewall) DeleteSet(name string) Write { return Delete(f.setPath(name), Params{"force": "1"}) }

// AddAddress adds one to a set.
func (f Firewall) AddAddress(set, address, comment string) Write {
	return Post(f.setPath(set), Params{"cidr": address, "comment": comment})
}

// RemoveAddress takes one out of a set.
func (f Firewall) RemoveAddress(set, address string) Write {
	return Delete(f.setPath(set, address), Params{}.with("digest", f.Sets[set].Digest))
}
