package resource

import (
	"strings"

	"pvebox/internal/model"
)

// Policy says what follows drift in a field, and whether that is for this pass only.
func (o *Object) Policy(name, alias string, adoptsByDefault bool) (policy model.Policy, temporary bool) {
	switch {
	case o.Pass.OnDrift != "":
		return o.Pass.OnDrift, true
	case o.Row.Old == nil || !o.Row.Old.Managed:
		// The row may be stale when it is tagged, and must revert nothing.
		return model.Adopt, true
	}
	names := []string{name, alias, name[strings.LastIndexByte(name, '.')+1:]}
	for rest := name; strings.Contains(rest, "."); {
		rest = rest[:strings.LastIndexByte(rest, '.')]
		names = append(names, rest)
	}
	for _, name := range names {
		if policy, ok := o.Drift[name]; ok {
			return policy, false
		}
	}
	if adoptsByDefault {
		return model.Adopt, false
	}
	if policy, ok := o.Drift["default"]; ok {
		return policy, false
	}
	return o.Pass.Settings.Push.OnDrift, false
}
