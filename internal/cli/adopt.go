package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"pvebox/internal/adopt"
	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

const choosing = `NAME is a guest's name, a pattern such as 'web-*', a VMID, or a key such as
qemu/101, node/pve1 or cluster/prod. --pool, --tag and --node pick guests; an
object must match each sort of choice that is given.`

// choiceFlags pick objects.
type choiceFlags struct {
	adopt.Choice
	clusters []string
}

func (f *choiceFlags) add(cmd *cobra.Command, a *app) {
	a.addClusterFlag(cmd, &f.clusters)
	cmd.Flags().StringSliceVar(&f.Pools, "pool", nil, "the guests in this `pool`")
	cmd.Flags().StringSliceVar(&f.Tags, "tag", nil, "the guests with this Proxmox `tag`")
	cmd.Flags().StringSliceVar(&f.Nodes, "node", nil, "the guests on this `node`")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

// checkChoice keeps a misspelt name from passing as nothing to do.
func checkChoice(choice adopt.Choice, picked []adopt.Subject) error {
	if unmet := choice.Unmet(picked); len(unmet) > 0 {
		return fmt.Errorf("nothing that is chosen, and could be read, is called %q; give a name, a VMID, or a key such as qemu/101", unmet[0])
	}
	if len(picked) == 0 && !choice.IsAll() {
		return errors.New("no guest matches; check the spelling of --pool, --tag and --node")
	}
	return nil
}

func exportCommand(a *app) *cobra.Command {
	var f choiceFlags
	format := "yaml"
	cmd := &cobra.Command{
		Use:   "export [NAME...]",
		Short: "Print what runs in Proxmox as intent",
		Long: "Print guests, nodes and cluster resources as intent, each with its gaps: what\nintent alone would not bring back. It writes nothing.\n\n" + choosing +
			" With none, it prints all.",
		Example: "  pvebox export web-01\n  pvebox export --pool prod --output json",
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Names = args
			return a.export(cmd.Context(), &f, format == "json")
		},
	}
	f.add(cmd, a)
	addChoice(cmd, &format, "output", "o", "the form of the result", "yaml", "json")
	return cmd
}

// byCluster is the JSON that export, adopt and release print.
type byCluster[T any] struct {
	Clusters []T `json:"clusters"`
}

func (a *app) export(ctx context.Context, f *choiceFlags, asJSON bool) error {
	cfg, clusters, err := a.loadClusters(f.clusters)
	if err != nil {
		return err
	}
	eng := a.engine(cfg, engine.Options{})
	all := byCluster[*adopt.Exported]{eachCluster(clusters, func(label string) *adopt.Exported { return adopt.Export(ctx, eng, label, f.Choice) })}
	a.stderr.clear()
	var picked []adopt.Subject
	for _, c := range all.Clusters {
		if picked = append(picked, c.Picked...); c.Error != "" {
			a.complain(c.Cluster + ": " + c.Error)
			err = exitFailed
		}
	}
	if err == nil {
		err = checkChoice(f.Choice, picked)
	}
	switch {
	case len(picked) == 0 && err != nil:
		return err
	case asJSON:
		return cmp.Or(render.JSON(a.stdout, all), err)
	}
	return cmp.Or(render.YAML(a.stdout, all), err)
}

// tagging is adopt or release.
type tagging struct {
	choiceFlags
	outputFlags
	verb             string
	all, yes, dryRun bool
	run              func(ctx context.Context, e *engine.Engine, label string, choice adopt.Choice, write bool) *adopt.Result
}

func adoptCommand(a *app) *cobra.Command {
	return taggingCommand(a, &tagging{verb: "adopt", run: adopt.Adopt}, "Put running objects under management, as they are",
		`Write each object's present state to NetBox as its intent, and tag it
pvebox-managed. Nothing is written to Proxmox, and an object that the next pass
would change there is refused.`)
}

func releaseCommand(a *app) *cobra.Command {
	return taggingCommand(a, &tagging{verb: "release", run: adopt.Release}, "Stop managing objects; they are still mirrored",
		"Remove the tag pvebox-managed. The objects and their config contexts stay as\nthey are, and the rows follow Proxmox again.")
}

func taggingCommand(a *app, t *tagging, short, long string) *cobra.Command {
	cmd := &cobra.Command{
		Use: t.verb + " [NAME...]", Short: short, Long: long + " It shows what it will do, and asks.\n\n" + choosing,
		Example: fmt.Sprintf("  pvebox %s web-01 db-01\n  pvebox %[1]s --pool prod --yes", t.verb),
		RunE: func(cmd *cobra.Command, args []string) error {
			if t.Names = args; t.IsAll() != t.all {
				return usagef("choose objects by name, --pool, --tag or --node; or else give --all alone")
			}
			return t.retag(cmd.Context(), a)
		},
	}
	t.choiceFlags.add(cmd, a)
	t.outputFlags.add(cmd)
	cmd.Flags().BoolVar(&t.all, "all", false, "every guest and node, and the cluster itself")
	cmd.Flags().BoolVarP(&t.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&t.dryRun, "dry-run", false, "only show what it would do")
	cmd.MarkFlagsMutuallyExclusive("yes", "dry-run")
	return cmd
}

func (t *tagging) retag(ctx context.Context, a *app) error {
	cfg, clusters, err := a.loadClusters(t.clusters)
	if err != nil {
		return err
	}
	eng := a.engine(cfg, engine.Options{})
	shown := eachCluster(clusters, func(label string) *adopt.Result { return t.run(ctx, eng, label, t.Choice, false) })
	var picked []adopt.Subject
	due := 0
	for _, r := range shown {
		if r.Error != "" {
			a.stderr.clear()
			return fmt.Errorf("%s: %s", r.Cluster, r.Error)
		}
		for _, item := range r.Items {
			picked = append(picked, item.Subject)
		}
		due += len(r.Keys(adopt.Due))
	}
	if err := checkChoice(t.Choice, picked); err != nil {
		return err
	}
	if t.dryRun || due == 0 {
		return t.show(a, shown, !t.dryRun)
	}
	if !t.json() || !t.yes {
		if err := t.show(a, shown, false); err != nil {
			return err
		}
	}
	if err := t.agreed(a); err != nil {
		return err
	}
	for _, r := range shown {
		t.carryOut(ctx, eng, r)
	}
	return t.show(a, shown, true)
}

// carryOut writes exactly the objects that were shown as due, and updates the result.
func (t *tagging) carryOut(ctx context.Context, eng *engine.Engine, r *adopt.Result) {
	choice := adopt.Choice{Keys: r.Keys(adopt.Due)}
	if choice.IsAll() {
		return
	}
	done := t.run(ctx, eng, r.Cluster, choice, true)
	byKey := lo.KeyBy(done.Items, func(item *adopt.Item) model.Key { return item.Key })
	for i, item := range r.Items {
		if now := byKey[item.Key]; now != nil && now.Outcome != adopt.Due {
			r.Items[i] = now
		} else if item.Outcome == adopt.Due {
			item.Refuse("it was not reached; run the command again")
		}
	}
	r.Unread, r.Error = nil, done.Error
}

// agreed asks the person at the terminal, unless --yes has answered.
func (t *tagging) agreed(a *app) error {
	if t.yes {
		return nil
	}
	if _, ok := terminal(os.Stdin); !ok {
		return usagef("nothing was written; add --yes to %s these objects", t.verb)
	}
	if !a.confirm("Go ahead?") {
		return errors.New("nothing was written")
	}
	return nil
}

// show prints the results. If they are final, a refusal fails the command.
func (t *tagging) show(a *app, results []*adopt.Result, final bool) (err error) {
	a.stderr.clear()
	if t.json() {
		err = render.JSON(a.stdout, byCluster[*adopt.Result]{results})
	} else {
		err = render.Adoption(a.stdout, results, t.verb, a.style(t.outputFlags))
	}
	for _, r := range results {
		if r.Error != "" {
			a.complain(r.Cluster + ": " + r.Error)
		}
		if err == nil && final && (r.Error != "" || len(r.Keys(adopt.Refused)) > 0) {
			err = exitFailed
		}
	}
	return err
}
