// Package adopt is behind the commands export, adopt and release: it describes running
// objects as intent, puts them under management, and takes them out of it.
package adopt

import (
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/resource"
)

// Choice picks objects. Each list that is not empty must have a match; the zero
// Choice picks everything.
type Choice struct {
	// Names are keys, VMIDs, names, or shell patterns for the names of guests.
	Names []string
	// Pools, Tags and Nodes pick guests alone.
	Pools, Tags, Nodes []string
	// Keys are for carrying out what was shown.
	Keys []model.Key
}

// Subject is an object as a Choice sees it.
type Subject struct {
	model.Object
	Traits model.Traits `json:"-"`
}

func subjectOf(o *resource.Object) Subject {
	return Subject{Object: o.Object, Traits: o.Exporter.Traits()}
}

func (s Subject) isGuest() bool {
	return s.Key.Kind() != model.KindNode && s.Key.Kind() != model.KindCluster
}

// Is reports whether one of a choice's names stands for the object.
func (s Subject) Is(name string) bool {
	switch {
	case strings.EqualFold(name, string(s.Key)), strings.EqualFold(name, s.Name), strings.EqualFold(name, s.Traits.Name):
		return name != ""
	case !s.isGuest():
		return false
	}
	return name == strconv.Itoa(s.Traits.VMID) || model.Selector{Names: []string{name}}.Matches(s.Traits)
}

// IsAll reports whether the choice leaves nothing out.
func (c Choice) IsAll() bool { return len(c.Names)+len(c.Keys) == 0 && !c.filters() }

func (c Choice) filters() bool { return len(c.Pools)+len(c.Tags)+len(c.Nodes) > 0 }

// Picks reports whether an object is chosen.
func (c Choice) Picks(s Subject) bool {
	if c.filters() && (!s.isGuest() || !(model.Selector{Pools: c.Pools, Tags: c.Tags, Nodes: c.Nodes}).Matches(s.Traits)) {
		return false
	}
	return (len(c.Names) == 0 || slices.ContainsFunc(c.Names, s.Is)) && (len(c.Keys) == 0 || slices.Contains(c.Keys, s.Key))
}

// among lists the chosen objects of a plan.
func (c Choice) among(plan *resource.Plan) []*resource.Object {
	return slices.DeleteFunc(slices.Clone(plan.Objects), func(o *resource.Object) bool {
		return o.Exporter == nil || o.Ignored || !c.Picks(subjectOf(o))
	})
}

// Unmet lists the names that stand for none of the objects that were picked.
func (c Choice) Unmet(picked []Subject) []string {
	return slices.DeleteFunc(slices.Clone(c.Names), func(name string) bool {
		return slices.ContainsFunc(picked, func(s Subject) bool { return s.Is(name) })
	})
}
