package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
)

// fastPath pushes people's edits ahead of a woken pass, whose reading of every guest
// takes time that grows with the cluster.
//
// It is a pass of its own that reads only the listing, the edited rows and their
// guests, and takes the other guests' configs from memory. It plans and guards all
// that is managed, pushes for the edited rows, and leaves all else to the real pass.
// It returns the keys of the rows that it may have written for, by their ids.
func (p *pass) fastPath(ctx context.Context, m *memory) (map[int]model.Key, error) {
	if p.DryRun || len(p.Only) > 0 || len(p.Accept) > 0 || p.Resolve != nil || m.inventory == nil {
		return nil, nil
	}
	fast := newPass(p.engine, p.site, p.Request)
	fast.reader.memory, fast.estate.Facts, fast.orders.PushOnly = m, nil, true
	// Whatever keeps the fast path from starting, the pass meets and reports.
	edited := fast.reader.observeEdited(ctx)
	if len(edited) == 0 {
		return nil, nil
	}
	fast.Only, fast.guard.passed = slices.Sorted(maps.Values(edited)), slices.Clone(p.guard.passed)
	// The pass must know what became of each request, and what NetBox refused.
	fast.orders.Outcomes, fast.orders.Refused = p.orders.Outcomes, p.orders.Refused
	var ahead errgroup.Group
	ahead.Go(func() error { return fast.readRules(ctx) })
	if cmp.Or(fast.replan(ctx), ahead.Wait()) != nil || len(fast.pushing()) == 0 || fast.preflight(ctx, fast.planned()) != nil {
		return nil, nil //nolint:nilerr // As above.
	}
	for _, o := range fast.pushing() {
		p.guard.pass(o.Risky)
	}
	err := fast.push(ctx)
	p.report.Changes = append(p.report.Changes, fast.report.Changes...)
	if !fast.reader.saveMemory() {
		*m = memory{}
	}
	return edited, err
}

// editPusher takes the fast path for edits that arrive while a pass reads.
type editPusher struct{ *pass }

// observe is the pass's. That has written nothing yet, so the cluster still has one
// writer, and afterwards it reads again all that the fast path may have changed.
func (p editPusher) observe(ctx context.Context) error {
	spare := p.spare
	if p.spare = nil; spare == nil {
		return p.pass.observe(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read, written := make(chan error, 1), map[int]model.Key{}
	go func() { read <- p.pass.observe(ctx) }()
	for {
		select {
		case <-p.Wake:
			edited, err := p.fastPath(netbox.Urgent(ctx), spare)
			if maps.Copy(written, edited); err != nil {
				cancel()
				<-read
				return err
			}
		case err := <-read:
			if err != nil || len(written) == 0 {
				return err
			}
			return p.catchUp(ctx, written)
		}
	}
}

func (p editPusher) catchUp(ctx context.Context, written map[int]model.Key) error {
	r, e, before := p.reader, p.estate, p.estate.Cluster
	e.Now, r.memory.idle = r.now(), nil
	if err := r.readCatalog(ctx); err != nil {
		return err
	}
	err := r.findCluster()
	switch {
	case err != nil:
	case before == nil || e.Cluster == nil || e.Cluster.ID != before.ID:
		err = r.readInventory(ctx)
	default:
		err = p.site.netbox.RereadVMs(ctx, e.Catalog, e.Inventory, e.Cluster.ID, slices.Sorted(maps.Keys(written)))
	}
	if err != nil {
		return err
	}
	return p.relist(ctx, lo.MapToSlice(written, func(_ int, key model.Key) int { return vmidOf(key) }))
}

// observeEdited reads for the fast path, and returns the keys of the rows that are fit for it, by their ids.
func (r *reader) observeEdited(ctx context.Context) map[int]model.Key {
	e := r.estate
	e.Now = r.now()
	var surveyErr error
	var survey sync.WaitGroup
	survey.Go(func() { e.Proxmox, surveyErr = r.site.proxmox.Survey(ctx) })
	current := r.refreshMemory(ctx, r.memory.watch.LogOnly())
	if survey.Wait(); !current {
		return nil
	}
	// The refresh may have moved the watch on, and then it alone knows which facts are outdated.
	r.memory.facts = e.Rows.Keep()
	if surveyErr != nil || !e.Proxmox.Quorate || r.findCluster() != nil || !r.remembersCluster() {
		return nil
	}
	e.Proxmox.Inherit(r.memory.proxmox)

	var guests []*proxmox.Guest
	keys := map[int]model.Key{}
	for _, vm := range e.Inventory.VMs {
		if g := establishedGuest(vm, e.Proxmox); g != nil && r.edited[vm.ID] {
			keys[vm.ID], guests = model.Key(vm.State.Key), append(guests, g)
			g.Remembered = false // Nothing is pushed for it without a fresh read.
		}
	}
	e.Recall(r.memory.proxmox, r.memory.answers, func(g *proxmox.Guest) bool { return !slices.Contains(guests, g) })
	// Planning asks for the guests that it would push to, and their tasks. For a few, asking first saves it a round.
	if len(guests) <= objectsAtOnce {
		for _, g := range guests {
			e.Live.Fresh.Find(g)
			e.Live.Tasks.Find(proxmox.Ref{Node: g.Node, VMID: g.VMID})
		}
	}
	r.refreshed.rest = true
	return keys
}

// establishedGuest returns a managed row's guest, unless the row is at either end of
// its life: building and destroying depend on more than one guest.
func establishedGuest(vm *netbox.VM, s *proxmox.Snapshot) *proxmox.Guest {
	state := vm.State
	if !vm.Managed() || state == nil || !state.Managed || state.Build != nil || !state.Gone.IsZero() ||
		slices.Contains([]netbox.Choice{plan.Planned, plan.Staged, plan.Decommissioning}, vm.Status) {
		return nil
	}
	if g := s.Guest(vmidOf(model.Key(state.Key))); g != nil && g.Config != nil {
		return g
	}
	return nil
}
