package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/doctor"
	"pvebox/internal/engine"
	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

type doctorFlags struct {
	outputFlags
	clusters, allow []string
	release         string
}

func doctorCommand(a *app) *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check both sides, and print the fix for each fault",
		Long: `Check reach, TLS, versions and rights on both sides, and look for other tools
that write the same rows. Nothing is changed. The exit code is 1 if a check fails.

With --pveum, only print the commands that make a Proxmox token. That needs no config.`,
		Example: `  pvebox doctor
  pvebox doctor --pveum 9
  pvebox doctor --pveum 8 --allow configure,power,create`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.release != "" || f.allow != nil {
				return f.printSetup(a)
			}
			return f.run(cmd.Context(), a)
		},
	}
	f.addFormat(cmd)
	a.addClusterFlag(cmd, &f.clusters)
	addChoice(cmd, &f.release, "pveum", "", "print the commands that make a token on this release of Proxmox", "8", "9")
	cmd.Flags().StringSliceVar(&f.allow, "allow", nil, "with --pveum: the `words` of push.allow; default: none, for a read-only token")
	return cmd
}

func (f *doctorFlags) run(ctx context.Context, a *app) error {
	cfg, clusters, err := a.loadClusters(f.clusters)
	if err != nil {
		return err
	}
	eng := a.engine(cfg, engine.Options{})
	report := doctor.Run(ctx, doctor.Options{Config: cfg, Clusters: clusters, Now: time.Now(), Plan: func(ctx context.Context, label string) *model.Report {
		return eng.Pass(ctx, label, engine.Request{DryRun: true})
	}})
	if a.stderr.clear(); f.json() {
		err = render.JSON(a.stdout, report)
	} else {
		err = render.Doctor(a.stdout, report, a.style(f.outputFlags))
	}
	if err == nil && !report.OK {
		return exitFailed
	}
	return err
}

func (f *doctorFlags) printSetup(a *app) error {
	major, err := strconv.Atoi(f.release)
	if err != nil {
		return usagef("--allow goes with --pveum 8 or --pveum 9; the checks take push.allow from the config")
	}
	known := model.Words(kinds.Permits())
	var allow []model.Permit
	for _, word := range f.allow {
		if word = strings.ToLower(strings.TrimSpace(word)); !slices.Contains(known, word) {
			return usagef("--allow: push.allow has no word %q; %s", word, model.Suggest(word, known))
		}
		allow = append(allow, model.Permit(word))
	}
	commands := doctor.Setup(major, allow)
	if f.json() {
		return render.JSON(a.stdout, commands)
	}
	_, err = fmt.Fprintln(a.stdout, strings.Join(commands, "\n"))
	return err
}
