package firewall

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// guest is one guest's firewall, on both sides.
type guest struct {
	*resource.Guest
	have proxmox.Firewall
	// goal has the fields that are pushed, and needs the security groups that its rules wait for.
	goal   Goal
	needs  []resource.Thing
	fields map[string]field
	// asked are the rules that it is to get, even if those are held. They are unknown while some cannot be read.
	asked   *[]proxmox.Rule
	unknown bool
}

// PlanGuest merges the key "firewall" of a guest's context.
func PlanGuest(part *resource.Guest) {
	g := &guest{Guest: part, fields: map[string]field{}}
	holds := len(g.Holds)
	if g.read() {
		rules, known := g.mergeRules()
		g.unknown = g.asked == nil && waits(g.Holds[holds:])
		g.mergeFilters()
		g.mergeSwitch(known)
		g.request()
		g.remark(rules)
	} else if waits(g.Holds[holds:]) {
		g.keepForUnread()
	}
	// Without the word, a new guest is built as it always was.
	allowed := g.Plan.Settings.Push.Allows(intent.PermitFirewall) && g.Tenant.Has(intent.PermitFirewall)
	g.DelaysStart = allowed && slices.ContainsFunc(g.Holds[holds:], func(h model.Hold) bool { return !h.Status.Healthy() })
}

func (g *guest) read() bool {
	if g.Unbuilt {
		return true
	}
	var err error
	g.have, err = g.Plan.Live.Firewalls.Get(g.Plan.Proxmox.Guest(g.Proxmox.VMID))
	return g.CouldRead(err)
}

func nameOf(attribute string) string { return intent.Firewall.Key + "." + attribute }

func (g *guest) merge(attribute string, f field, push func() error) (asked bool) {
	f.name = nameOf(attribute)
	g.fields[attribute] = f
	return f.merge(g.Row, push)
}

// mergeRules returns the wanted rules, and whether Proxmox has them or is about to.
func (g *guest) mergeRules() (want []proxmox.Rule, inEffect bool) {
	want = rulesOf(g.Wanted.Nested["rules"])
	for _, group := range intent.SplitList(g.Wanted.Values["groups"]) {
		want = append(want, proxmox.Rule{Match: proxmox.Match{Type: proxmox.GroupRule, Action: group}})
	}
	opened, err := g.serviceRules()
	if err != nil {
		g.Partial = true
		g.HoldFor(nameOf("services"), err)
		return nil, false
	}
	if len(want)+len(opened) > intent.MaxRules {
		g.HoldFor(nameOf(fieldRules), intent.ErrTooManyRules)
		return nil, false
	}
	want = Own(append(want, opened...))
	f := field{have: describeAll(shown(g.have.Rules, want)), want: describeAll(want), fingerprint: ruleFingerprint(g.have.Rules)}
	asked := g.merge(fieldRules, f, func() (err error) {
		if g.needs, err = g.joins(want); err == nil {
			g.goal.Rules = &want
		}
		return err
	})
	if asked {
		g.asked = &want
	}
	return want, f.have == f.want || g.goal.Rules != nil
}

// serviceRules open the ports of the row's services, each on the addresses that it is bound to.
func (g *guest) serviceRules() (rules []proxmox.Rule, _ error) {
	if len(g.Wanted.Nested["services"]) == 0 {
		return nil, nil
	}
	from, _ := g.Wanted.Nested["services"][0].Addresses("from") // The parser has checked them.
	services, err := g.Plan.Rows.Services.Get(g.VM.ID)
	if netbox.IsDenied(err) {
		return nil, fmt.Errorf("no rule is changed while pvebox may not view application services; ask its administrator to grant it %s", netbox.Services.Permission("view"))
	}
	for _, s := range services {
		var bound []string
		for _, a := range s.Addresses {
			bound = append(bound, a.Address.Addr().String())
		}
		slices.Sort(bound)
		ports, before := s.Ports(), len(rules)
		for _, protocol := range slices.Sorted(maps.Keys(ports)) {
			open := proxmox.Rule{Match: proxmox.Match{Type: "in", Action: accept, Proto: protocol}, Comment: "service " + s.Name}
			rules = append(rules, intent.Spread(open, portRanges(ports[protocol]), from, bound)...)
		}
		if len(rules) > intent.MaxRules {
			break
		}
		if len(rules) == before && len(ports) > 0 {
			g.Remark(nameOf("services"), fmt.Sprintf("the service %q stays closed, as its addresses are of another IP version than all under from; add one there", s.Name))
		}
	}
	return rules, resource.Unreadable(err)
}

// portRanges writes ascending ports with each run of three or more as a range.
func portRanges(ports []int) (items []string) {
	for len(ports) > 0 {
		run := 1
		for run < len(ports) && ports[run] == ports[0]+run {
			run++
		}
		item := strconv.Itoa(ports[0])
		if run < 3 {
			run = 1
		} else {
			item += ":" + strconv.Itoa(ports[run-1])
		}
		items, ports = append(items, item), ports[run:]
	}
	return items
}

// joins lists the security groups that some rules add to the guest's. Proxmox takes the
// name of one that does not exist, and it then drops nothing of what it should.
func (g *guest) joins(want []proxmox.Rule) (needs []resource.Thing, _ error) {
	for _, group := range lo.Without(groupsIn(want), groupsIn(g.have.Rules)...) {
		existing, err := g.Plan.Live.SecurityGroups.Get(observe.None{})
		switch listed := g.Plan.Declared.Find(intent.SecurityGroups, group); {
		case err != nil:
			g.Partial = true
			return nil, resource.Unreadable(err)
		case listed != nil && listed.Purged():
			return nil, fmt.Errorf("the security group %s is purged on the cluster's row; take it out here", group)
		case listed == nil && existing[group] == nil:
			return nil, errors.New(noSuchGroup(group, existing))
		}
		needs = append(needs, groupThing(group))
	}
	return needs, nil
}

func noSuchGroup(group string, existing proxmox.Index) string {
	text := "there is no security group " + group + "; list it under security_groups on the cluster's row"
	if len(existing) > 0 {
		text += ", or name one of " + model.Line(strings.Join(slices.Sorted(maps.Keys(existing)), ", "), 200)
	}
	return text
}

func groupsIn(rules []proxmox.Rule) []string {
	return lo.Uniq(lo.FilterMap(rules, func(r proxmox.Rule, _ int) (string, bool) {
		return r.Action, r.Type == proxmox.GroupRule && !r.Disabled
	}))
}

func (g *guest) mergeFilters() {
	want, on := map[string]Filter{}, g.Wanted.Values[fieldFilter] == "1"
	for _, nic := range g.NICs() {
		switch {
		case !on:
			want[nic.Slot] = Filter{Off: true}
		case len(nic.Addresses) > 0 || lo.HasKey(g.have.Sets, filterPrefix+nic.Slot):
			want[nic.Slot] = Filter{Addresses: nic.Addresses}
		case nic.Firewall && !g.Proxmox.Template:
			g.Hold(model.Blocked, nameOf(fieldFilter), nic.Slot+" gets no filter, which would cut it off: nobody has given it an address, and one that "+
				"the guest only reports does not count. Assign one to its interface")
		}
	}
	f := field{fingerprint: filterFingerprint(g.have.Sets)}
	f.have, f.want = describeFilters(g.have, want)
	g.merge(fieldFilter, f, func() error {
		g.goal.Filters = want
		return nil
	})
}

// wantsSwitch is false if the context leaves the switch to people.
func (g *guest) wantsSwitch() (on, owned bool) {
	return g.Wanted.Values[fieldEnable] == "1", g.Wanted.Has(fieldEnable) || g.Wanted.Purged()
}

func (g *guest) mergeSwitch(hasRules bool) {
	name := nameOf(fieldEnable)
	on, owned := g.wantsSwitch()
	if !owned {
		delete(g.Row.Next.Base, resource.IntentPrefix+name)
		return
	}
	g.fields[fieldEnable] = field{name: name}
	g.MergeKey(name, resource.Flag.Format(g.have.Options.Bool("enable")), resource.Flag.Format(on), func() error {
		if on && !hasRules {
			return resource.Holdf(model.Waiting, "it is turned on once %s can be pushed, as it would lock everybody out", nameOf(fieldRules))
		}
		g.goal.Enable = &on
		return nil
	})
}

func (g *guest) request() {
	steps := Steps(g.have, g.goal)
	for _, step := range steps {
		r := g.fields[step.field].request(g.Object, step)
		if r.Risk = plan.Disturbs; step.field == fieldRules {
			r.Needs = g.needs
		}
		g.Requests = append(g.Requests, r)
	}
	g.takeTurns(steps)
}
