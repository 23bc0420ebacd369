// Package planner makes the plan for one cluster.
//
// Facts go in, and a plan comes out. A fact that it lacks is left as a question in
// the estate's lookups: the engine reads those in bulk, and plans again. Neither it
// nor the packages that it calls have a clock, file, network or logger, so equal
// facts give an equal plan.
package planner

import (
	"pvebox/internal/observe"
	"pvebox/internal/resource"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/guest"
	"pvebox/internal/resource/ipam"
	"pvebox/internal/resource/kinds"
	"pvebox/internal/resource/node"
)

// Prefetch asks for what every plan will ask for, which saves rounds of planning. Its answers may let it ask for more.
func Prefetch(estate *observe.Estate) {
	estate.Prefetch()
	guest.Prefetch(estate)
	for _, kind := range kinds.All {
		if kind.Prefetch != nil && kind.IsRead(estate) {
			kind.Prefetch(estate)
		}
	}
}

// Build asks each handler for its part of the plan. Addresses are awarded between
// the two halves, as any two objects may claim the same one.
func Build(estate *observe.Estate, options resource.PlanOptions) *resource.Plan {
	p := resource.NewPlan(estate, options, kinds.All)
	book := ipam.NewBook(p)
	c := cluster.Plan(p)
	nodes := node.Plan(p, c, book)
	guests := guest.Plan(p, c, nodes, book)
	book.Settle()
	c.Finish()
	nodes.Finish()
	guests.Finish()
	return p
}
