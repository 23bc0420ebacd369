package observe

import (
	"context"

	"pvebox/internal/proxmox"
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
	Volumes    *Lookup[Shelf, []proxmox.Volume]
	// Snapshots are a guest's names for them.
	Snapshots *Lookup[proxmox.Ref, []string]
	CloudInit *Lookup[proxmox.Ref, proxmox.CloudInitState]

	set set
}

// None is the key of a lookup that has one fact.
type None struct{}

// Shelf is one kind of content on one storage of a node.
type Shelf struct{ Node, Storage, Content string }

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
		return c.Tasks(ctx, ref.Node, ref.VMID, false)
	})
	f.Snapshots, f.CloudInit = each(&f.set, c.Snapshots), each(&f.set, c.CloudInit)
	f.Storages = each(&f.set, c.Storages)
	f.Appliances = each(&f.set, c.Appliances)
	f.Volumes = each(&f.set, func(ctx context.Context, s Shelf) ([]proxmox.Volume, error) {
		return c.Content(ctx, s.Node, s.Storage, s.Content)
	})
	return f
}

// Outdate forgets all that a round of pushes may have changed. Fresh guests stay:
// a guest that was written is replaced in the snapshot, and so is a new key.
func (f *ProxmoxFacts) Outdate() {
	for _, l := range f.set {
		if l != lookup(f.Fresh) {
			l.reset()
		}
	}
}
