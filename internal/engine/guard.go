package engine

import (
	"maps"
	"slices"
	"time"

	"pvebox/internal/model"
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

// verdicts is what the guards have decided in one pass.
type verdicts struct {
	// passed changes were within the limits, and count against those of later rounds.
	passed, held []plan.RiskyChange
	reasons      []string
	// admitted has the risks that each object's resources may run, and accepted the objects that a person let through.
	admitted map[riskUnit]plan.Risk
	accepted map[model.Key]bool
}

type riskUnit struct {
	subject  model.Key
	resource string
}

func (v *verdicts) pass(changes []plan.RiskyChange) {
	v.passed = append(v.passed, changes...)
	v.admit(changes)
}

func (v *verdicts) admit(changes []plan.RiskyChange) {
	for _, c := range changes {
		v.admitted[riskUnit{c.Subject, c.Resource}] |= c.Risk
	}
}

// guard decides the latest plan's risky changes. It reports whether planning must
// run again: to leave out what is held, or to put that on the cluster's row.
func (p *pass) guard() (again bool) {
	v, stored := &p.verdicts, p.plan.StoredGuardMemory()
	undecided := p.undecided()
	held, reasons := plan.Guard(plan.Review{
		New: undecided, Earlier: slices.Concat(v.passed, v.held), Held: stored.Held, Destroyed: p.plan.RecentDestroys(),
		Scope: p.plan.Scope, Limits: p.site.Settings.Guards,
	})
	subjects := map[model.Key]bool{}
	for _, c := range held {
		subjects[c.Subject] = true
	}
	v.pass(slices.DeleteFunc(undecided, func(c plan.RiskyChange) bool { return subjects[c.Subject] }))
	if len(held) > 0 && slices.Contains(p.Accept, plan.HashChanges(held)) {
		held = p.accept(held)
	}
	if len(held) > 0 {
		p.hold(held, reasons)
	}
	remembered := p.remembered(stored.Held)
	again = len(held) > 0 || !maps.EqualFunc(remembered, p.plan.HeldChanges(), slices.Equal)
	p.orders.Held = remembered
	return again
}

// undecided lists the changes that are neither admitted, accepted nor held. An
// acceptance is spent once its object has no such change left.
func (p *pass) undecided() []plan.RiskyChange {
	var changes []plan.RiskyChange
	for _, o := range p.plan.Objects {
		if len(o.Risky) == 0 && len(p.site.accepted) == 0 || o.Guarded() {
			continue
		}
		subject := o.Subject()
		consent, left := p.site.accepted[subject], []string(nil)
		for _, c := range o.Risky {
			terms := c.Terms()
			switch {
			case p.estate.Now.Before(consent.ends) && !slices.ContainsFunc(terms, func(t string) bool { return !slices.Contains(consent.terms, t) }):
				left, p.verdicts.accepted[subject] = append(left, terms...), true
			case c.Risk&^p.verdicts.admitted[riskUnit{c.Subject, c.Resource}] != 0:
				changes = append(changes, c)
			}
		}
		if o.Assessed() && left == nil {
			delete(p.site.accepted, subject)
		} else if o.Assessed() {
			p.site.accepted[subject] = acceptance{left, consent.ends}
		}
	}
	return changes
}

// accept lets held changes through, and returns those that this pass does not apply: they stay held.
func (p *pass) accept(held []plan.RiskyChange) []plan.RiskyChange {
	for _, o := range p.plan.Objects {
		if len(o.Risky) == 0 || !p.selected(o) {
			continue
		}
		subject, consent := o.Subject(), acceptance{ends: p.estate.Now.Add(acceptanceLife)}
		if !slices.ContainsFunc(held, func(c plan.RiskyChange) bool { return c.Subject == subject }) {
			continue
		}
		for _, c := range o.Risky {
			consent.terms = append(consent.terms, c.Terms()...)
		}
		p.verdicts.admit(o.Risky)
		if p.verdicts.accepted[subject] = true; !p.DryRun {
			p.site.accepted[subject] = consent
		}
	}
	return slices.DeleteFunc(held, func(c plan.RiskyChange) bool { return p.verdicts.accepted[c.Subject] })
}

// hold keeps changes out of the next plans, and tells of all that the pass holds.
func (p *pass) hold(changes []plan.RiskyChange, reasons []string) {
	v := &p.verdicts
	for _, c := range changes {
		p.orders.Guarded[c.Key] = true
	}
	v.held, v.reasons = append(v.held, changes...), append(v.reasons, reasons...)
	slices.SortStableFunc(v.held, func(a, b plan.RiskyChange) int { return a.Key.Compare(b.Key) })
	p.report.Guard = &model.GuardHold{Hash: plan.HashChanges(v.held), Reasons: v.reasons}
	for _, c := range v.held {
		p.report.Guard.Changes = append(p.report.Guard.Changes, c.Change)
	}
	p.report.Guard.Changes = model.Shortened(p.report.Guard.Changes)
}

// remembered is what is held once this pass is over. An earlier hold ends when it is
// accepted, or its object is seen to need the change no more; never for want of a look.
func (p *pass) remembered(earlier model.HeldChanges) model.HeldChanges {
	held := model.HeldChanges{}
	if len(earlier) > 0 {
		for _, vm := range p.estate.Inventory.VMs {
			if subject := resource.RowKey(vm.ID); earlier[subject] != nil {
				held[subject] = earlier[subject]
			}
		}
		for _, o := range p.plan.Objects {
			if subject := o.Subject(); o.Assessed() || p.verdicts.accepted[subject] {
				delete(held, subject)
			} else if earlier[subject] != nil {
				held[subject] = earlier[subject]
			}
		}
	}
	for _, c := range p.verdicts.held {
		held[c.Subject] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(held[c.Subject], c.Names()))))
	}
	return held
}
