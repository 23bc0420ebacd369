package guest

import (
	"fmt"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/plan"
)

// This file words what comes next for a decommissioning row.

const toKeepIt = "remove the tag " + model.TagDestroy + " to keep it"

// tellKept is for a guest that nobody has asked to destroy.
func (g *retirer) tellKept(stopped bool) {
	now, push := "the guest is shut down, and kept with its disks", g.Plan.Settings.Push
	if !stopped {
		now = "the guest is being shut down, and is then kept with its disks"
	}
	next := "pvebox may not destroy guests here, so ask an operator to remove it"
	if push.Allows(model.PermitDestroy) && g.Tenant.Has(model.PermitDestroy) {
		next = "Add the tag " + model.TagDestroy + " to have it destroyed " + afterWait(push.DestroyAfter)
	}
	g.Remark("", now+". "+next+"; or set the status to Active to use it again")
}

// tellUnmanaged is for a row whose status pvebox does not act on.
func (g *retirer) tellUnmanaged() {
	if !g.vm.Managed() && g.vm.Status == plan.Decommissioning {
		g.Remark("", "the guest is neither shut down nor destroyed, as this row lacks the tag "+model.TagManaged+"; add it to retire the guest from here")
	}
}

func (g *retirer) tellWaitToCome() {
	g.Hold(model.Waiting, "destroy", "the wait begins once the guest is stopped and marked in Proxmox; it is destroyed "+afterWait(g.Plan.Settings.Push.DestroyAfter)+"; "+toKeepIt)
}

func (g *retirer) tellWait(end time.Time) {
	g.Hold(model.Waiting, "destroy", "the guest is destroyed after "+end.Format(time.RFC3339)+"; "+toKeepIt)
}

// afterWait gives a wait in the largest unit that divides it.
func afterWait(wait time.Duration) string {
	for _, unit := range []struct {
		name string
		size time.Duration
	}{{"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}, {"second", time.Second}} {
		switch n := wait / unit.size; {
		case n == 0 || wait%unit.size != 0:
		case n == 1:
			return "after a wait of 1 " + unit.name
		default:
			return fmt.Sprintf("after a wait of %d %ss", n, unit.name)
		}
	}
	return "at once"
}
