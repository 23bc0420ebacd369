package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/metrics"
	"pvebox/internal/model"
)

type syncFlags struct {
	passFlags
	once        bool
	timeout     durationFlag
	metricsFile string
}

func syncCommand(a *app) *cobra.Command {
	f := syncFlags{timeout: durationFlag(10 * time.Minute)}
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Run as a daemon, or with --once run one pass",
		Long: `Run passes on the schedule and when a webhook arrives, and serve the status
page and the metrics. SIGHUP reloads the config; SIGTERM stops at a safe point.

With --once, run one pass over each cluster, follow up any long task, and exit.`,
		Example: `  pvebox sync
  pvebox sync --once
  pvebox sync --once --cluster prod --only qemu/101`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := a.interruptible(cmd.Context())
			defer cancel()
			if f.once {
				return f.runOnce(ctx, a)
			}
			for _, name := range []string{"accept", "on-drift", "timeout", "metrics-file", "output", "verbose"} {
				if cmd.Flags().Changed(name) {
					return usagef("--%s is for a single pass; add --once", name)
				}
			}
			return f.serve(ctx, a)
		},
	}
	cmd.Flags().BoolVar(&f.once, "once", false, "run one pass and exit")
	f.add(cmd, a)
	cmd.Flags().Var(&f.timeout, "timeout", "stop following up long tasks after this time")
	cmd.Flags().StringVar(&f.metricsFile, "metrics-file", "", "write the metrics to this `file`, for node_exporter")
	return cmd
}

func (f *syncFlags) runOnce(ctx context.Context, a *app) error {
	cfg, clusters, err := a.loadClusters(f.clusters)
	if err != nil {
		return err
	}
	series := metrics.New(Version())
	series.SetClusters(clusters)
	eng, req := a.engine(cfg, engine.Options{Observe: series.Call}), f.request()
	reports := eachCluster(clusters, func(label string) *model.Report {
		report := passUntilDone(ctx, eng, label, req, time.Duration(f.timeout))
		series.Pass(label, report)
		return report
	})
	var fileErr error
	if f.metricsFile != "" {
		fileErr = series.WriteFile(f.metricsFile)
	}
	err = a.report(reports, f.outputFlags, render.Summary)
	switch {
	case fileErr != nil:
		return fileErr
	case ctx.Err() != nil:
		return errors.New("interrupted; the next pass carries on from here")
	}
	return err
}

// passUntilDone runs a cluster's pass until no work is under way. When ctx ends, the pass
// stops at a safe point.
func passUntilDone(ctx context.Context, eng *engine.Engine, label string, req engine.Request, timeout time.Duration) *model.Report {
	passCtx, cancel := engine.WithGrace(ctx)
	defer cancel()
	req.Stop = ctx.Done()
	return followUp(ctx, timeout, func() *model.Report {
		report := eng.Pass(passCtx, label, req)
		req = req.FollowUp(report)
		return report
	})
}
