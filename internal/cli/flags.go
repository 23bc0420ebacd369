package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/config"
	"pvebox/internal/model"
)

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value   *T
	choices []string
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.choices, "|") }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.choices, strings.ToLower(text)) {
		return fmt.Errorf("%s", model.Suggest(text, c.choices))
	}
	*c.value = T(strings.ToLower(text))
	return nil
}

func addChoice[T ~string](cmd *cobra.Command, value *T, name, short, usage string, choices ...T) {
	c := choice[T]{value, model.Words(choices)}
	cmd.Flags().VarP(c, name, short, usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.choices, cobra.ShellCompDirectiveNoFileComp)))
}

// durationFlag reads durations as the config file does.
type durationFlag time.Duration

func (d *durationFlag) String() string { return time.Duration(*d).String() }
func (d *durationFlag) Type() string   { return "duration" }

func (d *durationFlag) Set(text string) error {
	parsed, err := config.ParseDuration(text)
	*d = durationFlag(parsed)
	return err
}

// keysFlag collects keys such as qemu/101. A VMID alone means either kind of guest.
type keysFlag []model.Key

func (k *keysFlag) String() string { return "" }
func (k *keysFlag) Type() string   { return "keys" }

func (k *keysFlag) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		word, id, found := strings.Cut(strings.TrimSpace(text), "/")
		kinds := []model.Kind{model.Kind(strings.ToLower(word))}
		if !found {
			kinds, id = []model.Kind{model.KindQEMU, model.KindLXC}, word
		}
		number, _ := strconv.Atoi(id)
		for _, kind := range kinds {
			switch {
			case number > 0 && slices.Contains([]model.Kind{model.KindQEMU, model.KindLXC, model.KindRow}, kind):
				*k = append(*k, model.GuestKey(kind, number))
			case id != "" && (kind == model.KindNode || kind == model.KindCluster):
				*k = append(*k, model.NewKey(kind, id))
			default:
				return fmt.Errorf("%q is not a VMID, or a key as the plan shows it: qemu/101, lxc/140, node/pve1", text)
			}
		}
	}
	return nil
}

func (a *app) addClusterFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringSliceVar(names, "cluster", nil, "only the cluster with this `name`; may be repeated")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("cluster", func(*cobra.Command, []string, string) (labels []string, _ cobra.ShellCompDirective) {
		if cfg, err := config.Load(a.source()); err == nil {
			labels = labelsOf(cfg)
		}
		return labels, cobra.ShellCompDirectiveNoFileComp
	}))
}

// outputFlags say how a command prints its result.
type outputFlags struct {
	format  string
	verbose bool
}

// addFormat adds --output alone.
func (o *outputFlags) addFormat(cmd *cobra.Command) {
	o.format = "text"
	addChoice(cmd, &o.format, "output", "o", "the form of the result", "text", "json")
}

func (o *outputFlags) add(cmd *cobra.Command) {
	o.addFormat(cmd)
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "show every change and each value whole")
}

func (o *outputFlags) json() bool { return o.format == "json" }

func (a *app) style(o outputFlags) render.Options {
	return render.Options{Color: wantsColor(a.stdout), Verbose: o.verbose}
}

// passFlags are those that plan and sync share.
type passFlags struct {
	outputFlags
	clusters []string
	only     keysFlag
	accept   []string
	onDrift  model.Policy
}

func (f *passFlags) add(cmd *cobra.Command, a *app) {
	f.outputFlags.add(cmd)
	a.addClusterFlag(cmd, &f.clusters)
	cmd.Flags().Var(&f.only, "only", "change only these objects, such as qemu/101; the guards still see the whole plan")
	cmd.Flags().StringSliceVar(&f.accept, "accept", nil, "let through the held changes that have this `hash`")
	addChoice(cmd, &f.onDrift, "on-drift", "", "in place of the config's push.on_drift", model.Policies...)
}
