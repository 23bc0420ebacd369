package kinds

import (
	"slices"
	"strings"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

const (
	grace = proxmox.BackupGrace
	// longestRun is how long a running task keeps its node's guests from being overdue.
	longestRun = 24 * time.Hour
	// startDelay is how long after its time a job's task may begin.
	startDelay = 15 * time.Minute
)

// guestBackups judges one guest's backups.
type guestBackups struct {
	*resource.Guest
	all  *proxmox.Backups
	jobs []*proxmox.BackupJob
	// allJobs is false if it may have others.
	allJobs bool

	// was and wasLast are what its row shows of this guest.
	was     model.BackupState
	wasLast time.Time
	// born is when it got its VMID, if that is known. It is unsure if the backups that were found may be older.
	born   time.Time
	unsure bool
	// newest is its newest backup that was found, and complete is true if every storage was looked at.
	newest   time.Time
	complete bool
}

// newGuestBackups is nil if the jobs cannot be read.
func newGuestBackups(g *resource.Guest) *guestBackups {
	b := &guestBackups{Guest: g}
	if !g.Replaced {
		b.was, b.wasLast = model.BackupState(stored(g.Object, fieldBackup)), resource.Day.Parse(stored(g.Object, fieldLastBackup))
	}
	if b.all, b.jobs, b.allJobs = covering(g); b.all != nil {
		b.findNewest()
	}
	if b.settleBirth(); b.all == nil {
		return nil
	}
	if b.wasLast.Before(b.born.Truncate(24 * time.Hour)) {
		b.wasLast = time.Time{}
	}
	return b
}

func (b *guestBackups) findNewest() {
	p := b.Plan
	b.complete = p.WasRead(model.FactBackups, "the storages that hold backups", b.all.StoresErr) && len(b.all.Stores) > 0
	for _, store := range b.all.Stores {
		if store.Err != nil {
			p.WasRead(model.FactBackups, strings.TrimSuffix("backups on "+store.Storage+" of node "+store.Node, " of node "), store.Err)
		}
		b.complete = b.complete && b.lists(store)
		b.newest = later(b.newest, store.Newest[proxmox.ArchiveOwner{Kind: b.Proxmox.Kind, VMID: b.Proxmox.VMID}])
	}
	b.complete = b.complete && !slices.ContainsFunc(b.jobs, func(job *proxmox.BackupJob) bool { return b.storeOf(job) == nil })
}

func (b *guestBackups) lists(store proxmox.BackupStore) bool {
	return store.Newest != nil && b.Plan.Proxmox.Privileges.ListsBackups(store.Storage, b.Proxmox.VMID)
}

// storeOf is where a job puts this guest's backups, or nil if that is out of sight.
func (b *guestBackups) storeOf(job *proxmox.BackupJob) *proxmox.BackupStore {
	for i, store := range b.all.Stores {
		if store.Storage == job.Storage && (store.Node == "" || store.Node == b.Proxmox.Node) {
			return &b.all.Stores[i]
		}
	}
	return nil
}

// lastDay goes back only on the word of every storage.
func (b *guestBackups) lastDay() (time.Time, bool) {
	if b.complete {
		return b.newest, true
	}
	return later(b.newest, b.wasLast), true
}

func (b *guestBackups) state() (model.BackupState, bool) {
	if b.jobs == nil {
		return model.BackupNone, b.allJobs
	}
	runs, runsRead := b.runs()
	due := b.due(runs)
	since := due.Add(-grace)
	unread, hidden := b.outOfSight()
	// A failure stands until there is a backup, or the schedule's next run has ended.
	failure := b.lastFailure(runs)
	switch {
	case !failure.IsZero() && (!failure.Before(since) || runs.Latest.Before(since)):
		return model.BackupFailed, true
	case b.was == model.BackupFailed && !runsRead && b.newest.Before(b.wasLast.AddDate(0, 0, 1)):
		return "", false
	case b.newest.After(since) && !b.newest.IsZero():
		return model.BackupOK, true
	case b.was == model.BackupOK && !b.complete && b.wasLast.AddDate(0, 0, 1).After(since):
		return "", false // The backup that was seen still answers for the last run.
	case unread || b.unsure || !runsRead && !hidden:
		return model.BackupScheduled, b.was == "" || b.was == model.BackupNone
	case hidden, due.IsZero(), due.Before(b.born), b.newest.IsZero() && due.Before(b.Row.Next.Backups.Covered):
		return model.BackupScheduled, true
	}
	return model.BackupOverdue, true
}

// outOfSight reports whether the storage of one of its jobs could not be read, or may not be.
func (b *guestBackups) outOfSight() (unread, hidden bool) {
	for _, job := range b.jobs {
		switch store := b.storeOf(job); {
		case b.all.StoresErr != nil, store != nil && store.Err != nil:
			unread = true
		case store == nil, !b.lists(*store):
			hidden = true
		}
	}
	return unread, hidden
}

// runs returns those of the guest's node, and whether all that matter were read.
func (b *guestBackups) runs() (own proxmox.BackupRuns, read bool) {
	others := true
	for _, runs := range b.all.Runs {
		ok := runs.Err == nil || b.Plan.WasRead(model.FactBackups, "backup tasks on node "+runs.Node, runs.Err)
		if runs.Node == b.Proxmox.Node {
			own, read = runs, ok
		}
		others = others && ok
	}
	// It may have failed on the node that it came from.
	return own, read && (others || b.was != model.BackupFailed)
}

// due is the latest run of its jobs that should have left a backup by now.
func (b *guestBackups) due(runs proxmox.BackupRuns) (due time.Time) {
	by := b.Plan.Now
	if !runs.Running.IsZero() && runs.Running.Before(by) {
		by = later(runs.Running, by.Add(-longestRun))
	}
	for _, job := range b.jobs {
		if job.Schedule != nil {
			due = later(due, job.Schedule.Last(by.Add(-grace)))
		}
	}
	return due
}

// lastFailure is when the guest's latest try began, if that failed and there is no backup since.
func (b *guestBackups) lastFailure(own proxmox.BackupRuns) time.Time {
	var last proxmox.BackupOutcome
	for _, runs := range b.all.Runs {
		for _, o := range runs.Outcomes {
			brokeOff := o.VMID == 0 && runs.Node == own.Node && b.wasScheduled(o.At) && !b.succeededNear(runs, o.At)
			if (o.VMID == b.Proxmox.VMID || brokeOff) && o.At.After(last.At) && !o.At.Before(b.born) {
				last = o
			}
		}
	}
	if last.OK || b.newest.After(last.At) {
		return time.Time{}
	}
	return last.At
}

// wasScheduled reports whether a task that began at some time is a run of one of the guest's jobs.
func (b *guestBackups) wasScheduled(at time.Time) bool {
	return slices.ContainsFunc(b.jobs, func(job *proxmox.BackupJob) bool { return job.Schedule != nil && job.Schedule.Began(at, startDelay) })
}

// succeededNear reports whether the guest was backed up by another job of the same minute.
func (b *guestBackups) succeededNear(runs proxmox.BackupRuns, at time.Time) bool {
	return slices.ContainsFunc(runs.Outcomes, func(o proxmox.BackupOutcome) bool {
		return o.VMID == b.Proxmox.VMID && o.OK && at.Sub(o.At).Abs() < time.Minute
	})
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
