package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/engine"
	"pvebox/internal/model"
	"pvebox/internal/schemas"
	"pvebox/internal/validate"
)

func schemaCommand(a *app) *cobra.Command {
	var names []string
	long := "Print a JSON Schema, for an editor or a check in CI. It needs no config.\n\n"
	for _, d := range schemas.Documents {
		names, long = append(names, d.Name), long+fmt.Sprintf("  %-11s %s\n", d.Name, d.About)
	}
	key := model.DefaultSettings().ContextKey
	cmd := &cobra.Command{
		Use: "schema [" + strings.Join(names, "|") + "]", Short: "Print the JSON Schemas of the config and of intent",
		Long:    long + "\nWith no name, it prints an object that has them all.",
		Example: "  pvebox schema config > config.schema.json",
		Args:    cobra.MaximumNArgs(1), ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			all := map[string]*jsonschema.Schema{}
			for _, d := range schemas.Documents {
				if all[d.Name], err = d.Schema(key); err != nil {
					return err
				}
			}
			if len(args) == 0 {
				return render.JSON(a.stdout, all)
			}
			if one := all[strings.ToLower(args[0])]; one != nil {
				return render.JSON(a.stdout, one)
			}
			return usagef("there is no schema %q; %s", args[0], model.Suggest(args[0], names))
		},
	}
	cmd.Flags().StringVar(&key, "context-key", key, "the `key` that holds intent, if the config has context_key")
	return cmd
}

func validateCommand(a *app) *cobra.Command {
	var offline bool
	var output outputFlags
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check the config and all intent in NetBox",
		Long: `Check the config, and then all intent in NetBox: config contexts, definitions,
cluster resources and managed rows. It lists the faults, up to 20 for each place,
and writes nothing. It exits with 2 for a fault in the config, and 1 for one in NetBox.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.validate(cmd.Context(), offline, output.json())
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "check the config alone, and send no request")
	output.addFormat(cmd)
	return cmd
}

func (a *app) validate(ctx context.Context, offline, asJSON bool) error {
	cfg, err := a.load(a.source())
	if err != nil {
		return err
	}
	result := struct {
		Faults []validate.Fault `json:"faults"`
		// Unchecked says what could not be read.
		Unchecked []string `json:"unchecked,omitempty"`
	}{Faults: []validate.Fault{}}
	if !offline {
		faults, unchecked := validate.All(ctx, a.engine(cfg, engine.Options{}), cfg.Clusters)
		result.Faults, result.Unchecked = append(result.Faults, faults...), unchecked
	}
	a.stderr.clear()
	switch {
	case asJSON:
		err = render.JSON(a.stdout, result)
	case len(result.Faults) > 0:
		err = render.Faults(a.stdout, result.Faults, a.style(outputFlags{}))
	case offline || len(result.Unchecked) > 0:
		_, err = fmt.Fprintln(a.stdout, "The config is valid.")
	default:
		_, err = fmt.Fprintln(a.stdout, "The config and the intent in NetBox are valid.")
	}
	for _, line := range result.Unchecked {
		a.complain("not checked: " + line)
	}
	if err == nil && len(result.Faults)+len(result.Unchecked) > 0 {
		return exitFailed
	}
	return err
}
