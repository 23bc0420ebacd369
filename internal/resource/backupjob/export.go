package backupjob

import (
	"encoding/json"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// Export gives a job's options as an entry would say them. A list of guests is left to those, so that it has one owner.
func Export(_ string, options proxmox.Config) proxmox.Config {
	return lo.OmitByKeys(normal(options), []string{"vmid"})
}

// ExportGuest names the jobs that have a guest on their list.
func ExportGuest(g *resource.Guest, out *resource.Export) (json.RawMessage, error) {
	js, err := read(g.Plan)
	var ids []string
	for i, job := range js.all {
		if !(&member{Guest: g}).isOnList(&js.all[i]) {
			continue
		}
		if _, sayable := intent.BackupJobs.Attribute("id").Write(job.ID); sayable {
			ids = append(ids, job.ID)
		} else {
			out.Lacks(field(job.ID), "a job of vzdump.cron has no lasting id; make it anew in Proxmox")
		}
	}
	switch len(ids) {
	case 0:
		return nil, err
	case 1:
		return intent.JSON(ids[0]), nil
	}
	return intent.JSON(ids), nil
}
