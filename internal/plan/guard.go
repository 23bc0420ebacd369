package plan

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Risk is a set of the things that are harmless once, and a disaster in bulk.
type Risk uint16

// The risks.
const (
	// Disturbs is to stop, restart or reconfigure a guest.
	Disturbs Risk = 1 << iota
	// Orphans and Prunes are to orphan and to delete a guest's row.
	Orphans
	Prunes
	Creates
	Destroys
	// Unproven is a destroy whose wait only the row vouches for.
	Unproven
	// Relabels is to change the name, status or primary IP of a row being adopted.
	Relabels
	// AltersResource is to change or remove something that a node or cluster declares.
	AltersResource
	AddsResource
	// LowersRetention is to have a backup job delete backups that are kept now.
	LowersRetention
)

// RiskyChange is a change that the guards count.
type RiskyChange struct {
	model.Change
	Risk Risk
	// Subject is its object, by a key that lasts from pass to pass.
	Subject model.Key
	// Resource is the part of a node or cluster that it is for. Each counts on its own.
	Resource string
}

// Scope is the size of the estate that a plan is measured against.
type Scope struct {
	// Guests counts those that have a row or are about to get one, and Managed those with the tag.
	Guests, Managed int
	// Live counts the rows that are not yet orphans.
	Live int
	// Resources counts what managed nodes and clusters declare.
	Resources int
}

// Review is what the guards decide on.
type Review struct {
	// New changes are to be decided. Earlier ones of the same pass only count.
	New, Earlier []RiskyChange
	// Held is what earlier passes held, and Destroyed has the subjects of the last hour's destroys.
	Held      model.HeldChanges
	Destroyed []model.Key
	Scope     Scope
	Limits    model.Guards
}

// Guard returns the new changes that must wait for a person, and why. An object
// is held whole: one change that trips a guard takes the others with it.
func Guard(r Review) (held []RiskyChange, reasons []string) {
	var tripped Risk
	for _, limit := range r.limits() {
		n := r.count(limit.risk)
		if limit.passed(n) && slices.ContainsFunc(r.New, func(c RiskyChange) bool { return c.Risk&limit.risk&^tripped != 0 }) {
			tripped, reasons = tripped|limit.risk, append(reasons, fmt.Sprintf(limit.reason, n))
		}
	}
	subjects := lo.FilterSliceToMap(r.New, func(c RiskyChange) (model.Key, bool, bool) { return c.Subject, true, c.Risk&tripped != 0 })
	remembered := lo.FilterSliceToMap(r.New, func(c RiskyChange) (model.Key, bool, bool) {
		return c.Subject, true, !subjects[c.Subject] && lo.Some(r.Held[c.Subject], c.Names())
	})
	if len(remembered) > 0 {
		reasons = append(reasons, fmt.Sprintf("an earlier pass held the changes to %d of these, and nobody has accepted them", len(remembered)))
	}
	return slices.DeleteFunc(slices.Clone(r.New), func(c RiskyChange) bool { return !subjects[c.Subject] && !remembered[c.Subject] }), reasons
}

type limit struct {
	risk   Risk
	passed func(n int) bool
	// reason is a format for the count.
	reason string
}

func (r Review) limits() []limit {
	g, s := r.Limits, r.Scope
	over := func(risk Risk, most int, what string) limit {
		return limit{risk, func(n int) bool { return n > most }, fmt.Sprintf("%%d %s; the limit is %d", what, most)}
	}
	share := func(risk Risk, of int, what string) limit {
		return limit{
			risk, func(n int) bool { return n > g.MaxChanged && n*100 > of*g.MaxChangedPercent },
			fmt.Sprintf("%%d of %d %s; the limit is %d and %d%%%%", of, what, g.MaxChanged, g.MaxChangedPercent),
		}
	}
	return []limit{
		share(Disturbs|Orphans|Prunes, s.Guests, "guests would be orphaned, deleted, stopped, restarted or reconfigured"),
		share(Disturbs, s.Managed, "managed guests would be stopped, restarted or reconfigured"),
		share(AltersResource, s.Resources, "resources of the cluster and its nodes would be changed or purged"),
		{Orphans, func(n int) bool { return n >= 2 && n >= s.Live }, "all %d guests of the cluster would be orphaned"},
		over(Creates, g.MaxCreated, "guests would be created"),
		over(AddsResource, g.MaxCreated, "resources of the cluster and its nodes would be created"),
		over(Destroys, g.MaxDestroyed, "guests would be destroyed within an hour"),
		{Unproven, func(n int) bool { return n > 0 }, "%d of the guests to be destroyed have no mark in Proxmox that proves their wait"},
		{LowersRetention, func(n int) bool { return n > 0 }, "%d of the changes would lower a retention, which deletes backups at the job's next run"},
		over(Relabels, g.MaxAdoptionEdits, "adopted rows would get another name, status or primary IP"),
	}
}

// count gives the number of guests or resources that run a risk.
func (r Review) count(risk Risk) int {
	type unit struct {
		subject  model.Key
		resource string
	}
	units := map[unit]bool{}
	for _, c := range slices.Concat(r.New, r.Earlier) {
		if c.Risk&risk != 0 {
			units[unit{c.Subject, c.Resource}] = true
		}
	}
	if risk == Destroys {
		for _, subject := range r.Destroyed {
			units[unit{subject: subject}] = true
		}
	}
	return len(units)
}

// Names stand for what a change touches, whatever the values. A hold is remembered by them.
func (c RiskyChange) Names() []string {
	if c.Action != model.ActionUpdate || len(c.Fields) == 0 {
		return []string{model.Hash(string(c.Action), c.Part)[:6]}
	}
	return lo.Map(c.Fields, func(f model.FieldChange, _ int) string { return model.Hash(c.Part, f.Name)[:6] })
}

// Terms stand for exactly what a change does. An acceptance covers them, and no others.
func (c RiskyChange) Terms() []string { return c.terms(c.Subject) }

func (c RiskyChange) terms(key model.Key) []string {
	head := model.Hash(string(key), string(c.Target), string(c.Action), c.Part)
	return append([]string{head}, lo.Map(c.Fields, func(f model.FieldChange, _ int) string { return model.Hash(head, f.Name, f.Old, f.New) })...)
}

// HashChanges stands for a list of changes, whatever their order and wording.
func HashChanges(changes []RiskyChange) string {
	terms := lo.FlatMap(changes, func(c RiskyChange, _ int) []string { return c.terms(c.Key) })
	slices.Sort(terms)
	return model.Hash(terms...)[:12]
}
