package guest

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// afterFinalBackup puts a backup ahead of a destroy's steps, until Proxmox shows one. A guest that
// has not lain still since its wait began can have none. The row has no say in any of it.
func (g *retirer) afterFinalBackup(destroy []step, still bool) []step {
	storage := g.Plan.Settings.Push.FinalBackup
	if storage == "" || destroy == nil {
		return destroy
	}
	if still {
		if done, known := g.hasFinalBackup(storage); !known {
			return nil
		} else if done {
			return destroy
		}
	}
	if !g.Allows("final backup", model.PermitBackup) {
		return nil
	}
	s := g.requests.newStep(taskBackup, model.ActionUpdate, nil)
	s.Risk, s.Leads, s.Write = 0, true, g.pve.Ref().BackUp(storage)
	s.Change.Part, s.Change.Note = "final backup to "+storage, "the destroy waits for it to succeed"
	return slices.Insert(destroy, 0, s)
}

// hasFinalBackup looks for a task that began in the wait and succeeded, and for its backup on the storage.
func (g *retirer) hasFinalBackup(storage string) (done, known bool) {
	s := g.Row.Next
	tasks, known := g.tasksOn(g.pve.Node)
	before := s.Retirement.Clone().Before
	task, found := lo.Find(tasks, func(t proxmox.TaskEntry) bool {
		return t.Type == "vzdump" && t.OK && t.Follows(before) && (len(before) > 0 || !t.Started.Before(s.DestroyMarkedAt.Truncate(time.Second)))
	})
	if !found {
		return false, known
	}
	newest, err := g.Plan.Live.NewestBackup.Get(proxmox.BackupPlace{Guest: g.pve.Ref(), Storage: storage})
	if err != nil {
		g.Partial = true
		g.HoldFor("final backup", resource.Unreadable(err))
	}
	return !newest.Before(task.Started), err == nil
}
