package netbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// fewVMs is a number that is always cheaper to read by id than with their whole cluster.
const fewVMs = 50

// Refreshed is how a refresh went.
type Refreshed struct {
	// Lost means that it could not tell what has changed, or that reading
	// everything is cheaper. The watch and the rows are then of no further use.
	Lost bool
	// VMs are the ids of those that it read again.
	VMs []int
	// Guests is true if any virtual machine in NetBox, a part of one or an address
	// may have changed, and Others if anything else may have.
	Guests, Others bool
}

// Refresh brings a catalog and an inventory up to date, in place, and moves the
// watch on. After an error all three are of no further use.
func (c *Client) Refresh(ctx context.Context, w *Watch, cat *Catalog, inv *Inventory) (Refreshed, error) {
	n, err := w.advance(ctx, c)
	if err != nil || n.Lost {
		return Refreshed{Lost: true}, err
	}
	if n.contexts {
		if err := n.touched.addChangedContexts(ctx, c, inv, w.cluster); err != nil {
			return Refreshed{Lost: true}, err
		}
	}
	if n.findAffected(inv); n.Lost {
		return n.Refreshed, nil
	}

	var fresh *Catalog
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.RereadVMs(ctx, cat, inv, w.cluster, n.VMs) })
	if n.devices {
		group.Go(func() (err error) { inv.Devices, err = c.ReadDevices(ctx, w.cluster); return err })
	}
	if n.catalog {
		group.Go(func() (err error) { fresh, err = c.ReadCatalog(ctx); return err })
	}
	if err := group.Wait(); err != nil {
		return Refreshed{Lost: true}, err
	}
	if fresh != nil {
		*cat = *fresh
	}
	n.Lost = !w.addsUp(inv)
	return n.Refreshed, nil
}

// findAffected finds the rows of an inventory that have changed.
func (n *changeSet) findAffected(inv *Inventory) {
	n.VMs = n.vms
	for _, vm := range inv.VMs {
		if n.touched.touchesVM(vm) {
			n.VMs = append(n.VMs, vm.ID)
		}
	}
	slices.Sort(n.VMs)
	n.VMs = slices.Compact(n.VMs)
	n.Lost = len(n.VMs) > max(fewVMs, len(inv.VMs)/3)
	for _, d := range inv.Devices {
		// A device's name and site are in its machines' rows too.
		n.Lost = n.Lost || n.touched.has(Devices, d.ID)
		n.devices = n.devices || n.touched.touchesHost(&d.Host, Devices, DevicePorts) || n.contexts && d.Managed()
	}
}

// addChangedContexts adds to a set the managed machines whose context is not what it was.
func (s rowSet) addChangedContexts(ctx context.Context, c *Client, inv *Inventory, cluster int) error {
	var before, now []*VM
	for _, vm := range inv.VMs {
		if vm.Managed() {
			before, now = append(before, vm), append(now, &VM{Host: Host{Row: vm.Row, Tags: vm.Tags}})
		}
	}
	err := fillContexts(ctx, c, VMs, now, cluster)
	for i, vm := range now {
		if vm.Context == nil || !maps.EqualFunc(vm.Context, before[i].Context, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			s.add(VMs.Type, vm.ID)
		}
	}
	return err
}

// RereadVMs replaces some machines of a cluster's inventory with what NetBox has now.
func (c *Client) RereadVMs(ctx context.Context, cat *Catalog, inv *Inventory, cluster int, ids []int) error {
	if len(ids) == 0 {
		return nil
	}
	vms, err := c.ReadVMs(ctx, cat, ids)
	if err != nil {
		return err
	}
	asked := rowSet{}
	asked.add(VMs.Type, ids...)
	inv.VMs = slices.Concat(
		slices.DeleteFunc(slices.Clone(inv.VMs), func(vm *VM) bool { return asked.has(VMs, vm.ID) }),
		slices.DeleteFunc(vms, func(vm *VM) bool { return vm.Cluster.ID != cluster || !asked.has(VMs, vm.ID) }),
	)
	slices.SortFunc(inv.VMs, func(a, b *VM) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

// addsUp reports whether an inventory has as many machines and interfaces as NetBox counted.
func (w *Watch) addsUp(inv *Inventory) bool {
	ports := lo.SumBy(inv.VMs, func(vm *VM) int { return len(vm.Ports) })
	return !slices.ContainsFunc(w.own, func(t *window) bool {
		return t.model == VMs && t.count != len(inv.VMs) || t.model == VMPorts && t.count != ports
	})
}
