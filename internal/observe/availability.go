package observe

import "pvebox/internal/proxmox"

// AvailabilityFacts are read only for what asks for HA or replication.
type AvailabilityFacts struct {
	HA      *Lookup[*proxmox.Snapshot, *proxmox.HAConfig]
	HARules *Lookup[None, proxmox.Index]
	// Replicas are by VMID, and ReplicaStates by node.
	Replicas      *Lookup[None, map[int][]proxmox.Replica]
	ReplicaStates *Lookup[string, proxmox.Index]
}

func newAvailabilityFacts(s *set, c *proxmox.Client) AvailabilityFacts {
	a := proxmox.Availability{Client: c}
	return AvailabilityFacts{HA: each(s, a.HAConfig), HARules: single(s, a.HARules), Replicas: single(s, a.Replicas), ReplicaStates: each(s, a.ReplicaStates)}
}
