package plan

import (
	"fmt"
	"slices"

	"pvebox/internal/model"
)

// Risk is a set of the things that are harmless once, and a disaster in bulk.
type Risk uint8

// The risks.
const (
	// Disturbs is to orphan, delete, stop, restart or reconfigure.
	Disturbs Risk = 1 << iota
	Orphans
	Creates
	Destroys
	// Relabels is to change the name, status or primary IP of a row being adopted.
	Relabels
)

// Stake is one object's risky changes.
type Stake struct {
	Key     model.Key
	Risk    Risk
	Changes []model.Change
}

// Scope is the size of the estate that a plan is measured against.
type Scope struct {
	// Guests counts those that have a row or are about to get one.
	Guests int
	// Live counts the rows that are not yet orphans.
	Live int
}

// Guard returns the part of a plan that must wait for a person, and the objects
// in it. It returns nil if the plan is within the limits.
func Guard(stakes []Stake, scope Scope, limits model.Guards) (*model.GuardHold, []model.Key) {
	var tripped Risk
	hold := &model.GuardHold{}
	trip := func(risk Risk, reason string) {
		tripped |= risk
		hold.Reasons = append(hold.Reasons, reason)
	}
	if n := count(stakes, Disturbs); n > limits.MaxChanged && n*100 > scope.Guests*limits.MaxChangedPercent {
		trip(Disturbs, fmt.Sprintf("%d of %d guests would be orphaned, deleted, stopped, restarted or reconfigured; the limit is %d and %d%%",
			n, scope.Guests, limits.MaxChanged, limits.MaxChangedPercent))
	}
	if n := count(stakes, Orphans); n >= 2 && n >= scope.Live {
		trip(Orphans, fmt.Sprintf("all %d guests of the cluster would be orphaned", n))
	}
	if n := count(stakes, Creates); n > limits.MaxCreated {
		trip(Creates, fmt.Sprintf("%d guests would be created; the limit is %d", n, limits.MaxCreated))
	}
	if n := count(stakes, Destroys); n > limits.MaxDestroyed {
		trip(Destroys, fmt.Sprintf("%d guests would be destroyed; the limit is %d", n, limits.MaxDestroyed))
	}
	if n := count(stakes, Relabels); n > limits.MaxAdoptionEdits {
		trip(Relabels, fmt.Sprintf("%d adopted rows would get another name, status or primary IP; the limit is %d", n, limits.MaxAdoptionEdits))
	}
	if tripped == 0 {
		return nil, nil
	}

	var keys []model.Key
	for _, s := range slices.SortedFunc(slices.Values(stakes), func(a, b Stake) int { return a.Key.Compare(b.Key) }) {
		if s.Risk&tripped != 0 {
			keys = append(keys, s.Key)
			hold.Changes = append(hold.Changes, s.Changes...)
		}
	}
	hold.Hash = HashChanges(hold.Changes)
	return hold, keys
}

func count(stakes []Stake, risk Risk) int {
	n := 0
	for _, s := range stakes {
		if s.Risk&risk != 0 {
			n++
		}
	}
	return n
}

// HashChanges stands for a list of changes, whatever their order and wording.
func HashChanges(changes []model.Change) string {
	var lines []string
	for _, c := range changes {
		head := model.Hash(string(c.Key), string(c.Target), string(c.Action), c.Part)
		lines = append(lines, head)
		for _, f := range c.Fields {
			lines = append(lines, model.Hash(head, f.Name, f.Old, f.New))
		}
	}
	slices.Sort(lines)
	return model.Hash(lines...)[:12]
}
