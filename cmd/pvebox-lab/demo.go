package main

import (
	"github.com/spf13/cobra"

	"pvebox/internal/lab/demo"
)

func init() {
	var binary string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show pvebox mirroring, pushing, reverting drift and building a VM",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), binary, cmd.OutOrStdout()) },
	}
	cmd.Flags().StringVar(&binary, "pvebox", "bin/pvebox", "the program to run")
	root.AddCommand(cmd)
}
