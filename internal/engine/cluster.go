package engine

import (
	"context"
	"fmt"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/kinds"
)

// Cluster lends a command the steps of a pass over one cluster.
type Cluster struct{ pass *pass }

// WithCluster calls run once no pass is using the cluster, and lets none start meanwhile.
func (e *Engine) WithCluster(ctx context.Context, label string, dryRun bool, run func(Cluster) error) error {
	return e.with(ctx, label, Request{DryRun: dryRun}, func(p *pass) error { return run(Cluster{p}) })
}

// Settings are the cluster's.
func (c Cluster) Settings() *model.Settings { return &c.pass.site.Settings }

// Name is what the config, or else Proxmox, calls the cluster. It is empty until that has been read.
func (c Cluster) Name() string { return c.pass.estate.Called }

// Plan reads both sides and plans, with no guards.
func (c Cluster) Plan(ctx context.Context) (*resource.Plan, error) {
	if err := c.pass.observe(ctx); err != nil {
		return nil, err
	}
	return c.planAgain(ctx)
}

func (c Cluster) planAgain(ctx context.Context) (*resource.Plan, error) {
	err := c.pass.makePlan(ctx)
	return c.pass.plan, err
}

// PlanForExport is Plan, with each object that was read ready to be exported.
func (c Cluster) PlanForExport(ctx context.Context) (*resource.Plan, error) {
	c.pass.orders.Exporting, c.pass.estate.Facts = true, nil
	return c.Plan(ctx)
}

// PlanAllowingAll plans on the rows as they now are in memory, as if push.allow had every word.
func (c Cluster) PlanAllowingAll(ctx context.Context) (*resource.Plan, error) {
	settings := *c.Settings()
	settings.Push.Allow, c.pass.estate.Settings = kinds.Permits(), &settings
	return c.planAgain(ctx)
}

// Mirror brings the rows of some planned objects up to date, and returns the plan that follows.
func (c Cluster) Mirror(ctx context.Context, only []model.Key) (*resource.Plan, error) {
	p := c.pass
	p.Only = only
	if err := p.replan(ctx); err != nil || len(p.mirrorOps()) == 0 {
		return p.plan, err
	}
	if err := p.preflight(ctx, p.mirrorOps()); err != nil {
		return nil, err
	}
	if err := p.mirror(ctx); err != nil {
		return nil, err
	}
	if err := p.reader.reread(ctx); err != nil {
		return nil, err
	}
	return c.planAgain(ctx)
}

// ReadRows returns the cluster's row, or nil, and all that is in it. It asks Proxmox
// only if the config gives no name.
func (c Cluster) ReadRows(ctx context.Context) (*netbox.Cluster, *netbox.Inventory, error) {
	s, e := c.pass.site, c.pass.estate
	if err := c.pass.reader.readCatalog(ctx); err != nil {
		return nil, nil, err
	}
	if e.Called = s.Settings.Name; e.Called == "" {
		survey, err := s.proxmox.Survey(ctx)
		if err != nil {
			return nil, nil, fmt.Errorf("%w; to do without Proxmox, give the cluster's name in the config", err)
		}
		e.Called = survey.Name
	}
	row, _, err := cluster.Find(e.Catalog, e.Called)
	if err != nil || row == nil {
		return nil, nil, err
	}
	inventory, err := s.netbox.ReadInventory(ctx, e.Catalog, row.ID)
	return row, inventory, err
}

// Write sends ops to NetBox, after the checks that a pass makes. It follows a plan, or ReadRows.
func (c Cluster) Write(ctx context.Context, ops []*netbox.Op) error {
	if err := c.pass.preflight(ctx, ops); err != nil {
		return err
	}
	return c.pass.apply(ctx, ops)
}
