package firewall

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
)

// A packet meets a guest's rules and those of its security groups. Each list alone changes
// safely, but where several change at once, as when a drop moves from one to another, they
// take turns: a step is sent only if the firewall that it leaves provably lets nothing through
// that neither the present nor the final one does. That holds whatever becomes of the other
// lists' steps, and by induction for the firewall that the change began with.

// Course is a list of rules, and the steps that it has before it.
type Course struct {
	// Group is empty for the guest's own.
	Group string
	Rules []proxmox.Rule
	Steps []Step
	// Unknown is true if the list, or where it is going, cannot be read.
	Unknown bool

	// taken counts the steps that Rules has behind it.
	taken int
}

// Turn is what becomes of a course's next step.
type Turn int

// The turns, from best to worst.
const (
	// Goes is for a step that may be sent now, side by side with the guest's or with one group's.
	Goes Turn = iota
	// Waits is for one that needs another course to go on first.
	Waits
	// Stuck is for a course that no order of steps is proven to bring to its end. It is not begun.
	Stuck
)

// TakeTurns gives the turn of each course. The first is that of a guest whose firewall
// is on and stays on, with these options. The others are all the groups that it names, or will.
func TakeTurns(options proxmox.Config, courses []Course) []Turn {
	turns := make([]Turn, len(courses))
	if slices.ContainsFunc(courses, func(c Course) bool { return c.Unknown }) {
		for i, c := range courses {
			turns[i] = lo.Ternary(c.opens(), Waits, Goes)
		}
		return turns
	}
	j := joint{options: options, regions: map[placedMatch]region{}}
	j.final = j.chain(lo.Map(courses, func(c Course, _ int) Course { return c.after(c.left()) }))
	for i, c := range j.furthest(courses) {
		switch {
		case c.left() > 0:
			turns[i] = Stuck
		case !j.mayStep(courses, i) && !j.mayFinish(courses, i):
			turns[i] = Waits
		}
	}
	for i := 1; i < len(courses) && turns[0] == Goes && courses[0].opens(); i++ {
		if turns[i] == Goes && courses[i].opens() && !j.mayStep(courses, 0, i) {
			turns[0] = Waits
		}
	}
	return turns
}

func (c Course) left() int { return len(c.Steps) - c.taken }

// opens reports whether the next step may let more through.
func (c Course) opens() bool { return c.left() > 0 && c.Steps[c.taken].opens != nil }

// after is the course once some more of its steps are taken.
func (c Course) after(steps int) Course {
	c.Rules = slices.Clone(c.Rules)
	for _, step := range c.Steps[c.taken:][:steps] {
		if step.edit != nil {
			c.Rules = step.edit(c.Rules)
		}
	}
	c.taken += steps
	return c
}

// joint judges the courses of one guest.
type joint struct {
	options proxmox.Config
	final   chain
	regions map[placedMatch]region
}

type placedMatch struct {
	proxmox.Match
	inGroup bool
}

// furthest takes steps for as long as one is safe. Most changes are proven a whole course at a time, which is far quicker.
func (j joint) furthest(courses []Course) []Course {
	courses = slices.Clone(courses)
	closes, isSafe := func(i int) bool { return !courses[i].opens() }, func(i int) bool { return j.mayStep(courses, i) }
	for moved := true; moved; {
		moved = j.finishOne(courses) || advance(courses, closes) || advance(courses, isSafe)
	}
	return courses
}

func (j joint) finishOne(courses []Course) bool {
	for i, c := range courses {
		if c.left() > 0 && j.mayFinish(courses, i) {
			courses[i] = c.after(c.left())
			return true
		}
	}
	return false
}

// advance takes each course as far as a test allows, and reports whether any has moved.
func advance(courses []Course, allows func(int) bool) (moved bool) {
	for i := range courses {
		for courses[i].left() > 0 && allows(i) {
			courses[i], moved = courses[i].after(1), true
		}
	}
	return moved
}

// mayFinish reports whether all of a course's steps are safe while the others stand still.
// On its way each packet gets the verdict of its start or of its end, so only the end needs a proof.
func (j joint) mayFinish(courses []Course, i int) bool {
	if lo.CountBy(courses, func(c Course) bool { return c.left() > 0 }) == 1 {
		return true
	}
	next := slices.Clone(courses)
	next[i] = next[i].after(next[i].left())
	return !j.chain(next).mayExceed(region{}, j.final, j.chain(courses))
}

// mayStep reports whether a course's next step is safe, together with those of some others that are.
func (j joint) mayStep(courses []Course, i int, others ...int) bool {
	c := courses[i]
	if !c.opens() {
		return true
	}
	next := slices.Clone(courses)
	for _, mover := range append(others, i) {
		next[mover] = next[mover].after(1)
	}
	now, then := j.chain(courses), j.chain(next)
	return !slices.ContainsFunc(c.Steps[c.taken].opens, func(m proxmox.Match) bool { return then.mayExceed(j.region(m, c), j.final, now) })
}

func (j joint) region(m proxmox.Match, in Course) region {
	key := placedMatch{m, in.Group != ""}
	if !lo.HasKey(j.regions, key) {
		j.regions[key] = regionOf(m, key.inGroup)
	}
	return j.regions[key]
}

// chain is the guest's firewall as the courses have it. What the filters drop throughout is left out.
func (j joint) chain(courses []Course) (links chain) {
	guest := courses[0]
	for i, step := range guest.Steps {
		// A filter drops a step's packets after one that narrows it, and before one that widens it.
		if taken, widens := i < guest.taken, step.opens != nil; step.filters != nil && taken != widens {
			links = append(links, link{region: j.region(*step.filters, guest)})
		}
	}
	acts := func(r proxmox.Rule, _ int) bool { return !r.Disabled && r.Fault == "" }
	for _, r := range lo.Filter(guest.Rules, acts) {
		matched := j.region(r.Match, guest)
		if r.Type != proxmox.GroupRule {
			links = append(links, link{matched, r.Action == accept})
			continue
		}
		group, _ := lo.Find(courses, func(c Course) bool { return c.Group == r.Action })
		for _, inner := range lo.Filter(group.Rules, acts) {
			if both, meets := matched.meet(j.region(inner.Match, group)); meets {
				links = append(links, link{both, inner.Action == accept})
			}
		}
	}
	return append(links,
		link{j.region(proxmox.Match{Type: "in"}, guest), j.options["policy_in"] == accept},
		link{j.region(proxmox.Match{Type: "out"}, guest), cmp.Or(j.options["policy_out"], accept) == accept})
}
