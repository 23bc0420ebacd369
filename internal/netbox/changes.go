package netbox

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"golang.org/x/sync/errgroup"
)

var (
	// inCatalog are the models of the catalog, and nested the others that an
	// inventory's rows name. Changing or deleting one moves no stamp of those rows.
	inCatalog = []*Model{CustomFields, Tags, Platforms}
	nested    = []*Model{Sites, Roles, Tenants, VLANs, VRFs}
	// partModels hang on a virtual machine, and their writes do not move its stamp.
	partModels = []*Model{VMPorts, Disks, MACs, Addresses, CloudInits}
	// contextTypes decide which config contexts apply to a row.
	contextTypes = []string{
		ConfigContexts.Type, ClusterTypes.Type, DeviceTypes.Type,
		"dcim.region", "dcim.sitegroup", "dcim.location", "tenancy.tenantgroup", "virtualization.clustergroup",
	}
)

func isAmong(models []*Model, typeName string) bool {
	return slices.ContainsFunc(models, func(m *Model) bool { return m.Type == typeName })
}

// rowSet has ids, by the type of their model.
type rowSet map[string]map[int]bool

func (s rowSet) add(typeName string, ids ...int) {
	for _, id := range ids {
		if s[typeName] == nil {
			s[typeName] = map[int]bool{}
		}
		s[typeName][id] = true
	}
}

func (s rowSet) has(m *Model, id int) bool { return s[m.Type][id] }

// changeSet is what has happened since a watch last looked.
type changeSet struct {
	Refreshed
	// touched rows were written or deleted, or hold a part that was.
	touched rowSet
	// vms were written and are in the cluster, perhaps newly.
	vms                        []int
	catalog, contexts, devices bool
}

// news is what a watch's sources have shown.
type news struct {
	records []*record
	// complete is false if there were other records too.
	complete  bool
	movements []movement
}

// look asks all of its sources at once. With a lookout, the windows come after it and the log, and only where those show anything.
func (w *Watch) look(ctx context.Context, c *Client) (*news, error) {
	found, windows := &news{complete: true}, slices.Concat(w.shared, w.own)
	group, groupCtx := errgroup.WithContext(ctx)
	if w.log != nil {
		group.Go(func() (err error) {
			found.records, found.complete, err = w.log.advance(groupCtx, c)
			return err
		})
	}
	if before := w.sight; w.lookout != nil {
		group.Go(func() (err error) {
			w.sight, err = w.lookout.after(groupCtx, c, before)
			return err
		})
		if err := group.Wait(); err != nil || !found.complete {
			return found, err
		}
		windows = slices.DeleteFunc(windows, func(t *window) bool { return !w.sight.moved(before, t.model, found.records) })
		group, groupCtx = errgroup.WithContext(ctx)
	}
	found.movements = make([]movement, len(windows))
	for i, window := range windows {
		group.Go(func() (err error) {
			found.movements[i], err = window.advance(groupCtx, c)
			return err
		})
	}
	return found, group.Wait()
}

// advance finds out what has happened, and moves the watch on.
func (w *Watch) advance(ctx context.Context, c *Client) (*changeSet, error) {
	found, err := w.look(ctx, c)
	if err != nil {
		return nil, err
	}
	// Without the log, nothing is known of the tables that have no window.
	blind := w.log == nil
	n := &changeSet{Refreshed: Refreshed{Lost: !found.complete, Guests: blind, Others: blind}, contexts: blind, touched: rowSet{}}
	deleted := map[string]int{}
	for _, r := range found.records {
		if n.addRecord(r); r.Action == "delete" {
			deleted[r.Type]++
		}
	}
	for _, m := range found.movements {
		n.addMovement(m, deleted[m.model.Type])
	}
	if n.Lost {
		return n, nil
	}
	return n, n.touched.addHolders(ctx, c)
}

// addRecord takes in a record of the change log.
func (n *changeSet) addRecord(r *record) {
	n.touched.add(r.Type, r.Object)
	if isAmong(partModels, r.Type) || r.Type == VMs.Type || r.Type == Journal.Type {
		n.Guests = true
		return
	}
	n.Others = true
	switch {
	case r.Type == CustomFields.Type, r.Type == Clusters.Type:
		n.Lost = true
	case slices.Contains(contextTypes, r.Type):
		n.contexts = true
	case r.Action == "create":
		// No row can have named it before.
		n.catalog = n.catalog || isAmong(inCatalog, r.Type)
	case isAmong(inCatalog, r.Type), isAmong(nested, r.Type):
		n.Lost = true
	}
}

// addMovement takes in a table's movement, given how many of its rows the log has as deleted.
func (n *changeSet) addMovement(m movement, deleted int) {
	if !m.moved() {
		return
	}
	n.touched.add(m.model.Type, m.written...)
	switch {
	case m.model == VMs:
		n.Guests, n.vms = true, m.written
	case slices.Contains(partModels, m.model):
		// A table that holds the cluster's rows alone is counted afterwards.
		n.Guests, n.Lost = true, n.Lost || m.scope == nil && m.lost != deleted
	case m.model == ConfigContexts:
		n.contexts, n.Others = true, true
	case m.model == DevicePorts:
		n.devices, n.Others = true, true
	default:
		n.Lost = true
	}
}

// addHolders adds to a set the rows that its parts are on now. Those that they
// were on before are found in the inventory.
func (s rowSet) addHolders(ctx context.Context, c *Client) error {
	type part struct {
		Ref
		VM       Link   `json:"virtual_machine"`
		PortType string `json:"assigned_object_type"`
		PortID   int    `json:"assigned_object_id"`
	}
	found := make([][]*part, len(partModels))
	group, ctx := errgroup.WithContext(ctx)
	for i, m := range partModels {
		ids := slices.Collect(maps.Keys(s[m.Type]))
		group.Go(func() (err error) {
			found[i], err = ListBy[part](ctx, c, m, url.Values{"omit": {"name"}}, "id", IDs(ids...))
			return err
		})
	}
	err := group.Wait()
	for _, p := range slices.Concat(found...) {
		if p.VM.ID != 0 {
			s.add(VMs.Type, p.VM.ID)
		} else {
			s.add(p.PortType, p.PortID)
		}
	}
	return err
}

// touchesHost reports whether a row, or anything that is read with it, is in the set.
func (s rowSet) touchesHost(h *Host, m, ports *Model) bool {
	// A managed row has no context if it was edited while it was read.
	return s.has(m, h.ID) || h.Managed() && h.Context == nil || s.has(Addresses, h.PrimaryIP4.ID) || s.has(Addresses, h.PrimaryIP6.ID) ||
		slices.ContainsFunc(h.Ports, func(p *Port) bool {
			return s.has(ports, p.ID) || s.has(MACs, p.PrimaryMAC.ID) ||
				slices.ContainsFunc(p.MACs, func(mac MACLink) bool { return s.has(MACs, mac.ID) }) ||
				slices.ContainsFunc(p.Addresses, func(a *Address) bool { return s.has(Addresses, a.ID) })
		})
}

func (s rowSet) touchesVM(vm *VM) bool {
	return s.touchesHost(&vm.Host, VMs, VMPorts) || vm.CloudInit != nil && s.has(CloudInits, vm.CloudInit.ID) ||
		slices.ContainsFunc(vm.Disks, func(d *Disk) bool { return s.has(Disks, d.ID) })
}
