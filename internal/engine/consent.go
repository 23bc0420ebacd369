package engine

import (
	"context"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// takeConsent acts on a hash that a person has entered on the cluster's row. It is cleared
// there before anything is let through, so a pass that is stopped loses it, and never uses it twice.
func (p *pass) takeConsent(ctx context.Context) error {
	if len(p.Only) > 0 {
		return nil
	}
	consent, err := p.judgeConsent(ctx)
	if consent == nil || err != nil {
		return err
	}
	ops, change := p.plan.Spend(consent)
	if !p.DryRun {
		if err := p.apply(ctx, ops); err != nil {
			return err
		}
		if err := p.reader.reread(ctx); err != nil {
			return err
		}
		switch clearing := ops[0]; clearing.Result {
		case netbox.Done:
			p.site.spent = append(p.site.spent, consent.Stamp)
		case netbox.Refused:
			p.unread = append(p.unread, model.Unread{What: "the cluster's " + netbox.FieldAccept, Reason: "NetBox refused to clear it: " + clearing.Reason})
			return p.replan(ctx)
		default:
			// The row was edited meanwhile. The next pass judges it as it is then.
			p.consentWaits = true
			return p.replan(ctx)
		}
	}
	p.report.Changes = append(p.report.Changes, change)
	if consent.Refused == "" {
		if tell := p.engine.options.Accepted; tell != nil && !p.DryRun {
			tell(p.site.Label, consent.Hash)
		}
		p.guard.reopen(consent.Hash)
		clear(p.orders.Guarded)
		p.orders.Hold, p.report.Guard = nil, nil
	}
	return p.replan(ctx)
}

// judgeConsent reads what the verdict depends on.
func (p *pass) judgeConsent(ctx context.Context) (*resource.Consent, error) {
	for {
		consent := p.plan.EnteredConsent(p.guard.held, p.site.spent)
		if asked, err := p.estate.Fetch(ctx); err != nil || !asked {
			return consent, err
		}
	}
}
