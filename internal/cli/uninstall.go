package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/config"
	"pvebox/internal/netbox"
	"pvebox/internal/uninstall"
)

func uninstallCommand(a *app) *cobra.Command {
	var yes bool
	var output outputFlags
	var admin adminFlags
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove pvebox's fields, tags and definitions from NetBox, and all that setup made",
		Long: `List what is pvebox's own in NetBox, and remove it after a yes. The inventory
stays, and Proxmox is not touched. Stop the daemon first, or it puts all back.

This covers every cluster in that NetBox, also those of other pvebox processes.

The token that setup made may not do this. Give an administrator's, in
` + adminVariable + ` or with --admin-token-file.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.uninstall(cmd.Context(), admin, output, yes) },
	}
	output.addFormat(cmd)
	admin.add(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "remove without asking")
	return cmd
}

func (a *app) uninstall(ctx context.Context, admin adminFlags, output outputFlags, yes bool) error {
	load := a.loadNetBox
	if admin.given() {
		load = func() (*config.Config, error) { return admin.load(a) }
	}
	cfg, err := load()
	if err != nil {
		return err
	}
	client := netbox.New(cfg.NetBox)
	items, unseen, err := uninstall.Survey(ctx, client)
	if err != nil {
		return adviseAdmin(err)
	}
	if unseen != nil {
		a.log.Warn("the token may not view all that setup makes, so that stays; to remove it too, set "+adminVariable, "unseen", strings.Join(unseen, ", "))
	}
	if output.json() {
		if yes {
			err = adviseAdmin(uninstall.Remove(ctx, client, items))
		}
		return cmp.Or(render.JSON(a.stdout, items), err)
	}

	count := listOwn(a.stdout, client.URL(), items)
	switch {
	case count == 0:
		fmt.Fprintln(a.stdout, "Nothing to remove.")
	case !yes && !a.confirm("Remove these?"):
		fmt.Fprintln(a.stdout, "Nothing was removed. To do it, stop the daemon and run: pvebox uninstall --yes")
	default:
		if err := uninstall.Remove(ctx, client, items); err != nil {
			return adviseAdmin(err)
		}
		fmt.Fprintf(a.stdout, "Removed: %d. Kept: %d.\n", count, len(items)-count)
	}
	return nil
}

// listOwn shows the items, and counts those that would go.
func listOwn(w io.Writer, url string, items []uninstall.Item) (count int) {
	if len(items) > 0 {
		fmt.Fprintf(w, "pvebox's own in %s\n", render.Safe(url))
		defer fmt.Fprintln(w)
	}
	for _, item := range items {
		if item.Kept != "" {
			fmt.Fprintln(w, render.Safe(fmt.Sprintf("  ! %s %s is kept: %s", item.Kind, item.Name, item.Kept)))
		} else {
			count++
			fmt.Fprintln(w, render.Safe(fmt.Sprintf("  - %s %s", item.Kind, item.Name)))
		}
	}
	if count > 0 {
		fmt.Fprintln(w, "\nThe inventory stays. What these custom fields hold is lost, also what people typed into them.")
	}
	return count
}
