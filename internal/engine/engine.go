// Package engine runs a pass over one cluster: observe, plan, guard, push,
// mirror, report.
//
// It orders the steps and does their I/O, and knows no field: what to write
// comes from the handlers under package resource. Start at [Engine.Pass].
// Commands that need only some of the steps use [Engine.WithCluster].
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/config"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// Options are an engine's ties to the program around it. All may be left out.
type Options struct {
	Logger *slog.Logger
	Now    func() time.Time
	// Observe hears of every request, and Progress of every step. Both are called concurrently.
	Observe  func(cluster string, c model.Call)
	Progress func(cluster, step string, done, total int)
	// Accepted hears of a held plan that was accepted in NetBox, before it is carried out.
	Accepted func(cluster, hash string)
	// Resident is true in the daemon, where one pass may build on what the last one read.
	Resident bool
	// Patience is how long a pass waits for a task before it leaves it to the next.
	Patience time.Duration
	// GuestsInTurn is how many guests a pass of the daemon reads with no hint that they have changed.
	GuestsInTurn int
}

// Request says what kind of pass is wanted.
type Request struct {
	DryRun bool
	// Only limits what is applied. The whole cluster is still planned and guarded.
	Only []model.Key
	// Accept has the hashes of held plans to let through.
	Accept  []string
	OnDrift model.Policy
	Resolve *Resolve
	// Woken is true for a pass that a webhook asked for.
	Woken bool
	// Wake tells of a webhook that comes while the pass runs. The caller still asks for a woken pass to follow.
	Wake <-chan struct{}
	// Stop, once closed, ends the pass before its next write.
	Stop <-chan struct{}

	// followsProxmox is true for the passes that follow up one which took Proxmox's side.
	followsProxmox bool
}

// FollowUp is the request for the pass that carries on after one. A choice of side
// holds until a pass has put it on the row, and is then not used on new conflicts.
func (r Request) FollowUp(last *model.Report) Request {
	if r.followsProxmox = r.takesProxmoxsSide(); last.Resolved {
		r.Resolve = nil
	}
	return r
}

func (r Request) takesProxmoxsSide() bool {
	return r.followsProxmox || r.OnDrift == model.Adopt || r.Resolve != nil && r.Resolve.Use == model.Proxmox
}

// StopGrace is how long a pass may take to reach a safe point before its
// requests are cut. It leaves room within the 30 s that service managers give.
const StopGrace = 25 * time.Second

// WithGrace returns the context for a pass whose Stop is stopping's: it ends StopGrace later.
func WithGrace(stopping context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	unwatch := context.AfterFunc(stopping, func() { time.AfterFunc(StopGrace, cancel) })
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// Resolve ends an object's conflicts in favour of one side.
type Resolve = resource.Resolve

// Engine runs passes over the configured clusters. It is safe for concurrent use.
type Engine struct {
	options  Options
	netbox   *netbox.Client
	clusters []*site
	// lookout is nil unless there are several clusters to share it.
	lookout *netbox.Lookout

	shared sharedRows
	// ledgerTurn admits one pass at a time to the tenants' quotas.
	ledgerTurn chan struct{}
	// names maps a cluster's name in NetBox to the label that uses it.
	names sync.Map
	// schemasSeen is true once a pass has brought NetBox's copies of the schemas up to date.
	schemasSeen atomic.Bool
}

// site is one configured cluster and its clients.
type site struct {
	config.Cluster
	proxmox *proxmox.Client
	netbox  *netbox.Client
	// busy admits one pass at a time.
	busy chan struct{}
	// waitsForTurn is true while its pass queues to write shared rows.
	waitsForTurn atomic.Bool
	// memory is what the last pass left for the next, if anything.
	memory *memory
	// accepted has the held changes that a person has let through, until they are made.
	accepted map[model.Key]acceptance
	// spent has the versions of the cluster's row from which a hash was taken. Only a restore brings one back.
	spent []string
}

// New returns an engine. It sends nothing yet.
func New(cfg *config.Config, o Options) *Engine {
	o.Logger, o.Patience = cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), cmp.Or(o.Patience, 2*time.Second)
	if o.GuestsInTurn = cmp.Or(o.GuestsInTurn, guestsInTurn); o.Now == nil {
		o.Now = time.Now
	}

	e := &Engine{options: o, netbox: netbox.New(cfg.NetBox), shared: sharedRows{turn: make(chan struct{}, 1)}, ledgerTurn: make(chan struct{}, 1)}
	if len(cfg.Clusters) > 1 {
		e.lookout = netbox.NewLookout()
	}
	for _, c := range cfg.Clusters {
		s := &site{Cluster: c, busy: make(chan struct{}, 1), accepted: map[model.Key]acceptance{}}
		observe := func(call model.Call) {
			if o.Observe != nil {
				o.Observe(c.Label, call)
			}
			e.tellWaiters(s)
		}
		s.netbox, s.proxmox = e.netbox.Observed(observe), proxmox.New(proxmox.Options{
			Access: c.Proxmox, Observe: observe, Now: o.Now, Hidden: slices.Collect(maps.Values(c.Settings.Secrets)),
		})
		e.clusters = append(e.clusters, s)
	}
	return e
}

// Clusters lists the labels.
func (e *Engine) Clusters() []string {
	return lo.Map(e.clusters, func(c *site, _ int) string { return c.Label })
}

// Pass brings one cluster and NetBox into agreement, as far as it can.
func (e *Engine) Pass(ctx context.Context, label string, req Request) *model.Report {
	started := time.Now()
	report := &model.Report{
		Cluster: label, DryRun: req.DryRun, Started: e.options.Now(),
		Changes: []model.Change{}, Holds: []model.Hold{}, Unread: []model.Unread{}, Objects: []model.Count{},
	}
	err := e.with(ctx, label, req, func(p *pass) error {
		p.report = report
		report.DryRun = p.DryRun
		defer p.finishReport()
		return p.runWithMemory(ctx)
	})
	if err != nil {
		report.Error, report.Unsettled = model.Line(err.Error(), 1000), false
	}
	report.Seconds = time.Since(started).Seconds()
	return report
}

// with runs a function on a new pass, once no other is using the cluster.
func (e *Engine) with(ctx context.Context, label string, req Request, run func(*pass) error) error {
	i := slices.Index(e.Clusters(), label)
	if i < 0 {
		return fmt.Errorf("no cluster is configured as %q", label)
	}
	select {
	case e.clusters[i].busy <- struct{}{}:
		defer func() { <-e.clusters[i].busy }()
		return run(newPass(e, e.clusters[i], req))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// NetBox is the client that belongs to no cluster.
func (e *Engine) NetBox() *netbox.Client { return e.netbox }

// OwnRequest reports whether a NetBox request id belongs to a recent write of this engine.
func (e *Engine) OwnRequest(requestID string) bool { return e.netbox.OwnWrites().Has(requestID) }

// Writing reports whether a write to NetBox is under way, whose request id is not known yet.
func (e *Engine) Writing() bool { return e.netbox.OwnWrites().UnderWay() }
