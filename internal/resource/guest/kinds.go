package guest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// registered merges the registry's kinds that belong to a guest.
type registered struct{ *guest }

// merge returns the requests of all kinds. While a guest is built, those that push wait for their turn.
func (g registered) merge() (steps []step) {
	for _, kind := range g.Plan.Tables() {
		switch {
		case kind.Facts != "" && g.blueprint:
		case kind.Facts == "" && g.Building:
			// A new guest has none of it, so what the row says is a wish.
			for _, column := range resource.Describe(kind.OfGuest) {
				g.Row.SetBase(column.Name, model.Pair{})
			}
		default:
			steps = append(steps, g.mergeKind(kind).Requests...)
		}
	}
	return steps
}

func precedesStart(kind *resource.Kind) bool { return kind.Service != nil && kind.Service.BeforeStart }

func followsStart(kind *resource.Kind) bool { return !precedesStart(kind) }

// mergeNew merges some kinds for a guest that is built as far as it can be without
// them. It also reports whether one of them delays the first start.
func (g registered) mergeNew(picks func(*resource.Kind) bool) (steps []step, delaysStart bool) {
	building := g.Building
	g.Building = false // Each kind needs its own word, and overwrites nothing unasked.
	for _, kind := range g.Plan.Tables() {
		if kind.Facts == "" && picks(kind) {
			part := g.mergeKind(kind)
			steps, delaysStart = append(steps, part.Requests...), delaysStart || part.DelaysStart
		}
	}
	for i := range steps {
		steps[i].Risk &^= plan.Disturbs
		for j := range steps[i].Change.Fields {
			steps[i].Change.Fields[j].Reason = "" // All of a build is asked for in NetBox.
		}
	}
	g.Building = building
	return steps, delaysStart
}

// finishBuild returns what the kinds have left to send once a build is over. The
// record of each request keeps the build open, as the row is yet to be told of its end.
func (g registered) finishBuild(build *model.Build) []step {
	steps, _ := g.mergeNew(func(*resource.Kind) bool { return true })
	for i, s := range steps {
		steps[i].Prepare = func(state *model.State) {
			if state.Build = build; s.Prepare != nil {
				s.Prepare(state)
			}
		}
	}
	return steps
}

// foresee gives what some kinds will change on a blueprint's guest. What holds one is told once that exists.
func (g registered) foresee(picks func(*resource.Kind) bool) []step {
	holds, unsettled := g.Holds, g.Unsettled
	steps, _ := g.mergeNew(picks)
	g.Holds, g.Unsettled = holds, unsettled
	return lo.Map(steps, func(s step, _ int) step { return step{Change: s.Change, More: s.More} })
}

func (g registered) mergeKind(kind *resource.Kind) *resource.Guest {
	part := &resource.Guest{
		Object: g.Object, Placed: g.placed, Proxmox: g.pve, VM: g.vm, Intent: &g.intent, Unbuilt: g.blueprint, NICs: g.listNICs,
		// A replacement counts once the row has taken the new birthmark.
		Replaced: g.replaced && slices.Equal(g.Row.Next.Birthmark, birthmark(g.kind, g.pve.Config)),
	}
	service, from := kind.Service, len(g.Desired)
	if service != nil && g.Managed {
		part.Wanted = g.intent.Services.Find(service.Key, "")
		for _, fault := range g.intent.Services.FaultsOf(service.Key) {
			g.HoldFor("", fmt.Errorf("in the config context, %w", fault))
			g.Partial, part.DelaysStart = true, true
		}
	}
	if resource.Merge(g.Row, part, kind.OfGuest); part.Wanted != nil {
		service.Plan(part)
	}
	if len(part.Requests) > 0 {
		describe(part, kind, slices.Clone(g.Desired[from:]))
	}
	g.Desired = g.Desired[:from] // They are no options of the guest's config.
	return part
}

// describe makes a kind's requests a line of their own. The first that does not say what it changes tells of the wishes.
func describe(part *resource.Guest, kind *resource.Kind, wishes []resource.DesiredChange) {
	told := false
	for i := range part.Requests {
		s := &part.Requests[i]
		if s.Part, s.Label, s.Line, s.Node = kind.Name, kind.Name, kind.Name, part.Proxmox.Node; s.Sent == nil {
			s.Sent = wishes
		}
		if s.Change.Action == "" && !s.Prepares && !told {
			s.Change.Action, told = model.ActionUpdate, true
			s.Change.Fields = lo.Map(s.Sent, func(w resource.DesiredChange, _ int) model.FieldChange { return w.FieldChange })
		}
	}
}

// ownsBaseline reports whether a baseline is that of something which a service's key still has.
func (g registered) ownsBaseline(name string) bool {
	path := strings.Split(strings.TrimPrefix(name, resource.IntentPrefix), ".")
	return slices.ContainsFunc(intent.Services, func(r *intent.Resource) bool {
		if r.Key != path[0] {
			return false
		}
		e := g.intent.Services.Find(r, "")
		return g.intent.Services.IsFaulty(r) || e != nil && (len(path) == 1 || r.Whole || r.Attribute(path[1]) == nil || e.Has(path[1]))
	})
}
