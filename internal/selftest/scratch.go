package selftest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/guest"
)

// This file runs passes over one scratch guest.

// maxRounds is above the number of requests that any step takes.
const maxRounds = 16

// scratch is one guest and its row.
type scratch struct {
	test   *Test
	ref    proxmox.Ref
	estate *observe.Estate
	row    *netbox.VM
	// pve is the guest as it was last read, or nil. Object is its part of the last plan.
	pve    *proxmox.Guest
	object *resource.Object
	// sent has every request so far.
	sent []resource.Outcome
	// losesReply makes the next request one whose reply the queue never gets.
	losesReply bool
}

func newPassword() model.Secret { return model.NewSecret(rand.Text()) }

func newScratch(t *Test, ref proxmox.Ref) *scratch {
	settings := model.DefaultSettings()
	settings.Secrets = model.Secrets{secretName: t.password}
	settings.Push = model.Push{OnDrift: model.ReportOnly, Allow: slices.Concat(essential,
		[]model.Permit{model.PermitCreate, model.PermitPause, model.PermitSnapshot, model.PermitRollback})}
	// The planner sees one node and one guest, so can plan for no other.
	snapshot := *t.snapshot
	snapshot.Nodes, snapshot.Guests, snapshot.SDNUnread = []*proxmox.Node{snapshot.Node(ref.Node)}, nil, ""

	s := &scratch{test: t, ref: ref, estate: t.newEstate(&snapshot, settings), row: &netbox.VM{}}
	s.estate.Cluster = &netbox.Cluster{Row: newRow(clusterID, snapshot.Name)}
	s.estate.Inventory.Devices = []*netbox.Device{{Host: netbox.Host{Row: newRow(deviceID, ref.Node), Cluster: netbox.Link{ID: clusterID}}}}
	return s
}

// wish is what a person does to the row.
type wish struct {
	// fields are those that must then reach Proxmox, besides the keys.
	fields []string
	edit   func(*netbox.VM)
	keys   keys
}

// apply makes some wishes, and runs passes until they have been carried out.
func (s *scratch) apply(ctx context.Context, wishes ...wish) error {
	s.write(wishes)
	return s.settle(ctx, "")
}

// takeBack restores the row after a failure, and lets it follow Proxmox, so that no later step is spoilt.
func (s *scratch) takeBack(ctx context.Context, before *netbox.VM) {
	before.State.Birthmark = s.row.State.Birthmark
	s.row = before
	s.write(nil)
	_ = s.settle(ctx, model.Adopt) // What is still wrong shows in the next step.
}

// write edits the row. A key lasts for one step: without it, the option is no longer owned.
func (s *scratch) write(wishes []wish) {
	all := keys{"storage": quoted(s.test.Storage), "force_stop": "true"}
	for _, w := range wishes {
		if all = lo.Assign(all, w.keys); w.edit != nil {
			w.edit(s.row)
		}
	}
	s.row.Context = netbox.Context{s.estate.Settings.ContextKey: all.nested()}
	if word := s.row.Custom[netbox.FieldAction]; word != "" {
		asked := netbox.AskedAction{VM: vmID, Word: word, Name: s.row.Custom[netbox.FieldActionName]}
		s.estate.Rows.Askings.Set(asked, netbox.Asking{Record: len(s.sent) + 1, At: now()})
	}
}

// settle runs passes until nothing is under way, and returns what the row would complain of.
func (s *scratch) settle(ctx context.Context, onDrift model.Policy) error {
	from, deadline, pauses := len(s.sent), time.Now().Add(s.test.options.Patience), newPauses()
	for {
		if err := s.pass(ctx, onDrift); err != nil {
			return err
		}
		switch status := s.object.Status(); {
		case !s.object.Unsettled && status != model.Waiting:
			return s.complaint(s.sent[from:])
		case time.Now().After(deadline):
			return fmt.Errorf("after %s it still waits: %s", s.test.options.Patience, s.object.Message())
		}
		if err := pause(ctx, pauses); err != nil {
			return err
		}
	}
}

// complaint is nil if the row is well. It prefers Proxmox's own refusal to the row's message.
func (s *scratch) complaint(sent []resource.Outcome) error {
	if status := s.object.Status(); status.Healthy() || status == model.PendingReboot {
		return nil
	}
	for _, outcome := range sent {
		if err := failureOf(outcome); err != nil && !proxmox.Retryable(err) {
			return err
		}
	}
	message, _, _ := strings.Cut(s.object.Message(), ". To settle it")
	return errors.New(message)
}

// pass does what the engine's does: record a request, send it, read again, and in the end mirror.
func (s *scratch) pass(ctx context.Context, onDrift model.Policy) error {
	options := resource.PlanOptions{OnDrift: onDrift, Outcomes: map[observe.RowID][]resource.Outcome{}}
	for range maxRounds {
		if err := s.observe(ctx); err != nil {
			return err
		}
		o, err := s.plan(ctx, s.row, options)
		if err != nil {
			return err
		}
		if s.object = o; o.Push == nil {
			return mirror(s.row, o.Ops)
		}
		if err := s.permit(o.Push.Write); err != nil {
			return err
		}
		o.Recorded()
		outcome := s.test.send(ctx, o.Push.Write)
		outcome.Push = o.Push
		if s.sent = append(s.sent, outcome); !s.losesReply || failureOf(outcome) != nil {
			options.Outcomes[o.Row.ID()] = append(o.Outcomes(), outcome)
		}
		s.losesReply = false
	}
	return errors.New("the requests do not come to an end")
}

func (s *scratch) observe(ctx context.Context) (err error) {
	if s.test.stopped(ctx) {
		return errStopped
	}
	e := s.estate
	e.Now, e.Live, e.Proxmox.Guests = now(), observe.NewProxmoxFacts(s.test.client), nil
	if s.pve, err = s.test.read(ctx, s.ref); s.pve != nil {
		e.Proxmox.Guests = []*proxmox.Guest{s.pve}
		e.Live.Fresh.Set(s.pve, s.pve)
	}
	return err
}

// plan returns a row's part of the plan for the guest as it was last read.
func (s *scratch) plan(ctx context.Context, row *netbox.VM, options resource.PlanOptions) (*resource.Object, error) {
	s.estate.Inventory.VMs, options.Key = []*netbox.VM{row}, s.test.password
	p, err := makePlan(ctx, s.estate, options)
	if err != nil {
		return nil, err
	}
	o, found := lo.Find(p.Objects, func(o *resource.Object) bool { return o.Row != nil && o.Row.Stored == &row.Row })
	return o, expect(found, "the plan does not have the guest")
}

// permit holds each request to what the user has agreed to, whatever a handler makes of Proxmox's answers.
func (s *scratch) permit(w proxmox.Write) error {
	vmid, guests := strconv.Itoa(s.ref.VMID), proxmox.Path("nodes", s.ref.Node, string(s.ref.Kind))
	creates := w.Path == guests && w.Params["vmid"] == vmid
	starts := strings.HasSuffix(w.Path, "/start") || w.Params["start"] != ""
	var nics []string
	for key, value := range lo.Assign(proxmox.Params(lo.FromPtr(s.pve).Config), w.Params) {
		if strings.HasPrefix(key, "net") {
			nics = append(nics, value)
		}
	}
	switch {
	case !creates && !strings.HasPrefix(w.Path+"/", guests+"/"+vmid+"/"):
		return fmt.Errorf("%s %s is not for the scratch guest, so was not sent", w.Method, w.Path)
	case !creates && (s.pve == nil || !guest.IsScratch(s.pve)):
		return errors.New("the guest does not carry the mark, so nothing was sent")
	case nics != nil && (creates || starts || s.pve.Status != proxmox.Stopped):
		return errors.New("the guest could run with a NIC, so nothing was sent")
	}
	return nil
}

// send submits a write, and waits for its task.
func (t *Test) send(ctx context.Context, w proxmox.Write) (outcome resource.Outcome) {
	if outcome.UPID, outcome.Err = t.client.Submit(ctx, w); outcome.Err == nil {
		// A task that cannot be polled is asked for again by the next plan.
		outcome.Task, _ = t.client.Await(ctx, outcome.UPID, t.options.Patience)
	}
	return outcome
}

func failureOf(outcome resource.Outcome) error { return cmp.Or(outcome.Err, outcome.Task.Err()) }

// repeat sends the handler's last request of a kind again, as an overlapping process would, and expects a refusal.
func (s *scratch) repeat(ctx context.Context, kind string, refusal proxmox.Refusal) error {
	last, _, found := lo.FindLastIndexOf(s.sent, func(o resource.Outcome) bool { return o.Push.Kind == kind })
	if !found {
		return fmt.Errorf("no %s request was sent", kind)
	}
	if err := s.permit(last.Push.Write); err != nil {
		return err
	}
	return refusedAs(refusal, failureOf(s.test.send(ctx, last.Push.Write)))
}
