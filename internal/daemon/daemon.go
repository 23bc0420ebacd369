// Package daemon runs passes on a schedule and when woken, and serves the
// status page, the API, the webhook and the metrics.
//
// Each cluster has one worker, so its passes never overlap and it never waits
// for another cluster. Start at [Run].
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/metrics"
	"pvebox/internal/model"
)

// Engine is what the daemon needs in order to run passes.
type Engine interface {
	Pass(ctx context.Context, cluster string, req engine.Request) *model.Report
	Writer
	Definitions() Definitions
}

// Writer knows pvebox's own writes to NetBox.
type Writer interface {
	// OwnRequest reports whether a request id was that of one.
	OwnRequest(id string) bool
	// Writing reports whether one is under way, whose id is not known yet.
	Writing() bool
}

// Options is what a daemon is made from.
type Options struct {
	Config *config.Config
	// Load reads the config again, for each signal on Reload.
	Load   func() (*config.Config, error)
	Reload <-chan os.Signal
	// NewEngine is called at the start, and after each good reload. The options have
	// the engine tell what each pass is doing: one that tells nothing for long counts as stuck.
	NewEngine func(*config.Config, engine.Options) Engine
	Logger    *slog.Logger
	Metrics   *metrics.Metrics
	Version   string
}

type daemon struct {
	Options
	series  *metrics.Daemon
	started time.Time
	// loopback is whether only this machine can reach the listener.
	loopback bool

	current     atomic.Pointer[generation]
	configError atomic.Pointer[string]
	webhooks    *inbox
	watchdog    *watchdog
	planning    sync.Mutex
	workers     sync.WaitGroup
}

// generation is all that one version of the config made.
type generation struct {
	config  *config.Config
	engine  Engine
	workers []*worker
}

func (g *generation) worker(label string) *worker {
	return lo.FindOrElse(g.workers, nil, func(w *worker) bool { return w.Label == label })
}

// Run serves on the listener and runs passes until ctx ends. It then lets each
// pass reach a safe point, and returns nil.
func Run(ctx context.Context, listener net.Listener, opts Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d := newDaemon(opts, listener.Addr())
	d.start(opts.Config)
	d.workers.Go(func() { d.webhooks.run(ctx, d.writer, d.wakeAll) })

	server := &http.Server{
		Handler:           d.routes(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(d.Logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second,
		WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	d.Logger.Info("started", "version", d.Version, "url", "http://"+listener.Addr().String(), "clusters", len(opts.Config.Clusters))
	d.warnIfClosed(opts.Config)

	err := d.wait(ctx, served)
	cancel()
	d.Logger.Info("stopping")
	for _, w := range d.current.Load().workers {
		w.stop()
	}
	// The server stays up meanwhile, so that a probe does not take this for a crash.
	d.workers.Wait()
	return errors.Join(err, server.Close())
}

func newDaemon(opts Options, addr net.Addr) *daemon {
	host, _, _ := net.SplitHostPort(addr.String())
	d := &daemon{
		Options: opts, series: opts.Metrics.Daemon(), started: time.Now(),
		loopback: config.IsLoopback(host), webhooks: newInbox(), watchdog: newWatchdog(),
	}
	d.current.Store(&generation{})
	return d
}

func (d *daemon) wait(ctx context.Context, served <-chan error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-served:
			return fmt.Errorf("serve HTTP: %w", err)
		case <-d.Reload:
			d.reload()
		}
	}
}

// start replaces the workers. A pass under the old config is stopped, as the
// new one may allow less, and its successor waits for it.
func (d *daemon) start(cfg *config.Config) {
	options := engine.Options{Resident: true, Progress: d.progress, Accepted: d.accepted, Observe: d.call}
	old, next := d.current.Load(), &generation{config: cfg, engine: d.NewEngine(cfg, options)}
	next.workers = lo.Map(cfg.Clusters, func(c config.Cluster, _ int) *worker { return d.newWorker(c, next, old.worker(c.Label)) })
	removed := lo.Filter(old.workers, func(w *worker, _ int) bool { return next.worker(w.Label) == nil })
	for _, w := range old.workers {
		w.stop()
	}
	d.Metrics.SetClusters(cfg.Clusters)
	d.current.Store(next)
	for _, w := range next.workers {
		// A new label may be a removed cluster that was renamed.
		before := removed
		if same := old.worker(w.Label); same != nil {
			before = []*worker{same}
		}
		d.workers.Go(func() { w.run(before) })
	}
}

func (d *daemon) reload() {
	cfg, err := d.Load()
	d.series.Reloaded(err == nil)
	if err != nil {
		d.configError.Store(new(err.Error()))
		d.Logger.Error("the config was not reloaded; the old one stays", "error", err)
		return
	}
	if cfg.Daemon.Listen != d.Config.Daemon.Listen {
		d.Logger.Warn("a new listen address takes a restart", "listen", cfg.Daemon.Listen)
	}
	d.configError.Store(nil)
	d.start(cfg)
	d.Logger.Info("config reloaded", "clusters", len(cfg.Clusters))
	d.warnIfClosed(cfg)
}

func (d *daemon) warnIfClosed(cfg *config.Config) {
	if !d.loopback && !cfg.Daemon.APIToken.IsSet() {
		d.Logger.Warn(closedMessage)
	}
}

func (d *daemon) call(cluster string, c model.Call) {
	d.watchdog.noteProgress(cluster)
	d.Metrics.Call(cluster, c)
}

func (d *daemon) progress(cluster, step string, done, total int) {
	d.watchdog.noteProgress(cluster)
	if w := d.current.Load().worker(cluster); w != nil {
		w.board.progress(step, done, total)
	}
}

func (d *daemon) accepted(cluster, hash string) {
	if w := d.current.Load().worker(cluster); w != nil {
		w.log.Info("held plan accepted in NetBox", "hash", hash)
		w.board.accepted(hash)
	}
}

func (d *daemon) writer() Writer { return d.current.Load().engine }

// wakeAll does not ask which cluster an event is about: a context, a tag or a
// prefix can concern any of them.
func (d *daemon) wakeAll() {
	d.series.Woken()
	for _, w := range d.current.Load().workers {
		w.board.ask(engine.Request{Woken: true})
	}
}
