package engine

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
)

// hurry pushes people's edits ahead of a woken pass, whose reading of every guest
// takes time that grows with the cluster.
//
// It is a pass of its own that reads only the listing, the edited rows and their
// guests, and takes the other guests' configs from memory. It plans and guards the
// whole cluster, pushes for the edited rows, and leaves all else to the real pass.
func (p *pass) hurry(ctx context.Context) error {
	if !p.Woken || p.DryRun || len(p.Only) > 0 || len(p.Accept) > 0 || p.Resolve != nil || p.memory.inventory == nil {
		return nil
	}
	lane := newPass(p.engine, p.site, p.Request)
	lane.memory, lane.estate = p.memory, lane.newEstate()
	// Whatever keeps the lane from starting, the pass meets and reports.
	if !lane.glance(ctx) {
		return nil
	}
	// The pass must know what became of each request, and what NetBox refused.
	lane.orders.Outcomes, lane.orders.Refused = p.orders.Outcomes, p.orders.Refused
	var ahead errgroup.Group
	ahead.Go(func() error { return lane.readRules(ctx) })
	if cmp.Or(lane.replan(ctx), ahead.Wait()) != nil || len(lane.pushing()) == 0 || lane.preflight(ctx, lane.planned()) != nil {
		return nil //nolint:nilerr // As above.
	}
	for _, o := range lane.pushing() {
		p.verdicts.pass(o.Risky)
	}
	err := lane.push(ctx)
	p.report.Changes = append(p.report.Changes, lane.report.Changes...)
	if !lane.keep() {
		*p.memory = memory{}
	}
	return err
}

// glance observes for the lane, and reports whether any row is fit for it.
func (p *pass) glance(ctx context.Context) bool {
	e := p.estate
	var surveyErr error
	var survey sync.WaitGroup
	survey.Go(func() { e.Proxmox, surveyErr = p.site.proxmox.Survey(ctx) })
	recalled := p.recall(ctx, p.memory.watch.Hasty())
	if survey.Wait(); !recalled {
		return false
	}
	// The refresh may have moved the watch on, and then it alone knows which facts are outdated.
	p.memory.facts = e.Rows.Keep()
	if surveyErr != nil || !e.Proxmox.Quorate || p.findCluster() != nil || !p.recalledCluster() {
		return false
	}
	borrow(e.Proxmox, p.memory.proxmox)

	var guests []*proxmox.Guest
	for _, vm := range e.Inventory.VMs {
		if g := settledGuest(vm, e.Proxmox); g != nil && p.recalled.vms[vm.ID] {
			p.Only, guests = append(p.Only, model.Key(vm.State.Key)), append(guests, g)
		}
	}
	// Planning asks for the guests that it would push to, and their tasks. For a few, asking first saves it a round.
	if len(guests) <= objectsAtOnce {
		for _, g := range guests {
			e.Live.Fresh.Find(g)
			e.Live.Tasks.Find(proxmox.Ref{Node: g.Node, VMID: g.VMID})
		}
	}
	p.recalled.rest = true
	return guests != nil
}

// settledGuest returns a managed row's guest, unless the row is at either end of
// its life: building and destroying depend on more than one guest.
func settledGuest(vm *netbox.VM, s *proxmox.Snapshot) *proxmox.Guest {
	state := vm.State
	if !vm.Managed() || state == nil || !state.Managed || state.Build != nil || !state.Gone.IsZero() ||
		slices.Contains([]netbox.Choice{plan.Planned, plan.Staged, plan.Decommissioning}, vm.Status) {
		return nil
	}
	vmid, _ := strconv.Atoi(model.Key(state.Key).ID())
	if g := s.Guest(vmid); g != nil && g.Config != nil {
		return g
	}
	return nil
}

// borrow fills a survey with the configs and networks of an earlier snapshot.
func borrow(s, earlier *proxmox.Snapshot) {
	s.VNets, s.SDNUnread = earlier.VNets, earlier.SDNUnread
	for _, node := range s.Nodes {
		if was := earlier.Node(node.Name); was != nil && node.Online {
			node.Interfaces, node.Staged, node.Unread = was.Interfaces, was.Staged, was.Unread
		}
	}
	for _, g := range s.Guests {
		if was, node := earlier.Guest(g.VMID), s.Node(g.Node); was != nil && was.Ref() == g.Ref() && node != nil && node.Online {
			g.Config, g.Unread = was.Config, was.Unread
		}
	}
}
