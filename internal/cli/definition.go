package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/daemon"
	"pvebox/internal/definition"
	"pvebox/internal/definition/store"
	"pvebox/internal/netbox"
)

func definitionCommand(a *app) *cobra.Command {
	var output outputFlags
	cmd := &cobra.Command{
		Use: "definition", Short: "Check, save and read the definitions that VMs are built from", Args: cobra.NoArgs,
		Long: `A definition is a named recipe for a VM. Saving one changes no VM: a staged,
managed VM with the tag ` + definition.TagPrefix + `NAME is built from it.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []struct {
		use, short string
		run        func(cmd *cobra.Command, args []string, asJSON bool) error
	}{
		{"validate FILE", "Print a definition's name and hash; needs no server. The file - is stdin", a.validateDefinition},
		{"add FILE", "Save a definition in NetBox; a saved one is never overwritten", a.addDefinition},
		{"list", "List the saved definitions", a.listDefinitions},
		{"show NAME", "Print a saved definition in its canonical form", a.showDefinition},
	} {
		child := &cobra.Command{
			Use: sub.use, Short: sub.short, Args: cobra.ExactArgs(strings.Count(sub.use, " ")),
			RunE: func(cmd *cobra.Command, args []string) error { return sub.run(cmd, args, output.json()) },
		}
		output.addFormat(child)
		cmd.AddCommand(child)
	}
	return cmd
}

// readDefinition parses a file, and prints each of its faults.
func (a *app) readDefinition(cmd *cobra.Command, path string) (*definition.Definition, error) {
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageError{err}
		}
		defer file.Close()
		in = file
	}
	source, err := io.ReadAll(io.LimitReader(in, definition.MaxSize+1))
	if err != nil {
		return nil, usageError{err}
	}
	d, err := definition.Parse(source)
	if faults, ok := errors.AsType[definition.Faults](err); ok {
		for _, fault := range faults {
			a.complain(path + ": " + fault.Error())
		}
		return nil, exitFailed
	}
	return d, err
}

func (a *app) definitions() (daemon.Definitions, error) {
	cfg, err := a.loadNetBox()
	if err != nil {
		return nil, err
	}
	return store.Store{NetBox: netbox.New(cfg.NetBox), Now: time.Now}, nil
}

func (a *app) validateDefinition(cmd *cobra.Command, args []string, asJSON bool) error {
	d, err := a.readDefinition(cmd, args[0])
	switch {
	case err != nil:
		return err
	case asJSON:
		return render.JSON(a.stdout, d.Summary())
	}
	_, err = fmt.Fprintln(a.stdout, d.Name, d.Hash())
	return err
}

func (a *app) addDefinition(cmd *cobra.Command, args []string, asJSON bool) error {
	d, err := a.readDefinition(cmd, args[0])
	if err != nil {
		return err
	}
	saved, err := a.definitions()
	if err != nil {
		return err
	}
	record, err := saved.Add(cmd.Context(), d)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", d.Name, err)
	case asJSON:
		return render.JSON(a.stdout, record)
	}
	_, err = fmt.Fprintf(a.stdout, "%s %s\nSaved. To build a VM from it, tag the row %s%[1]s and pvebox-managed, and set it to Staged.\n",
		record.Name, record.Hash, definition.TagPrefix)
	return err
}

func (a *app) listDefinitions(cmd *cobra.Command, _ []string, asJSON bool) error {
	saved, err := a.definitions()
	if err != nil {
		return err
	}
	records, err := saved.List(cmd.Context())
	switch {
	case err != nil:
		return err
	case asJSON:
		return render.JSON(a.stdout, records)
	case len(records) == 0:
		fmt.Fprintln(a.stderr, "No definition is saved. Add one with: pvebox definition add FILE")
		return nil
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSAVED\tHASH")
	for _, r := range records {
		if r.Fault != nil {
			fmt.Fprintf(table, "%s\tunusable\t%s\n", r.Name, r.Fault.Message)
		} else {
			fmt.Fprintf(table, "%s\t%s\t%s\n", r.Name, r.CreatedAt.Format(time.DateOnly), r.Hash)
		}
	}
	return table.Flush()
}

func (a *app) showDefinition(cmd *cobra.Command, args []string, asJSON bool) error {
	saved, err := a.definitions()
	if err != nil {
		return err
	}
	record, err := saved.Get(cmd.Context(), strings.ToLower(args[0]))
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", args[0], err)
	case asJSON:
		return render.JSON(a.stdout, record)
	}
	// The canonical form spells out every control character.
	_, err = io.WriteString(a.stdout, record.YAML)
	return err
}
