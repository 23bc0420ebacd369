package engine

import (
	"context"
	"slices"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// idleLife is how long a cluster that stays as it is goes without a plan. What only time
// brings about is late by as much, and so are the facts that come with no task.
const idleLife = 5 * time.Minute

// idleness is what is kept of a pass that found nothing to do. While all that it planned
// from stays the same, a later pass repeats its report. Such a pass writes nothing.
type idleness struct {
	planned time.Time
	report  model.Report
}

// idler lets a pass of the daemon do without a plan.
type idler struct{ *pass }

func (p idler) isUsual() bool {
	return p.reader.memory != nil && !p.DryRun && p.Only == nil && p.Accept == nil && p.Resolve == nil && p.OnDrift == ""
}

// repeat completes the report from the last one, if nothing has changed since.
func (p idler) repeat(ctx context.Context) (bool, error) {
	if !p.isUsual() {
		return false, nil
	}
	m, e, known := p.reader.memory, p.estate, p.reader.refreshed
	if m.idle == nil || known == nil || !known.unchanged || e.Now.Sub(m.idle.planned).Abs() >= idleLife || !e.Proxmox.Repeats(m.proxmox) {
		return false, nil
	}
	if same, err := e.AnswersAs(ctx, m.answers); !same {
		return false, err
	}
	r, last := p.report, m.idle.report
	r.Holds, r.Objects, r.Facts, r.Tenants = slices.Clone(last.Holds), slices.Clone(last.Objects), last.Facts, last.Tenants
	return true, nil
}

// note keeps the report of a pass that has run to its end, if that left nothing to do.
func (p idler) note() {
	m := p.reader.memory
	if p.plan == nil {
		return // It has repeated the last one.
	}
	busy := slices.ContainsFunc(p.plan.Objects, isBusy)
	p.dropPlan()
	if m.idle = nil; p.isUsual() && !busy && !p.report.Unsettled && len(p.report.Changes)+len(p.report.Unread) == 0 && p.report.Guard == nil && p.estate.CanAskAgain() {
		m.idle = &idleness{planned: p.estate.Now, report: *p.report}
	}
}

// isBusy reports whether an object has anything to do, or may have once some time has passed.
func isBusy(o *resource.Object) bool {
	return len(o.Ops) > 0 || o.Push != nil || len(o.Risky) > 0 || slices.ContainsFunc(o.Holds, func(h model.Hold) bool {
		return h.Status == model.Waiting || h.Status == model.Failed || h.Status == model.PendingReboot
	})
}
