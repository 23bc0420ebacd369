package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"pvebox/internal/netbox"
)

// maxAttempts allows for a lost race, and then for a part, its row, and that
// row's status each being refused.
const maxAttempts = 6

// mirror writes the plan to NetBox. After a lost race or a refusal it plans
// again, so that what is written always follows from what is there.
func (p *pass) mirror(ctx context.Context) error {
	for range maxAttempts {
		ops, err := p.createShared(ctx)
		if err != nil {
			return err
		}
		// Without a shared row that it expects, the plan is out of date.
		if !slices.ContainsFunc(ops, failed) {
			err = p.apply(ctx, ops)
		}
		p.record(ops)
		if err != nil {
			return err
		}
		if !p.noteRefusals(ops) {
			return ledgerWriter{p}.recordNewRows(ctx)
		}
		if err := p.reader.catchUp(ctx, ops); err != nil {
			return err
		}
		if err := p.replan(ctx); err != nil {
			return err
		}
	}
	return errors.New("NetBox kept changing or refusing rows while they were written; the next pass tries again")
}

// awaitSlowFacts waits for what was too slow for the pass, and reports whether there was
// any. The daemon leaves that to a later pass.
func (p *pass) awaitSlowFacts(ctx context.Context) bool {
	return !p.engine.options.Resident && !p.stopped() && p.estate.Facts.AwaitSlow(ctx) && !p.stopped()
}

// mirrorSlowFacts writes them last, so that they keep nothing else waiting.
func (p *pass) mirrorSlowFacts(ctx context.Context) error {
	if !p.awaitSlowFacts(ctx) {
		return nil
	}
	if err := p.reader.reread(ctx); err != nil {
		return err
	}
	if err := p.replan(ctx); err != nil {
		return err
	}
	return p.mirror(ctx)
}

func failed(op *netbox.Op) bool { return op.Result == netbox.Stale || op.Result == netbox.Refused }

// createShared writes the rows that another cluster's pass could create too, one
// pass at a time. It returns all the ops of the plan.
func (p *pass) createShared(ctx context.Context) ([]*netbox.Op, error) {
	isShared := func(op *netbox.Op) bool { return op.Stage <= netbox.StageShared }
	ops := p.mirrorOps()
	if !slices.ContainsFunc(ops, isShared) {
		return ops, nil
	}
	endTurn, err := p.takeTurnWithCurrentPlan(ctx)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	ops = p.mirrorOps()
	err = p.apply(ctx, slices.DeleteFunc(slices.Clone(ops), func(op *netbox.Op) bool { return !isShared(op) }))
	p.reader.generation = p.engine.shared.generation.Add(1)
	if err != nil {
		p.record(ops)
	}
	return ops, err
}

func (p *pass) apply(ctx context.Context, ops []*netbox.Op) error {
	if len(ops) == 0 {
		return nil
	}
	if err := p.checkRules(ctx, ops); err != nil {
		return err
	}
	var done atomic.Int64
	p.progress("writing to NetBox", 0, len(ops))
	return p.site.netbox.Apply(ctx, netbox.Run{Version: p.estate.Catalog.Version, Stop: p.Stop, Progress: func(n int) {
		p.progress("writing to NetBox", int(done.Add(int64(n))), len(ops))
	}}, ops)
}

// noteRefusals remembers what NetBox refused, so that the next plan holds it, and
// reports whether any op failed.
func (p *pass) noteRefusals(ops []*netbox.Op) bool {
	for _, op := range ops {
		if op.Result == netbox.Refused {
			p.orders.Refused[op.Fingerprint()] = op.Reason
			p.log.Debug("NetBox refused a write", "model", op.Model.Type, "row", op.Row.Name, "reason", op.Reason)
		}
	}
	return slices.ContainsFunc(ops, failed)
}
