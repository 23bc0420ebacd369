package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

const replicationJobs = "/cluster/replication"

// Replica is the config of a replication job.
type Replica struct {
	ID, Target string
	// Removing is true from its deletion until its node has cleaned up.
	Removing bool
	// Config has the rest: source, schedule, rate and disable.
	Config Config
}

// Replicas reads the jobs of the guests that the credential may see, by VMID.
func (a Availability) Replicas(ctx context.Context) (map[int][]Replica, error) {
	entries, err := a.Client.GetList(ctx, replicationJobs, nil)
	slices.SortFunc(entries, func(a, b Config) int { return cmp.Compare(a["id"], b["id"]) })
	all := map[int][]Replica{}
	for _, e := range entries {
		vmid := int(e.Int("guest"))
		all[vmid] = append(all[vmid], Replica{ID: e["id"], Target: e["target"], Removing: e["remove_job"] != "", Config: e})
	}
	return all, err
}

// ReplicaStates reads how the jobs that a node runs have fared, by their ids.
func (a Availability) ReplicaStates(ctx context.Context, node string) (Index, error) {
	return readIndex(ctx, a.Client, Path("nodes", node, "replication"), "id", nil)
}

// NewReplica names a job for the guest, with the lowest number that none of its others has.
func (r Ref) NewReplica(target string, others []Replica) Replica {
	for number := 0; ; number++ {
		id := fmt.Sprintf("%d-%d", r.VMID, number)
		if !slices.ContainsFunc(others, func(other Replica) bool { return other.ID == id }) {
			return Replica{ID: id, Target: target}
		}
	}
}

// Create makes the job. Its id is sent, so that a repeat makes no second one.
func (r Replica) Create(params Params) Write {
	return Post(replicationJobs, params.with("id", r.ID).with("type", "local").with("target", r.Target))
}

// Update sets some of the job's options, and deletes those that are "". Its target is fixed.
func (r Replica) Update(changed Params) Write {
	return Put(replicationJobs+Path(r.ID), Edit(changed, ""))
}

// Remove has the guest's node delete the job, with its copy on the target.
func (r Replica) Remove() Write { return Delete(replicationJobs+Path(r.ID), nil) }
