package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/tokenfile"
)

const (
	// maxRounds is above the number of requests that building a guest takes, with its firewall's rules.
	maxRounds = 128
	// objectsAtOnce bounds how many objects have a request or a short wait open.
	objectsAtOnce = 8
)

func (p *pass) pushing() []*resource.Object {
	return slices.DeleteFunc(slices.Clone(p.plan.Objects), func(o *resource.Object) bool { return o.Push == nil || !p.selected(o) })
}

// push sends each object's next request, reads it again and plans anew, until
// no object has one left.
func (p *pass) push(ctx context.Context) error {
	// Until NetBox has pvebox's custom fields, nothing can be put on record.
	ready := !slices.ContainsFunc(p.mirrorOps(), func(op *netbox.Op) bool { return op.Stage == netbox.StageSchema })
	for round := 0; ready && round < maxRounds && len(p.pushing()) > 0; round++ {
		if err := p.round(ctx, p.pushing()); err != nil {
			return err
		}
		if err := p.replan(ctx); err != nil {
			return err
		}
	}
	left := len(p.pushing()) > 0
	if p.orders.MirrorOnly = true; left {
		return p.replan(ctx)
	}
	return nil
}

func recordsOf(objects []*resource.Object) []*netbox.Op {
	return lo.FlatMap(objects, func(o *resource.Object, _ int) []*netbox.Op { return o.Push.Record })
}

func (p *pass) round(ctx context.Context, objects []*resource.Object) error {
	p.progress("pushing", 0, len(objects))
	if recorded, err := (ledgerWriter{p}).recordLedger(ctx); !recorded {
		return err
	}
	records := recordsOf(objects)
	if err := p.site.netbox.Apply(ctx, netbox.Run{Version: p.estate.Catalog.Version, Stop: p.Stop}, records); err != nil {
		return err
	}
	recorded := slices.DeleteFunc(objects, func(o *resource.Object) bool {
		return slices.ContainsFunc(o.Push.Record, func(op *netbox.Op) bool { return op.Result != netbox.Done })
	})
	if p.stopped() {
		return netbox.ErrStopped
	}

	var touched []int
	for i, outcome := range p.send(ctx, recorded) {
		o := recorded[i]
		o.Recorded()
		p.orders.Outcomes[o.Row.ID()] = append(o.Outcomes(), outcome)
		touched = append(touched, o.Push.VMID)
		proxmox.SDNClient{Client: p.site.proxmox}.Reread(ctx, p.estate.Proxmox, o.Push.Write)
		if outcome.Err == nil && (outcome.Task.OK || !outcome.Task.Done) {
			p.report.Changes = append(p.report.Changes, model.Shortened(o.Push.First)...)
		}
	}
	if err := p.relist(ctx, touched); err != nil {
		return err
	}
	if p.noteRefusals(records) {
		return p.reader.reread(ctx)
	}
	return nil
}

func (p *pass) send(ctx context.Context, objects []*resource.Object) []resource.Outcome {
	outcomes := make([]resource.Outcome, len(objects))
	var group errgroup.Group
	group.SetLimit(objectsAtOnce)
	for i, o := range objects {
		group.Go(func() error {
			outcome := resource.Outcome{Push: o.Push.Spent(), Err: context.Canceled}
			if !p.stopped() {
				p.log.Debug("sending", "object", o.Key, "request", o.Push.Task.Kind)
				outcome.UPID, outcome.Err = submit(ctx, p.site.proxmox, o.Push.Request)
			}
			if outcome.Err == nil {
				// A task that cannot be polled is asked for again by the next plan.
				outcome.Task, _ = p.site.proxmox.Await(ctx, outcome.UPID, p.engine.options.Patience)
			}
			outcomes[i] = outcome
			return nil
		})
	}
	_ = group.Wait() // Each failure is in its outcome.
	return outcomes
}

// submit sends a request. A new token's secret goes to its file, and nowhere else.
func submit(ctx context.Context, c *proxmox.Client, r resource.Request) (proxmox.UPID, error) {
	if r.Token == nil {
		return c.Submit(ctx, r.Write)
	}
	return "", tokenfile.Save(r.Token.Path, r.Token.ID, func() (model.Secret, error) { return c.CreateToken(ctx, r.Write) })
}

// relist replaces the guests that were written with what a new listing and a
// fresh read show of them.
func (p *pass) relist(ctx context.Context, vmids []int) error {
	if p.stopped() {
		return netbox.ErrStopped
	}
	if p.estate.Live.Outdate(); p.estate.Facts != nil {
		p.estate.Facts.Outdate()
	}
	listed, err := p.site.proxmox.List(ctx)
	if err != nil {
		return err
	}
	written := func(g *proxmox.Guest) bool { return slices.Contains(vmids, g.VMID) }
	snapshot := p.estate.Proxmox
	snapshot.Guests = slices.DeleteFunc(snapshot.Guests, written)
	for _, g := range listed {
		if written(g) {
			snapshot.Guests = append(snapshot.Guests, g)
			p.estate.Live.Fresh.Find(g)
		}
	}
	slices.SortFunc(snapshot.Guests, func(a, b *proxmox.Guest) int { return cmp.Compare(a.VMID, b.VMID) })
	_, err = p.estate.Fetch(ctx)
	return err
}
