package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"pvebox/internal/adopt"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/resource"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/intent"
)

// Exported is the chosen objects of one cluster, as intent.
type Exported struct {
	Cluster string            `json:"cluster"`
	Objects []resource.Export `json:"objects"`
	Unread  []model.Unread    `json:"unread,omitempty"`
	Error   string            `json:"error,omitempty"`
	// Picked has an entry for each object.
	Picked []adopt.Subject `json:"-"`
}

// Export reads the chosen objects. It writes nothing.
func (e *Engine) Export(ctx context.Context, label string, choice adopt.Choice) *Exported {
	out := &Exported{Cluster: label, Objects: []resource.Export{}}
	out.Error = textOf(e.with(ctx, label, Request{DryRun: true}, func(p *pass) error {
		if err := p.survey(ctx); err != nil {
			return err
		}
		for _, o := range p.pick(choice) {
			out.Objects, out.Picked = append(out.Objects, o.Exporter.Export(nil)), append(out.Picked, subjectOf(o))
		}
		out.Unread = p.plan.Unread
		return nil
	}))
	return out
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return model.Line(err.Error(), 1000)
}

// survey reads both sides and plans, with each object that was read ready to be exported.
func (p *pass) survey(ctx context.Context) error {
	p.orders.Exporting = true
	if err := p.observe(ctx); err != nil {
		return err
	}
	return p.settle(ctx)
}

func subjectOf(o *resource.Object) adopt.Subject {
	return adopt.Subject{Object: o.Object, Traits: o.Exporter.Traits()}
}

func (p *pass) pick(choice adopt.Choice) []*resource.Object {
	return slices.DeleteFunc(slices.Clone(p.plan.Objects), func(o *resource.Object) bool {
		return o.Exporter == nil || o.Ignored || !choice.Picks(subjectOf(o))
	})
}

var errDryRun = errors.New("the config has dry_run for this cluster, so nothing is written")

// Adopt gives the chosen objects their intent and the tag, or without write
// shows that. It never writes to Proxmox, and refuses an object to which the
// next pass would.
func (e *Engine) Adopt(ctx context.Context, label string, choice adopt.Choice, write bool) *adopt.Result {
	r := &adopt.Result{Cluster: label, Items: []*adopt.Item{}}
	r.Error = textOf(e.with(ctx, label, Request{}, func(p *pass) error {
		if write && p.DryRun {
			return errDryRun
		}
		if err := p.survey(ctx); err != nil {
			return err
		}
		if write {
			if err := p.freshen(ctx, p.pick(choice)); err != nil {
				return err
			}
		}
		r.Unread = p.plan.Unread
		if err := p.planAdoption(ctx, r, p.pick(choice), write); err != nil || !write {
			return err
		}
		return p.applyItems(ctx, r)
	}))
	return r
}

// freshen mirrors the objects that are not managed yet, so that each has a row
// and a baseline of this moment.
func (p *pass) freshen(ctx context.Context, objects []*resource.Object) error {
	for _, o := range objects {
		if !o.Managed {
			p.Only = append(p.Only, o.Key)
		}
	}
	if len(p.Only) == 0 {
		return nil
	}
	if err := p.replan(ctx); err != nil || len(p.mirrorOps()) == 0 {
		return err
	}
	if err := p.preflight(ctx, p.mirrorOps()); err != nil {
		return err
	}
	if err := p.mirror(ctx); err != nil {
		return err
	}
	if err := p.reread(ctx); err != nil {
		return err
	}
	return p.settle(ctx)
}

func (p *pass) planAdoption(ctx context.Context, r *adopt.Result, objects []*resource.Object, mirrored bool) error {
	rows := map[*netbox.Row]adopt.Row{}
	for _, row := range adopt.Rows(p.estate.Cluster, p.estate.Inventory) {
		rows[row.Row] = row
	}
	contexts, err := p.readContexts(ctx, objects)
	if err != nil {
		return err
	}
	taken := map[model.Key]*adopt.Item{}
	for _, o := range objects {
		item := &adopt.Item{Subject: subjectOf(o), Outcome: adopt.Due}
		r.Items = append(r.Items, item)
		var row adopt.Row
		if o.Row != nil && o.Row.Old != nil {
			row = rows[o.Row.Stored]
		}
		switch {
		case row.Row != nil && row.Tags.Has(model.TagManaged):
			item.Outcome = adopt.Unchanged
		case row.Row != nil && !resource.IsTooNew(row.Row):
			item.Take(row, o.Exporter, p.plan.OwnTag(model.TagManaged), p.site.Settings.ContextKey, contexts[row.Row])
			taken[o.Key] = item
		case mirrored || !o.Status().Healthy():
			item.Refuse("it has no row that pvebox can write; " + cmp.Or(o.Message(), "run pvebox plan to see why"))
		default:
			export := o.Exporter.Export(nil)
			item.Intent, item.Gaps, item.Reason = intent.Overlay(export.Context, export.Resources), export.Gaps, "it is mirrored first"
		}
	}
	return p.rehearse(ctx, taken)
}

// rehearse plans the next pass on the rows as adoption has changed them in
// memory. All is allowed in it, as a push that is blocked today is sent some day.
func (p *pass) rehearse(ctx context.Context, taken map[model.Key]*adopt.Item) error {
	settings := *p.estate.Settings
	settings.Push.Allow, p.estate.Settings = model.Permits, &settings
	if err := p.settle(ctx); err != nil {
		return err
	}
	for _, o := range p.plan.Objects {
		if item := taken[o.Key]; item != nil && item.Outcome == adopt.Due {
			item.Judge(o)
		}
	}
	return nil
}

// readContexts reads the contexts of the objects' rows. Those that are assigned
// to the tag are put below, whatever else limits them: NetBox does not render them yet.
func (p *pass) readContexts(ctx context.Context, objects []*resource.Object) (map[*netbox.Row]adopt.Contexts, error) {
	all, err := p.site.netbox.ReadConfigContexts(ctx)
	if err != nil {
		return nil, err
	}
	key, tagged := p.site.Settings.ContextKey, netbox.Context{}
	for _, c := range all {
		if c.Active && slices.Contains(c.Tags, model.TagManaged) {
			tagged[key] = intent.Overlay(tagged[key], c.Data[key])
		}
	}
	found := map[*netbox.Row]adopt.Contexts{}
	for _, m := range []*netbox.Model{netbox.VMs, netbox.Devices} {
		var ids []int
		byID := map[int]*netbox.Row{}
		for _, o := range objects {
			if r := o.Row; r != nil && !r.IsNew() && r.Op.Model == m && !o.Managed {
				ids, byID[r.Stored.ID] = append(ids, r.Stored.ID), r.Stored
			}
		}
		rows, err := netbox.ListBy[netbox.HostContexts](ctx, p.site.netbox, m, nil, "id", netbox.IDs(ids...))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			rendered := netbox.Context{key: intent.Overlay(tagged[key], row.Rendered[key])}
			found[byID[row.ID]] = adopt.Contexts{Rendered: rendered, Local: row.Local}
		}
	}
	return found, nil
}

func (p *pass) applyItems(ctx context.Context, r *adopt.Result) error {
	err := p.preflight(ctx, r.Ops())
	if err == nil {
		err = p.apply(ctx, r.Ops())
	}
	for _, item := range r.Items {
		item.Conclude()
	}
	return err
}

// Release removes the tag from the chosen rows, or without write shows that.
func (e *Engine) Release(ctx context.Context, label string, choice adopt.Choice, write bool) *adopt.Result {
	r := &adopt.Result{Cluster: label, Items: []*adopt.Item{}}
	r.Error = textOf(e.with(ctx, label, Request{}, func(p *pass) error {
		if write && p.DryRun {
			return errDryRun
		}
		catalog, err := p.site.netbox.ReadCatalog(ctx)
		if err != nil {
			return err
		}
		row, err := p.site.findRow(ctx, catalog)
		if err != nil || row == nil {
			return err
		}
		inventory, err := p.site.netbox.ReadInventory(ctx, catalog, row.ID)
		if err != nil {
			return err
		}
		if r.Items = append(r.Items, adopt.Release(row, inventory, choice)...); !write {
			return nil
		}
		p.estate = &observe.Estate{Catalog: catalog}
		return p.applyItems(ctx, r)
	}))
	return r
}

// findRow returns the cluster's row, or nil. It asks Proxmox only if the config gives no name.
func (s *site) findRow(ctx context.Context, catalog *netbox.Catalog) (*netbox.Cluster, error) {
	name := s.Settings.Name
	if name == "" {
		survey, err := s.proxmox.Survey(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w; to do without Proxmox, give the cluster's name in the config", err)
		}
		name = survey.Name
	}
	row, _, err := cluster.Find(catalog, name)
	return row, err
}
