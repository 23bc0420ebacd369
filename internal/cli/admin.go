package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pvebox/internal/config"
	"pvebox/internal/netbox"
)

const daemonVariable, adminVariable = "PVEBOX_NETBOX_TOKEN", "PVEBOX_NETBOX_ADMIN_TOKEN"

// adminFlags say where an administrator's NetBox token comes from. No flag takes the
// token itself, which the process list and the shell's history would show.
type adminFlags struct{ file string }

func (f *adminFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "admin-token-file", "", "a `file` with an administrator's NetBox token; default: $"+adminVariable)
}

func (f *adminFlags) given() bool { return f.file != "" || os.Getenv(adminVariable) != "" }

// load reads the config with the administrator's token in place of the daemon's, which may not exist yet.
func (f *adminFlags) load(a *app) (*config.Config, error) {
	token, err := f.token(a)
	if err != nil {
		return nil, err
	}
	source := a.source()
	source.ClustersOptional = true
	source.Getenv = func(name string) string {
		switch name {
		case daemonVariable:
			return token
		case daemonVariable + "_FILE":
			return f.file
		}
		return os.Getenv(name)
	}
	cfg, err := a.load(source)
	if bad, ok := errors.AsType[*config.Error](err); ok {
		for i, problem := range bad.Problems {
			if strings.HasPrefix(problem.Key, daemonVariable) {
				bad.Problems[i].Key = "the administrator's token"
			}
		}
	}
	return cfg, err
}

// token is empty if a file has it.
func (f *adminFlags) token(a *app) (string, error) {
	if f.file != "" {
		return "", nil
	}
	token := os.Getenv(adminVariable)
	if fd, ok := terminal(os.Stdin); ok && token == "" {
		fmt.Fprint(a.stderr, "An administrator's NetBox token (not shown, not stored): ")
		typed, err := term.ReadPassword(fd)
		if fmt.Fprintln(a.stderr); err != nil {
			return "", err
		}
		token = string(typed)
	}
	if strings.TrimSpace(token) == "" {
		return "", usagef("this needs an administrator's NetBox token; type it on a terminal, set %s, or give --admin-token-file", adminVariable)
	}
	return token, nil
}

// adviseAdmin adds the way out to a refusal by NetBox.
func adviseAdmin(err error) error {
	if !netbox.IsDenied(err) {
		return err
	}
	return fmt.Errorf("%w. This command takes an administrator's token that may write, in %s or --admin-token-file", err, adminVariable)
}
