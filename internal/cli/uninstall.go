package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/uninstall"
)

func (a *app) uninstallCommand() *cobra.Command {
	var yes bool
	output := outputFlags{format: "text"}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove pvebox's fields, tags, webhook and definitions from NetBox",
		Long: `List what is pvebox's own in NetBox, and remove it after a yes. The inventory
stays, and Proxmox is not touched. Stop the daemon first, or it puts all back.

This covers every cluster in that NetBox, also those of other pvebox processes.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.uninstall(cmd.Context(), output, yes) },
	}
	addChoice(cmd, &output.format, "output", "o", "the form of the result", "text", "json")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "remove without asking")
	return cmd
}

func (a *app) uninstall(ctx context.Context, output outputFlags, yes bool) error {
	cfg, err := a.loadNetBox()
	if err != nil {
		return err
	}
	client := a.engine(cfg, engine.Options{}).NetBox()
	items, err := uninstall.Survey(ctx, client)
	if err != nil {
		return err
	}
	if output.json() {
		if yes {
			err = uninstall.Remove(ctx, client, items)
		}
		return cmp.Or(render.JSON(a.stdout, items), err)
	}

	count := a.listOwn(client.URL(), items)
	switch {
	case count == 0:
		fmt.Fprintln(a.stdout, "Nothing to remove.")
	case !yes && !a.confirm("Remove these?"):
		fmt.Fprintln(a.stdout, "Nothing was removed. To do it, stop the daemon and run: pvebox uninstall --yes")
	default:
		if err := uninstall.Remove(ctx, client, items); err != nil {
			return err
		}
		fmt.Fprintf(a.stdout, "Removed: %d. Kept: %d.\n", count, len(items)-count)
	}
	return nil
}

// listOwn shows the items, and counts those that would go.
func (a *app) listOwn(url string, items []uninstall.Item) (count int) {
	if len(items) > 0 {
		fmt.Fprintf(a.stdout, "pvebox's own in %s\n", render.Safe(url))
		defer fmt.Fprintln(a.stdout)
	}
	for _, item := range items {
		if item.Kept != "" {
			fmt.Fprintln(a.stdout, render.Safe(fmt.Sprintf("  ! %s %s is kept: %s", item.Kind, item.Name, item.Kept)))
		} else {
			count++
			fmt.Fprintln(a.stdout, render.Safe(fmt.Sprintf("  - %s %s", item.Kind, item.Name)))
		}
	}
	if count > 0 {
		fmt.Fprintln(a.stdout, "\nThe inventory stays. What these custom fields hold is lost, also what people typed into them.")
	}
	return count
}

// confirm asks a person. Without a terminal the answer is no.
func (a *app) confirm(question string) bool {
	if _, ok := terminal(os.Stdin); !ok {
		return false
	}
	fmt.Fprint(a.stderr, question+" [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is no.
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
