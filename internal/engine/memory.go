package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// memory is what the daemon keeps of a cluster between passes.
//
// A pass takes it from the site, and gives it back only if it runs to its end, so
// none that is half refreshed is ever used. What a pass writes moves stamps in
// NetBox, so the next one reads those rows again like anybody else's edit.
//
// Memory decides only what is looked at. A row and its guest are read again before
// anything is written for them, so an edit that left no trace is late, and never overwritten.
type memory struct {
	// read is when both sides were last read whole.
	read       time.Time
	watch      *netbox.Watch
	generation int64
	expiry     time.Time

	catalog   *netbox.Catalog
	inventory *netbox.Inventory
	facts     *observe.NetBoxFacts
	proxmox   *proxmox.Snapshot
	answers   *observe.ProxmoxFacts
	// idle is nil unless the last pass found nothing to do.
	idle *idleness
}

func (m *memory) isYounger(now time.Time, age time.Duration) bool {
	return !now.Before(m.read) && now.Sub(m.read) < age
}

// spare returns a copy that the fast path can use while a pass refreshes this one, or nil.
// They share the rows, of which the fast path changes only the cluster's and those that it has read itself.
func (m *memory) spare() *memory {
	if m.inventory == nil || m.watch.LogOnly() == m.watch {
		return nil
	}
	spare := *m
	spare.watch, spare.catalog, spare.inventory = m.watch.LogOnly(), new(*m.catalog), new(*m.inventory)
	spare.catalog.Clusters = lo.Map(m.catalog.Clusters, func(row *netbox.Cluster, _ int) *netbox.Cluster { return new(*row) })
	return &spare
}

// refreshed is what a pass that builds on memory has read for itself.
type refreshed struct {
	vms map[int]bool
	// rest is true once it has read the catalog, the nodes and the lookups.
	rest bool
	// unchanged is true if nothing at all has been written to NetBox since the last pass.
	unchanged bool
}

// runWithMemory runs a pass with the site's memory.
func (p *pass) runWithMemory(ctx context.Context) error {
	s, r, now := p.site, p.reader, p.engine.options.Now()
	if !p.engine.options.Resident || s.Settings.FullPassInterval <= 0 {
		return p.run(ctx)
	}
	last := cmp.Or(s.memory, &memory{})
	// The fast path may still use what is due to be replaced: it reads all that it pushes for.
	if s.memory = nil; !last.isYounger(now, 2*s.Settings.FullPassInterval) {
		last = &memory{}
	}
	if p.Woken {
		if _, err := p.fastPath(ctx, last); err != nil {
			return err
		}
	}
	if p.Wake != nil {
		p.spare = last.spare()
	}
	if r.memory = last; !last.isYounger(now, s.Settings.FullPassInterval) {
		r.memory = &memory{}
	}
	if err := p.run(ctx); err != nil {
		return err
	}
	if (idler{p}).note(); r.saveMemory() {
		s.memory = r.memory
	}
	return nil
}

// saveMemory puts into memory what the pass has read, and reports whether that is of use.
func (r *reader) saveMemory() bool {
	m, e := r.memory, r.estate
	if e.Cluster == nil || m.watch == nil || m.watch.Cluster() != e.Cluster.ID {
		return false
	}
	for _, g := range e.Proxmox.Guests {
		if !e.Live.Fresh.Asked(g) {
			continue
		}
		if fresh, err := e.Live.Fresh.Get(g); err == nil {
			g.Config, g.Unread = fresh.Config, fresh.Unread
		} else {
			g.Config, g.Unread = nil, err.Error()
		}
	}
	m.catalog, m.inventory, m.facts, m.proxmox, m.generation = e.Catalog, e.Inventory, e.Rows.Keep(), e.Proxmox, r.generation
	m.answers = e.Live
	return true
}

// startNetBox is a pass's first read of NetBox: what has changed, or else the catalog.
func (r *reader) startNetBox(ctx context.Context) (err error) {
	if r.memory == nil {
		return r.readCatalog(ctx)
	}
	if r.memory.inventory != nil && r.refreshMemory(ctx, r.memory.watch) {
		return nil
	}
	r.memory.read = r.engine.options.Now()
	if r.memory.watch, err = r.site.netbox.StartWatch(ctx, r.engine.lookout); err != nil {
		// A pass can do without; if NetBox is at fault, the catalog's error says how.
		r.log.Debug("cannot watch NetBox for changes", "error", err)
		r.memory.watch = nil
	}
	return r.readCatalog(ctx)
}

// refreshMemory brings the memory up to date for the pass, or else empties it.
func (r *reader) refreshMemory(ctx context.Context, watch *netbox.Watch) bool {
	m := r.memory
	since, err := r.site.netbox.Refresh(ctx, watch, m.catalog, m.inventory)
	if err != nil || since.Lost {
		r.log.Debug("reading all of NetBox again", "error", err)
		*m = memory{}
		return false
	}
	r.estate.Catalog, r.estate.Inventory, r.generation = m.catalog, m.inventory, m.generation
	r.estate.Rows.Inherit(m.facts, since)
	r.edited = lo.SliceToMap(since.VMs, func(id int) (int, bool) { return id, true })
	r.refreshed = &refreshed{vms: maps.Clone(r.edited), unchanged: !since.Guests && !since.Others && since.VMs == nil}
	return true
}

// startInventory finds the cluster's row, and reads what is in it unless that is remembered.
func (r *reader) startInventory(ctx context.Context) error {
	if err := r.findCluster(); err != nil {
		return err
	}
	if r.remembersCluster() {
		return nil
	}
	if m, e := r.memory, r.estate; m != nil && m.watch != nil && e.Cluster != nil {
		if err := r.site.netbox.Cover(ctx, m.watch, e.Catalog, e.Cluster.ID); err != nil {
			r.log.Debug("cannot watch NetBox for changes", "error", err)
			m.watch = nil
		}
	}
	return r.readInventory(ctx)
}

func (r *reader) remembersCluster() bool {
	return r.refreshed != nil && r.estate.Cluster != nil && r.estate.Cluster.ID == r.memory.watch.Cluster()
}

// tokenExpiry reads when NetBox's token ends, in a pass that reads everything.
func (r *reader) tokenExpiry(ctx context.Context, fromMemory bool) time.Time {
	if fromMemory {
		return r.memory.expiry
	}
	at := r.site.netbox.TokenExpiry(ctx)
	if r.memory != nil {
		r.memory.expiry = at
	}
	return at
}

// confirm reads again all that is remembered and that a plan's writes rest on, and reports whether there was any.
func (r *reader) confirm(ctx context.Context, next *resource.Plan, selected func(*resource.Object) bool) (bool, error) {
	guests, err := r.confirmGuests(ctx, next, selected)
	if err != nil {
		return false, err
	}
	rows, err := r.confirmRows(ctx, next, selected)
	return guests || rows, err
}

// confirmRows reads again the remembered rows for which a plan would write anything,
// and reports whether there were any.
func (r *reader) confirmRows(ctx context.Context, next *resource.Plan, selected func(*resource.Object) bool) (bool, error) {
	known := r.refreshed
	if known == nil {
		return false, nil
	}
	// A reason to stop must be as sure as a write.
	writes := next.Err != nil
	var ids []int
	for _, o := range next.Objects {
		if len(o.Ops) == 0 && o.Push == nil || !selected(o) {
			continue
		}
		if writes = true; o.Row != nil && o.Row.Op.Model == netbox.VMs && !o.Row.IsNew() && !known.vms[o.Row.Ref().ID] {
			ids, known.vms[o.Row.Ref().ID] = append(ids, o.Row.Ref().ID), true
		}
	}
	if !writes || known.rest && ids == nil {
		return false, nil
	}
	if !known.rest {
		known.rest = true
		if err := r.rereadRest(ctx); err != nil || r.refreshed == nil {
			return true, err
		}
	}
	e := r.estate
	// The row of a guest that has moved here is another cluster's, and was read in this pass.
	ids = slices.DeleteFunc(ids, func(id int) bool {
		_, ours := slices.BinarySearchFunc(e.Inventory.VMs, id, func(vm *netbox.VM, id int) int { return vm.ID - id })
		return !ours
	})
	return true, r.site.netbox.RereadVMs(ctx, e.Catalog, e.Inventory, e.Cluster.ID, ids)
}

// rereadRest reads all that a plan depends on besides the virtual machines.
func (r *reader) rereadRest(ctx context.Context) (err error) {
	if err := r.readCatalog(ctx); err != nil {
		return err
	}
	if err := r.findCluster(); err != nil {
		return err
	}
	if !r.remembersCluster() {
		return r.readInventory(ctx)
	}
	r.estate.Inventory.Devices, err = r.site.netbox.ReadDevices(ctx, r.estate.Cluster.ID)
	return err
}
