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
	var theirs []int
	// A gap is a number of people's rules above. Where no wanted rule is there yet, they go to that of the last own one.
	gapAt, ownGap := make([]int, len(have)), -1
	for i, r := range have {
		if gapAt[i] = len(theirs); !isOwn(r) {
			theirs = append(theirs, i)
		} else if !r.Disabled {
			ownGap = gapAt[i]
		}
	}
	layout := lo.Map(theirs, func(at, _ int) place { return place{at: at} })

	// From the last wanted rule up, so that each is put in front of the next.
	gap, trailing := len(theirs), []place(nil)
	anchored, edited := false, editedAt(have, want)
	for _, rule := range slices.Backward(want) {
		acts := func(r proxmox.Rule) bool { return r.Match == rule.Match && !r.Disabled }
		own := slices.IndexFunc(have, func(r proxmox.Rule) bool { return acts(r) && isOwn(r) })
		_, standIn, _ := lo.FindLastIndexOf(theirs[:gap], func(at int) bool { return acts(have[at]) })
		switch {
		case own >= 0:
			gap = min(gap, gapAt[own])
			layout = slices.Insert(layout, gap, append([]place{{rule, own}}, trailing...)...)
		case standIn >= 0:
			gap, layout[standIn].rule = standIn, rule
			layout = slices.Insert(layout, gap+1, trailing...)
		case edited >= 0:
			gap = min(gap, gapAt[edited])
			fallthrough
		case anchored:
			layout = slices.Insert(layout, gap, place{rule, -1})
		default:
			trailing = slices.Insert(trailing, 0, place{rule, -1})
			continue
		}
		anchored, trailing = true, nil
	}
	return slices.Insert(layout, lo.Ternary(ownGap >= 0, ownGap, len(theirs)), trailing...)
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
