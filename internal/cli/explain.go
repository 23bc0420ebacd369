package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/model"
)

func explainCommand(a *app) *cobra.Command {
	var output outputFlags
	var clusters []string
	cmd := &cobra.Command{
		Use:   "explain NAME",
		Short: "Show each field of an object on both sides, and what happens next",
		Long:  "Show each field of an object: its value in Proxmox and in NetBox, the baseline,\nits owner and what the next pass does. NAME is a name, a VMID or a key.",
		Example: `  pvebox explain db-01
  pvebox explain qemu/101 --cluster prod`,
		Args: oneName, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := a.interruptible(cmd.Context())
			defer cancel()
			_, found, err := a.find(ctx, clusters, args[0])
			reply := struct {
				Objects []*model.Explanation `json:"objects"`
			}{found}
			if output.json() && len(found) > 0 {
				return errors.Join(err, render.JSON(a.stdout, reply))
			}
			return errors.Join(err, render.Explanations(a.stdout, found, a.style(output)))
		},
	}
	output.add(cmd)
	a.addClusterFlag(cmd, &clusters)
	return cmd
}

func oneName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one object: its name, its VMID, or a key such as qemu/101")
	}
	return nil
}

// finding is what one cluster knows of a name.
type finding struct {
	*model.Explanation
	err error
}

// find looks for an object in each cluster. It may return both findings and an
// error, when only some of the clusters could be asked.
func (a *app) find(ctx context.Context, names []string, name string) (eng *engine.Engine, found []*model.Explanation, err error) {
	cfg, clusters, err := a.loadClusters(names)
	if err != nil {
		return nil, nil, err
	}
	eng = a.engine(cfg, engine.Options{})
	answers := eachCluster(clusters, func(label string) finding {
		explanation, err := eng.Explain(ctx, label, name)
		return finding{explanation, err}
	})
	a.stderr.clear()
	for i, f := range answers {
		switch {
		case f.err == nil:
			found = append(found, f.Explanation)
		case !errors.Is(f.err, engine.ErrNoObject):
			a.complain(clusters[i].Label + ": " + f.err.Error())
			err = exitFailed
		}
	}
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("no object is called %q; give its name, its VMID, or a key such as qemu/101", name)
	}
	return eng, found, err
}
