package model

import "time"

// Facts is what a pass knows of backups, snapshots, replication and storage. What a
// guest's row shows counts even if the pass could not read it again: Unread tells.
type Facts struct {
	// Backups has each guest whose backup state is known, by VMID.
	Backups []GuestBackup `json:"backups,omitempty"`
	// Snapshots has each guest that has any, the one with the oldest first.
	Snapshots []GuestSnapshots `json:"snapshots,omitempty"`
	// Replication has each guest that is replicated, by VMID.
	Replication []GuestReplication `json:"replication,omitempty"`
	// Storages are those that this pass has measured, by name and node.
	Storages []StorageUse `json:"storages,omitempty"`
	// Unread has each group of which some part could not be read, with the first reason.
	Unread []UnreadFacts `json:"unread,omitempty"`
}

// BackupState is a guest's value of the custom field pvebox_backup.
type BackupState string

// The backup states.
const (
	// BackupNone means that no enabled job covers the guest.
	BackupNone BackupState = "none"
	// BackupScheduled means that one does, and its backups cannot be read or none is due yet.
	BackupScheduled BackupState = "scheduled"
	BackupOK        BackupState = "ok"
	// BackupOverdue means that the schedule's last run left no backup.
	BackupOverdue BackupState = "overdue"
	BackupFailed  BackupState = "failed"
)

// BackupStates lists every backup state.
var BackupStates = []BackupState{BackupNone, BackupScheduled, BackupOK, BackupOverdue, BackupFailed}

// GuestBackup is how one guest is backed up.
type GuestBackup struct {
	Object
	State BackupState `json:"state"`
	// Last is the day of the newest backup, or zero if none is known.
	Last time.Time `json:"last,omitzero"`
}

// GuestSnapshots is a guest that has snapshots.
type GuestSnapshots struct {
	Object
	// Oldest is the day on which the oldest was taken.
	Oldest time.Time `json:"oldest"`
}

// GuestReplication is a guest that is replicated.
type GuestReplication struct {
	Object
	// Failing is true if the last run of any of its jobs failed.
	Failing bool `json:"failing"`
}

// StorageUse is how full a storage is, in bytes.
type StorageUse struct {
	Name string `json:"name"`
	// Node is empty for a shared storage, which is listed once.
	Node  string `json:"node,omitempty"`
	Used  int64  `json:"used"`
	Total int64  `json:"total"`
}

// FactGroup is some facts that are read together. Each is also a word of skip.
type FactGroup string

// The groups.
const (
	FactBackups     FactGroup = "backups"
	FactHA          FactGroup = "ha"
	FactSnapshots   FactGroup = "snapshots"
	FactReplication FactGroup = "replication"
	FactHardware    FactGroup = "hardware"
	FactStorages    FactGroup = "storages"
	FactPlatform    FactGroup = "platform"
)

// FactGroups lists every group.
var FactGroups = []FactGroup{FactBackups, FactHA, FactSnapshots, FactReplication, FactHardware, FactStorages, FactPlatform}

// UnreadFacts is a group that keeps its last values, and why.
type UnreadFacts struct {
	Group  FactGroup `json:"group"`
	Reason string    `json:"reason"`
}
