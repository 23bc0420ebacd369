package guest

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// This file keeps the failure of a task that had changed the guest by then. No
// request is left to repeat, so nothing else would show it.

// fieldsBefore has the fields that a step is to change, as they are now.
func fieldsBefore(s step) model.Readings {
	switch s.Kind {
	case taskCreate, taskClone:
		return model.Readings{"vmid": ""}
	case taskMigrate:
		return model.Readings{"device": s.Node}
	case taskRestart:
		return model.Readings{"status": plan.Active} // It fails halfway if the guest stays off.
	case taskStart, taskStop, taskPause:
		return nil // Whether a guest runs is read from its process, not from a config.
	}
	return lo.SliceToMap(s.Sent, func(w resource.DesiredChange) (string, string) { return w.Name, w.Value.Proxmox })
}

// holdUnfinished holds the guest for each such task, until one of its fields is
// changed again on either side, or a person accepts what Proxmox has.
func (g *taskFollower) holdUnfinished() {
	s := g.Row.Next
	var kept []model.Unfinished
	for _, u := range s.Unfinished {
		if !g.staysUnfinished(&u) {
			continue
		}
		if kept = append(kept, u); u.Confirmed {
			g.Hold(model.Failed, strings.Join(slices.Sorted(maps.Keys(u.Fields)), ", "), model.Line(u.Reason, 420)+
				"; it had changed the guest by then. Mend that in Proxmox, then edit this field again, or "+g.Acting.Step("use-proxmox")+": pvebox resolve "+string(g.Key)+" --use proxmox")
		}
	}
	s.Unfinished = kept
}

func (g *taskFollower) staysUnfinished(u *model.Unfinished) bool {
	if g.pve.Status == proxmox.PowerUnknown {
		return true
	}
	now, changed, open := model.Readings{}, 0, false
	for name, was := range u.Fields {
		if g.Resolution(name) == model.Proxmox {
			return false
		}
		if now[name] = g.reading(name); now[name] != was {
			changed++
		}
		open = open || g.isOpen(name)
	}
	switch {
	case u.Confirmed:
		return !open && changed == 0
	case !open && changed == len(u.Fields):
		u.Fields, u.Confirmed = now, true
		return true
	case g.readBeforeFailure:
		g.Unsettled = true
		return true
	}
	// What is still to be done is sent again, and shows the failure by itself.
	return false
}

// reading is Proxmox's value of a field. A NIC or disk as a whole is its option.
func (g *taskFollower) reading(name string) string {
	if seen, ok := g.Seen[name]; ok {
		return seen.Proxmox
	}
	return model.Brief(g.pve.Config[name])
}

// isOpen reports whether the two sides differ in a field.
func (g *taskFollower) isOpen(name string) bool {
	return slices.ContainsFunc(g.Desired, named(name)) ||
		slices.ContainsFunc(g.Holds, func(h model.Hold) bool { return h.Field == name && !h.Status.Healthy() })
}
