package intent

import "pvebox/internal/model"

// Problem is a fault in a context.
type Problem struct{ Path, Reason string }

func (p Problem) Error() string { return p.Path + ": " + p.Reason }

// tooMany reports whether more problems were found than are listed. Reading stops
// there: each takes time to word, and every pass reads the context again.
func tooMany(problems []Problem) bool { return len(problems) > model.MaxFaults }

// capped cuts a list that is too long, and says so under the path root.
func capped(problems []Problem, root string) []Problem {
	if !tooMany(problems) {
		return problems
	}
	return append(problems[:model.MaxFaults], Problem{root, model.MoreFaults})
}
