package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/cenkalti/backoff/v5"

	"pvebox/internal/config"
	"pvebox/internal/engine"
	"pvebox/internal/metrics"
	"pvebox/internal/model"
)

// worker runs the passes of one cluster under one version of the config.
type worker struct {
	config.Cluster
	engine  Engine
	board   *board
	log     *slog.Logger
	metrics *metrics.Metrics

	watchdog   *watchdog
	stuckAfter time.Duration

	stopping context.Context
	stop     context.CancelFunc
	done     chan struct{}
}

func (d *daemon) newWorker(c config.Cluster, of *generation, predecessor *worker) *worker {
	w := &worker{
		Cluster: c, engine: of.engine, board: newBoard(), watchdog: d.watchdog, stuckAfter: stuckAfter(of.config, c),
		log: d.Logger.With("cluster", c.Label), metrics: d.Metrics, done: make(chan struct{}),
	}
	if predecessor != nil {
		w.board = predecessor.board
	}
	w.stopping, w.stop = context.WithCancel(context.Background())
	return w
}

func growing(from, to time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: from, MaxInterval: to, Multiplier: 2, RandomizationFactor: 0.2}
}

// run makes a pass at once, and then whenever one is due or asked for.
func (w *worker) run(before []*worker) {
	defer close(w.done)
	for _, other := range before {
		<-other.done
	}
	schedule, err := config.ParseSchedule(w.Schedule)
	if err != nil {
		w.record(&model.Report{Started: time.Now(), Error: err.Error()})
		return
	}
	retry, followUp := growing(5*time.Second, 5*time.Minute), growing(time.Second, 15*time.Second)
	var due time.Time
	for w.stopping.Err() == nil {
		wasDue := !time.Now().Before(due)
		report := w.pass()
		// A tick that fell within the pass is skipped, so a slow cluster gets a rest.
		if wasDue {
			due = schedule.Next(time.Now())
		}
		wait := time.Until(due)
		switch {
		case report.Result() == model.ResultFailed:
			wait = min(wait, retry.NextBackOff())
		case report.Unsettled && !report.DryRun:
			retry.Reset()
			wait = min(wait, followUp.NextBackOff())
		default:
			retry.Reset()
			followUp.Reset()
		}
		w.board.rest(time.Now().Add(wait))
		select {
		case <-w.stopping.Done():
		case <-w.board.asked:
		case <-time.After(wait):
		}
	}
}

func (w *worker) pass() *model.Report {
	ctx, cancel := engine.WithGrace(w.stopping)
	defer cancel()
	req := w.board.begin()
	req.Stop = w.stopping.Done()
	report := w.safely(ctx, req)
	if w.stopping.Err() != nil && report.Error != "" {
		// Being told to stop is not a failure.
		w.board.remember(report)
		logChanges(w.log, report)
		return report
	}
	w.record(report)
	return report
}

// safely keeps a fault in one cluster's pass from ending the others'.
func (w *worker) safely(ctx context.Context, req engine.Request) (report *model.Report) {
	defer w.watchdog.watch(w.Label, w.stuckAfter)()
	started := time.Now()
	defer func() {
		if fault := recover(); fault != nil {
			w.log.Error("panic", "panic", fault, "stack", string(debug.Stack()))
			report = &model.Report{
				Cluster: w.Label, Started: started, DryRun: req.DryRun,
				Error: fmt.Sprintf("internal error: %v; please report it, with the stack from the log", fault),
			}
		}
	}()
	return w.engine.Pass(ctx, w.Label, req)
}

func (w *worker) record(r *model.Report) {
	w.metrics.Pass(w.Label, r)
	before := w.status()
	w.board.record(r)
	logPass(w.log, before, r)
}
