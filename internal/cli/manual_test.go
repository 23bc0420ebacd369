package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"pvebox/internal/lab/manual"
)

// helpOf has a section for a command, and for each below it. A flag is listed where it is declared.
func helpOf(cmd *cobra.Command) string {
	parts := []string{cmd.UseLine(), cmd.Long, cmd.Example, cmd.LocalFlags().FlagUsages()}
	var help strings.Builder
	for _, part := range parts {
		if part != "" {
			help.WriteString("\n" + strings.TrimRight(part, "\n") + "\n")
		}
	}
	text := fmt.Sprintf("## %s\n\n%s.\n\n```text%s```\n", cmd.CommandPath(), cmd.Short, help.String())
	for _, child := range cmd.Commands() {
		text += "\n" + helpOf(child)
	}
	return text
}

func TestTheCommandsPageIsCurrent(t *testing.T) {
	isolate(t)
	t.Setenv("PVEBOX_CONFIG", "") // The help would show it as a default.
	manual.Check(t, "../../docs/commands.md", map[string]string{"commands": helpOf(new(app).root())})
}
