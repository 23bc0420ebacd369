package firewall

import (
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// A packet meets a guest's rules and those of its security groups. Where both change at
// once, as when a drop moves from one to the other, each lets more through only once the
// other has closed what it is to close. If both must open before they can close, the group goes first.

// effect is what a step may do to a packet's verdict.
type effect uint8

const (
	opens effect = 1 << iota
	closes
)

// effectOf is that of a rule which is added or goes up, or else of one that is removed.
func effectOf(r proxmox.Rule, added bool) effect {
	switch {
	case r.Disabled:
		return 0
	case r.Type == proxmox.GroupRule:
		return opens | closes
	}
	return lo.Ternary((r.Action == "ACCEPT") == added, opens, closes)
}

// closedByGroup is missing while a group has a step to take that closes, and closedByGuests while one of its guests has.
func closedByGroup(group string) resource.Thing {
	return resource.Thing{Kind: "stricter rules of the security group", Name: group}
}

func closedByGuests(group string) resource.Thing {
	return resource.Thing{Kind: "stricter rules of the guests in the security group", Name: group}
}

// takeTurns orders the guest's requests, one for each step, with those of the groups that it is in.
func (g *guest) takeTurns(steps []Step) {
	if !g.have.Options.Bool("enable") {
		return
	}
	groups, missing := groupsIn(g.have.Rules), &g.Plan.Missing
	// What Proxmox has refused keeps no group waiting, so one bad guest holds up no other.
	held := lo.HasKey(g.Row.Next.Failures, g.Wanted.Key)
	for i, step := range steps {
		r := &g.Requests[i]
		if step.effect&opens != 0 {
			r.Needs = append(slices.Clip(r.Needs), lo.Map(groups, func(group string, _ int) resource.Thing { return closedByGroup(group) })...)
		}
		if held = held || lo.Some(*missing, r.Needs); !held && step.effect&closes != 0 {
			*missing = lo.Union(*missing, lo.Map(groups, func(group string, _ int) resource.Thing { return closedByGuests(group) }))
		}
	}
}

// takeTurn orders a step of the group with those of its guests.
func (g group) takeTurn(step Step, r *resource.Request) {
	if step.effect&opens != 0 {
		r.Needs = append(r.Needs, closedByGuests(g.entry.ID()))
	}
	if step.effect&closes != 0 {
		g.list.Plan.Missing = append(g.list.Plan.Missing, closedByGroup(g.entry.ID()))
	}
}
