package proxmox

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// ReplicationJob copies a guest's disks to another node.
type ReplicationJob struct {
	ID, Target string
	Disabled   bool
	// Read is true if the guest's node has told whether it has ever Synced, and is Failing now.
	Read, Synced, Failing bool
	// Err is why that node did not answer.
	Err error
}

// Replications are by VMID, and then by target.
type Replications map[int][]ReplicationJob

// Replication reads the jobs, and their health from each node that runs some.
func (f Facts) Replication(ctx context.Context, s *Snapshot) (Replications, error) {
	entries, err := f.list(ctx, "/cluster/replication", nil)
	if err != nil {
		return nil, err
	}
	type report struct {
		jobs []Config
		err  error
	}
	reports := map[string]*report{}
	var reads sync.WaitGroup
	entries = slices.DeleteFunc(entries, func(e Config) bool { return e["remove_job"] != "" || s.Guest(int(e.Int("guest"))) == nil })
	for _, e := range entries {
		if node := s.Guest(int(e.Int("guest"))).Node; reports[node] == nil {
			r := &report{err: ErrOffline}
			if reports[node] = r; s.online(node) {
				reads.Go(func() { r.jobs, r.err = f.list(ctx, Path("nodes", node, "replication"), nil) })
			}
		}
	}
	reads.Wait()

	all := Replications{}
	slices.SortFunc(entries, func(a, b Config) int { return cmp.Compare(a["id"], b["id"]) })
	for _, e := range entries {
		vmid := int(e.Int("guest"))
		r := reports[s.Guest(vmid).Node]
		job := ReplicationJob{ID: e["id"], Target: e["target"], Disabled: e.Bool("disable"), Err: r.err}
		if i := slices.IndexFunc(r.jobs, func(status Config) bool { return status["id"] == job.ID }); i >= 0 {
			// After a failover the node turns a job around before its config does.
			status := r.jobs[i]
			job.Target, job.Read = cmp.Or(status["target"], job.Target), true
			job.Synced, job.Failing = status.Int("last_sync") > 0, status.Int("fail_count") > 0
		}
		all[vmid] = append(all[vmid], job)
		slices.SortStableFunc(all[vmid], func(a, b ReplicationJob) int { return cmp.Compare(a.Target, b.Target) })
	}
	return all, nil
}
