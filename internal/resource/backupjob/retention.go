package backupjob

import (
	"fmt"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// A run prunes all of a guest's backups on its storage, whichever job or person made them.
// So a retention falls when a job's does, and also when a guest comes under a job that keeps less.

// retention is the job's own, else its storage's. It is not known if that is left to each node's vzdump.conf.
func (js jobs) retention(job *proxmox.BackupJob) (keeps proxmox.Retention, known bool, _ error) {
	if job.Options["remove"] == "0" {
		return keeps, true, nil
	}
	if own := job.Options["prune-backups"]; own != "" {
		return proxmox.ParseRetention(own), true, nil
	}
	storages, err := js.plan.Live.StorageConfigs.Get(observe.None{})
	text := storages[job.Storage]["prune-backups"]
	return proxmox.ParseRetention(text), text != "", resource.Unreadable(err)
}

// lowers reports whether an edit of a job's retention may delete backups.
func (js jobs) lowers(job, next *proxmox.BackupJob) (bool, error) {
	before, _, err := js.retention(job)
	if err != nil {
		return false, err
	}
	after, known, err := js.retention(next)
	return !known || after.Below(before), err
}

// judgeGuests makes a request wait for acceptance if the job that it leads to would delete some guest's backups.
func (js jobs) judgeGuests(r *resource.Request, next *proxmox.BackupJob) (unread error) {
	var losers []int
	for _, g := range js.plan.Proxmox.Guests {
		if !js.maySelect(next, g) {
			continue
		}
		switch loses, err := js.loses(g, next, time.Time{}); {
		case loses:
			losers = append(losers, g.VMID)
		case err != nil:
			unread = err
		}
	}
	if losers == nil {
		return unread
	}
	r.Risk, r.Change.Note = plan.LowersRetention, fmt.Sprintf("it keeps fewer backups of %d guests on %s than are kept now, such as of %d", len(losers), next.Storage, losers[0])
	return nil
}

// markLoss makes a guest's request wait for acceptance, as it brings the guest under a job.
func markLoss(r *resource.Request, job *proxmox.BackupJob) {
	r.Risk |= plan.LowersRetention
	r.Change.Note = fmt.Sprintf("the job %s keeps fewer of its backups on %s than are kept now, and deletes the others at its next run", job.ID, job.Storage)
}

// maySelect takes a guest whose pool is hidden to be in the job's.
func (js jobs) maySelect(job *proxmox.BackupJob, g *proxmox.Guest) bool {
	if g.Pool == "" && js.plan.Proxmox.PoolsUnread != "" {
		g = moved(g, g.Node, job.Pool)
	}
	return job.Selects(g)
}

// pruning lists the jobs that say how many of a guest's backups are kept now, where another is to prune them.
func (js jobs) pruning(g *proxmox.Guest, next *proxmox.BackupJob) []proxmox.BackupJob {
	running, off := lo.FilterReject(lo.Filter(js.all, func(job proxmox.BackupJob, _ int) bool {
		keepsItsPool := job.ID == next.ID && job.Pool == next.Pool
		return job.Storage == next.Storage && (job.Selects(g) || keepsItsPool && js.maySelect(&job, g))
	}), func(job proxmox.BackupJob, _ int) bool { return job.Enabled })
	// A job that is only turned off still says what is kept, unless it is to run beside one that has kept more meanwhile.
	if len(running) > 0 && next.Enabled {
		return running
	}
	return append(running, lo.Filter(off, func(job proxmox.BackupJob, _ int) bool { return job.ID == next.ID })...)
}

// loses reports whether a job would keep fewer of a guest's backups than are kept now. Those
// from before it was born are of another guest on its VMID.
func (js jobs) loses(g *proxmox.Guest, next *proxmox.BackupJob, born time.Time) (bool, error) {
	return js.losesOn(g.Node, g, next, born)
}

// losesOn is loses for a guest that goes to a node. A storage that is not shared has other backups there.
func (js jobs) losesOn(node string, g *proxmox.Guest, next *proxmox.BackupJob, born time.Time) (bool, error) {
	pruning := js.pruning(g, next)
	after, _, err := js.retention(next)
	if err != nil || after.KeepsAll() || js.isComing(next.Storage) {
		return false, err
	}
	for i := range pruning {
		if before, _, err := js.retention(&pruning[i]); err != nil || !after.Below(before) {
			return false, err
		}
	}
	if len(pruning) > 0 {
		return true, nil
	}
	newest, err := js.plan.Live.NewestBackup.Get(proxmox.BackupPlace{Guest: moved(g, node, g.Pool).Ref(), Storage: next.Storage})
	return newest.After(born), resource.Unreadable(err)
}
