package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

type planFlags struct {
	passFlags
	exitCode bool
}

func planCommand(a *app) *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what a pass would do, and write nothing",
		Example: `  pvebox plan
  pvebox plan --cluster prod --output json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), a) },
	}
	f.add(cmd, a)
	cmd.Flags().BoolVar(&f.exitCode, "exit-code", false, "exit with 3 if there are changes, those that a guard holds included")
	return cmd
}

func (f *planFlags) run(ctx context.Context, a *app) error {
	cfg, clusters, err := a.loadClusters(f.clusters)
	if err != nil {
		return err
	}
	ctx, cancel := a.interruptible(ctx)
	defer cancel()
	eng, req := a.engine(cfg, engine.Options{}), f.request()
	req.DryRun = true
	reports := eachCluster(clusters, func(label string) *model.Report { return eng.Pass(ctx, label, req) })
	if err := a.report(reports, f.outputFlags, render.Plan); err != nil {
		return err
	}
	if f.exitCode && slices.ContainsFunc(reports, func(r *model.Report) bool { return len(r.Changes) > 0 || r.Guard != nil }) {
		return exitChanges
	}
	return nil
}
