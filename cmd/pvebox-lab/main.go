// Command pvebox-lab runs the simulators, the demo and the benchmark, and takes the
// picture of the status page. It is never part of the product.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

var root = &cobra.Command{
	Use:           "pvebox-lab",
	Short:         "A simulated Proxmox and a NetBox stand-in, on loopback, to try pvebox on",
	SilenceUsage:  true,
	SilenceErrors: true,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "pvebox-lab:", err)
		os.Exit(1)
	}
}
