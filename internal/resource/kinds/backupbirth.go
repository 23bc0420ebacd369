package kinds

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// A backup names only a VMID. This file finds out since when that has been this guest's.

// settleBirth drops the backups of earlier guests.
// Tasks tell best, but Proxmox forgets them, so they are read once and the row remembers.
func (b *guestBackups) settleBirth() {
	bounds, now := &b.Row.Next.Backups, b.Plan.Now
	var made time.Time
	// A clone has its template's, and a container none.
	if seconds, err := strconv.ParseInt(proxmox.ParseProps(b.Proxmox.Config["meta"], "").Get("ctime"), 10, 64); err == nil {
		made = time.Unix(seconds, 0).UTC()
	}
	hasBackup := !b.newest.IsZero() && !b.newest.Before(made)
	read := true
	switch undated := b.Row.Old == nil || b.Row.Old.Backups.Born.IsZero(); {
	case b.Replaced:
		// Whatever else can be read: no later pass knows of the replacement.
		if *bounds, _ = b.fromTasks(); !bounds.Born.After(b.Row.Old.Backups.Born) {
			bounds.Born = now
		}
	case !undated || !hasBackup && b.jobs == nil:
	case b.Building:
		bounds.Born = now
	case b.was == "" || hasBackup && b.wasLast.IsZero():
		var found model.BackupBounds
		if found, read = b.fromTasks(); found.Born.IsZero() && hasBackup {
			found.Born = b.predecessorGone()
		}
		if bounds.Born = found.Born; b.Row.IsNew() && b.Plan.Cluster != nil {
			bounds.Covered = found.Covered
		}
	}
	if b.was == model.BackupNone && b.jobs != nil {
		bounds.Covered = now
	}
	if b.born = later(made, bounds.Born); b.newest.Before(b.born) {
		b.newest = time.Time{}
	}
	if b.unsure = !read && hasBackup && bounds.Born.IsZero(); b.unsure {
		b.newest, b.complete = time.Time{}, false
	}
}

// fromTasks finds when the VMID was last created or destroyed. A clone's task names only its
// source, so a new guest may be as young as the latest of those.
func (b *guestBackups) fromTasks() (found model.BackupBounds, read bool) {
	p, vmid := b.Plan, strconv.Itoa(b.Proxmox.VMID)
	for _, node := range p.Proxmox.Nodes {
		if !node.Online {
			continue
		}
		tasks, err := p.Facts.Tasks.Get(node.Name)
		if ok := p.WasRead(model.FactBackups, "tasks on node "+node.Name, err); node.Name == b.Proxmox.Node {
			read = ok
		}
		for _, task := range tasks {
			switch {
			case !task.OK:
			case strings.HasSuffix(task.Type, "clone"):
				found.Covered = later(found.Covered, task.Started)
			case slices.Contains(lifeTasks, task.Type) && task.UPID.ID() == vmid:
				found.Born = later(found.Born, task.Started)
			}
		}
	}
	return found, read
}

var lifeTasks = []string{"qmcreate", "vzcreate", "qmdestroy", "vzdestroy"}

// predecessorGone is when another row's guest left this VMID, or zero if there was none.
func (b *guestBackups) predecessorGone() (gone time.Time) {
	for _, vm := range b.Plan.Inventory.VMs {
		s := vm.State
		switch {
		// A copy of a row has its birthmark too.
		case s == nil || s.Key != string(b.Key) || vm.ID == b.Row.Ref().ID || s.Build != nil || slices.Equal(s.Birthmark, b.Row.Next.Birthmark):
		case s.Gone.IsZero() && b.Row.IsNew():
			return b.Plan.Now
		default:
			gone = later(gone, s.Gone)
		}
	}
	return gone
}
