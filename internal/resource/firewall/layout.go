package firewall

import (
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
)

// place is one rule of a list as it is to be.
type place struct {
	// rule is the wanted one. It is zero for a rule of people's that nothing asks for.
	rule proxmox.Rule
	// at is the position of the rule that acts as it now, or -1.
	at int
}

// layOut gives the list that is to be: people's rules as they are, with the wanted ones among them.
//
// A rule of people's stands in for a wanted one that does the same, if the order allows.
// One of pvebox's stays between the same rules of people's, or else goes up. So does one
// that is edited. A new one joins its neighbours, and the first goes last, so that people's
// rules decide first. No step towards the layout changes the part that is in place.
func layOut(have, want []proxmox.Rule) []place {
	// A gap is a number of people's rules above. Until a wanted rule is there, they go to that of the last own one.
	var theirs []place
	gapAt, ownGap, own := make([]int, len(have)), -1, map[proxmox.Match]int{}
	for at, r := range have {
		if gapAt[at] = len(theirs); !isOwn(r) {
			theirs = append(theirs, place{at: at})
		} else if !r.Disabled {
			ownGap, own[r.Match] = gapAt[at], lo.ValueOr(own, r.Match, at)
		}
	}

	// From the last wanted rule up, so that each goes in front of the next. Those at the end follow the first that has a place.
	gaps, gap, edited := make([][]place, len(theirs)+1), len(theirs), editedAt(have, want)
	var trailing []place
	anchored := false
	anchor := func(at int) {
		gaps[at], trailing, anchored = append(gaps[at], trailing...), nil, true
	}
	for _, rule := range slices.Backward(want) {
		at, isThere := own[rule.Match]
		_, standIn, _ := lo.FindLastIndexOf(theirs[:gap], func(p place) bool { return have[p.at].Match == rule.Match && !have[p.at].Disabled })
		switch {
		case isThere:
			gap = min(gap, gapAt[at])
		case standIn >= 0:
			gap, theirs[standIn].rule = standIn, rule
			anchor(gap + 1)
			continue
		case edited >= 0:
			gap, at = min(gap, gapAt[edited]), -1
		case anchored:
			at = -1
		default:
			trailing = append(trailing, place{rule, -1})
			continue
		}
		anchor(gap)
		gaps[gap] = append(gaps[gap], place{rule, at})
	}
	anchor(lo.Ternary(ownGap >= 0, ownGap, len(theirs)))

	layout := make([]place, 0, len(theirs)+len(want))
	for i, backwards := range gaps {
		slices.Reverse(backwards)
		layout = append(append(layout, backwards...), lo.Subset(theirs, i, 1)...)
	}
	return layout
}

// editedAt is the position of the one rule of pvebox's that is not the wanted one at its place, or -1.
func editedAt(have, want []proxmox.Rule) int {
	var differing []int
	for at, r := range have {
		if !isOwn(r) {
			continue
		}
		if len(want) == 0 || r.Disabled {
			return -1
		}
		if r.Match != want[0].Match {
			differing = append(differing, at)
		}
		want = want[1:]
	}
	if len(want) > 0 || len(differing) != 1 {
		return -1
	}
	return differing[0]
}

// shown lists a list's rules as they are merged: pvebox's, and the wanted ones that people's stand in for.
func shown(have, want []proxmox.Rule) (rules []proxmox.Rule) {
	standsFor := lo.SliceToMap(layOut(have, want), func(p place) (int, proxmox.Rule) { return p.at, p.rule })
	for i, r := range have {
		if isOwn(r) {
			rules = append(rules, r)
		} else if standsFor[i].Type != "" {
			rules = append(rules, standsFor[i])
		}
	}
	return rules
}
