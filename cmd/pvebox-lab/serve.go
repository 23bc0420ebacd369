package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"pvebox/internal/lab/demo"
)

func init() {
	var o demo.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a generated estate until interrupted, and print the variables that reach it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			lab, err := demo.Start(o)
			if err != nil {
				return err
			}
			defer lab.Close()
			for _, variable := range lab.Environment() {
				if _, err := fmt.Fprintf(cmd.OutOrStdout(), "export '%s'\n", variable); err != nil {
					return err
				}
			}
			return lab.RunBackups(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Estate.Guests, "guests", 30, "how many guests")
	flags.IntVar(&o.Estate.Nodes, "nodes", 3, "how many nodes")
	flags.Uint64Var(&o.Estate.Seed, "seed", 1, "equal seeds give equal estates")
	flags.IntVar(&o.Estate.Major, "proxmox", 9, "Proxmox's major version: 8 or 9")
	flags.StringVar(&o.NetBox, "netbox", "4.7", `the stand-in's version, or "none" to use a real NetBox`)
	root.AddCommand(cmd)
}
