package engine

import (
	"cmp"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// record adds the writes that NetBox has saved to the report.
func (p *pass) record(ops []*netbox.Op) {
	pushed := map[model.Key]bool{}
	for _, change := range p.report.Changes {
		pushed[change.Key] = pushed[change.Key] || change.Target == model.Proxmox
	}
	for _, op := range ops {
		if change, ok := p.plan.Change(op); ok && op.Result == netbox.Done && !onlyRecordsPush(change, pushed) {
			p.report.Changes = append(p.report.Changes, change)
		}
	}
	for _, o := range p.plan.Objects {
		if o.Row != nil && o.Row.Op.Result == netbox.Done {
			p.report.Adoption.Add(o.Adoption)
		}
	}
}

// onlyRecordsPush reports whether a change only puts a push and its outcome on record.
func onlyRecordsPush(change model.Change, pushed map[model.Key]bool) bool {
	return pushed[change.Key] && change.Action == model.ActionUpdate &&
		!slices.ContainsFunc(change.Fields, func(f model.FieldChange) bool { return f.Name != "sync" })
}

// describe puts into the report what the plan would do.
func (p *pass) describe() {
	pushed := map[model.Key]bool{}
	for _, o := range p.pushing() {
		pushed[o.Key] = true
		p.report.Changes = append(p.report.Changes, model.Shortened(slices.Concat(o.Push.First, o.Push.Later))...)
	}
	for _, op := range p.mirrorOps() {
		if change, ok := p.plan.Change(op); ok && !onlyRecordsPush(change, pushed) {
			p.report.Changes = append(p.report.Changes, change)
		}
	}
	for _, o := range p.plan.Objects {
		if p.selected(o) {
			p.report.Adoption.Add(o.Adoption)
		}
	}
}

// finishReport completes the report.
func (p *pass) finishReport() {
	slices.SortStableFunc(p.report.Changes, func(a, b model.Change) int {
		return cmp.Or(-cmp.Compare(a.Target, b.Target), a.Key.Compare(b.Key))
	})
	p.dropPlan()
}

// dropPlan puts into the report how the latest plan leaves each object, and lets
// the plan go: it takes as much memory as all the rows.
func (p *pass) dropPlan() {
	if p.plan == nil {
		return
	}
	defer func() { p.plan = nil }()
	r := p.report
	r.Holds, r.Objects, r.Unsettled, r.Resolved = []model.Hold{}, []model.Count{}, false, false
	counts := map[model.Count]int{}
	for _, o := range p.plan.Objects {
		if !o.Ignored {
			counts[model.Count{Kind: o.Key.Kind(), Status: o.Status()}]++
		}
		if !p.selected(o) {
			continue
		}
		r.Resolved = r.Resolved || p.Resolve != nil && model.Key(p.Resolve.Name) == o.Key && o.Merged
		r.Unsettled = r.Unsettled || o.Unsettled && !p.DryRun
		for _, hold := range o.Holds {
			hold.Object = o.Linked()
			r.Holds = append(r.Holds, hold)
		}
	}
	for count, n := range counts {
		count.Count = n
		r.Objects = append(r.Objects, count)
	}
	slices.SortFunc(r.Objects, func(a, b model.Count) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Status, b.Status))
	})
	slices.SortStableFunc(r.Holds, func(a, b model.Hold) int { return a.Key.Compare(b.Key) })
	r.Facts = p.plan.Report()
	r.Unread = append(append([]model.Unread{}, p.plan.Unread...), p.unread...)
}
