package firewall

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

// This file gives the requests their turns. The groups are merged first, then each guest
// works out its own turn and its groups', and last the cluster's queue hears from all guests.

const twoEdits = "Make it two edits: first only add the new drop rules and take out the old accept rules, in the config context and " +
	"in the cluster's field Resources; make the rest once both rows are synced"

// newRules is missing while a group is to get other rules than it has, or may be.
func newRules(group string) resource.Thing {
	return resource.Thing{Kind: "new rules of the security group", Name: group}
}

// presentRules is what a guest uses while it gives a group's next step that turn.
func presentRules(group string, turn Turn) resource.Thing {
	return resource.Thing{Kind: lo.Ternary(turn == Stuck, "rules of the security group", "present rules of the security group"), Name: group}
}

func changingGroups(p *resource.Plan) []string {
	return lo.FilterMap(p.Missing, func(t resource.Thing, _ int) (string, bool) { return t.Name, t == newRules(t.Name) })
}

func keepGroup(o *resource.Object, group string, turn Turn) {
	o.Plan.Uses = append(o.Plan.Uses, resource.Use{By: o.Name, Of: presentRules(group, turn)})
}

// takeTurns holds the guest's steps, and those of its groups, that have to wait for each other.
// Rules that are asked for count even while they are held: the groups' may rely on them.
func (g *guest) takeTurns(steps []Step) {
	changing := changingGroups(g.Plan)
	if len(changing) == 0 || !g.have.Options.Bool("enable") || g.goal.Enable != nil && !*g.goal.Enable {
		return
	}
	groups := lo.Union(groupsIn(g.have.Rules), groupsIn(lo.FromPtr(g.asked)))
	if changing = lo.Intersect(groups, changing); len(changing) == 0 {
		return
	}
	own := Course{Rules: g.have.Rules, Steps: steps, Unknown: g.unknown}
	stalled := g.asked != nil && g.goal.Rules == nil
	if stalled {
		own.Steps = Steps(g.have, Goal{Rules: g.asked, Filters: g.goal.Filters})
	}
	if len(changing) == 1 && len(own.Steps) == 0 && !own.Unknown {
		return
	}
	courses := []Course{own}
	for _, group := range groups {
		courses = append(courses, courseOf(g.Plan, group, slices.Contains(changing, group)))
	}
	turns := TakeTurns(g.have.Options, courses)
	for i, group := range groups {
		if turn := turns[i+1]; turn != Goes {
			keepGroup(g.Object, group, turn)
		}
	}
	switch others := "the security group " + strings.Join(changing, " and "); {
	case len(steps) == 0:
	case turns[0] == Stuck:
		g.Requests[0].Obstacle = fmt.Errorf("it changes together with %s, and whichever went first could for a moment let through what both "+
			"the old and the new rules drop, so neither is changed. %s", others, twoEdits)
	case turns[0] == Waits, stalled && steps[0].opens != nil:
		g.Requests[0].Obstacle = resource.Holdf(model.Waiting, "for %s to change first, or the firewall could be more open than both "+
			"the old and the new rules; if that lasts, see the message on the cluster's row", others)
	}
}

// courseOf is a group's. Proxmox skips one that does not exist.
func courseOf(p *resource.Plan, group string, changing bool) Course {
	c, have := Course{Group: group}, proxmox.RuleList{}
	existing, err := p.Live.SecurityGroups.Get(observe.None{})
	if existing[group] != nil {
		have, err = p.Live.RuleLists.Get(proxmox.GroupRules(group))
	}
	if c.Rules, c.Unknown = have.Rules, err != nil; changing && err == nil {
		c.Steps = GroupSteps(have, Own(rulesOf(p.Declared.Find(intent.SecurityGroups, group).Nested[fieldRules])))
	}
	return c
}

// AwaitGuests holds the steps of the cluster's groups that are not yet safe for some guest. Call it once the guests are planned.
func AwaitGuests(l *declared.List) {
	for _, group := range changingGroups(l.Plan) {
		part := l.Plan.Declared.Find(intent.SecurityGroups, group).Field()
		first := slices.IndexFunc(l.Requests, func(r resource.Request) bool { return r.Part == part && r.Makes != groupThing(group) })
		if first < 0 {
			continue
		}
		if courseOf(l.Plan, group, true).opens() {
			keepForUnmerged(l.Plan, group)
		}
		if guests := users(l.Plan, presentRules(group, Stuck)); guests != "" {
			l.Requests[first].Obstacle = fmt.Errorf("its rules change together with others that apply to %s, and whichever went first could for a moment "+
				"let through what both the old and the new rules drop, so neither are changed. %s", guests, twoEdits)
		} else if guests := users(l.Plan, presentRules(group, Waits)); guests != "" {
			l.Requests[first].Obstacle = resource.Holdf(model.Waiting, "for the other rules that apply to %s to change first, or the firewall could be more "+
				"open than both the old and the new rules; if that lasts, see the message there, or change one group at a time", guests)
		}
	}
}

func users(p *resource.Plan, of resource.Thing) string {
	names := lo.FilterMap(p.Uses, func(use resource.Use, _ int) (string, bool) { return use.By, use.Of == of })
	return model.Line(strings.Join(lo.Uniq(names), ", "), 120)
}

// keepForUnmerged has a group wait for those of its guests whose own wishes will be known in a later plan.
// One on an offline node passes no packet, and may stay away for long.
func keepForUnmerged(p *resource.Plan, group string) {
	guests := lo.KeyBy(p.Proxmox.Guests, func(g *proxmox.Guest) model.Key { return model.GuestKey(g.Kind, g.VMID) })
	for _, o := range p.Objects {
		pve := guests[o.Key]
		if pve == nil || !o.Managed || o.Merged || !o.Unsettled && !waits(o.Holds) {
			continue
		}
		if node := p.Proxmox.Node(pve.Node); node == nil || !node.Online {
			continue
		}
		if have, err := p.Live.Firewalls.Get(pve); err != nil || have.Options.Bool("enable") && slices.Contains(groupsIn(have.Rules), group) {
			keepGroup(o, group, Waits)
		}
	}
}

// keepForUnread is for a guest whose firewall cannot be read for now, and so may be in any group.
func (g *guest) keepForUnread() {
	for _, group := range changingGroups(g.Plan) {
		if courseOf(g.Plan, group, true).opens() {
			keepGroup(g.Object, group, Waits)
		}
	}
}

func waits(holds []model.Hold) bool {
	return slices.ContainsFunc(holds, func(h model.Hold) bool { return h.Status == model.Waiting })
}
