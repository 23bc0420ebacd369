package proxmox

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// NotAsked is the reason in an Unread field for what [Client.Fill] was not
// asked to read.
const NotAsked = "not read in this pass"

// Snapshot is what a cluster showed at one time. Each part that can be missing
// has a field that says why it is not to be trusted; empty means that it is.
type Snapshot struct {
	Version Version
	// Name is the cluster's, or the standalone node's.
	Name string
	// A standalone node is always Quorate.
	Standalone, Quorate bool
	// Nodes are sorted by name, and Guests by VMID.
	Nodes  []*Node
	Guests []*Guest
	// PoolsUnread is set if a guest's empty Pool may only be hidden.
	PoolsUnread string
	// VNets are those of the running SDN config, by name.
	VNets []VNet
	// SDN is that config whole, but lacks the zones if there is no vnet.
	SDN SDN
	// LeavingVNets are deleted but still run. Their subnets cannot be read.
	LeavingVNets []string
	SDNUnread    string
	Privileges   Privileges

	// Identity is "user@realm", or "user@realm!id" for a token.
	Identity string
	// TokenExpiry is zero if there is none, or it cannot be read.
	TokenExpiry time.Time

	// log is nil unless the cluster log was read before the guests were, as want says.
	log  *logMark
	want Want
	// quiet is true if the log is known to have had no line about a guest or a task since the last pass.
	quiet bool
}

// Guest returns the guest with a VMID, or nil.
func (s *Snapshot) Guest(vmid int) *Guest { return findGuest(s.Guests, vmid) }

func findGuest(sorted []*Guest, vmid int) *Guest {
	if i, ok := slices.BinarySearchFunc(sorted, vmid, func(g *Guest, id int) int { return cmp.Compare(g.VMID, id) }); ok {
		return sorted[i]
	}
	return nil
}

// Node returns the node with a name, or nil.
func (s *Snapshot) Node(name string) *Node {
	return lo.FindOrElse(s.Nodes, nil, func(n *Node) bool { return n.Name == name })
}

func (s *Snapshot) online(name string) bool {
	node := s.Node(name)
	return node != nil && node.Online
}

// lacks words a missing privilege, with its fix.
func (s *Snapshot) lacks(privilege, path string) *DeniedError {
	return &DeniedError{Privilege: privilege, Path: path, Identity: s.Identity}
}

// Version is a release of Proxmox VE.
type Version struct{ Major, Minor int }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// AgentPrivilege is what reading a VM's addresses takes in this release.
func (v Version) AgentPrivilege() string {
	if v.Major < 9 {
		return "VM.Monitor"
	}
	return "VM.GuestAgent.Audit"
}

// Node is a member of the cluster.
type Node struct {
	Name   string
	Online bool
	// Address is the one by which the other nodes know it.
	Address netip.Addr
	// FreeMemory is in bytes.
	FreeMemory int64
	// Interfaces are sorted by name, and include what is only staged.
	Interfaces []NodeInterface
	// Staged is the diff of network changes that were not applied yet.
	Staged string
	// Unread says why Interfaces is not to be trusted.
	Unread string
}

// NodeInterface is a NIC, bond, bridge or VLAN interface of a node.
type NodeInterface struct {
	Name, Type string
	Options    Config
}

// VNet is an SDN network, which a guest names as its bridge.
type VNet struct {
	Name string
	// VLAN is 0 unless the zone is a vlan or qinq zone.
	VLAN    int
	Subnets []Subnet
}

// Subnet is a prefix of a VNet. Gateway may be invalid, for none.
type Subnet struct {
	Prefix  netip.Prefix
	Gateway netip.Addr
}

// Power is whether a guest runs.
type Power string

// The states. PowerUnknown also covers those that last a moment, such as a
// stopped VM that a backup holds open.
const (
	PowerUnknown Power = ""
	Running      Power = "running"
	Stopped      Power = "stopped"
	Paused       Power = "paused"
)

func (p Power) String() string { return cmp.Or(string(p), "unknown") }

// Prelaunch is the run state of a VM whose process has not begun to run its guest.
const Prelaunch = "prelaunch"

// powerOf reads the open set of QEMU's run states.
func powerOf(status string) Power {
	switch status {
	case "running":
		return Running
	case "stopped":
		return Stopped
	case "paused", "suspended", "io-error", "internal-error", "guest-panicked", "watchdog", "debug":
		return Paused
	}
	return PowerUnknown
}

// Guest is a VM, a container or a template of either.
type Guest struct {
	VMID int
	Kind model.Kind
	// Name is the listing's: it lags, and may be empty or a stand-in like "VM 100".
	Node, Name, Pool string
	Tags             []string
	Template         bool
	HA               bool
	// Lock is why Proxmox holds the guest, such as "backup".
	Lock string
	// Status is unknown on a node that is not online. It and Uptime lag by some
	// seconds, except after [Client.Refresh].
	Status Power
	Uptime time.Duration
	// RunState is QEMU's own word for a VM with a process that is not simply running,
	// such as "io-error". It is set after [Client.Refresh], and wherever Status was in doubt.
	RunState string
	// Config has pending values merged in. If it is nil, Unread says why.
	Config Config
	Unread string
	// Live is what the guest itself reports. Nil means unknown, never none.
	Live []LiveInterface
	// LiveUnread is set only where a person should act, as for a missing privilege.
	LiveUnread string
	// Detail is set by [Client.Refresh].
	Detail *Detail
	// Remembered is true if Config is from an earlier pass. Live is then unknown.
	Remembered bool

	trace trace
}

// Ref says where the guest is.
func (g *Guest) Ref() Ref { return Ref{Kind: g.Kind, Node: g.Node, VMID: g.VMID} }

// Ref addresses a guest.
type Ref struct {
	Kind model.Kind
	Node string
	VMID int
}

func (r Ref) path(below ...string) string {
	return Path("nodes", r.Node, string(r.Kind), strconv.Itoa(r.VMID)) + Path(below...)
}

// LiveInterface is a network interface as seen from inside a guest.
type LiveInterface struct {
	Name string
	// MAC is in upper case, or empty.
	MAC string
	// Addresses keep their host bits, and include loopback and link-local ones.
	Addresses []netip.Prefix
}

// Detail is what only a guest's own status and pending list tell.
type Detail struct {
	PID int
	// Pending has only the options that wait for a restart, by key.
	Pending []Pending
}

// Pending is an option whose running value is not the configured one.
type Pending struct {
	Key, Current, Value string
	Delete              bool
}
