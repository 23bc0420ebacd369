package definition

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/lab/manual"
)

func ruleOf(s shape) string {
	switch s := s.(type) {
	case literal:
		return manual.Code(s)
	case text:
		return s.rule
	case number:
		return fmt.Sprintf("%d to %d", s.min, s.max)
	case flag:
		return lo.Ternary(s.mustBeTrue, "`true`", "`true` or `false`")
	case list:
		return fmt.Sprintf("%d to %d different entries, each %s", s.min, s.max, s.item.rule)
	}
	panic(fmt.Sprintf("the manual has no words for %T", s))
}

func rowsOf(o object, path string) string {
	var rows strings.Builder
	for _, f := range o {
		if inner, ok := f.shape.(object); ok {
			rows.WriteString(rowsOf(inner, join(path, f.name)))
		} else {
			rows.WriteString(manual.Row(manual.Code(join(path, f.name)), lo.Ternary(f.optional, "optional; ", "")+ruleOf(f.shape), f.about))
		}
	}
	return rows.String()
}

func TestTheDefinitionsPageIsCurrent(t *testing.T) {
	table := manual.Header("Field", "Takes", "Note") + rowsOf(document(new(Definition)), "")
	manual.Check(t, "../../docs/definitions.md", map[string]string{"format": table})
}
