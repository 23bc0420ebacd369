package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	clone "github.com/huandu/go-clone/generic"
)

// StateVersion is the format of State that this build reads and writes.
const StateVersion = 1

// State is the custom field pvebox_state: all that pvebox remembers of a row.
// It is always written in the same request as the values it describes.
type State struct {
	Version int `json:"v"`
	// Row is the id of the row that the state was written to, which exposes a
	// copy. It is 0 until the row's second write.
	Row int `json:"row,omitempty"`
	// Cluster is the cluster's name when pvebox first saw it.
	Cluster string `json:"cluster,omitempty"`
	// Key is a guest's key, a node's name, a slot such as "net0", or the label of a cluster.
	Key string `json:"key,omitempty"`
	// Parent is the id of the row that holds this one.
	Parent int `json:"parent,omitempty"`
	// Created is true only if pvebox made the row. No other row is ever deleted.
	Created bool     `json:"created,omitempty"`
	Base    Baseline `json:"base,omitempty"`
	// Gone is when the object was proven to have left Proxmox.
	Gone time.Time `json:"gone,omitzero"`

	// Birthmark is a VM's SMBIOS UUID, or a container's MACs.
	Birthmark []string `json:"birthmark,omitempty"`
	// Managed is true once a pass has merged the row and its parts as tagged.
	Managed bool `json:"managed,omitempty"`
	// Strays are parts that had nothing behind them before the row was tagged.
	Strays []string `json:"strays,omitempty"`
	// Slots remembers which new part went to which slot, until the part has a state.
	Slots Slots `json:"slots,omitempty"`
	// Source is what pvebox built the guest from.
	Source  string   `json:"source,omitempty"`
	Build   *Build   `json:"build,omitempty"`
	Task    *Task    `json:"task,omitempty"`
	Restart *Restart `json:"restart,omitempty"`
	// Failure is how the first release kept a guest's. It is read into Failures.
	Failure *Failure `json:"failure,omitempty"`
	// Unfinished are the tasks that failed after they had changed the guest.
	Unfinished []Unfinished `json:"unfinished,omitempty"`
	// Definition is the one that the guest was built from, and Seed its cloud-init ISO.
	Definition *Definition `json:"definition,omitempty"`
	Seed       *Seed       `json:"seed,omitempty"`
	// Order is how the guest was ordered.
	Order Order `json:"order,omitzero"`
	// Undo lists options that a failed write may have left pending.
	Undo []string `json:"undo,omitempty"`
	// Redrive is true while the cloud-init drive may lack what pvebox has set.
	Redrive bool `json:"redrive,omitempty"`
	// Named is true once pvebox has restarted the guest, and so keeps its DNS name.
	Named bool `json:"named,omitempty"`
	// DestroyMarkedAt is when the guest's wait for its destroy began.
	DestroyMarkedAt time.Time   `json:"doomed,omitzero"`
	Retirement      *Retirement `json:"retirement,omitempty"`
	// Destroyed is true if the guest is gone because pvebox destroyed it.
	Destroyed bool `json:"destroyed,omitempty"`
	// Noted has a hash of each open matter that is already in the journal, and
	// Notes counts how often some were closed, so that one that comes back is new.
	Noted []string `json:"noted,omitempty"`
	Notes int      `json:"notes,omitempty"`

	// Action is the last that was taken off the row.
	Action *TakenAction `json:"action,omitempty"`
	// KnownTasks are the guest's newest tasks that the row knows of. A later one of pvebox's shows that the row was restored.
	KnownTasks []string `json:"known_tasks,omitempty"`
	// Disputed is a hash of the guest's config while the row tells of a conflict or drift.
	Disputed string `json:"disputed,omitempty"`

	// System is what the guest's agent last said that it runs.
	System System `json:"system,omitzero"`
	// Backups says which backups and runs are not this guest's.
	Backups BackupBounds `json:"backups,omitzero"`

	// Failures are by the part that failed, such as "pools.web".
	Failures Failures `json:"failures,omitempty"`
	// Staging is set from a node's first staged edit until the node is back with it applied.
	Staging *Staging `json:"staging,omitempty"`
	// Unsaved has the API tokens whose secret is not yet known to be in its file.
	Unsaved Stamps `json:"unsaved,omitempty"`

	// Called is what Proxmox or the config calls a cluster now, if that is not Cluster.
	Called string `json:"called,omitempty"`
	// NodeAddress is the one by which the cluster knows a device's node.
	NodeAddress netip.Addr `json:"node_address,omitzero"`
	// Guards is what a cluster's guards remember.
	Guards GuardMemory `json:"guards,omitzero"`
	// Ledger is a cluster's, while the config has tenants.
	Ledger *Ledger `json:"ledger,omitempty"`
	// Subnets are the SDN subnets that a cluster had in the last pass.
	Subnets []string `json:"subnets,omitempty"`
	// SDN is a cluster's, while it lists zones.
	SDN SDN `json:"sdn,omitzero"`
	// VNetVLANs are the ids of VLANs in groups that were found to serve a cluster's vnets.
	VNetVLANs []int `json:"vnet_vlans,omitempty"`
	// LeftVLANs are the ids of those that a guest has moved away from, until its interfaces follow.
	LeftVLANs []int `json:"left_vlans,omitempty"`
	// Unplaced are the addresses that a guest has reported, and whose VRF is in doubt.
	Unplaced []PortAddress `json:"unplaced,omitempty"`

	// OwnMAC is true if pvebox made the interface's primary MAC row.
	OwnMAC bool `json:"own_mac,omitempty"`

	// Address and Origin say which address pvebox assigned to Parent, and why.
	Address string `json:"address,omitempty"`
	Origin  Origin `json:"origin,omitempty"`
	// DNSName is the name that pvebox wrote on the address.
	DNSName string        `json:"dns_name,omitempty"`
	Tenant  AddressTenant `json:"tenant,omitzero"`
}

// PortAddress is an address on a slot.
type PortAddress struct {
	Port    string       `json:"port"`
	Address netip.Prefix `json:"address"`
}

// AddressTenant is the tenant that pvebox gave an address.
type AddressTenant struct {
	ID int `json:"id,omitempty"`
	// Follows is true if it is the machine's, even if that is none.
	Follows bool `json:"follows,omitempty"`
}

// System is the platform that an agent named, and the guest's ostype at the time.
type System struct {
	Platform string `json:"platform"`
	OSType   string `json:"ostype,omitempty"`
}

// BackupBounds are the times before which a guest had nothing to do with backups. Either may be zero.
type BackupBounds struct {
	// Born is when it got its VMID: older backups are another guest's.
	Born time.Time `json:"born,omitzero"`
	// Covered is when a job was first seen to cover it: it missed no older run.
	Covered time.Time `json:"covered,omitzero"`
}

// Slots maps a slot to the id of a part's row.
type Slots map[string]int

// Origin is how pvebox came by an address.
type Origin string

// The origins. Only an allocated address is ever pushed.
const (
	Configured Origin = "config"
	Reported   Origin = "live"
	Allocated  Origin = "allocated"
)

// Build is a guest that pvebox is creating.
type Build struct {
	// Nonce is in the new guest's description, and proves whose it is.
	Nonce string `json:"nonce"`
	// Proven is true once the guest has been seen with the nonce.
	Proven bool `json:"proven,omitempty"`
	// Chosen is true if pvebox picked the VMID, and so may pick another.
	Chosen bool `json:"chosen,omitempty"`
	// Node is where the guest is to end up.
	Node string `json:"node"`
	// Fetched is an image that was downloaded only to be imported.
	Fetched string `json:"fetched,omitempty"`
	// Relocates is true until a clone that had to be made on another storage is on its own.
	Relocates bool `json:"relocates,omitempty"`
	// Inherited are the static addresses of the guest that it is a copy of.
	Inherited []string `json:"inherited,omitempty"`
}

// Definition names the environment definition that a guest was built from.
type Definition struct {
	Name string `json:"name"`
	Hash string `json:"hash"`
	// SnapshotDue is true until the snapshot that it asks for is seen.
	SnapshotDue bool `json:"snapshot_due,omitempty"`
}

// Seed is what a VM's cloud-init ISO depends on besides the VM's config.
type Seed struct {
	// Packages are the last that the context named, with spaces between them.
	Packages string `json:"packages,omitempty"`
	// Serial counts the times that pvebox has set the password.
	Serial int `json:"serial,omitempty"`
	// Node is where the ISO was last seen.
	Node string `json:"node,omitempty"`
}

// Task is a request to Proxmox that is recorded before it is sent, so that a
// later pass can find out what became of it.
type Task struct {
	Kind string `json:"kind"`
	// Part is what it is for, and fails alone. The first release named none.
	Part string `json:"part,omitempty"`
	// RequestHash stands for what was asked.
	RequestHash string    `json:"intent"`
	At          time.Time `json:"at"`
	Node        string    `json:"node"`
	// Target is what the task should bring about, such as the new node.
	Target string `json:"target,omitempty"`
	// Options are those it sets that had nothing pending before, or what a restart waits for.
	Options []string `json:"options,omitempty"`
	// Fields are those that it is to change, as they were.
	Fields Readings `json:"fields,omitempty"`
	// Before has the guest's newest tasks at the time: any later one may be this.
	Before []string `json:"before,omitempty"`
	// UPID is empty until Proxmox's reply has been recorded.
	UPID string `json:"upid,omitempty"`
}

// Restart is what pvebox changed on a running guest that may need one.
type Restart struct {
	// Options were sent by pvebox, so are its own if Proxmox lists them as pending.
	Options []string `json:"options,omitempty"`
	// Running has, for changes that Proxmox never lists, the value that still runs.
	Running Baseline `json:"running,omitempty"`
	// PID and Node name the process that runs with the old values.
	PID  int    `json:"pid"`
	Node string `json:"node"`
}

// Failure is a push that Proxmox refused.
type Failure struct {
	RequestHash string    `json:"intent"`
	Reason      string    `json:"reason"`
	Count       int       `json:"count"`
	Retry       time.Time `json:"retry"`
	// Shows is true if the task failed, and yet left things as they were asked for.
	Shows bool `json:"shows,omitempty"`
}

// Failures maps a part of an object to its last failure.
type Failures map[string]Failure

// Stamps maps a token to when its file was last written before the token was made, or to "".
type Stamps map[string]string

// Staging is a change to a node's network that pvebox has begun.
type Staging struct {
	// Before is the applied network, which Proxmox does not show while anything is staged.
	Before Network `json:"before"`
	// Edited are the interfaces for which pvebox has sent, or is about to send, an edit.
	Edited []string `json:"edited,omitempty"`
	// First is a hash of the first of them as its edit should leave it.
	First string `json:"first,omitempty"`
	// Applied is true once the request that applies it may have been sent.
	Applied bool `json:"applied,omitempty"`
	// Broken is why the node could not load the network that it had taken.
	Broken string `json:"broken,omitempty"`
}

// Network maps each interface of a node to its options.
type Network map[string]Interface

// Interface maps an option of a node's interface to its value.
type Interface map[string]string

// Clone returns a deep copy.
func (w Network) Clone() Network { return clone.Clone(w) }

// The ways in which a stored state is of no use.
var (
	ErrDamagedState = errors.New("pvebox_state is damaged")
	ErrNewerState   = errors.New("pvebox_state was written by a newer pvebox")
)

// ParseState reads the state stored on a row. It returns nil and no error if
// there is none.
func ParseState(data []byte, row int) (*State, error) {
	if len(data) == 0 || string(data) == "null" {
		return nil, nil
	}
	var s State
	err := json.Unmarshal(data, &s)
	switch {
	case s.Version > StateVersion:
		return nil, ErrNewerState
	case err != nil, s.Version < 1, s.Row != 0 && s.Row != row:
		return nil, ErrDamagedState
	}
	return &s, nil
}

// An address is compared by a pointer inside it, which a copy must share.
func init() { clone.MarkAsScalar(reflect.TypeFor[netip.Addr]()) }

// Clone returns a deep copy, and a blank state for nil.
func (s *State) Clone() *State {
	if s == nil {
		return &State{Version: StateVersion}
	}
	if _, plain := s.usual(); !plain {
		return clone.Clone(s)
	}
	next := *s
	next.Base, next.Birthmark = maps.Clone(s.Base), slices.Clone(s.Birthmark)
	return &next
}

// usualValues are those that nearly every row's state has, besides its baseline and birthmark.
type usualValues struct {
	version, parent                int
	created, managed, ownMAC       bool
	cluster, key, address, dnsName string
	origin                         Origin
	system                         System
	backups                        BackupBounds
	tenant                         AddressTenant
}

// usual also reports whether a state is plain: it has no other values, and so is quickly
// copied and compared by hand. Any other field, a new one too, is left to the libraries.
func (s *State) usual() (_ usualValues, plain bool) {
	rest := *s
	rest.Row, rest.Base, rest.Birthmark = 0, nil, nil
	values := usualValues{
		take(&rest.Version), take(&rest.Parent), take(&rest.Created), take(&rest.Managed), take(&rest.OwnMAC),
		take(&rest.Cluster), take(&rest.Key), take(&rest.Address), take(&rest.DNSName),
		take(&rest.Origin), take(&rest.System), take(&rest.Backups), take(&rest.Tenant),
	}
	return values, reflect.ValueOf(&rest).Elem().IsZero()
}

// take moves a value out of a field.
func take[T any](field *T) (value T) {
	value, *field = *field, value
	return value
}

// Equal reports whether two states would be stored alike. Row does not count:
// it is never worth a write of its own.
func (s *State) Equal(other *State) bool {
	if s == nil || other == nil {
		return s == other
	}
	if !maps.Equal(s.Base, other.Base) {
		return false
	}
	if mine, plain := s.usual(); plain && slices.Equal(s.Birthmark, other.Birthmark) {
		if theirs, plain := other.usual(); plain && mine == theirs {
			return true
		}
	}
	a, b := *s, *other
	a.Row, b.Row, a.Base, b.Base = 0, 0, nil, nil
	return reflect.DeepEqual(&a, &b) || bytes.Equal(a.JSON(), b.JSON())
}

// JSON is the stored form.
func (s *State) JSON() []byte {
	data, _ := json.Marshal(s) // No field can fail to marshal.
	return data
}

// WasCreated reports whether there is a state, and it says that pvebox made the row.
func (s *State) WasCreated() bool { return s != nil && s.Created }
