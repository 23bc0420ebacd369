package observe

import (
	"context"
	"errors"
	"slices"

	"pvebox/internal/proxmox"
)

// Facts is what a pass reads from Proxmox only to show it. Those of the whole
// cluster are by its snapshot, which says whom to ask.
type Facts struct {
	Backups     *Lookup[*proxmox.Snapshot, *proxmox.Backups]
	HA          *Lookup[*proxmox.Snapshot, proxmox.HAResources]
	Replication *Lookup[*proxmox.Snapshot, proxmox.Replications]
	Storages    *Lookup[*proxmox.Snapshot, []proxmox.Storage]
	// AuditsStorage is by a storage's name.
	AuditsStorage *Lookup[string, bool]
	// Machines and Tasks are by node.
	Machines  *Lookup[string, proxmox.Machine]
	Tasks     *Lookup[string, []proxmox.TaskEntry]
	Devices   *Lookup[proxmox.NodeBus, []proxmox.Device]
	Mappings  *Lookup[proxmox.Bus, []proxmox.Mapped]
	Snapshots *Lookup[*proxmox.Guest, []proxmox.GuestSnapshot]
	Systems   *Lookup[*proxmox.Guest, proxmox.System]

	reader proxmox.Facts
	set    set
}

// NewFacts returns empty tables.
func NewFacts(r proxmox.Facts) *Facts {
	f := &Facts{reader: r}
	f.Backups, f.HA, f.Replication, f.Storages = each(&f.set, r.Backups), each(&f.set, r.HA), each(&f.set, r.Replication), each(&f.set, r.Storages)
	f.Machines, f.Tasks, f.Devices, f.Mappings = each(&f.set, r.Machine), each(&f.set, r.Tasks), each(&f.set, r.Devices), each(&f.set, r.Mappings)
	f.AuditsStorage = each(&f.set, r.AuditsStorage)
	f.Snapshots, f.Systems = byNode(&f.set, r.Snapshots), byNode(&f.set, r.System)
	return f
}

// Outdate forgets what a round of pushes may have changed. A guest that was written is a new key.
func (f *Facts) Outdate() {
	if f.reader.BackupJobsChanged() {
		f.Backups.reset()
	}
	f.HA.reset()
	f.Replication.reset()
	f.Storages.reset()
}

// AwaitSlow waits for the storages that were too slow to list their backups, and
// reports whether there were any. The next plan has what became of them.
func (f *Facts) AwaitSlow(ctx context.Context) bool {
	for _, a := range f.Backups.known {
		if a.value != nil && slices.ContainsFunc(a.value.Stores, func(s proxmox.BackupStore) bool { return errors.Is(s.Err, proxmox.ErrStillListing) }) {
			f.reader.AwaitListings(ctx)
			f.Backups.reset()
			return true
		}
	}
	return false
}

// byNode makes a lookup that gives the guests of each node a queue of their own. A
// node that leaves some in a row without an answer is not asked for the rest.
func byNode[V any](s *set, read func(context.Context, *proxmox.Guest) (V, error)) *Lookup[*proxmox.Guest, V] {
	return add(s, func(ctx context.Context, guests []*proxmox.Guest) ([]answer[V], error) {
		answers := make([]answer[V], len(guests))
		for i, err := range proxmox.AskEach(guests, func(i int) (err error) {
			answers[i].value, err = read(ctx, guests[i])
			return err
		}) {
			answers[i].err = err
		}
		return answers, ctx.Err()
	})
}
