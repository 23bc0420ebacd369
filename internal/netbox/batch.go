package netbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// narrow sends a batch. If NetBox refuses it, the bad rows are found and the
// others go through.
func (w writer) narrow(ctx context.Context, batch []*Op) error {
	if len(batch) == 0 {
		return nil
	}
	err := w.send(ctx, batch)
	refusal, ok := errors.AsType[*Error](err)
	switch {
	case ok && refusal.crashed():
		return w.afterCrash(ctx, batch, refusal)
	case !ok || !refusal.rolledBack():
		return err
	}
	if refusal.Status == http.StatusBadRequest || refusal.Status == http.StatusConflict {
		if culprits := refusal.culprits(batch); len(culprits) > 0 {
			for i, reason := range culprits {
				batch[i].Result, batch[i].Reason = Refused, reason
			}
			return w.narrow(ctx, unsent(batch))
		}
	}
	return w.bisect(ctx, batch, refusal)
}

// bisect finds the rows to blame in a batch of which nothing was saved.
func (w writer) bisect(ctx context.Context, batch []*Op, refusal *Error) error {
	if len(batch) == 1 {
		batch[0].Result, batch[0].Reason = Refused, refusal.reason()
		if refusal.Status == http.StatusPreconditionFailed {
			batch[0].Result = Stale
		}
		return nil
	}
	half := len(batch) / 2
	if err := w.narrow(ctx, batch[:half]); err != nil {
		return err
	}
	return w.narrow(ctx, batch[half:])
}

func unsent(batch []*Op) []*Op {
	return slices.DeleteFunc(slices.Clone(batch), func(op *Op) bool { return op.Result != NotSent })
}

var methods = map[Verb]string{Create: http.MethodPost, Allocate: http.MethodPost, Patch: http.MethodPatch, Delete: http.MethodDelete}

func (w writer) send(ctx context.Context, batch []*Op) error {
	req, err := request(w.Version, batch)
	if err != nil {
		return err
	}
	body, err := w.client.Do(ctx, req)
	if err != nil {
		return err
	}
	if req.Method == http.MethodDelete {
		for _, op := range batch {
			op.Result = Done
		}
		return nil
	}
	var saved []Ref
	if err := json.Unmarshal(body, &saved); err != nil || req.Method == http.MethodPost && len(saved) != len(batch) {
		return fmt.Errorf("NetBox's reply to %s %s does not confirm the write; check for a proxy that changes requests", req.Method, req.path())
	}
	for i, op := range batch {
		if op.Verb == Patch {
			// A patch is answered in the model's order, and without the rows that are gone.
			i = slices.IndexFunc(saved, func(r Ref) bool { return r.ID == op.Row.ID })
		}
		if op.Result = Stale; i >= 0 {
			op.Result, op.Row.ID, op.Row.Stamp = Done, saved[i].ID, saved[i].Stamp
		}
	}
	return nil
}

func request(v Version, batch []*Op) (Request, error) {
	first := batch[0]
	req := Request{Method: methods[first.Verb], Model: first.Model}
	items := make([]Attrs, len(batch))
	// A "fields" list shortens the reply, but also filters the input: it must name every key sent.
	fields := Attrs{"id": Null, "last_updated": Null}
	var etags []string
	for i, op := range batch {
		item, err := op.item()
		if err != nil {
			return req, err
		}
		items[i] = item
		maps.Copy(fields, item)
		if op.Row.Stamp != "" {
			etags = append(etags, `W/"`+strings.Replace(op.Row.Stamp, "Z", "+00:00", 1)+`"`)
		}
	}
	switch first.Verb {
	case Allocate:
		req.Path = fmt.Sprintf("%s%d/available-ips/", Prefixes.Path, first.From.ID)
	case Create, Patch:
		req.Query = url.Values{"fields": {strings.Join(slices.Sorted(maps.Keys(fields)), ",")}}
		if first.Model == VMs || first.Model == Devices {
			req.Query.Set("exclude", "config_context")
		}
	}
	if first.Verb == Patch && v.HasIfMatch() && len(etags) == len(batch) {
		req.IfMatch = strings.Join(etags, ", ")
	}
	var err error
	req.Body, err = json.Marshal(items)
	return req, err
}

// recheck reads what NetBox cannot check in the write itself, and returns the
// ops that are still to be sent.
func (w writer) recheck(ctx context.Context, batch []*Op) ([]*Op, error) {
	var err error
	switch op := batch[0]; {
	case op.Model == Journal && op.Verb == Create:
		err = w.skipWritten(ctx, batch)
	case op.Verb == Delete:
		if err = w.markStale(ctx, batch); err == nil {
			err = w.markHolders(ctx, unsent(batch))
		}
		if err == nil {
			err = w.markUsed(ctx, unsent(batch))
		}
	case op.Verb == Patch && !w.Version.HasIfMatch():
		err = w.markStale(ctx, batch)
	}
	return unsent(batch), err
}

func rowIDs(batch []*Op) []string {
	return idsOf(lo.Map(batch, func(op *Op, _ int) *Ref { return op.Row }))
}

func (w writer) markStale(ctx context.Context, batch []*Op) error {
	now, err := ListBy[Ref](ctx, w.client, batch[0].Model, url.Values{"omit": {"name"}}, "id", rowIDs(batch))
	for _, op := range batch {
		same := func(r *Ref) bool { return r.ID == op.Row.ID && (r.Stamp == op.Row.Stamp || op.Row.Stamp == "") }
		if err == nil && !slices.ContainsFunc(now, same) {
			op.Result = Stale
		}
	}
	return err
}

// markHolders keeps a row that has gained an address since it was read: the
// delete would take the address with it.
func (w writer) markHolders(ctx context.Context, batch []*Op) error {
	keys := map[*Model]string{VMs: "virtual_machine_id", VMPorts: "vminterface_id", DevicePorts: "interface_id"}
	if len(batch) == 0 || keys[batch[0].Model] == "" {
		return nil
	}
	m := batch[0].Model
	held, err := ListBy[Address](ctx, w.client, Addresses, url.Values{"omit": {"name"}}, keys[m], rowIDs(batch))
	for _, op := range batch {
		if slices.ContainsFunc(held, func(a *Address) bool {
			return a.PortType == m.Type && a.PortID == op.Row.ID || m == VMs && a.Port != nil && a.Port.VM.ID == op.Row.ID
		}) {
			op.Result = Stale
		}
	}
	return err
}
