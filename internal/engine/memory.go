package engine

import (
	"context"
	"slices"
	"time"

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
// Memory decides only what is looked at. A row is read again before anything is
// written for it, so an edit that left no trace is late, and never overwritten.
type memory struct {
	// read is when NetBox was last read whole.
	read       time.Time
	watch      *netbox.Watch
	generation int64
	expiry     time.Time

	catalog   *netbox.Catalog
	inventory *netbox.Inventory
	facts     *observe.NetBoxFacts
	proxmox   *proxmox.Snapshot
}

// recollection is what a pass that builds on memory has read for itself.
type recollection struct {
	vms map[int]bool
	// rest is true once it has read the catalog, the nodes and the lookups.
	rest bool
}

// remembering runs a pass with the site's memory.
func (p *pass) remembering(ctx context.Context) error {
	s, now := p.site, p.engine.options.Now()
	if !p.engine.options.Resident || s.Settings.FullPassInterval <= 0 {
		return p.run(ctx)
	}
	if p.memory, s.memory = s.memory, nil; p.memory == nil || now.Before(p.memory.read) || now.Sub(p.memory.read) >= s.Settings.FullPassInterval {
		p.memory = &memory{}
	}
	if err := p.hurry(ctx); err != nil {
		return err
	}
	if err := p.run(ctx); err != nil {
		return err
	}
	if p.keep() {
		s.memory = p.memory
	}
	return nil
}

// keep puts into memory what the pass has read, and reports whether that is of use.
func (p *pass) keep() bool {
	m, e := p.memory, p.estate
	if e.Cluster == nil || m.watch == nil || m.watch.Cluster() != e.Cluster.ID {
		return false
	}
	for _, g := range e.Proxmox.Guests {
		if !e.Live.Fresh.Asked(g) {
			continue
		}
		if fresh, err := e.Live.Fresh.Get(g); err == nil {
			g.Config, g.Unread = fresh.Config, fresh.Unread
		}
	}
	m.catalog, m.inventory, m.facts, m.proxmox, m.generation = e.Catalog, e.Inventory, e.Rows.Keep(), e.Proxmox, p.generation
	return true
}

// startNetBox is a pass's first read of NetBox: what has changed, or else the catalog.
func (p *pass) startNetBox(ctx context.Context) (err error) {
	if p.memory == nil {
		return p.readCatalog(ctx)
	}
	if p.memory.inventory != nil && p.recall(ctx, p.memory.watch) {
		return nil
	}
	p.memory.read = p.engine.options.Now()
	if p.memory.watch, err = p.site.netbox.StartWatch(ctx); err != nil {
		// A pass can do without; if NetBox is at fault, the catalog's error says how.
		p.log.Debug("cannot watch NetBox for changes", "error", err)
		p.memory.watch = nil
	}
	return p.readCatalog(ctx)
}

// recall brings the memory up to date for the pass, or else empties it.
func (p *pass) recall(ctx context.Context, watch *netbox.Watch) bool {
	m := p.memory
	since, err := p.site.netbox.Refresh(ctx, watch, m.catalog, m.inventory)
	if err != nil || since.Lost {
		p.log.Debug("reading all of NetBox again", "error", err)
		*m = memory{}
		return false
	}
	p.estate.Catalog, p.estate.Inventory, p.generation = m.catalog, m.inventory, m.generation
	p.estate.Rows.Inherit(m.facts, since)
	p.recalled = &recollection{vms: map[int]bool{}}
	for _, id := range since.VMs {
		p.recalled.vms[id] = true
	}
	return true
}

// startInventory finds the cluster's row, and reads what is in it unless that was recalled.
func (p *pass) startInventory(ctx context.Context) error {
	if err := p.findCluster(); err != nil {
		return err
	}
	if p.recalledCluster() {
		return nil
	}
	if m, e := p.memory, p.estate; m != nil && m.watch != nil && e.Cluster != nil {
		if err := p.site.netbox.Cover(ctx, m.watch, e.Catalog, e.Cluster.ID); err != nil {
			p.log.Debug("cannot watch NetBox for changes", "error", err)
			m.watch = nil
		}
	}
	return p.readInventory(ctx)
}

func (p *pass) recalledCluster() bool {
	return p.recalled != nil && p.estate.Cluster != nil && p.estate.Cluster.ID == p.memory.watch.Cluster()
}

// tokenExpiry reads when NetBox's token ends, in a pass that reads everything.
func (p *pass) tokenExpiry(ctx context.Context, recalled bool) time.Time {
	if recalled {
		return p.memory.expiry
	}
	at := p.site.netbox.TokenExpiry(ctx)
	if p.memory != nil {
		p.memory.expiry = at
	}
	return at
}

// confirm reads again the remembered rows for which a plan would write anything,
// and reports whether there were any.
func (p *pass) confirm(ctx context.Context, next *resource.Pass) (bool, error) {
	known := p.recalled
	if known == nil {
		return false, nil
	}
	// A reason to stop must be as sure as a write.
	writes := next.Err != nil
	var ids []int
	for _, o := range next.Objects {
		if len(o.Ops) == 0 && o.Push == nil || !p.selected(o) {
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
		if err := p.rereadRest(ctx); err != nil || p.recalled == nil {
			return true, err
		}
	}
	e := p.estate
	// An emigrant's row is another cluster's, and was read in this pass.
	ids = slices.DeleteFunc(ids, func(id int) bool {
		_, ours := slices.BinarySearchFunc(e.Inventory.VMs, id, func(vm *netbox.VM, id int) int { return vm.ID - id })
		return !ours
	})
	return true, p.site.netbox.RereadVMs(ctx, e.Catalog, e.Inventory, e.Cluster.ID, ids)
}

// rereadRest reads all that a plan depends on besides the virtual machines.
func (p *pass) rereadRest(ctx context.Context) (err error) {
	if err := p.readCatalog(ctx); err != nil {
		return err
	}
	if err := p.findCluster(); err != nil {
		return err
	}
	if !p.recalledCluster() {
		return p.readInventory(ctx)
	}
	p.estate.Inventory.Devices, err = p.site.netbox.ReadDevices(ctx, p.estate.Cluster.ID)
	return err
}
