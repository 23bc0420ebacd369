package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/netbox"
)

var daemonName = regexp.MustCompile(`^[\w.-]{0,63}$`)

var errNoWebhookSecret = usagef("PVEBOX_WEBHOOK_SECRET is not set; give it and the daemon one long random text, as from: openssl rand -hex 32")

func checkDaemonName(name string) error {
	if !daemonName.MatchString(name) {
		return usagef("--name may hold up to 63 letters, digits, dots, - and _")
	}
	return nil
}

func webhookCommand(a *app) *cobra.Command {
	var address, name string
	install := &cobra.Command{
		Use:   "install --url URL",
		Short: "Create or update the webhook and its event rule in NetBox",
		Long: `Create or update the webhook and the event rule with which NetBox wakes the
daemon. NetBox signs each call with PVEBOX_WEBHOOK_SECRET, so run this with the
daemon's own config. Where several daemons share a NetBox, give each a --name.`,
		Example: "  pvebox webhook install --url http://pvebox:9841",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.installWebhook(cmd.Context(), address, name) },
	}
	install.Flags().StringVar(&address, "url", "", "the daemon's `address`, as NetBox's worker reaches it")
	install.Flags().StringVar(&name, "name", "", "a `name` that tells this daemon's webhook from the others'")
	cobra.CheckErr(install.MarkFlagRequired("url"))

	// Without a Run of its own, cobra would answer a misspelt subcommand with exit 0.
	cmd := &cobra.Command{
		Use: "webhook", Short: "Let NetBox wake the daemon", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(install)
	return cmd
}

func (a *app) installWebhook(ctx context.Context, address, name string) error {
	target, err := webhookURL(address)
	if err = cmp.Or(err, checkDaemonName(name)); err != nil {
		return err
	}
	cfg, err := a.loadNetBox()
	if err != nil {
		return err
	}
	if !cfg.Daemon.WebhookSecret.IsSet() {
		return errNoWebhookSecret
	}
	lines, err := netbox.New(cfg.NetBox).InstallWebhook(ctx, netbox.Hook{Daemon: name, URL: target, Secret: cfg.Daemon.WebhookSecret})
	for _, line := range lines {
		fmt.Fprintln(a.stdout, render.Safe(line))
	}
	return err
}

// webhookURL completes the daemon's address to its webhook route.
func webhookURL(address string) (string, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", usagef("--url must be the daemon's address, such as http://pvebox:9841")
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/webhook") + "/webhook"
	return u.String(), nil
}
