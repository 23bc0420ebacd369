package intent

import (
	"encoding/json"
	"fmt"
	"strings"

	"pvebox/internal/model"
)

// Problem is a fault in a context.
type Problem struct {
	Path, Reason string
	// Within is set if the fault holds only that key.
	Within *Resource
}

func (p Problem) Error() string { return p.Path + ": " + p.Reason }

// tooMany reports whether more problems were found than are listed. Reading stops
// there: each takes time to word, and every pass reads the context again.
func tooMany(problems []Problem) bool { return len(problems) > model.MaxFaults }

// capped cuts a list that is too long, and says so under the path root.
func capped(problems []Problem, root string) []Problem {
	if !tooMany(problems) {
		return problems
	}
	return append(problems[:model.MaxFaults], Problem{Path: root, Reason: model.MoreFaults})
}

// faults collects the problems under a root.
type faults struct {
	root     string
	problems []Problem
}

func (f *faults) fail(path, reason string) {
	f.problems = append(f.problems, Problem{Path: model.Line(strings.TrimSuffix(f.root+"."+path, "."), 120), Reason: reason})
}

// object reads a value that must be an object or null. It never returns nil.
func (f *faults) object(path string, raw json.RawMessage) Object {
	object, ok := AsObject(raw)
	switch {
	case len(raw) > MaxContext:
		f.fail(path, fmt.Sprintf("it is larger than %d bytes; make it smaller", MaxContext))
	case ok:
		return object
	case !IsNull(raw):
		f.fail(path, "it must be an object of keys and values")
	}
	return Object{}
}
