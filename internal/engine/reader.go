package engine

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/guest"
)

// reader fills one pass's estate, and keeps it current while the pass writes.
type reader struct {
	engine *Engine
	site   *site
	log    *slog.Logger

	estate   *observe.Estate
	expiries []model.Expiry
	// generation is the engine's when NetBox's shared rows were read.
	generation int64
	// renamedRow is the id of the cluster's row, if that was found under another name.
	renamedRow int

	// memory is nil outside the daemon, and refreshed in a pass that has read all of NetBox.
	memory    *memory
	refreshed *refreshed
	// edited has the ids of the virtual machines that have changed in NetBox since the last pass.
	edited map[int]bool
}

func newReader(e *Engine, s *site, log *slog.Logger) *reader {
	r := &reader{engine: e, site: s, log: log}
	r.estate = &observe.Estate{
		Label: s.Label, Settings: &s.Settings, NetBoxURL: s.netbox.URL(),
		Siblings: slices.DeleteFunc(e.Clusters(), func(label string) bool { return label == s.Label }),
		Rows:     observe.NewNetBoxFacts(s.netbox, r.movedGuests), Live: observe.NewProxmoxFacts(s.proxmox),
		Facts: observe.NewFacts(s.proxmox.Facts()),
	}
	return r
}

func (r *reader) now() time.Time { return r.engine.options.Now().UTC().Truncate(time.Second) }

// observe reads both sides at once.
func (r *reader) observe(ctx context.Context, req Request) error {
	s, e := r.site, r.estate
	e.Now = r.now()

	// Each side's first read runs to its end, so that the error does not depend on which is faster.
	var first sync.WaitGroup
	var surveyErr error
	first.Go(func() { e.Proxmox, surveyErr = s.proxmox.Survey(ctx) })
	catalogErr := r.startNetBox(ctx)
	first.Wait()
	if err := cmp.Or(surveyErr, catalogErr); err != nil {
		return err
	}

	if err := r.fill(ctx, req.DryRun); err != nil {
		return err
	}
	return r.findRenamed(ctx, req.Accept)
}

// fill reads the guests, and the cluster's rows.
func (r *reader) fill(ctx context.Context, dryRun bool) error {
	s, e := r.site, r.estate
	fromMemory, recall := r.refreshed != nil, r.recall(dryRun)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		want := proxmox.Want{Networks: true, Addresses: !s.Settings.Skips("addresses"), Guest: guest.Wanted(&s.Settings), Recall: recall}
		// An answer that is only planned with must not count as mirrored.
		if r.engine.options.Resident && !dryRun {
			want.AgentInterval = s.Settings.AgentInterval
		}
		err := s.proxmox.Fill(ctx, e.Proxmox, want)
		if recall != nil && recall.Earlier != nil {
			e.Recall(recall.Earlier, r.memory.answers, isRemembered)
		}
		return err
	})
	group.Go(func() error { return r.startInventory(ctx) })
	group.Go(func() error {
		r.noteExpiry(model.Proxmox, e.Proxmox.TokenExpiry)
		r.noteExpiry(model.NetBox, r.tokenExpiry(ctx, fromMemory))
		return nil
	})
	return group.Wait()
}

func (r *reader) noteExpiry(side model.Side, at time.Time) {
	if !at.IsZero() {
		r.expiries = append(r.expiries, model.Expiry{Side: side, At: at})
	}
}

// readCatalog reads the rows that all clusters share.
func (r *reader) readCatalog(ctx context.Context) (err error) {
	r.generation = r.engine.shared.generation.Load()
	r.estate.Rows.Outdate()
	r.estate.Catalog, err = r.site.netbox.ReadCatalog(ctx)
	return err
}

// readInventory reads all that is in the cluster's row.
func (r *reader) readInventory(ctx context.Context) (err error) {
	e := r.estate
	if err := r.findCluster(); err != nil {
		return err
	}
	r.refreshed = nil
	if e.Inventory = new(netbox.Inventory); e.Cluster != nil {
		e.Inventory, err = r.site.netbox.ReadInventory(ctx, e.Catalog, e.Cluster.ID)
	}
	return err
}

// reread reads NetBox again, after a write there has lost a race or been refused.
func (r *reader) reread(ctx context.Context) error {
	if err := r.readCatalog(ctx); err != nil {
		return err
	}
	return r.readInventory(ctx)
}

// catchUp reads what a round of writes may have outdated. If all were refused, the
// cluster's own rows are as they were read, unless one was refused for being there already.
func (r *reader) catchUp(ctx context.Context, ops []*netbox.Op) error {
	var vms []int
	hosts := false
	for _, op := range ops {
		refusedNew := op.Result == netbox.Refused && op.Verb == netbox.Create
		switch {
		case op.Result == netbox.Stale || op.Result == netbox.Done || refusedNew && op.Model == netbox.VMs:
			return r.reread(ctx)
		case !refusedNew || op.Parent == nil || r.estate.Cluster == nil:
		case op.Model == netbox.VMPorts || op.Model == netbox.Disks || op.Model == netbox.CloudInits:
			vms = append(vms, op.Parent.ID)
		case op.Model == netbox.DevicePorts:
			hosts = true
		}
	}
	e := r.estate
	err := r.readCatalog(ctx)
	if err == nil && hosts {
		e.Inventory.Devices, err = r.site.netbox.ReadDevices(ctx, e.Cluster.ID)
	}
	if err == nil && vms != nil {
		err = r.site.netbox.RereadVMs(ctx, e.Catalog, e.Inventory, e.Cluster.ID, lo.Uniq(vms))
	}
	return err
}
