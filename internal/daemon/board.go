package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/engine"
	"pvebox/internal/model"
)

// maxRecent is how many changes are remembered for each cluster.
const maxRecent = 100

// Status is the reply of GET /api/v1/status.
type Status struct {
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	// ConfigError is why the latest reload was refused.
	ConfigError string          `json:"config_error,omitempty"`
	Clusters    []ClusterStatus `json:"clusters"`
}

// ClusterStatus is what the daemon knows of one cluster.
type ClusterStatus struct {
	Name string `json:"name"`
	// ClusterName is that of [model.Report], from the latest pass that learnt it.
	ClusterName string `json:"cluster_name,omitempty"`
	Schedule    string `json:"schedule"`
	DryRun      bool   `json:"dry_run"`
	// Running is true during a pass, and Queued while one has been asked for.
	Running  bool   `json:"running"`
	Queued   bool   `json:"queued"`
	Progress string `json:"progress,omitempty"`

	LastPass    *PassStatus `json:"last_pass,omitempty"`
	LastSuccess time.Time   `json:"last_success,omitzero"`
	NextPass    time.Time   `json:"next_pass,omitzero"`

	// These come from the latest pass that ran to its end.
	Objects []model.Count     `json:"objects"`
	Holds   []model.Hold      `json:"holds"`
	Unread  []model.Unread    `json:"unread"`
	Guard   *model.GuardHold  `json:"guard,omitempty"`
	Facts   *model.Facts      `json:"facts,omitempty"`
	Tenants []model.TenantUse `json:"tenants,omitempty"`

	// Recent has the changes made since the start, newest first.
	Recent []RecentChange `json:"recent_changes"`
}

// PassStatus sums up a pass.
type PassStatus struct {
	Started time.Time    `json:"started"`
	Seconds float64      `json:"seconds"`
	Result  model.Result `json:"result"`
	Changes int          `json:"changes"`
	Error   string       `json:"error,omitempty"`
}

// RecentChange is a change, and the end of the pass that made it.
type RecentChange struct {
	At time.Time `json:"at"`
	model.Change
}

// board is where a cluster's worker and the HTTP side meet. It outlives reloads.
type board struct {
	// asked holds one token, so any number of requests make one more pass.
	asked chan struct{}
	// woken has one for the pass that is running, if a webhook has come since it began.
	woken chan struct{}

	mu      sync.Mutex
	pending engine.Request
	// The slices in status are replaced, never edited, so copies may be handed out.
	status ClusterStatus
}

func newBoard() *board {
	return &board{asked: make(chan struct{}, 1), woken: make(chan struct{}, 1), status: ClusterStatus{
		Queued: true, Objects: []model.Count{}, Holds: []model.Hold{}, Unread: []model.Unread{}, Recent: []RecentChange{},
	}}
}

// ask queues a pass that starts after this moment.
func (b *board) ask(req engine.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.Queued = true
	b.pending.Woken = b.pending.Woken || req.Woken
	b.pending.Accept = slices.Compact(append(b.pending.Accept, req.Accept...))
	b.dropAccepted(req.Accept)
	if signal(b.asked); req.Woken {
		signal(b.woken)
	}
}

func signal(token chan<- struct{}) {
	select {
	case token <- struct{}{}:
	default:
	}
}

// accepted is for a plan that a running pass has been given in NetBox.
func (b *board) accepted(hash string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropAccepted([]string{hash})
}

// dropAccepted stops asking for a consent that has been given. The caller has the lock.
func (b *board) dropAccepted(hashes []string) {
	if s := &b.status; s.Guard != nil && slices.Contains(hashes, s.Guard.Hash) {
		s.Guard, s.Holds = nil, slices.DeleteFunc(slices.Clone(s.Holds), func(h model.Hold) bool { return h.Field == model.HeldPlan })
	}
}

// begin marks a pass as running, and returns all that was asked of it.
func (b *board) begin() engine.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, token := range []chan struct{}{b.asked, b.woken} {
		select {
		case <-token:
		default:
		}
	}
	req := b.pending
	req.Wake = b.woken
	b.pending, b.status.Queued, b.status.Running, b.status.NextPass = engine.Request{}, false, true, time.Time{}
	return req
}

func (b *board) progress(step string, done, total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if total > 0 {
		step = fmt.Sprintf("%s %d/%d", step, done, total)
	}
	if b.status.Running {
		b.status.Progress = step
	}
}

func (b *board) rest(until time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.Running, b.status.Progress, b.status.NextPass = false, "", until
}

func ended(r *model.Report) time.Time {
	return r.Started.Add(time.Duration(r.Seconds * float64(time.Second)))
}

// remember adds a pass's changes to the recent ones.
func (b *board) remember(r *model.Report) {
	if r.DryRun {
		return
	}
	var recent []RecentChange
	for _, c := range r.Changes {
		// An update of no field only saves pvebox's own state on the row.
		bookkeeping := c.Target == model.NetBox && c.Action == model.ActionUpdate && len(c.Fields) == 0
		if !bookkeeping && len(recent) < maxRecent {
			recent = append(recent, RecentChange{ended(r), c})
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(recent) > 0 {
		recent = append(recent, b.status.Recent...)
		b.status.Recent = recent[:min(len(recent), maxRecent)]
	}
}

func (b *board) record(r *model.Report) {
	b.remember(r)
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.status
	s.ClusterName = cmp.Or(r.ClusterName, s.ClusterName)
	s.LastPass = &PassStatus{Started: r.Started, Seconds: r.Seconds, Result: r.Result(), Changes: len(r.Changes), Error: r.Error}
	if r.Result() != model.ResultFailed {
		s.LastSuccess, s.Guard, s.Facts = ended(r), r.Guard, cmp.Or(r.Facts, s.Facts)
		s.Tenants = r.Tenants
		s.Objects = append([]model.Count{}, r.Objects...)
		s.Holds = append([]model.Hold{}, r.Holds...)
		s.Unread = append([]model.Unread{}, r.Unread...)
		b.dropAccepted(b.pending.Accept)
	}
}

func (w *worker) status() ClusterStatus {
	w.board.mu.Lock()
	defer w.board.mu.Unlock()
	s := w.board.status
	s.Name, s.Schedule, s.DryRun = w.Label, w.Schedule, w.Settings.DryRun
	return s
}

func (d *daemon) status() Status {
	clusters := lo.Map(d.current.Load().workers, func(w *worker, _ int) ClusterStatus { return w.status() })
	return Status{Version: d.Version, Started: d.started, ConfigError: lo.FromPtr(d.configError.Load()), Clusters: clusters}
}
