package engine

import (
	"context"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/schemasync"
)

// installSchemas lets NetBox check intent as it is typed. The schemas change only
// with pvebox itself, so each process looks once. They are a convenience: a token
// that may not write them fails no pass.
func (p *pass) installSchemas(ctx context.Context) error {
	e := p.engine
	if e.schemasSeen.Load() || len(p.Only) > 0 {
		return nil
	}
	keys := lo.Map(e.clusters, func(c *site, _ int) string { return c.Settings.ContextKey })
	endTurn, err := p.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	if e.schemasSeen.Load() {
		return nil
	}
	for _, plan := range []func() (*netbox.Op, error){
		func() (*netbox.Op, error) {
			return schemasync.PlanProfile(ctx, p.site.netbox, p.estate.Catalog.Version, keys)
		},
		func() (*netbox.Op, error) { return schemasync.PlanField(ctx, p.site.netbox, p.estate.Catalog) },
	} {
		op, err := plan()
		if err == nil && op != nil {
			err = p.installSchema(ctx, "the schema that intent is checked against", op)
		}
		if netbox.IsDenied(err) {
			p.log.Info("NetBox will not check intent as it is typed", "reason", err)
		} else if err != nil {
			return err
		}
	}
	if err := p.updateLayout(ctx); err != nil {
		return err
	}
	if !p.DryRun {
		e.schemasSeen.Store(true)
	}
	return nil
}

// updateLayout gives the custom fields of an earlier release today's look, as far as the token may.
func (p *pass) updateLayout(ctx context.Context) error {
	for _, plan := range []func() ([]*netbox.Op, error){
		func() ([]*netbox.Op, error) { return schemasync.PlanLayout(p.estate.Catalog), nil },
		func() ([]*netbox.Op, error) { return schemasync.PlanColours(ctx, p.site.netbox, p.estate.Catalog) },
	} {
		ops, err := plan()
		if err == nil && ops != nil {
			err = p.installSchema(ctx, "how NetBox shows it", ops...)
		}
		if netbox.IsDenied(err) {
			p.log.Info("pvebox's custom fields keep their old look", "reason", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) installSchema(ctx context.Context, note string, ops ...*netbox.Op) error {
	if err := p.site.netbox.Preflight(ctx, ops); err != nil {
		return err
	}
	if !p.DryRun {
		if err := p.apply(ctx, ops); err != nil {
			return err
		}
	}
	for _, op := range ops {
		if op.Result == netbox.Refused {
			p.log.Warn("NetBox refused a schema", "model", op.Model.Type, "reason", op.Reason)
		} else if p.DryRun || op.Result == netbox.Done {
			p.report.Changes = append(p.report.Changes, model.Change{
				Object: model.Object{Key: resource.SharedKey, Name: "NetBox"}, Target: model.NetBox,
				Action: model.Action(op.Verb), Part: op.Model.Name + " " + op.Row.Name, Note: note,
			})
		}
	}
	return nil
}
