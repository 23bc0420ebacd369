// Package model holds the words that the rest of pvebox shares: keys, field
// values, settings, the state stored on NetBox rows, and the report of a pass.
//
// It imports nothing else of pvebox and does no I/O.
package model

import (
	"strconv"
	"strings"
)

// Kind is the sort of object that a Key names.
type Kind string

// The kinds of object that have a row and a status of their own.
const (
	KindQEMU    Kind = "qemu"
	KindLXC     Kind = "lxc"
	KindNode    Kind = "node"
	KindCluster Kind = "cluster"
	// KindRow is a virtual machine in NetBox that has no guest yet.
	KindRow Kind = "row"
	// KindShared is a row that belongs to no one object, such as a tag or a VLAN.
	KindShared Kind = "shared"
)

// Key names an object within a cluster: "qemu/101", "node/pve1".
type Key string

// NewKey joins a kind and an id.
func NewKey(kind Kind, id string) Key { return Key(string(kind) + "/" + id) }

// GuestKey is the key of a guest.
func GuestKey(kind Kind, vmid int) Key { return NewKey(kind, strconv.Itoa(vmid)) }

// Kind returns the part before the slash.
func (k Key) Kind() Kind {
	kind, _, _ := strings.Cut(string(k), "/")
	return Kind(kind)
}

// ID returns the part after the slash.
func (k Key) ID() string {
	_, id, _ := strings.Cut(string(k), "/")
	return id
}

// Compare orders keys by kind, and numeric ids by their value.
func (k Key) Compare(other Key) int {
	if c := strings.Compare(string(k.Kind()), string(other.Kind())); c != 0 {
		return c
	}
	a, errA := strconv.Atoi(k.ID())
	b, errB := strconv.Atoi(other.ID())
	if errA == nil && errB == nil {
		return a - b
	}
	return strings.Compare(k.ID(), other.ID())
}

// Side is one of the two systems.
type Side string

// The two sides.
const (
	Proxmox Side = "proxmox"
	NetBox  Side = "netbox"
)

// The tags that pvebox reads and sets. No tag with the prefix TagOwn crosses
// between the sides.
const (
	TagOwn     = "pvebox"
	TagManaged = "pvebox-managed"
	TagIgnore  = "pvebox-ignore"
	TagDestroy = "pvebox-destroy"
	TagOrphan  = "pvebox-orphan"
)

// Status is an object's value of the custom field pvebox_sync.
type Status string

// The statuses, from healthy to worst.
const (
	Mirrored      Status = "mirrored"
	Synced        Status = "synced"
	PendingReboot Status = "pending-reboot"
	Waiting       Status = "waiting"
	Drifted       Status = "drifted"
	Blocked       Status = "blocked"
	Conflict      Status = "conflict"
	Failed        Status = "failed"
)

// Statuses lists every status, from healthy to worst.
var Statuses = []Status{Mirrored, Synced, PendingReboot, Waiting, Drifted, Blocked, Conflict, Failed}

// Healthy reports whether nothing is outstanding.
func (s Status) Healthy() bool { return s == Mirrored || s == Synced }

// Owner says who may write a field on a row that is not managed.
type Owner string

// The owners. Fields that belong to people are in no table at all.
const (
	// OwnedByProxmox fields are always mirrored.
	OwnedByProxmox Owner = "proxmox"
	// Shared fields are written only while empty or as pvebox last wrote them.
	Shared Owner = "shared"
	// OwnedByIntent fields live where pvebox cannot write, such as a config context.
	OwnedByIntent Owner = "intent"
)

// Class says what it takes to change a field in Proxmox.
type Class string

// The change classes. A field without one is never pushed.
const (
	InPlace       Class = "in-place"
	InPlaceReboot Class = "in-place-reboot"
	GrowOnly      Class = "grow-only"
	Migrate       Class = "migrate"
	Manual        Class = "manual"
	Immutable     Class = "immutable"
)
