package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"pvebox/internal/lab/bench"
)

func init() {
	o := bench.Options{Checkout: ".", Lab: "bench"}
	var profile bool
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure pvebox against NetBox's own speed and other tools",
		Long: `Measure pvebox on a real NetBox and the Proxmox simulator, and print each target
with its verdict. It starts the lab "bench", empties it between cases and
discards it at the end. A missed target does not change the exit code.`,
		Example: "  pvebox-lab bench --guests 20,200 --stand-in 0 --peers-up-to 0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.Log = cmd.ErrOrStderr()
			for _, sizes := range []*[]int{&o.Sizes, &o.StandInSizes} {
				if slices.Equal(*sizes, []int{0}) {
					*sizes = nil
				}
			}
			sizes, err := bench.Run(cmd.Context(), o)
			if len(sizes) == 0 {
				return err
			}
			if profile {
				err = errors.Join(err, bench.Profile(cmd.OutOrStdout(), sizes))
			}
			return errors.Join(err, bench.Report(cmd.OutOrStdout(), sizes))
		},
	}
	flags := cmd.Flags()
	flags.IntSliceVar(&o.Sizes, "guests", []int{200, 2000}, "the sizes to measure on a real NetBox, smallest first; 0 for none")
	flags.IntSliceVar(&o.StandInSizes, "stand-in", []int{2000, 20000}, "the sizes to measure on NetBox's stand-in; 0 for none")
	flags.IntVar(&o.Clusters, "clusters", bench.ManyClusters, "how many clusters to run in one daemon, on the stand-in")
	flags.IntVar(&o.PeersUpTo, "peers-up-to", 200, "run the other tools at sizes up to this many `guests`; 0 leaves them out")
	flags.IntVar(&o.SSOTUpTo, "ssot-up-to", 0, "run netbox-ssot also at sizes up to this many `guests`")
	flags.StringVar(&o.Pvebox, "pvebox", "bin/pvebox", "the `path` of the program to measure")
	flags.StringVar(&o.SSOT, "ssot", "", "the `path` of a netbox-ssot binary to measure too")
	flags.BoolVar(&profile, "profile", false, "also print NetBox's time for each kind of request")
	root.AddCommand(cmd)
}
