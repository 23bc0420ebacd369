package adopt

import (
	"context"

	"pvebox/internal/engine"
	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// Exported is the chosen objects of one cluster, as intent.
type Exported struct {
	Cluster string            `json:"cluster"`
	Objects []resource.Export `json:"objects"`
	Unread  []model.Unread    `json:"unread,omitempty"`
	Error   string            `json:"error,omitempty"`
	// Picked has an entry for each object.
	Picked []Subject `json:"-"`
}

// Export reads the chosen objects. It writes nothing.
func Export(ctx context.Context, e *engine.Engine, label string, choice Choice) *Exported {
	out := &Exported{Cluster: label, Objects: []resource.Export{}}
	out.Error = textOf(e.WithCluster(ctx, label, true, func(c engine.Cluster) error {
		plan, err := c.PlanForExport(ctx)
		if err != nil {
			return err
		}
		for _, o := range choice.among(plan) {
			out.Objects, out.Picked = append(out.Objects, o.Exporter.Export(nil)), append(out.Picked, subjectOf(o))
		}
		out.Unread = plan.Unread
		return nil
	}))
	return out
}
