package backupjob

import (
	"cmp"
	"errors"
	"fmt"

	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// JudgeMove makes the request that takes a guest to a node and a pool wait for acceptance,
// if a job that selects it there would delete its backups.
//
// A move takes no right to jobs or backups, so what the token may not read does not hold it.
func JudgeMove(o *resource.Object, r *resource.Request, g *proxmox.Guest, node, pool string) {
	if o.Building {
		return
	}
	js, unread := read(o.Plan)
	there := moved(g, node, pool)
	for _, job := range js.presentAndListed() {
		if !job.Enabled || js.maySelect(job, g) || !js.maySelect(job, there) {
			continue
		}
		loses, err := js.losesOn(node, g, job, o.Row.Next.Backups.Born)
		if loses {
			markLoss(r, job)
			return
		}
		unread = cmp.Or(unread, err)
	}
	if _, denied := errors.AsType[*proxmox.DeniedError](unread); unread != nil && !denied {
		r.Obstacle = resource.Unreadable(fmt.Errorf("the guest is not moved while it is unknown whether a backup job would then delete its backups: %w", unread))
	}
}

func moved(g *proxmox.Guest, node, pool string) *proxmox.Guest {
	there := *g
	there.Node, there.Pool = node, pool
	return &there
}

// presentAndListed has each job as it is, and as the cluster's row would have it.
func (js jobs) presentAndListed() (all []*proxmox.BackupJob) {
	for i := range js.all {
		all = append(all, &js.all[i])
	}
	for _, e := range js.plan.Declared.Of(intent.BackupJobs) {
		if !e.Purged() {
			all = append(all, asListed(cmp.Or(js.find(e.ID()), &proxmox.BackupJob{}), e))
		}
	}
	return all
}
