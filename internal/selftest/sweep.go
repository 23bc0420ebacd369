package selftest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/guest"
)

// This file removes scratch guests. It does without the planner, since it has to
// work just when the planner's assumptions do not hold.

const (
	hardStop proxmox.Verb = "stop"
	// maxRemovalWrites is twice what a protected, running guest takes.
	maxRemovalWrites = 6
)

// isUnfinished reports whether Proxmox is making or removing a guest, whose config is then only a lock.
func isUnfinished(g *proxmox.Guest) bool { return g.Lock == "create" || g.Lock == "destroyed" }

// sweep removes those of some guests that carry the mark.
func (t *Test) sweep(ctx context.Context, refs []proxmox.Ref) error {
	var errs []error
	for _, ref := range refs {
		if err := t.remove(ctx, ref); err != nil {
			errs = append(errs, fmt.Errorf("%s may be left, and the next run tries again: %w", model.GuestKey(ref.Kind, ref.VMID), err))
		}
	}
	if err := worst(errs...); err != nil {
		return asFailure(err)
	}
	return nil
}

func (t *Test) remove(ctx context.Context, ref proxmox.Ref) error {
	var last error
	deadline, pauses := time.Now().Add(t.options.Patience), newPauses()
	for writes := 0; ; {
		g, err := t.read(ctx, ref)
		if g == nil {
			return err
		}
		if !guest.IsScratch(g) && !isUnfinished(g) {
			return expect(!slices.Contains(t.Guests, ref), "it does not carry the mark; if it is the scratch guest, remove it by hand")
		}
		switch busy := t.whyBusy(ctx, g); {
		case busy != nil && time.Now().After(deadline):
			return busy
		case busy != nil:
			if err := pause(ctx, pauses); err != nil {
				return err
			}
		case writes == maxRemovalWrites:
			return worst(last, expect(last != nil, "the requests to remove it had no effect"))
		default:
			writes++
			last = failureOf(t.send(ctx, removalStep(g)))
		}
	}
}

func removalStep(g *proxmox.Guest) proxmox.Write {
	switch {
	case g.Config.Bool("protection"):
		return g.Ref().Configure(proxmox.Edit(proxmox.Params{"protection": ""}, g.Config["digest"]))
	case g.Status != proxmox.Stopped:
		return g.Ref().Power(hardStop, nil)
	}
	return g.Ref().Destroy()
}

// whyBusy is nil if a guest has no lock, and no task that is known to run. A task outlives the run that began it.
func (t *Test) whyBusy(ctx context.Context, g *proxmox.Guest) error {
	if g.Lock != "" {
		tool := map[model.Kind]string{model.KindQEMU: "qm", model.KindLXC: "pct"}[g.Kind]
		return fmt.Errorf("it is locked (%s); if no task runs for it, on %s run: %s unlock %d", g.Lock, g.Node, tool, g.VMID)
	}
	tasks, _ := t.client.Tasks(ctx, g.Node, g.VMID) // Without them, a write may meet a lock and is tried again.
	// A console is a task too, which ends only with its guest.
	isWork := func(task proxmox.TaskEntry) bool { return !task.Done && !strings.HasSuffix(task.Type, "proxy") }
	return expect(!slices.ContainsFunc(tasks, isWork), "a task still runs for it")
}

// read returns a guest as it is now, or nil if there is none.
func (t *Test) read(ctx context.Context, ref proxmox.Ref) (*proxmox.Guest, error) {
	g, err := t.client.Refresh(ctx, &proxmox.Guest{Kind: ref.Kind, Node: ref.Node, VMID: ref.VMID}, false)
	if err == nil || proxmox.Moved(err) {
		return g, nil
	}
	if free, _ := t.client.IsFree(ctx, ref.VMID); free {
		return nil, nil // The wording of that refusal has a check of its own.
	}
	return nil, err
}

func newPauses() backoff.BackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 10*time.Millisecond, time.Second
	return pauses
}

func pause(ctx context.Context, pauses backoff.BackOff) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pauses.NextBackOff()):
		return nil
	}
}
