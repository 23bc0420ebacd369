package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/planner"
	"pvebox/internal/resource"
)

// pass is one pass in progress.
type pass struct {
	Request
	engine *Engine
	site   *site
	log    *slog.Logger
	report *model.Report

	reader *reader
	guard  *guard
	estate *observe.Estate
	orders resource.PlanOptions
	// plan is the latest.
	plan *resource.Plan
	// chosen rows are those of Only.
	chosen map[observe.RowID]bool
	// rulesRead is true once NetBox's event rules have been found harmless.
	rulesRead bool
	unread    []model.Unread
	// consentWaits is true if the cluster's row has a hash that the pass could not take.
	consentWaits bool
	// spare is for the fast path, until the pass has read both sides.
	spare *memory
}

func newPass(e *Engine, s *site, req Request) *pass {
	req.DryRun = req.DryRun || s.Settings.DryRun
	key := s.Proxmox.Token
	if !key.IsSet() {
		key = s.Proxmox.Password
	}
	r := newReader(e, s, e.options.Logger.With("cluster", s.Label))
	return &pass{
		Request: req, engine: e, site: s, log: r.log, report: &model.Report{},
		reader: r, guard: newGuard(r.estate, s.accepted, req), estate: r.estate, chosen: map[observe.RowID]bool{},
		orders: resource.PlanOptions{
			OnDrift: req.OnDrift, Resolve: req.Resolve, Accept: req.Accept, Key: key, NoStops: req.takesProxmoxsSide(),
			Guarded: map[model.Key]bool{}, Refused: map[string]string{}, Outcomes: map[observe.RowID][]resource.Outcome{},
		},
	}
}

func (p *pass) observe(ctx context.Context) error {
	p.progress("reading", 0, 0)
	err := p.reader.observe(ctx, p.Request)
	p.report.ClusterName, p.report.TokenExpiry = p.estate.Called, p.reader.expiries
	return err
}

func (p *pass) run(ctx context.Context) error {
	if err := (editPusher{p}).observe(ctx); err != nil {
		return err
	}
	if repeated, err := (idler{p}).repeat(ctx); repeated || err != nil {
		return err
	}
	if err := p.replan(ctx); err != nil {
		return err
	}
	if err := p.takeConsent(ctx); err != nil {
		return err
	}
	p.checkOnly()
	if p.DryRun {
		if p.awaitSlowFacts(ctx) {
			if err := p.replan(ctx); err != nil {
				return err
			}
		}
		p.describe()
		return cmp.Or(p.checkRules(ctx, p.planned()), p.installSchemas(ctx))
	}
	err := p.preflight(ctx, p.planned())
	if denied, ok := errors.AsType[*netbox.DeniedError](err); ok && (denied.Model == netbox.CustomFields || denied.Model == netbox.ChoiceSets) {
		// A token that served an earlier release goes on serving.
		if p.orders.NoNewFields = true; p.replan(ctx) == nil {
			err = p.preflight(ctx, p.planned())
		}
	}
	if err != nil {
		return err
	}
	if err := p.push(ctx); err != nil {
		return err
	}
	if err := p.mirror(ctx); err != nil {
		return err
	}
	if err := p.mirrorSlowFacts(ctx); err != nil {
		return err
	}
	return p.installSchemas(ctx)
}

// makePlan plans again and again, until planning has all the facts that it asks for.
func (p *pass) makePlan(ctx context.Context) error {
	const limit = 64 // Far above the longest chain of questions.
	p.dropPlan()
	caughtUp := false
	for range limit {
		// A plan costs as much as the cluster is large, so none is made while it is sure to lack something.
		planner.Prefetch(p.estate)
		asked, err := p.estate.Fetch(ctx)
		if err != nil {
			return err
		} else if asked {
			continue
		}
		p.progress("planning", 0, 0)
		next := planner.Build(p.estate, p.orders)
		asked, err = p.estate.Fetch(ctx)
		if err == nil && !asked {
			asked, err = p.reader.confirm(ctx, next, p.selected)
		}
		if err == nil && !asked && !caughtUp && p.estate.Overtaken() {
			asked, caughtUp, err = true, true, p.reader.reread(ctx)
		}
		if err != nil {
			return err
		}
		if !asked {
			if next.Err == nil {
				p.plan = next
			}
			return next.Err
		}
	}
	return errors.New("planning did not come to an end; this is a fault in pvebox")
}

// replan makes a new plan, and holds back the part of it that trips a guard.
func (p *pass) replan(ctx context.Context) error {
	for {
		if err := p.makePlan(ctx); err != nil || !p.applyGuards() {
			return err
		}
	}
}

// applyGuards reports whether planning must run again: to leave out what is held,
// or to put that on the cluster's row.
func (p *pass) applyGuards() (again bool) {
	held := p.guard.review(p.plan, p.selected)
	for _, c := range held {
		p.orders.Guarded[c.Key] = true
	}
	if len(held) > 0 {
		p.report.Guard = p.guard.report()
		p.orders.Hold = p.report.Guard
	}
	p.orders.Held = p.guard.stillHeld(p.plan, p.selected)
	return len(held) > 0 || !maps.EqualFunc(p.orders.Held, p.plan.HeldChanges(), slices.Equal)
}

// selected reports whether an object's part of the plan is applied.
func (p *pass) selected(o *resource.Object) bool {
	if len(p.Only) == 0 || o.Key == resource.SharedKey {
		return true
	}
	// A row that is being built changes its key when it gets a VMID.
	stored := o.Row != nil && !o.Row.IsNew()
	if slices.Contains(p.Only, o.Key) && stored {
		p.chosen[o.Row.ID()] = true
	}
	return slices.Contains(p.Only, o.Key) || stored && p.chosen[o.Row.ID()]
}

func (p *pass) checkOnly() {
	for _, key := range p.Only {
		if !slices.ContainsFunc(p.plan.Objects, func(o *resource.Object) bool { return o.Key == key }) {
			p.unread = append(p.unread, model.Unread{What: string(key), Reason: "this cluster has no such object"})
		}
	}
}

// mirrorOps are the writes to NetBox that the latest plan has for the selected objects.
func (p *pass) mirrorOps() []*netbox.Op {
	var ops []*netbox.Op
	for _, o := range p.plan.Objects {
		if p.selected(o) {
			ops = append(ops, o.Ops...)
		} else if o == p.plan.GuardRecord && slices.Contains(o.Ops, o.Row.Op) {
			ops = append(ops, o.Row.Op)
		}
	}
	return slices.DeleteFunc(netbox.WithNeeds(ops), func(op *netbox.Op) bool { return p.plan.Obstacle(op) != nil })
}

// planned adds to mirrorOps the records of the next pushes.
func (p *pass) planned() []*netbox.Op {
	return append(p.mirrorOps(), recordsOf(p.pushing())...)
}

func (p *pass) preflight(ctx context.Context, ops []*netbox.Op) error {
	if err := p.checkRules(ctx, ops); err != nil {
		return err
	}
	return p.site.netbox.Preflight(ctx, ops)
}

// checkRules stops a pass whose writes another tool would take as orders.
func (p *pass) checkRules(ctx context.Context, ops []*netbox.Op) error {
	if p.rulesRead || !slices.ContainsFunc(ops, func(op *netbox.Op) bool { return op.Model == netbox.VMs || op.Model == netbox.Disks }) {
		return nil
	}
	return p.readRules(ctx)
}

func (p *pass) readRules(ctx context.Context) error {
	names, err := p.site.netbox.DangerousRules(ctx)
	switch {
	case netbox.IsDenied(err):
		p.unread = append(p.unread, model.Unread{What: "NetBox's event rules, which could make another tool act on pvebox's writes", Reason: err.Error()})
	case err != nil:
		return err
	case len(names) > 0:
		return fmt.Errorf("nothing is written while these event rules would make netbox-proxmox-automation create, change or destroy guests; "+
			"disable them under Operations > Event Rules: %s", strings.Join(names, ", "))
	}
	p.rulesRead = true
	return nil
}

func (p *pass) progress(step string, done, total int) {
	if tell := p.engine.options.Progress; tell != nil {
		tell(p.site.Label, step, done, total)
	}
}

func (p *pass) stopped() bool {
	select {
	case <-p.Stop:
		return true
	default:
		return false
	}
}
