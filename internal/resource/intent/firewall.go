package intent

import (
	"errors"
	"slices"

	"pvebox/internal/model"
)

// PermitFirewall is the word of push.allow for guests' firewalls and for security groups.
const PermitFirewall model.Permit = "firewall"

const (
	groupName = `[A-Za-z][A-Za-z0-9_-]{1,17}`
	portItem  = `\d{1,5}([:-]\d{1,5})?|[A-Za-z][A-Za-z0-9-]*`
)

// Firewall is a guest's.
var Firewall = &Resource{
	Key: "firewall", Noun: "firewall", Permit: PermitFirewall, Single: true, Apart: true, Whole: true, Bare: "enable",
	Doc: "A guest's firewall. What carries pvebox's comment there is made to be what this lists",
	Attributes: options(
		Option{Path: "enable", Type: Bool, Class: live, Sample: `true`, Doc: "The guest's own switch. While it is on, what no rule accepts is dropped on its way in"},
		Option{Path: "rules", Type: Nested, Of: GuestRule, Sample: `[{"action": "accept", "proto": "tcp", "port": 22}]`, Doc: "Rules, of which the first that matches decides"},
		Option{Path: "groups", Type: List, Separator: ",", Pattern: groupName, Max: 64, Sample: `["web"]`, Doc: "Security groups, after the rules"},
		Option{Path: "services", Type: Nested, Of: openServices, Sample: `{"from": ["10.0.0.0/8"]}`, Doc: "Opens the ports of the row's application services, after the groups"},
		Option{Path: "ip_filter", Type: Bool, Default: "0", Class: live, Sample: `true`, Doc: "Each NIC may send only from the addresses that IPAM gives it"},
	),
}

var openServices = &Resource{
	Key: "services", Noun: "services", Single: true,
	Attributes: []Option{addresses("from", "Who may reach them; anyone, if left out")},
	check: func(e *Entry) error {
		_, err := e.Addresses("from")
		return err
	},
}

// SecurityGroups are lists of rules that guests share.
var SecurityGroups = &Resource{
	Key: "security_groups", Noun: "security group", Doc: "The firewall's security groups", Permit: PermitFirewall, Apart: true,
	Identity: []string{"group"}, Required: []string{"group"},
	Attributes: options(
		Option{Path: "group", Type: Text, Pattern: groupName, Sample: `"web"`, Doc: "Its name, of 2 to 18 characters"},
		Option{Path: "comment", Type: Text, Class: live, Sample: `"Front ends"`, Doc: "A comment"},
		Option{Path: "rules", Type: Nested, Of: GroupRule, Sample: `[{"action": "accept", "proto": "tcp", "port": [80, 443]}]`, Doc: "Its rules, as for a guest"},
		purged,
	),
}

// GroupRule is one rule of a security group.
var GroupRule = &Resource{Key: "rules", Noun: "rule", check: checkRule, Attributes: []Option{
	{Path: "action", Type: Text, Enum: []string{"accept", "drop", "reject"}, Sample: `"accept"`, Doc: "What becomes of a packet that matches"},
	{Path: "direction", Type: Text, Enum: []string{"in", "out"}, Default: "in", Sample: `"out"`, Doc: "To the guest, or from it"},
	{Path: "proto", Type: Text, Pattern: `[A-Za-z0-9-]+`, Sample: `"tcp"`, Doc: "A protocol's name or number"},
	{Path: "port", Type: List, Separator: ",", Pattern: portItem, Max: 256, Sample: `[443, "8000-8100"]`, Doc: "Destination ports"},
	{Path: "source_port", Type: List, Separator: ",", Pattern: portItem, Max: 7, Sample: `53`, Doc: "Source ports"},
	addresses("source", "Addresses, prefixes, ranges, or Proxmox's aliases and `+ipsets`"),
	addresses("dest", "The same, for the destination"),
	{Path: "macro", Type: Text, Pattern: `[A-Za-z0-9-]+`, Sample: `"DNS"`, Doc: "One of Proxmox's macros, in place of protocol and ports"},
	{Path: "icmp_type", Type: Text, Pattern: `[A-Za-z-]+`, Sample: `"echo-request"`, Doc: "With the protocol `icmp` or `ipv6-icmp`"},
	{Path: "log", Type: Text, Enum: words("emerg alert crit err warning notice info debug nolog"), Sample: `"info"`, Doc: "The level at which a match is logged"},
	{Path: "comment", Type: Text, Sample: `"From the office"`, Doc: "Follows `pvebox:` in the rule's comment"},
}}

// GuestRule is one rule of a guest.
var GuestRule = &Resource{Key: "rules", Noun: "rule", check: checkRule, Attributes: append(slices.Clone(GroupRule.Attributes),
	Option{Path: "interface", Type: Text, Pattern: NICSlots, Sample: `"net0"`, Doc: "The one NIC that it is for"},
	Option{Path: "group", Type: Text, Pattern: groupName, Sample: `"web"`, Doc: "In place of all but `interface` and `comment`: a security group's rules, at this place"},
)}

func addresses(name, doc string) Option {
	return Option{Path: name, Type: List, Separator: ",", Max: 128, Sample: `["192.0.2.0/24"]`, Doc: doc}
}

func checkRule(e *Entry) error {
	rules, err := e.Rules()
	switch {
	case err != nil:
		return err
	case len(rules) == 0:
		return errors.New("no packet can match it, as it mixes IPv4 and IPv6; make it two rules")
	case len(rules) > MaxRules:
		return ErrTooManyRules
	}
	return nil
}
