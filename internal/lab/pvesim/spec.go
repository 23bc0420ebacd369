package pvesim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"pvebox/internal/lab/fixtures"
)

// The login that may do what no token can, such as setting a bind mount.
const (
	RootUser     = "root@pam"
	RootPassword = "simulated-root-password"
)

// TokenID names the token that [Sim.Token] returns.
const TokenID = "pvebox@pve!sync"

// Spec describes a cluster. Its zero value is a usable one.
type Spec struct {
	Major      int    // 8 or 9 (the default)
	Cluster    string // default "lab"
	Standalone bool   // one node and no cluster

	Nodes    []Node    // default pve1 and pve2
	Storages []Storage // default: DefaultStorages
	Files    []File    // ISOs, container templates and disk images
	Pools    []Pool    // a guest's pool need not be listed
	Zones    []Zone    // applied SDN
	Guests   []Guest

	BackupJobs   []Options   // by the API's names: id, schedule, storage, all, exclude, pool, vmid, node, enabled, ...
	Backups      []BackupRun // the runs so far
	HARules      []HARule
	Replications []Replication
	Mappings     []Mapping
	Usage        []Usage        // default: 64 TiB, as full as its volumes make it
	TimeZone     *time.Location // the nodes', in which schedules are read; default UTC

	// DHCP gives every guest's NIC that has no static address one from Lease.
	DHCP bool
	// Lease is the DHCP server. The default is DefaultLease.
	Lease func(Lease) netip.Prefix

	// Seed varies the MACs and UUIDs that the simulator makes up. So does the cluster's name.
	Seed uint64
	// Latency is added to every reply.
	Latency time.Duration
	// Delays turns on Proxmox's own waits: 3 s for a 401 or a silent agent, 10 s for a file lock.
	Delays bool
	// DiscardRequests counts requests without keeping them, for long runs.
	DiscardRequests bool

	// DataDir holds Proxmox's API schemas. The default is PVEBOX_TEST_DATA, unless NoSchema is set.
	DataDir  string
	NoSchema bool
	// Wrap, if set, stands between each node's HTTPS server and its handler.
	Wrap func(http.Handler) http.Handler
}

// Options is a set of Proxmox options or request parameters, as text.
type Options map[string]string

// Node is one hypervisor.
type Node struct {
	Name       string
	Address    string      // management address with mask; default 10.255.0.N/24
	CPUs       int         // default 32
	Sockets    int         // default 1
	CPUModel   string      // default "Simulated CPU"
	Version    string      // such as "9.0.3"; default: 8.4.1 or 9.1.1
	Devices    []Device    // PCI and USB, besides a host bridge and a network card
	MemoryMiB  int64       // default 256 GiB
	Interfaces []Interface // default: vmbr0 on eno1 with Address, and the VLAN-aware vmbr1 on eno2
	DNS        Options     // search, dns1, dns2, dns3
	Port       int         // on loopback; default: any free one
}

// Interface is one entry of a node's network configuration. The option
// "further_addresses" lists address lines that the API does not show, and that
// any edit of the node's network loses.
type Interface struct {
	Name    string
	Type    string  // eth, bond, bridge, vlan, OVSBridge, OVSBond, OVSPort or OVSIntPort
	Options Options // by the API's names: cidr, gateway, bridge_ports, slaves, mtu, ...
}

// Storage is one entry of the storage configuration.
type Storage struct {
	ID      string
	Type    string  // dir, lvmthin, nfs, rbd, zfspool, ...
	Options Options // by the API's names: content, nodes, shared, path, ...
}

// File is an ISO, a container template or a disk image on a storage.
type File struct {
	VolID string // such as "local:iso/debian.iso" or "shared:import/debian.qcow2"
	Node  string // default: every node
	Size  int64  // bytes, of the disk if it is an image; default: the length of Data, or 2 GiB
	Data  []byte
}

// Pool is a resource pool.
type Pool struct{ ID, Comment string }

// Zone is an SDN zone.
type Zone struct {
	ID     string
	Type   string // simple, vlan, qinq, vxlan or evpn
	Bridge string
	Tag    int // a qinq zone's outer VLAN
	VNets  []VNet
}

// VNet is an SDN network, which guests name as their bridge.
type VNet struct {
	ID, Alias string
	Tag       int
	Subnets   []Subnet
}

// Subnet is an SDN subnet.
type Subnet struct{ CIDR, Gateway string }

// Kind is "qemu" or "lxc".
type Kind string

// The kinds of guest.
const (
	QEMU Kind = "qemu"
	LXC  Kind = "lxc"
)

// Guest is a guest that exists already. Its options are stored as given, with
// no checks. The volumes, storages and pool that it names are made if missing.
type Guest struct {
	VMID    int    // default: the lowest free one
	Kind    Kind   // default QEMU
	Node    string // default: the first
	Running bool
	Pool    string
	HA      bool

	Snapshots []Snapshot // oldest first

	Config  Options
	Pending Options
	File    string // the text of a config file, in place of Config and Pending

	// Numbers lists text options to serve as JSON numbers, as older releases do with memory.
	Numbers []string
	// QMPStatus is the detail of a running VM that does not really run: paused, io-error, ...
	QMPStatus string
	Agent     Agent
}

// SampleGuest returns a stopped guest with a sample's config file.
func SampleGuest(vmid int, sample fixtures.Sample) Guest {
	return Guest{VMID: vmid, Kind: Kind(sample.Type), File: sample.File}
}

// DefaultStorages returns local (files), local-lvm (disks) and shared (both, on NFS).
func DefaultStorages() []Storage {
	return []Storage{
		{"local", "dir", Options{"path": "/var/lib/vz", "content": "iso,vztmpl,backup,import"}},
		{"local-lvm", "lvmthin", Options{"vgname": "pve", "thinpool": "data", "content": "images,rootdir"}},
		{"shared", "nfs", Options{
			"server": "nas.example.net", "export": "/export/pve", "path": "/mnt/pve/shared",
			"content": "images,rootdir,iso,vztmpl,import",
		}},
	}
}

func (s Spec) withDefaults() (Spec, error) {
	s.Major, s.Cluster = cmp.Or(s.Major, 9), cmp.Or(s.Cluster, "lab")
	if len(s.Nodes) == 0 {
		s.Nodes = []Node{{Name: "pve1"}, {Name: "pve2"}}
		if s.Standalone {
			s.Nodes = s.Nodes[:1]
		}
	}
	if s.Storages == nil {
		s.Storages = DefaultStorages()
	}
	if s.Lease == nil {
		s.Lease = DefaultLease
	}
	s.TimeZone = cmp.Or(s.TimeZone, time.UTC)
	s.DataDir = cmp.Or(s.DataDir, fixtures.Dir())
	switch {
	case s.Major != 8 && s.Major != 9:
		return s, fmt.Errorf("cannot simulate Proxmox %d; choose 8 or 9", s.Major)
	case s.Standalone && len(s.Nodes) > 1:
		return s, fmt.Errorf("a standalone Proxmox has one node, not %d", len(s.Nodes))
	}
	return s, nil
}

func (n Node) withDefaults(number int) Node {
	n.Name = cmp.Or(n.Name, fmt.Sprintf("pve%d", number))
	n.Address = cmp.Or(n.Address, fmt.Sprintf("10.255.0.%d/24", number))
	n.CPUs, n.MemoryMiB = cmp.Or(n.CPUs, 32), cmp.Or(n.MemoryMiB, 256<<10)
	n.Sockets, n.CPUModel = cmp.Or(n.Sockets, 1), cmp.Or(n.CPUModel, "Simulated CPU")
	if n.DNS == nil {
		n.DNS = Options{"search": "example.net", "dns1": "192.0.2.53"}
	}
	if n.Interfaces == nil {
		n.Interfaces = []Interface{
			{Name: "eno1", Type: "eth"}, {Name: "eno2", Type: "eth"}, {Name: "eno3", Type: "eth"}, {Name: "eno4", Type: "eth"},
			{"vmbr0", "bridge", Options{"autostart": "1", "bridge_ports": "eno1", "cidr": n.Address}},
			{"vmbr1", "bridge", Options{"autostart": "1", "bridge_ports": "eno2", "bridge_vlan_aware": "1", "bridge_vids": "2-4094"}},
		}
	}
	return n
}
