package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// record adds the writes that NetBox has saved to the report.
func (p *pass) record(ops []*netbox.Op) {
	pushed := map[model.Key]bool{}
	for _, change := range p.report.Changes {
		pushed[change.Key] = pushed[change.Key] || change.Target == model.Proxmox
	}
	for _, op := range ops {
		if change, ok := p.plan.Change(op); ok && op.Result == netbox.Done && !goesWithoutSaying(change, pushed) {
			p.report.Changes = append(p.report.Changes, change)
		}
	}
	for _, o := range p.plan.Objects {
		if o.Row != nil && o.Row.Op.Result == netbox.Done {
			p.addAdoption(o.Adoption)
		}
	}
}

// goesWithoutSaying reports whether a change only puts a push and its outcome on record.
func goesWithoutSaying(change model.Change, pushed map[model.Key]bool) bool {
	return pushed[change.Key] && change.Action == model.ActionUpdate &&
		!slices.ContainsFunc(change.Fields, func(f model.FieldChange) bool { return f.Name != "sync" })
}

// describe puts into the report what the plan would do.
func (p *pass) describe() {
	pushed := map[model.Key]bool{}
	for _, o := range p.pushing() {
		pushed[o.Key] = true
		p.report.Changes = append(p.report.Changes, model.Shortened(slices.Concat(o.Push.Changes, o.Push.Later))...)
	}
	for _, op := range p.mirrorOps() {
		if change, ok := p.plan.Change(op); ok && !goesWithoutSaying(change, pushed) {
			p.report.Changes = append(p.report.Changes, change)
		}
	}
	for _, o := range p.plan.Objects {
		if p.selected(o) {
			p.addAdoption(o.Adoption)
		}
	}
}

func (p *pass) addAdoption(a model.Adoption) {
	total := &p.report.Adoption
	total.Rows += a.Rows
	total.Names += a.Names
	total.Statuses += a.Statuses
	total.PrimaryIPs += a.PrimaryIPs
}

// conclude completes the report.
func (p *pass) conclude() {
	slices.SortStableFunc(p.report.Changes, func(a, b model.Change) int {
		return cmp.Or(-cmp.Compare(a.Target, b.Target), a.Key.Compare(b.Key))
	})
	p.shelve()
}

// shelve puts into the report how the latest plan leaves each object, and lets
// the plan go: it takes as much memory as all the rows.
func (p *pass) shelve() {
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
			if hold.Object = o.Object; hold.URL == "" && o.Row != nil && o.Row.Ref().ID != 0 {
				hold.URL = o.Row.Op.Model.Page(p.estate.NetBoxURL, o.Row.Ref().ID)
			}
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
	r.Unread = append(append([]model.Unread{}, p.plan.Unread...), p.unread...)
}

// Explain shows how each field of an object is merged. The name is its key, its
// VMID, or its name on either side.
func (e *Engine) Explain(ctx context.Context, label, name string) (*model.Explanation, error) {
	var explanation *model.Explanation
	err := e.with(ctx, label, Request{DryRun: true}, func(p *pass) error {
		if err := p.observe(ctx); err != nil {
			return err
		}
		if err := p.replan(ctx); err != nil {
			return err
		}
		o, err := p.find(name)
		if err != nil {
			return err
		}
		p.orders.Explain = o.Key
		if err := p.settle(ctx); err != nil {
			return err
		}
		if o, err = p.find(string(o.Key)); err != nil {
			return err
		}
		explanation = &model.Explanation{
			Cluster: label, Object: o.Object, Managed: o.Managed, Status: o.Status(), Message: o.Message(),
			Fields: append([]model.FieldExplained{}, o.Fields...),
		}
		return nil
	})
	return explanation, err
}

func (p *pass) find(name string) (*resource.Object, error) {
	for _, matches := range []func(*resource.Object) bool{
		func(o *resource.Object) bool { return strings.EqualFold(string(o.Key), name) },
		func(o *resource.Object) bool { return o.Key.ID() == name && o.Key.Kind() != model.KindRow },
		func(o *resource.Object) bool { return o.Row != nil && strings.EqualFold(o.Row.Ref().Name, name) },
		func(o *resource.Object) bool { return strings.EqualFold(o.Name, name) },
	} {
		found := slices.DeleteFunc(slices.Clone(p.plan.Objects), func(o *resource.Object) bool { return o.Key == resource.SharedKey || !matches(o) })
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return nil, fmt.Errorf("%q could be %s or %s; give one of those", name, found[0].Key, found[1].Key)
		}
	}
	return nil, fmt.Errorf("%w: %s", ErrNoObject, name)
}
