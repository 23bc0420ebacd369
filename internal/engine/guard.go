package engine

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/resource"
)

// acceptanceLife bounds how long an accepted change may take to be carried out.
const acceptanceLife = time.Hour

// acceptance is a person's consent to one object's held changes. It lets a long
// task's later passes through. It is never stored, where it could be restored or forged.
type acceptance struct {
	terms []string
	ends  time.Time
}

// guard is what the guards have decided in one pass.
type guard struct {
	estate *observe.Estate
	// consents are the site's, and outlast the pass.
	consents map[model.Key]acceptance
	hashes   []string
	dryRun   bool

	// passed changes were within the limits, and count against those of later rounds.
	passed, held []plan.RiskyChange
	reasons      []string
	// admitted has the risks that each object's resources may run, and accepted the objects that a person let through.
	admitted map[riskUnit]plan.Risk
	accepted map[model.Key]bool
}

func newGuard(estate *observe.Estate, consents map[model.Key]acceptance, req Request) *guard {
	return &guard{
		estate: estate, consents: consents, hashes: req.Accept, dryRun: req.DryRun,
		admitted: map[riskUnit]plan.Risk{}, accepted: map[model.Key]bool{},
	}
}

type riskUnit struct {
	subject  model.Key
	resource string
}

func (g *guard) pass(changes []plan.RiskyChange) {
	g.passed = append(g.passed, changes...)
	g.admit(changes)
}

func (g *guard) admit(changes []plan.RiskyChange) {
	for _, c := range changes {
		g.admitted[riskUnit{c.Subject, c.Resource}] |= c.Risk
	}
}

// review decides a plan's risky changes, and returns those that it newly holds.
func (g *guard) review(latest *resource.Plan, selected func(*resource.Object) bool) []plan.RiskyChange {
	undecided := g.undecided(latest)
	held, reasons := plan.Guard(plan.Review{
		New: undecided, Earlier: slices.Concat(g.passed, g.held), Held: latest.StoredGuardMemory().Held, Destroyed: latest.RecentDestroys(),
		Scope: latest.Scope, Limits: g.estate.Settings.Guards,
	})
	bySubject := lo.KeyBy(held, func(c plan.RiskyChange) model.Key { return c.Subject })
	g.pass(slices.DeleteFunc(undecided, func(c plan.RiskyChange) bool { return lo.HasKey(bySubject, c.Subject) }))
	if len(held) > 0 && slices.Contains(g.hashes, plan.HashChanges(held)) {
		held = g.accept(latest, selected, held)
	}
	if len(held) > 0 {
		g.held, g.reasons = append(g.held, held...), append(g.reasons, reasons...)
		slices.SortStableFunc(g.held, func(a, b plan.RiskyChange) int { return a.Key.Compare(b.Key) })
	}
	return held
}

// undecided lists the changes that are neither admitted, accepted nor held. An
// acceptance is spent once its object has no such change left.
func (g *guard) undecided(latest *resource.Plan) []plan.RiskyChange {
	var changes []plan.RiskyChange
	for _, o := range latest.Objects {
		if len(o.Risky) == 0 && len(g.consents) == 0 || o.Guarded() {
			continue
		}
		subject := o.Subject()
		consent, left := g.consents[subject], []string(nil)
		for _, c := range o.Risky {
			terms := c.Terms()
			switch {
			case g.estate.Now.Before(consent.ends) && lo.Every(consent.terms, terms):
				left, g.accepted[subject] = append(left, terms...), true
			case c.Risk&^g.admitted[riskUnit{c.Subject, c.Resource}] != 0:
				changes = append(changes, c)
			}
		}
		if o.Assessed() && left == nil {
			delete(g.consents, subject)
		} else if o.Assessed() {
			g.consents[subject] = acceptance{left, consent.ends}
		}
	}
	return changes
}

// accept lets held changes through, and returns those that this pass does not apply: they stay held.
func (g *guard) accept(latest *resource.Plan, selected func(*resource.Object) bool, held []plan.RiskyChange) []plan.RiskyChange {
	for _, o := range latest.Objects {
		if len(o.Risky) == 0 || !selected(o) {
			continue
		}
		subject, consent := o.Subject(), acceptance{ends: g.estate.Now.Add(acceptanceLife)}
		if !slices.ContainsFunc(held, func(c plan.RiskyChange) bool { return c.Subject == subject }) {
			continue
		}
		consent.terms = lo.FlatMap(o.Risky, func(c plan.RiskyChange, _ int) []string { return c.Terms() })
		g.admit(o.Risky)
		if g.accepted[subject] = true; !g.dryRun {
			g.consents[subject] = consent
		}
	}
	return slices.DeleteFunc(held, func(c plan.RiskyChange) bool { return g.accepted[c.Subject] })
}

// reopen has the next review decide anew on what is held, with one more hash accepted.
func (g *guard) reopen(hash string) {
	g.hashes, g.held, g.reasons = append(slices.Clip(g.hashes), hash), nil, nil
}

// report tells of all that the pass holds.
func (g *guard) report() *model.GuardHold {
	changes := lo.Map(g.held, func(c plan.RiskyChange, _ int) model.Change { return c.Change })
	return &model.GuardHold{Hash: plan.HashChanges(g.held), Reasons: g.reasons, Changes: model.Shortened(changes)}
}

// stillHeld is what is held once this pass is over. An earlier hold ends when it is
// accepted, or its object is seen to need the change no more; never for want of a look.
func (g *guard) stillHeld(latest *resource.Plan, selected func(*resource.Object) bool) model.HeldChanges {
	held, earlier := model.HeldChanges{}, latest.StoredGuardMemory().Held
	if len(earlier) > 0 {
		for _, vm := range g.estate.Inventory.VMs {
			if subject := resource.RowKey(vm.ID); earlier[subject] != nil {
				held[subject] = earlier[subject]
			}
		}
		for _, o := range latest.Objects {
			if subject := o.Subject(); o.Assessed() && selected(o) || g.accepted[subject] {
				delete(held, subject)
			} else if earlier[subject] != nil {
				held[subject] = earlier[subject]
			}
		}
	}
	for _, c := range g.held {
		held[c.Subject] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(held[c.Subject], c.Names()))))
	}
	return held
}
