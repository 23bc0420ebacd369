package adopt

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"pvebox/internal/engine"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// Release removes the tag from the chosen rows, or without write shows that. It needs
// nothing of Proxmox, so that it works when that is down, and for a row without a guest.
func Release(ctx context.Context, e *engine.Engine, label string, choice Choice, write bool) *Result {
	return collect(ctx, e, label, write, func(c engine.Cluster, r *Result) error {
		cluster, inventory, err := c.ReadRows(ctx)
		if err != nil || cluster == nil {
			return err
		}
		if r.Items = append(r.Items, planRelease(cluster, inventory, choice)...); !write {
			return nil
		}
		return r.write(ctx, c)
	})
}

func planRelease(cluster *netbox.Cluster, inventory *netbox.Inventory, choice Choice) []*Item {
	vms := lo.KeyBy(inventory.VMs, func(vm *netbox.VM) *netbox.Row { return &vm.Row })
	var items []*Item
	for _, row := range Rows(cluster, inventory) {
		item := &Item{Subject: subjectOfRow(row, vms[row.Row], inventory.Devices), Outcome: Unchanged}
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

// subjectOfRow describes an object by its row alone.
func subjectOfRow(row Row, vm *netbox.VM, devices []*netbox.Device) Subject {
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
	s.Traits.Tags = lo.Map(vm.Tags, func(tag netbox.Named, _ int) string { return resource.ProxmoxTag(tag) })
	return s
}
