package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

type resolveFlags struct {
	outputFlags
	clusters []string
	use      model.Side
	field    string
	timeout  durationFlag
}

func resolveCommand(a *app) *cobra.Command {
	f := resolveFlags{timeout: durationFlag(10 * time.Minute)}
	cmd := &cobra.Command{
		Use:   "resolve NAME --use netbox|proxmox",
		Short: "End a conflict by choosing the side that is right",
		Example: `  pvebox resolve mail-01 --use netbox
  pvebox resolve qemu/122 --use proxmox --field memory`,
		Args: oneName, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), a, args[0]) },
	}
	f.add(cmd)
	a.addClusterFlag(cmd, &f.clusters)
	addChoice(cmd, &f.use, "use", "", "the side whose values stay", model.NetBox, model.Proxmox)
	cmd.Flags().StringVar(&f.field, "field", "", "only the field with this `name`, as explain shows it")
	cmd.Flags().Var(&f.timeout, "timeout", "stop following up long tasks after this time")
	cobra.CheckErr(cmd.MarkFlagRequired("use"))
	return cmd
}

func (f *resolveFlags) run(ctx context.Context, a *app, name string) error {
	ctx, cancel := a.interruptible(ctx)
	defer cancel()
	eng, found, err := a.find(ctx, f.clusters, name)
	if err != nil {
		return err
	}
	if len(found) > 1 {
		labels := lo.Map(found, func(other *model.Explanation, _ int) string { return other.Cluster })
		return usagef("%q is in more than one cluster (%s); add --cluster", name, strings.Join(labels, ", "))
	}
	object := found[0]
	if err := checkField(object, f.field); err != nil {
		return err
	}
	report := passUntilDone(ctx, eng, object.Cluster, engine.Request{
		Only:    []model.Key{object.Key},
		Resolve: &engine.Resolve{Name: string(object.Key), Field: f.field, Use: f.use},
	}, time.Duration(f.timeout))
	return a.report([]*model.Report{report}, f.outputFlags, render.Summary)
}

// checkField keeps a misspelt field from passing as nothing to resolve.
func checkField(e *model.Explanation, name string) error {
	names := lo.Map(e.Fields, func(field model.FieldExplained, _ int) string { return field.Name })
	if name != "" && !slices.Contains(names, name) {
		return usagef("--field: %s has no field %q; %s", e.Key, name, model.Suggest(name, names))
	}
	return nil
}
