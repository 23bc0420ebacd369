package engine

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/guest"
)

func (p *pass) newEstate() *observe.Estate {
	s := p.site
	return &observe.Estate{
		Label: s.Label, Settings: &s.Settings, Now: p.engine.options.Now().UTC().Truncate(time.Second), NetBoxURL: s.netbox.URL(),
		Siblings: slices.DeleteFunc(p.engine.Clusters(), func(label string) bool { return label == s.Label }),
		Rows:     observe.NewNetBoxFacts(s.netbox, p.emigrants), Live: observe.NewProxmoxFacts(s.proxmox),
	}
}

// observe reads both sides at once.
func (p *pass) observe(ctx context.Context) error {
	p.progress("reading", 0, 0)
	s, e := p.site, p.newEstate()
	p.estate = e

	// Each side's first read runs to its end, so that the error does not depend on which is faster.
	var first errgroup.Group
	var catalogErr error
	first.Go(func() error {
		catalogErr = p.startNetBox(ctx)
		return nil
	})
	first.Go(func() (err error) {
		e.Proxmox, err = s.proxmox.Survey(ctx)
		return err
	})
	if err := cmp.Or(first.Wait(), catalogErr); err != nil {
		return err
	}

	if err := p.fill(ctx); err != nil {
		return err
	}
	return p.findRenamed(ctx)
}

// fill reads the guests, and the cluster's rows.
func (p *pass) fill(ctx context.Context) error {
	s, e := p.site, p.estate
	recalled := p.recalled != nil
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		want := proxmox.Want{Networks: true, Addresses: !s.Settings.Skips("addresses"), Guest: guest.Wanted(&s.Settings)}
		// An answer that is only planned with must not count as mirrored.
		if p.engine.options.Resident && !p.DryRun {
			want.AgentInterval = s.Settings.AgentInterval
		}
		return s.proxmox.Fill(ctx, e.Proxmox, want)
	})
	group.Go(func() error { return p.startInventory(ctx) })
	group.Go(func() error {
		p.noteExpiry(model.Proxmox, e.Proxmox.TokenExpiry)
		p.noteExpiry(model.NetBox, p.tokenExpiry(ctx, recalled))
		return nil
	})
	return group.Wait()
}

func (p *pass) noteExpiry(side model.Side, at time.Time) {
	if !at.IsZero() {
		p.report.TokenExpiry = append(p.report.TokenExpiry, model.Expiry{Side: side, At: at})
	}
}

// readCatalog reads the rows that all clusters share.
func (p *pass) readCatalog(ctx context.Context) (err error) {
	p.generation = p.engine.shared.generation.Load()
	p.estate.Rows.Outdate()
	p.estate.Catalog, err = p.site.netbox.ReadCatalog(ctx)
	return err
}

// readInventory reads all that is in the cluster's row.
func (p *pass) readInventory(ctx context.Context) (err error) {
	e := p.estate
	if err := p.findCluster(); err != nil {
		return err
	}
	p.recalled = nil
	if e.Inventory = new(netbox.Inventory); e.Cluster != nil {
		e.Inventory, err = p.site.netbox.ReadInventory(ctx, e.Catalog, e.Cluster.ID)
	}
	return err
}

// reread reads NetBox again, after a write there has lost a race or been refused.
func (p *pass) reread(ctx context.Context) error {
	if err := p.readCatalog(ctx); err != nil {
		return err
	}
	return p.readInventory(ctx)
}

// emigrants finds rows in the other configured clusters whose guest has one of
// some birthmarks, and has left that cluster.
func (p *pass) emigrants(ctx context.Context, birthmarks []string) (map[string]*netbox.VM, error) {
	homes := map[int]*site{}
	var ids []int
	for _, row := range p.estate.Catalog.Clusters {
		for _, other := range p.engine.clusters {
			if other != p.site && row.State != nil && row.State.Key == other.Label {
				homes[row.ID], ids = other, append(ids, row.ID)
			}
		}
	}
	rows, err := netbox.ListBy[struct {
		netbox.Row
		Cluster netbox.Link `json:"cluster"`
	}](ctx, p.site.netbox, netbox.VMs, url.Values{"tag": {model.TagOwn}}, "cluster_id", netbox.IDs(ids...))
	if err != nil {
		return nil, err
	}
	wanted := make(map[string]bool, len(birthmarks))
	for _, mark := range birthmarks {
		wanted[mark] = true
	}
	var left []int
	for _, row := range rows {
		home := homes[row.Cluster.ID]
		if home != nil && row.State != nil && slices.ContainsFunc(row.State.Birthmark, func(mark string) bool { return wanted[mark] }) &&
			home.hasLost(ctx, row.State) {
			left = append(left, row.ID)
		}
	}
	vms, err := p.site.netbox.ReadVMs(ctx, p.estate.Catalog, left)
	found := map[string]*netbox.VM{}
	for _, vm := range vms {
		for _, mark := range vm.State.Clone().Birthmark {
			if found[mark] == nil {
				found[mark] = vm
			}
		}
	}
	return found, err
}

// hasLost reports whether a row's guest is proven gone. That cluster's own pass
// may not have noticed yet. One that does not answer at once proves nothing.
func (s *site) hasLost(ctx context.Context, state *model.State) bool {
	if !state.Gone.IsZero() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, siblingPatience)
	defer cancel()
	vmid, _ := strconv.Atoi(model.Key(state.Key).ID())
	if free, err := s.proxmox.IsFree(ctx, vmid); err != nil || !free {
		return false
	}
	survey, err := s.proxmox.Survey(ctx)
	return err == nil && survey.Quorate
}

// siblingPatience is how long one cluster's pass waits for another's Proxmox.
const siblingPatience = 3 * time.Second

// glimpse surveys the cluster for another's pass.
func (s *site) glimpse(ctx context.Context) (*proxmox.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, siblingPatience)
	defer cancel()
	return s.proxmox.Survey(ctx)
}
