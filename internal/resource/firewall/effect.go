package firewall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// remark says where the firewall does not do what the row asks for, though pvebox has done its part.
func (g *guest) remark(want []proxmox.Rule) {
	on, owned := g.wantsSwitch()
	asks := len(want) > 0 || g.Wanted.Values[fieldFilter] == "1"
	if g.Unbuilt || !on && (owned || !asks) {
		return
	}
	key := intent.Firewall.Key
	if isOn, err := g.Plan.Live.FirewallIsOn.Get(observe.None{}); err != nil {
		g.Remark(key, "it has an effect only while the cluster's firewall is on, which cannot be read: "+err.Error())
	} else if !isOn {
		g.Remark(key, "it has no effect while the cluster's firewall is off. pvebox never turns that on, as it can lock people out of Proxmox; ask an operator")
	}
	if !owned && !g.have.Options.Bool("enable") {
		g.Remark(key, "it has no effect while the guest's firewall is off; set "+nameOf(fieldEnable)+" in the config context")
	}
	for _, nic := range g.NICs() {
		if flag := "networks." + nic.Slot + ".firewall"; !nic.Firewall && !g.Intent.Bool(flag, false) {
			g.Remark(key, "it has no effect on "+nic.Slot+", whose own flag is off; set "+flag+" in the config context")
		}
	}
	if g.have.Options["policy_in"] == accept {
		g.Remark(key, "all that no rule drops gets in, as the guest's input policy in Proxmox is ACCEPT; ask an operator to set that to DROP")
	}
	for _, group := range lo.Intersect(groupsIn(want), groupsIn(g.have.Rules)) {
		if existing, err := g.Plan.Live.SecurityGroups.Get(observe.None{}); err == nil && existing[group] == nil {
			g.Remark(nameOf("groups"), noSuchGroup(group, existing))
		}
	}
	remarkOnRules(g.Object, nameOf(fieldRules), g.have.Rules, want)
	g.remarkOnFilters()
}

// remarkOnRules tells of wanted rules that are never reached, and of people's that let more through.
func remarkOnRules(o *resource.Object, name string, have, want []proxmox.Rule) {
	var unlisted []proxmox.Rule
	catchAll := map[string]proxmox.Rule{}
	for _, p := range layOut(have, want) {
		r, wanted := p.rule, p.rule.Type != ""
		if p.at >= 0 {
			r = have[p.at]
		}
		switch last, shadowed := catchAll[lo.Ternary(r.Type == proxmox.GroupRule, "in", r.Type)]; {
		case r.Disabled:
		case wanted && r.Fault != "":
			o.Remark(name, fmt.Sprintf("Proxmox skips %q: %s", describe(r), r.Fault))
		case wanted && shadowed && r.Action != last.Action:
			o.Remark(name, fmt.Sprintf("%q is never reached, as %q above it matches every packet; %s", describe(r), describe(last),
				lo.Ternary(isOwn(last), "take that out", "ask an operator to move that down in Proxmox")))
		case shadowed:
		case r.Match == proxmox.Match{Type: r.Type, Action: r.Action} && r.Type != proxmox.GroupRule:
			catchAll[r.Type] = r
			fallthrough
		default:
			if !wanted && (r.Action == accept || r.Type == proxmox.GroupRule) {
				unlisted = append(unlisted, r)
			}
		}
	}
	if len(unlisted) > 0 {
		o.Remark(name, "rules that people made in Proxmox apply as well, and can be taken out only there: "+describeAll(unlisted))
	}
}

func (g *guest) remarkOnFilters() {
	on := g.Wanted.Values[fieldFilter] == "1"
	for _, nic := range g.NICs() {
		set := g.have.Sets[filterPrefix+nic.Slot]
		theirs := lo.FilterMap(lo.Without(set.Entries, ownAddresses(set)...), func(e proxmox.IPSetEntry, _ int) (string, bool) {
			return e.CIDR, e.Excludes || !slices.Contains(nic.Addresses, addressOf(e))
		})
		slices.SortFunc(theirs, cmp.Compare)
		switch {
		case on && len(theirs) > 0:
			g.Remark(nameOf(fieldFilter), "people have put more into the filter of "+nic.Slot+" in Proxmox, which can be taken out only there: "+strings.Join(theirs, ", "))
		case on && len(nic.Addresses) == 0 && lo.HasKey(g.have.Sets, filterPrefix+nic.Slot):
			g.Remark(nameOf(fieldFilter), nic.Slot+" can send nothing, as it has no address left; assign one to its interface")
		case !on && len(ownAddresses(set)) > 0 && !isWhollyOwn(set):
			g.Remark(nameOf(fieldFilter), "the filter of "+nic.Slot+" stays, as people have a part in it; ask an operator to delete the IP set "+filterPrefix+nic.Slot+" in Proxmox")
		}
	}
}
