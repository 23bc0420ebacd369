package main

import (
	"github.com/spf13/cobra"

	"pvebox/internal/lab/demo"
)

func init() {
	var binary string
	cmd := &cobra.Command{
		Use:   "screenshot FILE.png",
		Short: "Take a picture of the status page; needs chromium",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return demo.Screenshot(cmd.Context(), binary, args[0]) },
	}
	cmd.Flags().StringVar(&binary, "pvebox", "bin/pvebox", "the program to run")
	root.AddCommand(cmd)
}
