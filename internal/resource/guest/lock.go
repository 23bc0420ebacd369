package guest

import (
	"fmt"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// This file knows what each of Proxmox's locks forbids, and who ends it.

// The locks that do not simply forbid everything until their task ends.
const (
	lockBackup     = "backup"
	lockHibernated = "suspended"
	lockMounted    = "mounted"
	// lockCopying is on a container while it is cloned, or a volume of it is moved.
	lockCopying = "disk"
)

// lockHold says that a guest is locked, and how that ends.
func lockHold(pve *proxmox.Guest) error {
	switch pve.Lock {
	case lockHibernated:
		return fmt.Errorf("the VM %d is hibernated, and Proxmox changes nothing until it is resumed; set its status to Active, or resume it there", pve.VMID)
	case lockMounted:
		return fmt.Errorf("somebody has mounted the container's volumes on its node; ask an operator: when they are done, on %s run: pct unmount %d", pve.Node, pve.VMID)
	}
	return resource.Holdf(model.Waiting, "Proxmox has locked the guest (%s)%s", model.Line(pve.Lock, 40), unlockHint(pve))
}

// unlockHint is for a lock that a task has left behind, which looks like any other.
func unlockHint(pve *proxmox.Guest) string {
	if pve.Lock == "" {
		return ""
	}
	return fmt.Sprintf("; pvebox goes on when that ends. If it lasts, ask an operator: if no task is at work on it, on %s run: %s unlock %d", pve.Node, either(pve.Kind, "qm", "pct"), pve.VMID)
}

// holdLocked gives the requests that the guest's lock forbids that obstacle, and lets the others overtake them.
func (g *requester) holdLocked() {
	steps := g.queue.Requests
	if g.pve.Lock == "" {
		return
	}
	if i := slices.IndexFunc(steps, func(s step) bool { return s.Kind == taskStart }); i >= 0 && g.pve.Lock == lockHibernated {
		steps[i].Leads = true // The start ends the lock.
		g.queue.Requests = slices.Concat(steps[i:i+1], steps[:i], steps[i+1:])
		return
	}
	held := false
	for i := range steps {
		if s := &steps[i]; g.lockAllows(*s, held) {
			s.Follows = false
		} else {
			s.Obstacle, s.Leads, held = lockHold(g.pve), false, true
		}
	}
	g.Unsettled = g.Unsettled || held && g.Building && g.pve.Lock != lockHibernated && g.pve.Lock != lockMounted
}

// lockAllows reports whether a step can be sent to the locked guest, though an earlier one may have to wait.
func (g *requester) lockAllows(s step, overtakes bool) bool {
	if s.Label != "" {
		return !overtakes // Another kind's request is not for the guest's config.
	}
	switch s.Kind {
	case taskPool:
		return true // A pool is not in the guest's config.
	case taskRestart:
		return g.pve.Lock == lockMounted && !overtakes
	case taskStart:
		// A backup may have paused the VM itself, which is no drift to revert.
		reverts := slices.ContainsFunc(s.Sent, func(w resource.DesiredChange) bool { return w.Revert })
		return g.pve.Lock == lockMounted || g.pve.Lock == lockBackup && g.runs() && !overtakes && !reverts
	}
	return false
}
