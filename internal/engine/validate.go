package engine

import (
	"context"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/validate"
)

// ValidateStored checks the intent in NetBox by itself.
func (e *Engine) ValidateStored(ctx context.Context) ([]validate.Fault, error) {
	settings := make([]model.Settings, len(e.clusters))
	for i, c := range e.clusters {
		settings[i] = c.Settings
	}
	return validate.Stored(ctx, e.netbox, settings)
}

// ValidatePlanned finds what only a plan shows, such as a name that Proxmox would
// refuse or a template that it lacks. It leaves out what the known faults explain.
func (e *Engine) ValidatePlanned(ctx context.Context, label string, known []validate.Fault) (faults []validate.Fault, err error) {
	err = e.with(ctx, label, Request{DryRun: true}, func(p *pass) error {
		if err := p.observe(ctx); err != nil {
			return err
		}
		if err := p.settle(ctx); err != nil {
			return err
		}
		for _, o := range p.plan.Objects {
			for _, hold := range o.Holds {
				explains := func(f validate.Fault) bool {
					return strings.Contains(hold.Reason, f.Reason) || strings.Contains(f.Path, ".") && strings.Contains(hold.Reason, f.Path+": ")
				}
				if o.Managed && hold.Status == model.Blocked && !slices.ContainsFunc(known, explains) {
					faults = append(faults, validate.Fault{Place: string(o.Key) + " " + o.Name + " in " + label, URL: o.URL, Path: hold.Field, Reason: hold.Reason})
				}
			}
		}
		return nil
	})
	return faults, err
}
