package firewall

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// ExportGuest gives a guest's firewall as its key in a context. People's rules are in
// it too: they stand in for themselves, and a guest that is built anew gets them.
func ExportGuest(g *resource.Guest, out *resource.Export) (json.RawMessage, error) {
	have, err := g.Plan.Live.Firewalls.Get(g.Plan.Proxmox.Guest(g.Proxmox.VMID))
	if err != nil {
		return nil, err
	}
	key := intent.Object{}
	if rules := exportRules(out, nameOf(fieldRules), intent.GuestRule, have.Rules); rules != nil {
		key[fieldRules] = rules
	}
	for _, name := range slices.Sorted(maps.Keys(have.Sets)) {
		set := have.Sets[name]
		if strings.HasPrefix(name, filterPrefix) && (isMarked(set.Comment) || len(ownAddresses(set)) > 0) {
			key[fieldFilter] = intent.JSON(true)
		}
		if !isWhollyOwn(set) {
			out.Lacks(nameOf("ipset."+name), resource.Unsayable)
		}
	}
	for _, option := range slices.Sorted(maps.Keys(lo.OmitByKeys(have.Options, []string{"enable", "digest"}))) {
		out.Lacks(nameOf(option), resource.Unsayable)
	}
	if on := have.Options.Bool("enable"); on || len(key) > 0 {
		key[fieldEnable] = intent.JSON(on)
		return intent.JSON(key), nil
	}
	return nil, nil
}

// ExportedGroup gives the attributes of a security group, but for its rules.
func ExportedGroup(_ string, have proxmox.Config) proxmox.Config {
	return lo.OmitByKeys(have, []string{"digest"})
}

// ExportGroupRules adds its rules to a security group's entry.
func ExportGroupRules(p *resource.Plan, out *resource.Export, group string, entry intent.Object) {
	name := intent.SecurityGroups.Key + "." + group + ".rules"
	have, err := p.Live.RuleLists.Get(proxmox.GroupRules(group))
	if err != nil {
		out.Lacks(name, "not read: "+err.Error())
	}
	if rules := exportRules(out, name, intent.GroupRule, have.Rules); rules != nil {
		entry[fieldRules] = rules
	}
}

// exportRules leaves out, as gaps, the rules that would not read back as they are.
func exportRules(out *resource.Export, name string, kind *intent.Resource, rules []proxmox.Rule) json.RawMessage {
	var entries []intent.Object
	for pos, r := range rules {
		r.Comment = remarkOf(r)
		values := intent.Values(lo.OmitByValues(intent.RuleValues(r), []string{""}))
		entry, unsaid := kind.Write(proxmox.Config(values))
		back, err := intent.Entry{Resource: kind, Values: values}.Rules()
		switch gap := name + "." + strconv.Itoa(pos); {
		case r.Disabled:
			out.Lacks(gap, "a rule that is disabled is not intent")
		case len(entries) == intent.MaxRules, err != nil || len(back) != 1 || back[0].Match != r.Match || len(lo.Without(unsaid, "comment")) > 0:
			out.Lacks(gap, resource.Unsayable)
		default:
			entries = append(entries, entry)
		}
	}
	if entries == nil {
		return nil
	}
	return intent.JSON(entries)
}
