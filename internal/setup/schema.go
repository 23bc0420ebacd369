package setup

import (
	"context"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/resource"
	"pvebox/internal/resource/kinds"
)

// planSchema plans the fields and tags, with the code by which each pass keeps them.
func (p *Plan) planSchema(ctx context.Context) error {
	estate := &observe.Estate{
		Settings: new(model.DefaultSettings()), Catalog: p.catalog, Rows: observe.NewNetBoxFacts(p.client, nil), Live: &observe.ProxmoxFacts{},
	}
	for {
		plan := resource.NewPlan(estate, resource.PlanOptions{}, kinds.All)
		if asked, err := estate.Fetch(ctx); err != nil {
			return err
		} else if asked {
			continue
		}
		for _, object := range plan.Objects {
			for _, op := range object.Ops {
				p.addOp(op)
			}
		}
		p.managedTag = plan.OwnTag(model.TagManaged)
		return plan.Err
	}
}

// addOp adds an op as a step, after those that it needs.
func (p *Plan) addOp(op *netbox.Op) {
	if slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Kind == op.Model.Name && s.Name == op.Row.Name }) {
		return
	}
	for _, need := range op.Needs() {
		p.addOp(need)
	}
	p.Steps = append(p.Steps, Step{Verb: op.Verb, Kind: op.Model.Name, Name: op.Row.Name, do: func(ctx context.Context) error {
		_, err := netbox.Save(ctx, p.client, op.Model, op.Row, op.Body)
		return err
	}})
}
