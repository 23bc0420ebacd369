// Package selftest checks, on a user's own cluster, what pvebox assumes of Proxmox.
//
// It builds a scratch VM and a scratch container, and takes them through their
// lives with the real planner. Their rows exist only in memory: each step edits a
// row as a person would, sends what the handlers make of it, and judges what
// Proxmox then shows. Start at [Prepare], or at [Read] for the checks that write nothing.
package selftest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"pvebox/internal/config"
	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Options says where to test.
type Options struct {
	Cluster config.Cluster
	// Node and Storage take the scratch guests. Template is the container's; empty picks one of the node's.
	Node, Storage, Template string
	// Patience is how long a step may take. It allows for a shutdown that is ignored.
	Patience time.Duration
	// Progress, if set, hears of each check as it begins.
	Progress func(check string)
}

const defaultPatience = 5 * time.Minute

// Test is a run that has been planned, and has not written anything yet.
type Test struct {
	Outline
	options  Options
	client   *proxmox.Client
	snapshot *proxmox.Snapshot
	// password is for cloud-init, on a VM that never boots with it.
	password model.Secret
	report   Report
	stop     <-chan struct{}
}

func connect(ctx context.Context, o Options) (*Test, error) {
	o.Patience = cmp.Or(o.Patience, defaultPatience)
	t := &Test{options: o, password: newPassword()}
	t.client = proxmox.New(proxmox.Options{Access: o.Cluster.Proxmox, Hidden: []model.Secret{t.password}})
	var err error
	if t.snapshot, err = t.client.Survey(ctx); err != nil {
		return nil, err
	}
	t.report = Report{Proxmox: t.snapshot.Version.String(), Nodes: len(t.snapshot.Nodes), Guests: len(t.snapshot.Guests)}
	return t, nil
}

// Read checks the assumptions about reading, on every node and guest. It sends only GET requests.
func Read(ctx context.Context, o Options) (Report, error) {
	t, err := connect(ctx, o)
	if err != nil {
		return Report{}, err
	}
	t.report.ReadOnly = true
	t.readCluster(ctx)
	t.readEstate(ctx)
	return t.finish(ctx), nil
}

// Run carries the test out. Once stop is closed it begins no more checks, and only removes its guests.
func (t *Test) Run(ctx context.Context, stop <-chan struct{}) Report {
	t.stop = stop
	if len(t.Leftovers) > 0 {
		t.judge(ctx, "leftovers", "The guests of an earlier run can be removed", func(ctx context.Context) error { return t.sweep(ctx, t.Leftovers) })
	}
	t.readCluster(ctx)
	for _, ref := range t.Guests {
		newScratch(t, ref).live(ctx)
	}
	for _, absent := range t.Absent {
		t.report.add(Check{Name: label(absent.Kind), Assumption: "It can be built here"}, skipf("%s", absent.Reason))
	}
	// This is judged even if the run was stopped: the user must hear of what is left.
	t.report.add(Check{Name: "cleanup", Assumption: "No scratch guest is left"}, t.sweep(ctx, t.Guests))
	return t.finish(ctx)
}

var errStopped = errors.New("the run was stopped")

func (t *Test) stopped(ctx context.Context) bool {
	select {
	case <-t.stop:
		return true
	default:
		return ctx.Err() != nil
	}
}

// judge runs one check, and reports whether it has passed.
func (t *Test) judge(ctx context.Context, name, assumption string, check func(context.Context) error) bool {
	if t.stopped(ctx) {
		return false
	}
	t.announce(name)
	err := check(ctx)
	if err == nil || !t.stopped(ctx) {
		t.report.add(Check{Name: name, Assumption: assumption}, err)
	}
	return err == nil
}

func (t *Test) announce(name string) {
	if t.options.Progress != nil {
		t.options.Progress(name)
	}
}

func (t *Test) finish(ctx context.Context) Report {
	t.report.Stopped = t.stopped(ctx)
	t.report.OK = !t.report.Stopped && t.report.Count(Failed) == 0
	return t.report
}

// label is what a kind of guest is called in the names of checks.
func label(kind model.Kind) string {
	if kind == model.KindLXC {
		return "container"
	}
	return "vm"
}
