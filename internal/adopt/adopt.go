package adopt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// Outcome is where an object stands.
type Outcome string

// The outcomes.
const (
	// Due objects would be written, and Done ones were.
	Due  Outcome = "due"
	Done Outcome = "done"
	// Unchanged objects already are as asked.
	Unchanged Outcome = "unchanged"
	Refused   Outcome = "refused"
)

// Item is one chosen object.
type Item struct {
	Subject
	Outcome Outcome `json:"outcome"`
	// Reason says why it is refused, or what else there is to know.
	Reason string `json:"reason,omitempty"`
	// Intent is what the row gets: under pvebox's key in its local context, or as pvebox_resources.
	Intent json.RawMessage `json:"intent,omitempty"`
	Gaps   []resource.Gap  `json:"gaps,omitempty"`
	// Op is the write, if the object is due and has a row.
	Op *netbox.Op `json:"-"`
}

// Refuse keeps the object as it is.
func (i *Item) Refuse(reason string) { i.Outcome, i.Reason, i.Op = Refused, reason, nil }

// Conclude records what became of the write.
func (i *Item) Conclude() {
	switch {
	case i.Op == nil:
	case i.Op.Result == netbox.Done:
		i.Outcome = Done
	case i.Op.Result == netbox.Refused:
		i.Refuse("NetBox refused the write: " + i.Op.Reason)
	case i.Op.Result == netbox.Stale:
		i.Refuse("its row was edited meanwhile; run the command again")
	default:
		i.Refuse("the write was not confirmed; run the command again")
	}
}

// Result is all that a command does in one cluster.
type Result struct {
	Cluster string         `json:"cluster"`
	Items   []*Item        `json:"objects"`
	Unread  []model.Unread `json:"unread,omitempty"`
	Error   string         `json:"error,omitempty"`
}

// Keys lists the objects with an outcome.
func (r *Result) Keys(outcome Outcome) []model.Key {
	var keys []model.Key
	for _, item := range r.Items {
		if item.Outcome == outcome {
			keys = append(keys, item.Key)
		}
	}
	return keys
}

// Ops lists the writes.
func (r *Result) Ops() []*netbox.Op {
	var ops []*netbox.Op
	for _, item := range r.Items {
		if item.Op != nil {
			ops = append(ops, item.Op)
		}
	}
	return ops
}

// Row is the row of a virtual machine, a device or a cluster.
type Row struct {
	Model *netbox.Model
	*netbox.Row
	Tags *netbox.TagList
	// Host is nil for a cluster.
	Host *netbox.Host
}

// Rows lists all rows of a cluster that can be managed.
func Rows(cluster *netbox.Cluster, inventory *netbox.Inventory) []Row {
	if cluster == nil {
		return nil
	}
	rows := []Row{{netbox.Clusters, &cluster.Row, &cluster.Tags, nil}}
	for _, d := range inventory.Devices {
		rows = append(rows, Row{netbox.Devices, &d.Row, &d.Tags, &d.Host})
	}
	for _, vm := range inventory.VMs {
		rows = append(rows, Row{netbox.VMs, &vm.Row, &vm.Tags, &vm.Host})
	}
	return rows
}

// retag starts the write that gives a row some tags.
func (r Row) retag(tags netbox.TagList) *netbox.Op {
	refs := make([]*netbox.Ref, len(tags))
	for i := range tags {
		refs[i] = &tags[i].Ref
	}
	op := &netbox.Op{Stage: netbox.StageRows, Verb: netbox.Patch, Model: r.Model, Row: &r.Ref}
	op.Body.Set("tags", netbox.ToAll(refs))
	return op
}

// Contexts are those of one row, as they would be with the tag.
type Contexts struct{ Rendered, Local netbox.Context }

// Take plans the write of an object's intent and tag. It also changes the row in
// memory, so that a plan made next shows what the write would lead to. What
// people have already entered stays as it is.
func (i *Item) Take(row Row, x resource.Exporter, tag *netbox.Ref, key string, have Contexts) {
	*row.Tags = append(slices.Clip(*row.Tags), netbox.Named{Ref: *tag, Slug: model.TagManaged})
	i.Op = row.retag(*row.Tags)
	export := x.Export(have.Rendered[key])
	i.Gaps, i.Intent = export.Gaps, nil
	if row.Host == nil {
		if row.Custom[netbox.FieldResources] == "" && export.Resources != nil {
			i.Intent = export.Resources
			i.Op.Body.SetCustom(netbox.FieldResources, netbox.Raw(i.Intent))
			row.Custom = with(row.Custom, netbox.FieldResources, string(i.Intent))
		}
		return
	}
	row.Host.Context, row.Host.Local = with(have.Rendered, key, have.Rendered[key]), have.Local
	own, isObject := intent.AsObject(have.Local[key])
	switch {
	case !isObject && !intent.IsNull(have.Local[key]):
		i.Refuse("its local context has something else under " + key + "; move that to another key")
	case export.Context != nil:
		if i.Intent = export.Context; len(own) > 0 {
			i.Intent = intent.Overlay(export.Context, have.Local[key])
		}
		row.Host.Local = with(have.Local, key, i.Intent)
		row.Host.Context[key] = intent.Overlay(have.Rendered[key], i.Intent)
		i.Op.Body.Set("local_context_data", netbox.Raw(intent.JSON(intent.Object(row.Host.Local))))
	}
}

func with[M ~map[string]V, V any](m M, key string, value V) M {
	copied := M{}
	maps.Copy(copied, m)
	copied[key] = value
	return copied
}

// Judge refuses an object that the next pass would change in Proxmox.
func (i *Item) Judge(next *resource.Object) {
	var changes []string
	for _, w := range next.Wishes {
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

// Release plans that the chosen rows lose the tag. It needs nothing of Proxmox,
// so that it works when that is down, and for a row without a guest.
func Release(cluster *netbox.Cluster, inventory *netbox.Inventory, choice Choice) []*Item {
	vms := map[*netbox.Row]*netbox.VM{}
	for _, vm := range inventory.VMs {
		vms[&vm.Row] = vm
	}
	var items []*Item
	for _, row := range Rows(cluster, inventory) {
		item := &Item{Subject: subjectOf(row, vms[row.Row], inventory.Devices), Outcome: Unchanged}
		if !choice.Picks(item.Subject) {
			continue
		}
		if items = append(items, item); row.Tags.Has(model.TagManaged) {
			kept := slices.DeleteFunc(slices.Clone(*row.Tags), func(tag netbox.Named) bool { return tag.Slug == model.TagManaged })
			item.Outcome, item.Op = Due, row.retag(kept)
		}
	}
	return items
}

// subjectOf describes an object by its row alone.
func subjectOf(row Row, vm *netbox.VM, devices []*netbox.Device) Subject {
	s, state := Subject{Object: model.Object{Name: row.Name}, Traits: model.Traits{Name: row.Name}}, row.State.Clone()
	switch row.Model {
	case netbox.Clusters:
		s.Key = model.NewKey(model.KindCluster, cmp.Or(state.Cluster, row.Name))
		return s
	case netbox.Devices:
		s.Key = model.NewKey(model.KindNode, cmp.Or(state.Key, row.Name))
		s.Traits.Name = s.Key.ID()
		return s
	}
	s.Key = cmp.Or(model.Key(state.Key), model.GuestKey(model.KindRow, row.ID))
	s.Traits.VMID, _ = strconv.Atoi(row.Custom[netbox.FieldVMID])
	s.Traits.Pool, s.Traits.Node = row.Custom[netbox.FieldPool], vm.Device.Name
	for _, d := range devices {
		if d.ID == vm.Device.ID {
			s.Traits.Node = cmp.Or(d.State.Clone().Key, d.Name)
		}
	}
	for _, tag := range vm.Tags {
		s.Traits.Tags = append(s.Traits.Tags, resource.ProxmoxTag(tag))
	}
	return s
}
