package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/setup"
)

type setupFlags struct {
	admin           adminFlags
	options         setup.Options
	address, notify string
	yes             bool
}

func setupCommand(a *app) *cobra.Command {
	var f setupFlags
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Prepare NetBox: pvebox's user and token, fields, links, filters and webhook",
		Long: `Show what NetBox lacks, and make it after a yes. Run it with the daemon's config;
that needs no NetBox token yet. A second run changes nothing, and uninstall undoes it.

It takes an administrator's NetBox token, and stores it nowhere: type it when asked,
set ` + adminVariable + `, or give --admin-token-file.`,
		Example: `  pvebox setup
  pvebox setup --url http://pvebox:9841 --token-file netbox-token --team team-a --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), a) },
	}
	f.admin.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.address, "url", "", "make the webhook, to the daemon's `address` as NetBox's worker reaches it")
	flags.StringVar(&f.options.Hook.Daemon, "name", "", "a `name` that tells this daemon's webhook, links and token from the others'")
	flags.StringVar(&f.options.Token.File, "token-file", "", "write the daemon's token to this `file`, in place of showing it")
	flags.BoolVar(&f.options.Token.Replace, "new-token", false, "replace the token that an earlier setup made")
	flags.StringArrayVar(&f.options.Teams, "team", nil, "make a group whose members order and run this `tenant`'s guests; may be repeated")
	flags.StringVar(&f.notify, "notify", "", "post to a chat's `URL` when a row needs a person; default: $PVEBOX_NOTIFY_URL")
	flags.StringVar(&f.options.PublicURL, "public-url", "", "NetBox's `address` in chat messages; default: the config's")
	flags.BoolVarP(&f.yes, "yes", "y", false, "make it without asking")
	return cmd
}

func (f *setupFlags) run(ctx context.Context, a *app) error {
	if err := f.check(); err != nil {
		return err
	}
	cfg, err := f.admin.load(a)
	if err != nil {
		return err
	}
	o := f.options
	if o.Clusters, o.Hook.Secret = cfg.Clusters, cfg.Daemon.WebhookSecret; o.Hook.URL != "" && !o.Hook.Secret.IsSet() {
		return errNoWebhookSecret
	}
	o.Token.Show = func(token model.Secret) error {
		_, err := fmt.Fprintf(a.stdout, "The daemon's token, which is not shown again:\n\n%s=%s\n\n", daemonVariable, token.Reveal())
		return err
	}
	client := netbox.New(cfg.NetBox)
	plan, err := setup.Survey(ctx, client, o)
	if err != nil {
		return adviseAdmin(err)
	}
	listSteps(a.stdout, client.URL(), plan)
	switch {
	case len(plan.Steps) == 0:
		fmt.Fprintln(a.stdout, "Nothing to change.")
	case !f.yes && !a.confirm("Make these changes?"):
		fmt.Fprintln(a.stdout, "Nothing was changed. To do it, run this again with --yes.")
	default:
		if err := plan.Apply(ctx); err != nil {
			return adviseAdmin(err)
		}
		fmt.Fprintf(a.stdout, "Changed: %d. Next, with the daemon's token: pvebox doctor\n", len(plan.Steps))
	}
	return nil
}

// check completes the options from the flags.
func (f *setupFlags) check() (err error) {
	if f.address != "" {
		if f.options.Hook.URL, err = webhookURL(f.address); err != nil {
			return err
		}
	}
	// NetBox would take braces for a template, and has room for 500 characters.
	chat := strings.TrimSpace(cmp.Or(f.notify, os.Getenv("PVEBOX_NOTIFY_URL")))
	if chat != "" && (!isWebAddress(chat) || strings.ContainsAny(chat, "{}") || len(chat) > 500) {
		return usagef("--notify must be the address of a chat's incoming webhook, such as https://chat.example.net/hooks/KEY, in up to 500 characters")
	}
	if f.options.Chat = model.NewSecret(chat); f.options.PublicURL != "" && !isWebAddress(f.options.PublicURL) {
		return usagef("--public-url must be NetBox's address, such as https://netbox.example.net")
	}
	return checkDaemonName(f.options.Hook.Daemon)
}

func isWebAddress(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https")
}

var stepSigns = map[netbox.Verb]string{netbox.Create: "+", netbox.Patch: "~", netbox.Delete: "-"}

func listSteps(w io.Writer, address string, plan *setup.Plan) {
	if len(plan.Steps)+len(plan.Notes) == 0 {
		return
	}
	fmt.Fprintf(w, "Set up %s\n", render.Safe(address))
	for _, step := range plan.Steps {
		fmt.Fprintln(w, render.Safe(fmt.Sprintf("  %s %s %s", stepSigns[step.Verb], step.Kind, step.Name)))
		for _, detail := range step.Details {
			fmt.Fprintln(w, "      "+render.Safe(detail))
		}
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(w, "  ! "+render.Safe(note))
	}
	fmt.Fprintln(w)
}
