package firewall

import (
	"slices"
	"strconv"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
)

// ruleSteps leads from a list to one with the wanted rules. Live is false if the firewall is off meanwhile.
//
// The new list is put in place from the top down, and its rules only ever go up. Then
// what is left of the old one is deleted from the bottom up. So the first rule that
// matches a packet has above it either all that it will have, or all that it had: each
// packet gets the new verdict or the old one. Nothing opens, and nothing is cut off.
func ruleSteps(have proxmox.RuleList, want []proxmox.Rule, live bool) (steps []Step) {
	l := list{RuleList: have, live: live}
	l.Rules = slices.Clone(have.Rules)
	for {
		step, more := l.next(layOut(l.Rules, want))
		if !more {
			return steps
		}
		if step.field = fieldRules; steps == nil {
			step.leaves = ruleFingerprint(l.Rules) // No other is sent.
		}
		steps = append(steps, step)
	}
}

// list is one of Proxmox's, as the steps so far leave it.
type list struct {
	proxmox.RuleList
	live bool
}

// next takes one step towards a layout, if there is one left.
func (l *list) next(layout []place) (Step, bool) {
	spare := lo.Without(lo.Range(len(l.Rules)), lo.Map(layout, func(p place, _ int) int { return p.at })...)
	// A rule is in place behind those that it is to follow, and above the first of the others.
	after, limits := 0, make([]int, len(layout)+1)
	limits[len(layout)] = len(l.Rules)
	for i, p := range slices.Backward(layout) {
		if limits[i] = limits[i+1]; p.at >= 0 {
			limits[i] = min(limits[i], p.at)
		}
	}
	for i, p := range layout {
		switch before := limits[i+1]; {
		case p.at < 0:
			return l.bring(layout, i, spare, after, before), true
		case p.at > before:
			step := l.move(p.at, after)
			step.old, step.new = step.subject, step.subject+", further up"
			return step, true
		case isOwn(l.Rules[p.at]) && (l.Rules[p.at].Comment != p.rule.Comment || l.Rules[p.at].Log != p.rule.Log):
			return l.replace(p.at, p.rule), true
		}
		after = p.at + 1
	}
	if len(spare) == 0 {
		return Step{}, false
	}
	return l.remove(spare[len(spare)-1]), true
}

// bring takes a step towards a missing rule, which is to be at a position from after to before.
// Proxmox adds at the top alone, so the rule is added disabled, moved, and then enabled.
func (l *list) bring(layout []place, index int, spare []int, after, before int) Step {
	rule := layout[index].rule
	staged, isStaged := lo.Find(spare, func(at int) bool { return l.Rules[at].Disabled && l.Rules[at].Match == rule.Match })
	switch {
	case isStaged && after <= staged && staged < before:
		return l.replace(staged, rule)
	case isStaged:
		return l.move(staged, after)
	case len(spare) == 1 && after <= spare[0] && spare[0] < before && isInPlace(layout[index+1:]):
		// The last rule to come and the only one to go make one edit.
		return l.replace(spare[0], rule)
	case index == 0:
		return l.add(l.lastAtTop(layout, spare))
	}
	rule.Disabled = true
	return l.add(rule)
}

func isInPlace(layout []place) bool {
	return slices.IsSortedFunc(layout, func(a, b place) int { return a.at - b.at }) && (len(layout) == 0 || layout[0].at >= 0)
}

// lastAtTop is the last of the missing rules that the list is to begin with, as far as their order
// decides nothing meanwhile. Adding those from the last to the first takes one request each.
func (l *list) lastAtTop(layout []place, spare []int) proxmox.Rule {
	last := layout[0].rule
	for _, p := range layout[1:] {
		alike := p.rule.Action == last.Action && p.rule.Type != proxmox.GroupRule && last.Type != proxmox.GroupRule
		if p.at >= 0 || l.live && !alike || slices.ContainsFunc(spare, func(at int) bool { return l.Rules[at].Match == p.rule.Match }) {
			break
		}
		last = p.rule
	}
	return last
}

// opensBy is what a rule may let through by being added or going up, or else by being removed.
func opensBy(r proxmox.Rule, added bool) []proxmox.Match {
	if r.Disabled || r.Type != proxmox.GroupRule && (r.Action == accept) != added {
		return nil
	}
	return []proxmox.Match{r.Match}
}

// take does a step to the list.
func (l *list) take(step Step, edit func([]proxmox.Rule) []proxmox.Rule) Step {
	step.edit, l.Rules = edit, edit(l.Rules)
	return step
}

func (l *list) add(r proxmox.Rule) Step {
	step := Step{Write: l.Add(r), kind: "add rule", subject: describe(r), opens: opensBy(r, true)}
	if !r.Disabled {
		step.new = step.subject
	}
	return l.take(step, func(rules []proxmox.Rule) []proxmox.Rule { return slices.Insert(rules, 0, r) })
}

func (l *list) move(from, before int) Step {
	r := l.Rules[from]
	step := Step{Write: l.Move(from, before), kind: "move rule", subject: describe(r), opens: opensBy(r, true)}
	if before > from {
		before--
	}
	return l.take(step, func(rules []proxmox.Rule) []proxmox.Rule {
		return slices.Insert(slices.Delete(rules, from, from+1), before, r)
	})
}

func (l *list) replace(at int, r proxmox.Rule) Step {
	step := Step{Write: l.Replace(at, r), kind: "edit rule", subject: describe(r), new: describe(r)}
	old := l.Rules[at]
	if !old.Disabled || old.Match != r.Match {
		step.old = describe(old)
	}
	if old.Disabled || old.Match != r.Match {
		step.opens = append(opensBy(old, false), opensBy(r, true)...)
	}
	return l.take(step, func(rules []proxmox.Rule) []proxmox.Rule { return slices.Replace(rules, at, at+1, r) })
}

func (l *list) remove(at int) Step {
	r := l.Rules[at]
	// Copies of one rule differ in nothing but their position.
	step := Step{Write: l.Remove(at), kind: "delete rule", subject: strconv.Itoa(at) + " " + describe(r), old: describe(r), opens: opensBy(r, false)}
	return l.take(step, func(rules []proxmox.Rule) []proxmox.Rule { return slices.Delete(rules, at, at+1) })
}
