package model

import "time"

// RowAction is what a person asks for once, in the field pvebox_action.
type RowAction string

// The actions of a row.
const (
	DoRestart        RowAction = "restart"
	DoSnapshot       RowAction = "snapshot"
	DoRollback       RowAction = "rollback"
	DoDeleteSnapshot RowAction = "delete-snapshot"
	DoBackup         RowAction = "backup"
	DoRetry          RowAction = "retry"
	DoUseNetBox      RowAction = "use-netbox"
	DoUseProxmox     RowAction = "use-proxmox"
)

// RowActions lists them as the form does.
var RowActions = []RowAction{DoRestart, DoSnapshot, DoRollback, DoDeleteSnapshot, DoBackup, DoRetry, DoUseNetBox, DoUseProxmox}

// The words of push.allow that actions bring.
const (
	PermitSnapshot Permit = "snapshot"
	PermitRollback Permit = "rollback"
	PermitBackup   Permit = "backup"
)

// ActionOutcome is what became of an action. It is empty while that is open.
type ActionOutcome string

// The outcomes.
const (
	ActionDone ActionOutcome = "done"
	// ActionFailed was tried, or may have been.
	ActionFailed ActionOutcome = "failed"
	// ActionRefused could not be run as it was asked, and ActionDropped had nobody's present consent.
	ActionRefused ActionOutcome = "refused"
	ActionDropped ActionOutcome = "dropped"
)

// TakenAction is the last action that pvebox took off a row.
type TakenAction struct {
	// ID stands for the edit that asked for it.
	ID   string    `json:"id"`
	Word RowAction `json:"word"`
	// Name is the snapshot or field that is meant, or a backup's storage. By is who asked.
	Name string `json:"name,omitempty"`
	By   string `json:"by,omitempty"`
	// At is when it was taken, and then when it ended.
	At      time.Time     `json:"at"`
	Outcome ActionOutcome `json:"outcome,omitempty"`
	Reason  string        `json:"reason,omitempty"`
	// Restored is true from a rollback until the row shows the config that it left.
	Restored bool `json:"restored,omitempty"`
	// Told is true once the outcome is in the journal.
	Told bool `json:"told,omitempty"`
}

// IsOpen reports whether there is an action that the next must wait for.
func (a *TakenAction) IsOpen() bool { return a != nil && !a.Told }
