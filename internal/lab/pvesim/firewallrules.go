package pvesim

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ruleList is the rules of a guest, a node, the cluster or a security group. A rule has no id.
type ruleList struct {
	rules   []Options
	isGroup bool
	comment string
}

const ruleKeys = "type action macro iface source dest proto dport sport log icmp-type enable comment"

var (
	firewallName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]+$`)
	// These are a few of the names that a node knows.
	portNames = map[string]int{"ssh": 22, "domain": 53, "http": 80, "https": 443}
	macros    = map[string][]Options{
		"SSH": {{"proto": "tcp", "dport": "22"}}, "HTTP": {{"proto": "tcp", "dport": "80"}}, "HTTPS": {{"proto": "tcp", "dport": "443"}},
		"Web": {{"proto": "tcp", "dport": "80,443"}}, "DNS": {{"proto": "udp", "dport": "53"}, {"proto": "tcp", "dport": "53"}}, "Ping": {{"proto": "icmp"}},
	}
)

func (l *ruleList) lines() []string {
	lines := []string{}
	for _, r := range l.rules {
		line := strings.Repeat("|", bit(!r.on("enable"))) + strings.ToUpper(r["type"]) + " " + r["action"]
		if r.has("macro") {
			line = strings.Replace(line, " "+r["action"], " "+r["macro"]+"("+r["action"]+")", 1)
		}
		for _, key := range strings.Fields("iface source dest proto dport sport log icmp-type comment") {
			if r.has(key) {
				line += " " + strings.NewReplacer("-iface", "-i", "-proto", "-p", "-comment", "#").Replace("-"+key) + " " + r[key]
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func (s *Sim) ruleRoutes(scope firewallScope, below string, find func(*call) (*ruleList, error)) []route {
	type ruleHandler func(*call, *ruleList, *firewallFile) (reply, error)
	with := func(handle ruleHandler) handler {
		return func(c *call) (reply, error) {
			list, err := find(c)
			if err != nil {
				return nil, err
			}
			return handle(c, list, scope.file(c))
		}
	}
	path := scope.path + below
	return []route{
		on("GET "+path, scope.read, with(s.listRules)), on("POST "+path, scope.write, with(s.createRule)),
		on("PUT "+path+"/{pos}", scope.write, with(s.updateRule)), on("DELETE "+path+"/{pos}", scope.write, with(deleteRule)),
	}
}

func (s *Sim) listRules(_ *call, l *ruleList, f *firewallFile) (reply, error) {
	rows := withDigest(l.rules)
	for i, row := range rows {
		row["pos"] = i
		if err := s.verifyRule(l.rules[i], l, f); err != nil {
			row["errors"] = asError(err).Problems
		}
	}
	return rows, nil
}

// createRule puts the rule at the top, whatever "pos" and "digest" say, and leaves it off unless told otherwise.
func (s *Sim) createRule(c *call, l *ruleList, f *firewallFile) (reply, error) {
	rule, err := s.editedRule(c, Options{"enable": "0"}, l, f)
	if err == nil {
		l.rules = slices.Insert(l.rules, 0, rule)
	}
	return nil, err
}

func (l *ruleList) position(c *call) (int, error) {
	pos := c.params.number("pos", -1)
	if err := checkListDigest(c, l.rules); err != nil || pos >= 0 && pos < len(l.rules) {
		return pos, err
	}
	return 0, die("no rule at position %d", pos)
}

// updateRule either moves a rule in front of the one that is at "moveto" now, or edits it.
func (s *Sim) updateRule(c *call, l *ruleList, f *firewallFile) (reply, error) {
	pos, err := l.position(c)
	if err != nil {
		return nil, err
	}
	rule := l.rules[pos]
	if to := min(c.params.number("moveto", pos), len(l.rules)); to != pos {
		l.rules = slices.Insert(slices.Delete(l.rules, pos, pos+1), to-bit(to > pos), rule)
		return nil, nil
	}
	if rule, err = s.editedRule(c, rule, l, f); err == nil {
		l.rules[pos] = rule
	}
	return nil, err
}

func deleteRule(c *call, l *ruleList, _ *firewallFile) (reply, error) {
	pos, err := l.position(c)
	if err == nil {
		l.rules = slices.Delete(l.rules, pos, pos+1)
	}
	return nil, err
}

// editedRule returns a rule as it reads back from the file after a call's edit.
func (s *Sim) editedRule(c *call, old Options, l *ruleList, f *firewallFile) (Options, error) {
	rule := old.clone()
	for key, value := range c.sent.without("pos", "digest", "delete", "moveto") {
		if !among(key, ruleKeys) {
			return nil, badParam(key, "property is not defined in schema and the schema does not allow additional properties")
		}
		rule[key] = strings.TrimSpace(value)
	}
	for _, key := range strings.FieldsFunc(c.params["delete"], func(r rune) bool { return r == ',' }) {
		if !among(key, ruleKeys) || among(key, "type action") {
			return nil, badParam("delete", "unable to delete property '%s'", key)
		}
		delete(rule, key)
	}
	maps.DeleteFunc(rule, func(_, value string) bool { return value == "" || value == "-" })
	for name := range macros {
		if strings.EqualFold(name, rule["macro"]) {
			rule["macro"] = name
		}
	}
	if err := s.verifyRule(rule, l, f); err != nil {
		return nil, err
	}
	if rule["enable"] = strconv.Itoa(bit(rule["enable"] != "0")); rule["type"] == "group" {
		rule = rule.without("source", "dest", "proto", "dport", "sport", "log", "icmp-type")
	}
	return rule, nil
}

func (s *Sim) verifyRule(r Options, l *ruleList, f *firewallFile) error {
	hasPorts, isICMP := among(r["proto"], "tcp udp udplite sctp dccp 6 17 33 132 136"), among(r["proto"], "icmp icmpv6 ipv6-icmp")
	_, notNumber := strconv.ParseUint(r["proto"], 10, 8)
	switch {
	case r["type"] == "group" && l.isGroup:
		return badParam("type", "security groups not allowed")
	case r["type"] == "group" && !firewallName.MatchString(r["action"]):
		return badParam("action", "invalid characters in security group name")
	case !among(r["type"], "in out group"):
		return badParam("type", "unknown rule type '%s'", r["type"])
	case r["type"] != "group" && !among(r["action"], "ACCEPT DROP REJECT"):
		return badParam("action", "unknown action '%s'", r["action"])
	case r.has("iface") && l.isGroup:
		return badParam("type", "parameter -i not allowed for this rule type")
	case r.has("iface") && f != &s.firewalls.cluster && family(r["iface"]) != "net":
		return badParam("iface", `value does not match the regex pattern 'net\d+'`)
	case r.has("macro") && macros[r["macro"]] == nil:
		return badParam("macro", "unknown macro '%s'", r["macro"])
	case r.has("proto") && !hasPorts && !isICMP && !among(r["proto"], "gre esp ah igmp vrrp ospf") && notNumber != nil:
		return badParam("proto", "unknown protocol '%s'", r["proto"])
	case r.has("icmp-type") && !isICMP:
		return badParam("proto", "missing property - 'icmp-type' requires this property")
	}
	for _, key := range []string{"dport", "sport"} {
		if _, err := portRanges(r[key]); r.has(key) && err != nil {
			return badParam(key, "%v", err)
		} else if r.has(key) && !hasPorts {
			return badParam(key, "protocol '%s' does not support ports", r["proto"])
		}
	}
	return s.verifyAddresses(r, f)
}

func (s *Sim) verifyAddresses(r Options, f *firewallFile) error {
	version := map[string]int{"icmp": 32, "icmpv6": 128, "ipv6-icmp": 128}[r["proto"]]
	for _, key := range []string{"source", "dest"} {
		switch name, isSet := strings.CutPrefix(r[key], "+"); {
		case !r.has(key):
			continue
		case len(r[key]) > 512:
			return badParam(key, "value may only be 512 characters long")
		case isSet && s.findSet(f, name) == nil:
			return badParam(key, "no such ipset '%s'", name)
		case isSet:
			continue
		case firewallName.MatchString(r[key]):
			return badParam(key, "no such alias '%s'", r[key])
		}
		ranges, err := addressRanges(r[key])
		if err != nil {
			return badParam(key, "%v", err)
		}
		for _, span := range ranges {
			if version != 0 && version != span.first.BitLen() {
				return badParam(key, "detected mixed ipv4/ipv6 addresses in rule")
			}
			version = span.first.BitLen()
		}
	}
	return nil
}

func portRanges(list string) (ranges [][2]int, _ error) {
	count := 0
	for item := range strings.SplitSeq(list, ",") {
		if port, named := portNames[item]; named {
			ranges = append(ranges, [2]int{port, port})
			continue
		}
		from, to, isRange := strings.Cut(item, ":")
		if count += 1 + bit(isRange); !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf("invalid port '%s'", item)
		}
		ranges = append(ranges, [2]int{int(first), int(last)})
	}
	if count > 15 {
		return nil, errors.New("too many entries in port list (> 15 numbers)")
	}
	return ranges, nil
}

// addressRange is a network, or else the addresses from first to last.
type addressRange struct {
	first, last netip.Addr
	network     netip.Prefix
}

func (r addressRange) holds(a netip.Addr) bool {
	return r.network.Contains(a) || r.last.IsValid() && r.first.Compare(a) <= 0 && a.Compare(r.last) <= 0
}

func addressRanges(list string) (ranges []addressRange, _ error) {
	if strings.Contains(list, "-") && strings.Contains(list, ",") {
		return nil, errors.New("you can't use a range in a list")
	}
	for item := range strings.SplitSeq(list, ",") {
		if network, err := netip.ParsePrefix(item); err == nil && network == network.Masked() {
			ranges = append(ranges, addressRange{first: network.Addr(), network: network})
			continue
		}
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := netip.ParseAddr(from)
		last, lastErr := netip.ParseAddr(to)
		if firstErr != nil || lastErr != nil || last.Less(first) {
			return nil, fmt.Errorf("invalid IP address: %s", item)
		}
		ranges = append(ranges, addressRange{first: first, last: last})
	}
	return ranges, nil
}
