package model

// Readings maps a field's name to Proxmox's value of it, as Brief gives it.
type Readings map[string]string

// Unfinished is a task that failed, and may have changed the guest first. Both
// sides can then agree on a value that is not in effect.
type Unfinished struct {
	Reason string `json:"reason"`
	// Fields are those that the task was to change: as they were before it, and once
	// Confirmed is true, as it left them.
	Fields    Readings `json:"fields"`
	Confirmed bool     `json:"confirmed,omitempty"`
}
