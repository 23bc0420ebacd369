package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/selftest"
)

type selftestFlags struct {
	outputFlags
	selftest.Options
	clusters      []string
	readOnly, yes bool
}

func selftestCommand(a *app) *cobra.Command {
	var f selftestFlags
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Check on your own cluster what pvebox assumes of Proxmox",
		Long: `Build one scratch VM and one scratch container, take them through pvebox's own
handlers, check each answer, and remove them. It shows what it will do, and asks.

It needs no NetBox, touches no other guest, and connects its guests to no network.
If it is killed, the next run removes what it left. The exit code is 1 if a check fails.

The JSON report has no names, addresses or secrets, and is fit for a bug report.`,
		Example: `  pvebox selftest --read-only
  pvebox selftest --node pve1 --storage local-lvm
  pvebox selftest --node pve1 --storage local-lvm --yes --output json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), a) },
	}
	f.addFormat(cmd)
	a.addClusterFlag(cmd, &f.clusters)
	flags := cmd.Flags()
	flags.Lookup("cluster").Usage = "the cluster with this `name`, if the config has several"
	flags.StringVar(&f.Node, "node", "", "the `node` for the scratch guests")
	flags.StringVar(&f.Storage, "storage", "", "the `storage` for their disks")
	flags.StringVar(&f.Template, "template", "", "the container's template, as a `file` or volume; default: one that the node has")
	flags.BoolVar(&f.readOnly, "read-only", false, "write nothing, and check the reading of every node and guest")
	flags.BoolVarP(&f.yes, "yes", "y", false, "build without asking")
	return cmd
}

func (f *selftestFlags) run(ctx context.Context, a *app) error {
	if err := f.load(a); err != nil {
		return err
	}
	f.Progress = func(check string) { a.stderr.progress(f.Cluster.Label, check, 0, 0) }
	test := f.build
	if f.readOnly {
		test = func(ctx context.Context, _ *app) (selftest.Report, error) { return selftest.Read(ctx, f.Options) }
	}
	report, err := test(ctx, a)
	if err != nil {
		return err
	}
	report.Pvebox = Version()
	if a.stderr.clear(); f.json() {
		err = render.JSON(a.stdout, report.Anonymous())
	} else {
		err = render.Selftest(a.stdout, report, a.style(f.outputFlags))
	}
	if err == nil && !report.OK {
		return exitFailed
	}
	return err
}

// load checks the flags, and picks the one cluster.
func (f *selftestFlags) load(a *app) error {
	switch {
	case f.readOnly && f.Node+f.Storage+f.Template != "":
		return usagef("--read-only reads the whole cluster and builds nothing; leave out --node, --storage and --template")
	case !f.readOnly && (f.Node == "" || f.Storage == ""):
		return usagef("give --node and --storage for the scratch guests, or --read-only to build none")
	}
	source := a.source()
	source.WithoutNetBox = true
	cfg, err := a.load(source)
	if err != nil {
		return err
	}
	clusters, err := pickClusters(cfg, f.clusters)
	switch {
	case err != nil:
		return err
	case len(clusters) > 1:
		return usagef("selftest takes one cluster; choose it with --cluster: %s", strings.Join(labelsOf(cfg), ", "))
	case clusters[0].Settings.DryRun && !f.readOnly:
		return usagef("the config has dry_run, so nothing is built; turn that off, or use --read-only")
	}
	f.Cluster = clusters[0]
	return nil
}

func (f *selftestFlags) build(ctx context.Context, a *app) (selftest.Report, error) {
	test, err := selftest.Prepare(ctx, f.Options)
	if errors.As(err, new(selftest.InputError)) {
		err = usageError{err}
	}
	if err == nil {
		err = f.ask(a, test.Outline)
	}
	if err != nil {
		return selftest.Report{}, err
	}
	stopping, cancel := a.interruptible(ctx)
	defer cancel()
	ctx, release := engine.WithGrace(stopping)
	defer release()
	return test.Run(ctx, stopping.Done()), nil
}

// ask shows the outline, which has names, and so is kept out of the JSON.
func (f *selftestFlags) ask(a *app, outline selftest.Outline) error {
	var w io.Writer = a.stderr
	if !f.json() {
		w = a.stdout
	}
	if err := render.SelftestOutline(w, outline); err != nil || f.yes {
		return err
	}
	if _, ok := terminal(os.Stdin); !ok {
		return usagef("nothing was built; add --yes to run the test")
	}
	if !a.confirm("Go ahead?") {
		return errors.New("nothing was built")
	}
	return nil
}
