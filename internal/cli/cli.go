// Package cli is pvebox's command line: one file for each command.
//
// A command is a function that takes the app and returns a cobra.Command, listed
// in [app.root]. It gets its config from app.load and its engine from app.engine,
// prints results to app.stdout, and returns an error; [Main] picks the exit code.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"pvebox/internal/cli/render"
	"pvebox/internal/config"
)

// exitCode ends a command that has already said all there is to say.
type exitCode int

const (
	exitFailed  exitCode = 1
	exitUsage   exitCode = 2
	exitChanges exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// usageError is a mistake in how a command was called.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is what every command shares.
type app struct {
	stdout io.Writer
	stderr *console
	log    *slog.Logger

	configPath, logLevel, logFormat string
	// parsed is set once cobra has accepted the arguments.
	parsed bool
	// noteInterrupt tells [Main] that the command has been told to stop.
	noteInterrupt func()
}

// Main runs the command in args, and returns the exit code.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	interrupted := make(chan struct{})
	a := &app{stdout: stdout, stderr: newConsole(stderr), noteInterrupt: sync.OnceFunc(func() { close(interrupted) })}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(a.stderr)
	var cmd *cobra.Command
	err := abandonIfStuck(interrupted, func() (err error) {
		cmd, err = root.ExecuteContextC(ctx)
		return err
	})
	if errors.Is(err, errStuck) {
		a.complainBriefly(err.Error())
		return int(exitFailed)
	}
	a.stderr.clear()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if bad, ok := errors.AsType[*config.Error](err); ok {
		for _, problem := range bad.Problems {
			a.complain(problem.String())
		}
		return int(exitUsage)
	}
	if !a.parsed {
		// Cobra's own messages run over several lines.
		fmt.Fprintf(a.stderr, "pvebox: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return int(exitUsage)
	}
	a.complain(err.Error())
	if errors.As(err, new(usageError)) {
		return int(exitUsage)
	}
	return int(exitFailed)
}

func (a *app) complain(message string) { fmt.Fprintln(a.stderr, "pvebox:", render.Safe(message)) }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "pvebox",
		Short: "Keep Proxmox VE and NetBox in agreement",
		Long: `pvebox mirrors Proxmox VE into NetBox. Tag an object pvebox-managed, and
Proxmox follows its row.

Four variables are enough to start; --config names a file with the rest:

  PVEBOX_NETBOX_URL     https://netbox.example.net
  PVEBOX_NETBOX_TOKEN   a v1 or v2 API token
  PVEBOX_PROXMOX_URL    https://pve1.example.net:8006
  PVEBOX_PROXMOX_TOKEN  user@realm!id=secret

Exit codes: 0 done, holds included; 1 something failed; 2 wrong usage or config.`,
		Version:      Version(),
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra checks these only after this hook.
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.parsed = true
			return a.startLog(slog.LevelWarn)
		},
	}
	root.SetVersionTemplate("pvebox {{.Version}}\n")
	flags := root.PersistentFlags()
	flags.StringVarP(&a.configPath, "config", "c", os.Getenv("PVEBOX_CONFIG"), "the config `file`; default: $PVEBOX_CONFIG, or "+defaultConfigPath+" if it exists")
	flags.StringVar(&a.logLevel, "log-level", os.Getenv("PVEBOX_LOG_LEVEL"), "debug, info, warn or error; default: info for the daemon, else warn")
	flags.StringVar(&a.logFormat, "log-format", os.Getenv("PVEBOX_LOG_FORMAT"), "text or json; default: text on a terminal")

	root.AddCommand(
		setupCommand(a),
		syncCommand(a),
		planCommand(a),
		explainCommand(a),
		resolveCommand(a),
		exportCommand(a),
		adoptCommand(a),
		releaseCommand(a),
		definitionCommand(a),
		validateCommand(a),
		schemaCommand(a),
		webhookCommand(a),
		doctorCommand(a),
		selftestCommand(a),
		uninstallCommand(a),
		healthcheckCommand(a),
		versionCommand(a),
	)
	return root
}
