// Package firewall merges guests' firewalls and the cluster's security groups.
//
// Proxmox changes one rule or address at a time, and applies whatever it finds. So a
// change is a series of steps, and after each of them the firewall lets nothing through
// that neither the old nor the new one does. The steps follow from what Proxmox has
// now, so a series that is cut short is taken up where it stopped. Start at [Steps].
// [TakeTurns] orders the series of a guest and of its groups.
package firewall

import (
	"slices"

	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// The fields of a guest's firewall, each of which is merged alone.
const (
	fieldEnable = "enable"
	fieldRules  = "rules"
	fieldFilter = "ip_filter"
)

// Goal is what a guest's firewall is to have. What is nil stays as it is.
type Goal struct {
	Enable *bool
	// Rules are pvebox's, in their order.
	Rules *[]proxmox.Rule
	// Filters are by NIC. The filter of one that is not there stays.
	Filters map[string]Filter
}

// Step is one write. Only the first of a series may be sent: it outdates the digest of the next.
type Step struct {
	Write proxmox.Write

	field, kind string
	// subject tells it from the other steps of its kind.
	subject string
	// old and new say what it changes. Both are empty if it only prepares another step.
	old, new string
	// opens has the packets that it may let through anew.
	opens []proxmox.Match
	// edit does to a list of rules what the write does.
	edit func([]proxmox.Rule) []proxmox.Rule
	// filters stands for the packets that it takes out of a filter, or else opens.
	filters *proxmox.Match
	// leaves is the fingerprint of what is pvebox's in its field once it is done.
	leaves string
}

// Steps leads from a firewall to a goal.
//
// A packet must pass both the filter and the rules. So the filters first lose what they
// are to lose, and gain the rest only once the rules are the new ones. A firewall that
// is off lets everything through, so it is turned off first, and on last.
func Steps(have proxmox.Firewall, goal Goal) []Step {
	var off, rules, on []Step
	live := have.Options.Bool("enable")
	if goal.Enable != nil && *goal.Enable != live {
		flip := []Step{{Write: have.Switch(!live), field: fieldEnable, kind: "switch firewall", old: resource.Flag.Format(live), new: resource.Flag.Format(!live)}}
		if live {
			off, live = flip, false
		} else {
			on = flip
		}
	}
	if goal.Rules != nil {
		rules = ruleSteps(have.RuleList, *goal.Rules, live)
	}
	narrow, widen := filterSteps(have, goal.Filters)
	return slices.Concat(off, narrow, rules, widen, on)
}

// GroupSteps leads from a security group's rules to those that are wanted.
func GroupSteps(have proxmox.RuleList, want []proxmox.Rule) []Step {
	return ruleSteps(have, want, true)
}
