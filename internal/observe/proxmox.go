package observe

import (
	"context"
	"time"

	"pvebox/internal/proxmox"
	"pvebox/internal/tokenfile"
)

// ProxmoxFacts is what a pass reads from Proxmox only on demand.
type ProxmoxFacts struct {
	// Fresh is a guest as it is now, with its live status and what is pending.
	Fresh *Lookup[*proxmox.Guest, *proxmox.Guest]
	// Free is whether no guest at all has a VMID.
	Free *Lookup[int, bool]
	// NextID is the lowest free VMID.
	NextID *Lookup[None, int]
	Task   *Lookup[proxmox.UPID, proxmox.TaskState]
	// Tasks are a guest's on one node, newest first; or with VMID 0, the node's.
	Tasks *Lookup[proxmox.Ref, []proxmox.TaskEntry]
	// Storages and Appliances are by node.
	Storages   *Lookup[string, []proxmox.StorageStatus]
	Appliances *Lookup[string, []string]
	Volumes    *Lookup[StorageContent, []proxmox.Volume]
	// Snapshots are a guest's names for them.
	Snapshots *Lookup[proxmox.Ref, []string]
	// SnapshotConfigs are what a rollback would restore.
	SnapshotConfigs *Lookup[proxmox.SnapshotOf, proxmox.Config]
	CloudInit       *Lookup[proxmox.Ref, proxmox.CloudInitState]
	// Network and DNS are by node. Network is for one that this pass has written.
	Network *Lookup[string, NodeNetwork]
	DNS     *Lookup[string, proxmox.Config]
	// These are the cluster's own lists. PoolMembers are by pool.
	StorageConfigs, Pools, Accounts, Grants *Lookup[None, proxmox.Index]
	PoolMembers                             *Lookup[string, []string]
	BackupJobs                              *Lookup[None, []proxmox.BackupJob]
	BackupOptions                           *Lookup[None, proxmox.Index]
	NewestBackup                            *Lookup[proxmox.BackupPlace, time.Time]
	FirewallFacts
	AvailabilityFacts
	// Zones are those that run, and SDNEdits is what an apply would commit.
	Zones    *Lookup[None, proxmox.Index]
	SDNEdits *Lookup[None, proxmox.SDNEdits]
	// Saved is when the file at a path last got a token's secret, or "".
	Saved *Lookup[string, string]

	set set
}

// None is the key of a lookup that has one fact.
type None struct{}

// StorageContent is one kind of content on one storage of a node.
type StorageContent struct{ Node, Storage, Content string }

// NodeNetwork is a node's interfaces, and the diff of what is only staged.
type NodeNetwork struct {
	Interfaces []proxmox.NodeInterface
	Staged     string
}

// NewProxmoxFacts returns empty tables.
func NewProxmoxFacts(c *proxmox.Client) *ProxmoxFacts {
	f := &ProxmoxFacts{}
	f.Fresh = each(&f.set, func(ctx context.Context, g *proxmox.Guest) (*proxmox.Guest, error) {
		return c.Refresh(ctx, g, true)
	})
	f.Free = each(&f.set, c.IsFree)
	f.NextID = each(&f.set, func(ctx context.Context, _ None) (int, error) { return c.NextID(ctx) })
	f.Task = each(&f.set, c.Task)
	f.Tasks = each(&f.set, func(ctx context.Context, ref proxmox.Ref) ([]proxmox.TaskEntry, error) {
		return c.Tasks(ctx, ref.Node, ref.VMID)
	})
	f.Snapshots, f.CloudInit = each(&f.set, c.Snapshots), each(&f.set, c.CloudInit)
	f.SnapshotConfigs = each(&f.set, c.SnapshotConfig)
	f.Storages = each(&f.set, c.Storages)
	f.Appliances = each(&f.set, c.Appliances)
	f.Volumes = each(&f.set, func(ctx context.Context, s StorageContent) ([]proxmox.Volume, error) {
		return c.Content(ctx, s.Node, s.Storage, s.Content)
	})
	f.Network = each(&f.set, func(ctx context.Context, node string) (w NodeNetwork, err error) {
		w.Interfaces, w.Staged, err = c.Network(ctx, node)
		return w, err
	})
	f.DNS, f.PoolMembers = each(&f.set, c.DNS), each(&f.set, c.PoolMembers)
	f.StorageConfigs, f.Pools = single(&f.set, c.StorageConfigs), single(&f.set, c.Pools)
	f.Accounts, f.Grants = single(&f.set, c.Accounts), single(&f.set, c.Grants)
	f.BackupJobs, f.BackupOptions = single(&f.set, c.BackupJobs), single(&f.set, c.BackupOptions)
	f.NewestBackup = each(&f.set, c.NewestBackup)
	f.AvailabilityFacts = newAvailabilityFacts(&f.set, c)
	f.FirewallFacts = newFirewallFacts(&f.set, c)
	sdn := proxmox.SDNClient{Client: c}
	f.Zones, f.SDNEdits = single(&f.set, sdn.Zones), single(&f.set, sdn.Edits)
	f.Saved = each(&f.set, func(_ context.Context, path string) (string, error) { return tokenfile.Stamp(path) })
	return f
}

// single makes a lookup that has one fact.
func single[V any](s *set, read func(context.Context) (V, error)) *Lookup[None, V] {
	return each(s, func(ctx context.Context, _ None) (V, error) { return read(ctx) })
}

// Outdate forgets all that a round of pushes may have changed. Fresh guests and their firewalls
// stay: a guest that was written is replaced in the snapshot, and so is a new key.
func (f *ProxmoxFacts) Outdate() {
	for _, l := range f.set {
		if l != lookup(f.Fresh) && l != lookup(f.Firewalls) {
			l.reset()
		}
	}
}
