package engine

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// record adds the writes that NetBox has saved to the report.
func (p *pass) record(ops []*netbox.Op) {
	saved := func(op *netbox.Op, _ int) bool { return op.Result == netbox.Done }
	p.listMirrored(lo.Filter(ops, saved), func(o *resource.Object) bool { return o.Row != nil && saved(o.Row.Op, 0) })
}

// listMirrored adds writes to the report, but for those that only put a push and its outcome
// on record, and counts the adoption of the objects that a test picks.
func (p *pass) listMirrored(ops []*netbox.Op, adopted func(*resource.Object) bool) {
	pushed := lo.FilterSliceToMap(p.report.Changes, func(c model.Change) (model.Key, bool, bool) { return c.Key, true, c.Target == model.Proxmox })
	for _, o := range p.pushing() {
		pushed[o.Key] = true
	}
	p.report.Changes = slices.Grow(p.report.Changes, len(ops))
	for _, op := range ops {
		change, ok := p.plan.Change(op)
		onlyStatus := change.Action == model.ActionUpdate && lo.EveryBy(change.Fields, func(f model.FieldChange) bool { return f.Name == "sync" })
		if ok && (!onlyStatus || !pushed[change.Key]) {
			p.report.Changes = append(p.report.Changes, change)
		}
	}
	for _, o := range p.plan.Objects {
		if adopted(o) {
			p.report.Adoption.Add(o.Adoption)
		}
	}
}

// describe puts into the report what the plan would do.
func (p *pass) describe() {
	var made []resource.Thing
	for _, o := range p.pushing() {
		p.report.Changes = append(p.report.Changes, model.Shortened(slices.Concat(o.Push.First, o.Push.Later))...)
		made = append(made, o.Push.Made...)
	}
	for _, o := range p.plan.Objects {
		if o.Foreseen != nil && p.selected(o) && lo.Every(made, o.Foreseen.Needs) {
			// Its wait ends within the pass, so its row is never told of that.
			p.report.Changes, o.Holds, o.Ops = append(p.report.Changes, model.Shortened(o.Foreseen.Changes)...), nil, nil
		}
	}
	p.listMirrored(p.mirrorOps(), p.selected)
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
	r.Holds, r.Objects, r.Unsettled, r.Resolved = []model.Hold{}, []model.Count{}, p.consentWaits, false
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
	r.Facts, r.Tenants = p.plan.Report(), p.plan.Tenancy.Report()
	r.Unread = append(append([]model.Unread{}, p.plan.Unread...), p.unread...)
}
