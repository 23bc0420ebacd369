package resource

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
)

// Object is the plan for one cluster, node or guest.
type Object struct {
	model.Object
	Plan *Plan
	// Row is the object's own, or nil if it has none and gets none.
	Row *Row
	// Managed objects are merged three ways, and pushed.
	Managed bool
	// Merged is true once all of the object's fields have been merged in this pass.
	Merged bool
	// Examined is true if it has no fields to merge, and all else about it is known.
	Examined bool
	// Partial is true if something that it declares could not be read.
	Partial bool
	// Forbidden is true if the config or a flag in Proxmox forbids something that it asks for.
	Forbidden bool
	// Building is true until pvebox has finished creating the object.
	Building bool
	// Tenant is nil for an object that has no limits. Vet, if set, is asked as each wish is added.
	Tenant *Tenant
	Vet    func() error
	// Drift has the object's own on_drift values, by field, with "default" for the rest.
	Drift  Policies
	Acting Acting
	// Ignored objects are left out of the totals.
	Ignored bool

	Ops   []*netbox.Op
	Holds []model.Hold
	// Causes has the error behind each hold that [Object.HoldFor] made.
	Causes map[model.Hold]error
	// Desired are the fields that are to change in Proxmox, and Push is the next step there.
	Desired []DesiredChange
	Push    *Push
	// Foreseen is set if it has no push yet, but will once other objects' have made something.
	Foreseen *Foreseen
	// Risky are the changes that a guard would hold.
	Risky    []plan.RiskyChange
	Adoption model.Adoption
	// Unsettled means that another pass soon would carry something on.
	Unsettled bool
	Fields    []model.FieldExplained
	// Seen, if not nil, collects what Proxmox holds in each field.
	Seen model.Baseline

	// Due is true if the object needs a push, even one that cannot be sent now.
	Due bool
	// Exporter is nil unless the object was read in Proxmox.
	Exporter Exporter
}

// Policies maps a field's name to what follows its drift.
type Policies map[string]model.Policy

// NewObject adds an object to the plan.
func (p *Plan) NewObject(key model.Key, name string) *Object {
	o := &Object{Object: model.Object{Key: key, Name: name}, Plan: p}
	p.Objects = append(p.Objects, o)
	return o
}

// Linked names the object, with its page even if this pass has only just made its row.
func (o *Object) Linked() model.Object {
	linked := o.Object
	if linked.URL == "" && o.Row != nil && o.Row.Ref().ID != 0 {
		linked.URL = o.Row.Op.Model.Page(o.Plan.NetBoxURL, o.Row.Ref().ID)
	}
	return linked
}

// Hold records something that was not done. The reason names the cause and the fix.
func (o *Object) Hold(status model.Status, field, reason string) model.Hold {
	hold := model.Hold{Object: o.Object, Status: status, Field: field, Reason: model.Line(reason, 600)}
	if !slices.Contains(o.Holds, hold) {
		o.Holds = append(o.Holds, hold)
	}
	return hold
}

// Wait holds the object for something that is under way.
func (o *Object) Wait(reason string) {
	o.Hold(model.Waiting, "", reason)
	o.Unsettled = true
}

// Remark tells of something that needs no hold.
func (o *Object) Remark(field, text string) { o.Hold(healthyStatus(o), field, text) }

func healthyStatus(o *Object) model.Status {
	if o.Managed {
		return model.Synced
	}
	return model.Mirrored
}

// HoldError is an error that says which status it gives its object.
type HoldError struct {
	Status model.Status
	Reason string
}

func (e *HoldError) Error() string { return e.Reason }

// Holdf is an error for a field's Mirror or Push. Any other error means blocked.
func Holdf[S ~string](status model.Status, format string, values ...S) error {
	return &HoldError{Status: status, Reason: fmt.Sprintf(format, lo.ToAnySlice(values)...)}
}

// Unreadable makes a failed read a reason to wait, unless it will not pass by itself.
func Unreadable(err error) error {
	_, denied := errors.AsType[*proxmox.DeniedError](err)
	if _, held := errors.AsType[*HoldError](err); err == nil || denied || held {
		return err
	}
	return Holdf(model.Waiting, "%s", err.Error())
}

// HoldFor records an error as a hold.
func (o *Object) HoldFor(field string, err error) {
	status := model.Blocked
	if hold, ok := errors.AsType[*HoldError](err); ok {
		status = hold.Status
	}
	if status.Healthy() {
		status = healthyStatus(o)
	}
	if o.Causes == nil {
		o.Causes = map[model.Hold]error{}
	}
	o.Causes[o.Hold(status, field, err.Error())] = err
}

// Status is the worst of the holds.
func (o *Object) Status() model.Status {
	worst := healthyStatus(o)
	for _, hold := range o.Holds {
		if slices.Index(model.Statuses, hold.Status) > slices.Index(model.Statuses, worst) {
			worst = hold.Status
		}
	}
	return worst
}

// Message is the holds as one line, worst first.
func (o *Object) Message() string {
	holds := slices.SortedStableFunc(slices.Values(o.Holds), func(a, b model.Hold) int {
		return slices.Index(model.Statuses, b.Status) - slices.Index(model.Statuses, a.Status)
	})
	lines := lo.Map(holds, func(h model.Hold, _ int) string { return strings.TrimPrefix(h.Field+": ", ": ") + h.Reason })
	return model.Line(strings.Join(lines, " | "), 1500)
}

// Write adds an op to the plan, and reports whether it can be sent. If NetBox has
// refused it, or a row that it needs, the object fails instead. A change with no
// action keeps the op out of the report.
func (o *Object) Write(op *netbox.Op, change model.Change) bool {
	o.Plan.Admit(op)
	if refused := o.Plan.Obstacle(op); refused != nil {
		// What fails for want of another part of this object says nothing new.
		if refused == op || refused.Stage <= netbox.StageHosts {
			o.HoldFor(change.Part, refusal(refused))
		}
		return false
	}
	o.Ops = append(o.Ops, op)
	if change.Action != "" {
		change.Object, change.Target = o.Object, model.NetBox
		o.Plan.changes[op] = change
	}
	return true
}

func refusal(op *netbox.Op) error {
	what := strings.TrimSpace(op.Model.Name + " " + op.Row.Name)
	hint := ""
	if netbox.RefusalOf(op.Reason) == netbox.MissingCustomField {
		hint = " Fill in that field, or ask pvebox's administrator to give it a value under custom_fields in pvebox's config."
	}
	return &HoldError{Status: model.Failed, Reason: fmt.Sprintf("NetBox refused to %s the %s: %s%s", op.Verb, what, op.Reason, hint)}
}

// Outcomes are those of the steps sent for the object in this pass.
func (o *Object) Outcomes() []Outcome {
	if o.Row == nil || len(o.Plan.Outcomes) == 0 {
		return nil
	}
	return o.Plan.Outcomes[o.Row.ID()]
}

// Resolution is the side that a person has chosen for a field, or "".
func (o *Object) Resolution(field string) model.Side {
	if r := o.Plan.Resolve; r != nil && model.Key(r.Name) == o.Key && r.covers(field) {
		return r.Use
	}
	return o.Acting.resolution(field)
}

// ResolveHint tells how to end a conflict.
func (o *Object) ResolveHint() string {
	return "To settle it, " + o.Acting.Step("use-netbox or use-proxmox") + ": pvebox resolve " + string(o.Key) + " --use netbox|proxmox"
}
