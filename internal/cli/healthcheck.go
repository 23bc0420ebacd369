package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"pvebox/internal/config"
)

func healthcheckCommand(a *app) *cobra.Command {
	var ready bool
	cmd := &cobra.Command{
		Use:   "healthcheck",
		Short: "Exit with 0 if the daemon on this machine answers, and no pass is stuck",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			listen, err := config.ListenAddress(a.source())
			if err != nil {
				return err
			}
			route := "/healthz"
			if ready {
				route = "/readyz"
			}
			if err := probe(cmd.Context(), "http://"+reachable(listen)+route); err != nil {
				return err
			}
			_, err = fmt.Fprintln(a.stdout, "ok")
			return err
		},
	}
	cmd.Flags().BoolVar(&ready, "ready", false, "also require that a cluster's latest pass ran to its end")
	return cmd
}

// reachable turns an address that means every interface into loopback.
func reachable(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

func probe(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// A transport of its own ignores HTTP_PROXY.
	reply, err := (&http.Client{Transport: &http.Transport{}, Timeout: 5 * time.Second}).Do(req)
	if err != nil {
		return fmt.Errorf("the daemon does not answer: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(reply.Body, 200))
		return fmt.Errorf("%s answers %s: %s", url, reply.Status, strings.TrimSpace(string(body)))
	}
	return nil
}
