// Package validate finds the faults in all the intent that NetBox holds, each at
// the place where a person would mend it.
package validate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"pvebox/internal/config"
	"pvebox/internal/definition"
	"pvebox/internal/engine"
	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

// Fault is one thing to mend.
type Fault struct {
	// Place names a row, and URL is its page.
	Place string `json:"place"`
	URL   string `json:"url,omitempty"`
	// Path is the key or field within it.
	Path   string `json:"path,omitempty"`
	Reason string `json:"reason"`
}

// All checks what is stored, and then each cluster's plan. It also says what could not be read.
func All(ctx context.Context, e *engine.Engine, clusters []config.Cluster) (faults []Fault, unchecked []string) {
	known, err := stored(ctx, e.NetBox(), clusters)
	if faults = known; err != nil {
		return faults, []string{"the intent in NetBox: " + err.Error()}
	}
	for _, c := range clusters {
		planned, err := Planned(ctx, e, c.Label, known)
		if faults = append(faults, planned...); err != nil {
			unchecked = append(unchecked, "the managed rows of "+c.Label+": "+err.Error())
		}
	}
	return faults, unchecked
}

// Planned finds what only a plan shows, such as a name that Proxmox would
// refuse or a template that it lacks. It leaves out what the known faults explain.
func Planned(ctx context.Context, e *engine.Engine, label string, known []Fault) (faults []Fault, err error) {
	err = e.WithCluster(ctx, label, true, func(c engine.Cluster) error {
		plan, err := c.Plan(ctx)
		if err != nil {
			return err
		}
		for _, o := range plan.Objects {
			for _, hold := range o.Holds {
				if o.Managed && hold.Status == model.Blocked && !isKnown(o.Causes[hold], known) {
					faults = append(faults, Fault{Place: string(o.Key) + " " + o.Name + " in " + label, URL: o.URL, Path: hold.Field, Reason: hold.Reason})
				}
			}
		}
		return nil
	})
	return faults, err
}

// isKnown reports whether the cause of a hold was already found where it is stored.
func isKnown(cause error, known []Fault) bool {
	if problem, ok := errors.AsType[intent.Problem](cause); ok {
		// Each kind of object words a misspelt key in its own way, so a key below the top is enough.
		nested := strings.Contains(problem.Path, ".")
		return slices.ContainsFunc(known, func(f Fault) bool { return f.Reason == problem.Reason || nested && f.Path == problem.Path })
	}
	fault, ok := errors.AsType[*definition.Fault](cause)
	return ok && slices.ContainsFunc(known, func(f Fault) bool { return f.Reason == fault.Message })
}
