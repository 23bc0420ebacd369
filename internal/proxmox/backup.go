package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
)

// BackupJob is a scheduled backup of the cluster.
type BackupJob struct {
	ID string
	// VMIDs are the guests that it names. It has none if it covers a pool, or all.
	VMIDs []int
}

// BackupJobs lists the cluster's jobs, by id.
func (c *Client) BackupJobs(ctx context.Context) ([]BackupJob, error) {
	entries, err := c.GetList(ctx, "/cluster/backup", nil)
	jobs := make([]BackupJob, len(entries))
	for i, e := range entries {
		jobs[i].ID = e["id"]
		for _, text := range strings.FieldsFunc(e["vmid"], func(r rune) bool { return r < '0' || r > '9' }) {
			vmid, _ := strconv.Atoi(text) // It is all digits.
			jobs[i].VMIDs = append(jobs[i].VMIDs, vmid)
		}
	}
	slices.SortFunc(jobs, func(a, b BackupJob) int { return cmp.Compare(a.ID, b.ID) })
	return jobs, err
}
