package adopt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/engine"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// Adopt gives the chosen objects their intent and the tag, or without write
// shows that. It never writes to Proxmox, and refuses an object to which the
// next pass would.
func Adopt(ctx context.Context, e *engine.Engine, label string, choice Choice, write bool) *Result {
	return collect(ctx, e, label, write, func(c engine.Cluster, r *Result) error {
		plan, err := c.PlanForExport(ctx)
		if err == nil && write {
			plan, err = mirrorUnmanaged(ctx, c, plan, choice)
		}
		if err != nil {
			return err
		}
		r.Unread = plan.Unread
		objects, key := choice.among(plan), c.Settings().ContextKey
		contexts, err := readContexts(ctx, e.NetBox(), key, objects)
		if err != nil {
			return err
		}
		r.Items = planAdoption(plan, objects, key, contexts, write)
		if err := checkNextPass(ctx, c, r.Items); err != nil || !write {
			return err
		}
		return r.write(ctx, c)
	})
}

// mirrorUnmanaged gives each chosen object that is not managed yet a row and a baseline of this moment.
func mirrorUnmanaged(ctx context.Context, c engine.Cluster, plan *resource.Plan, choice Choice) (*resource.Plan, error) {
	keys := lo.FilterMap(choice.among(plan), func(o *resource.Object, _ int) (model.Key, bool) { return o.Key, !o.Managed })
	if len(keys) == 0 {
		return plan, nil
	}
	return c.Mirror(ctx, keys)
}

func planAdoption(plan *resource.Plan, objects []*resource.Object, key string, contexts map[*netbox.Row]rowContexts, mirrored bool) []*Item {
	rows := lo.KeyBy(Rows(plan.Cluster, plan.Inventory), func(row Row) *netbox.Row { return row.Row })
	items := []*Item{}
	for _, o := range objects {
		item := &Item{Subject: subjectOf(o), Outcome: Due}
		items = append(items, item)
		var row Row
		if o.Row != nil && o.Row.Old != nil {
			row = rows[o.Row.Stored]
		}
		switch {
		case row.Row != nil && row.Tags.Has(model.TagManaged):
			item.Outcome = Unchanged
		case row.Row != nil && !resource.IsTooNew(row.Row):
			item.take(row, o.Exporter, plan.OwnTag(model.TagManaged), key, contexts[row.Row])
		case mirrored || !o.Status().Healthy():
			item.Refuse("it has no row that pvebox can write; " + cmp.Or(o.Message(), "run pvebox plan to see why"))
		default:
			export := o.Exporter.Export(nil)
			item.Intent, item.Gaps, item.Reason = intent.Overlay(export.Context, export.Resources), export.Gaps, "it is mirrored first"
		}
	}
	return items
}

// checkNextPass plans on the rows as adoption has changed them in memory. All is
// allowed in that plan, as a push that is blocked today is sent some day.
func checkNextPass(ctx context.Context, c engine.Cluster, items []*Item) error {
	next, err := c.PlanAllowingAll(ctx)
	if err != nil {
		return err
	}
	byKey := lo.KeyBy(items, func(item *Item) model.Key { return item.Key })
	for _, o := range next.Objects {
		if item := byKey[o.Key]; item != nil && item.Op != nil {
			item.refuseIfPushed(o)
		}
	}
	return nil
}

// rowContexts are those of one row, as they would be with the tag.
type rowContexts struct{ Rendered, Local netbox.Context }

// readContexts reads the contexts of the objects' rows. Those that are assigned
// to the tag are put below, whatever else limits them: NetBox does not render them yet.
func readContexts(ctx context.Context, client *netbox.Client, key string, objects []*resource.Object) (map[*netbox.Row]rowContexts, error) {
	all, err := client.ReadConfigContexts(ctx)
	if err != nil {
		return nil, err
	}
	tagged := netbox.Context{}
	for _, c := range all {
		if c.Active && slices.Contains(c.Tags, model.TagManaged) {
			tagged[key] = intent.Overlay(tagged[key], c.Data[key])
		}
	}
	found := map[*netbox.Row]rowContexts{}
	for _, m := range []*netbox.Model{netbox.VMs, netbox.Devices} {
		var ids []int
		byID := map[int]*netbox.Row{}
		for _, o := range objects {
			if r := o.Row; r != nil && !r.IsNew() && r.Op.Model == m && !o.Managed {
				ids, byID[r.Stored.ID] = append(ids, r.Stored.ID), r.Stored
			}
		}
		rows, err := netbox.ListBy[netbox.HostContexts](ctx, client, m, nil, "id", netbox.IDs(ids...))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			rendered := netbox.Context{key: intent.Overlay(tagged[key], row.Rendered[key])}
			found[byID[row.ID]] = rowContexts{Rendered: rendered, Local: row.Local}
		}
	}
	return found, nil
}

// take plans the write of an object's intent and tag. It also changes the row in
// memory, so that a plan made next shows what the write would lead to. What
// people have already entered stays as it is.
func (i *Item) take(row Row, x resource.Exporter, tag *netbox.Ref, key string, have rowContexts) {
	*row.Tags = append(slices.Clip(*row.Tags), netbox.Named{Ref: *tag, Slug: model.TagManaged})
	i.Op = row.retag(*row.Tags)
	export := x.Export(have.Rendered[key])
	i.Gaps, i.Intent = export.Gaps, nil
	if row.Host == nil {
		if row.Custom[netbox.FieldResources] == "" && export.Resources != nil {
			i.Intent = export.Resources
			i.Op.Body.SetCustom(netbox.FieldResources, netbox.Raw(i.Intent))
			row.Custom = lo.Assign(row.Custom, netbox.Custom{netbox.FieldResources: string(i.Intent)})
		}
		return
	}
	row.Host.Context, row.Host.Local = lo.Assign(have.Rendered), have.Local
	own, isObject := intent.AsObject(have.Local[key])
	switch {
	case !isObject && !intent.IsNull(have.Local[key]):
		i.Refuse("its local context has something else under " + key + "; move that to another key")
	case export.Context != nil:
		if i.Intent = export.Context; len(own) > 0 {
			i.Intent = intent.Overlay(export.Context, have.Local[key])
		}
		row.Host.Local = lo.Assign(have.Local, netbox.Context{key: i.Intent})
		row.Host.Context[key] = intent.Overlay(have.Rendered[key], i.Intent)
		i.Op.Body.Set("local_context_data", netbox.Raw(intent.JSON(intent.Object(row.Host.Local))))
	}
}

// refuseIfPushed refuses an object that the next pass would change in Proxmox.
func (i *Item) refuseIfPushed(next *resource.Object) {
	var changes []string
	for _, w := range next.Desired {
		changes = append(changes, fmt.Sprintf("%s from %q to %q", w.Name, model.Line(w.Old, 60), model.Line(w.New, 60)))
	}
	allocates := slices.ContainsFunc(next.Ops, func(op *netbox.Op) bool { return op.Verb == netbox.Allocate })
	if changes == nil && (next.Push != nil || next.Due || allocates) {
		changes = []string{"it"}
	}
	if changes != nil {
		i.Refuse("NetBox already asks to change " + strings.Join(changes, ", ") + "; correct its row or context, or tag it yourself if that is meant")
	} else if !next.Status().Healthy() {
		i.Reason = "it will be " + string(next.Status()) + ": " + next.Message()
	}
}
