package model

import (
	"slices"
	"time"
)

// Report is what one pass over one cluster did, or with DryRun would do. Its
// JSON form is the output of "plan --output json" and of the HTTP API.
type Report struct {
	// Cluster is the label, which flags and routes take. ClusterName is what the config,
	// or else Proxmox, calls it, and is empty if the pass did not get that far.
	Cluster     string    `json:"cluster"`
	ClusterName string    `json:"cluster_name,omitempty"`
	DryRun      bool      `json:"dry_run"`
	Started     time.Time `json:"started"`
	Seconds     float64   `json:"seconds"`
	// Error is why the pass stopped early: one line, with the cause and the fix.
	Error string `json:"error,omitempty"`

	Changes []Change `json:"changes"`
	// Holds are the things that were not done, each with its reason.
	Holds []Hold `json:"holds"`
	// Unread is what could not be seen, and so was left alone.
	Unread []Unread `json:"unread"`
	// Guard is set when part of the plan waits for a person to accept it.
	Guard    *GuardHold `json:"guard,omitempty"`
	Adoption Adoption   `json:"adoption"`
	Objects  []Count    `json:"objects"`
	// Unsettled means that something is under way which a pass soon after would carry on.
	Unsettled bool `json:"unsettled"`
	// Resolved is true if the pass ended with the object that it was to resolve merged.
	Resolved bool `json:"-"`
	// TokenExpiry has an entry for each side whose token is known to expire.
	TokenExpiry []Expiry `json:"token_expiry,omitempty"`
	// Facts is nil if the pass stopped before it had a plan.
	Facts *Facts `json:"facts,omitempty"`
	// Tenants is empty unless the config has some.
	Tenants []TenantUse `json:"tenants,omitempty"`
}

// Result sums up a pass.
type Result string

// The results of a pass. Holds alone leave it ResultOK.
const (
	ResultOK      Result = "ok"
	ResultPartial Result = "partial"
	ResultFailed  Result = "failed"
)

// Result is failed if the pass stopped early, and partial if an object failed.
func (r *Report) Result() Result {
	switch {
	case r.Error != "":
		return ResultFailed
	case slices.ContainsFunc(r.Holds, func(h Hold) bool { return h.Status == Failed }):
		return ResultPartial
	}
	return ResultOK
}

// Object says which object a change or hold is about.
type Object struct {
	Key  Key    `json:"key"`
	Name string `json:"name"`
	// URL is the object's page in NetBox, once it has a row.
	URL string `json:"url,omitempty"`
}

// Action is what a change does.
type Action string

// The actions.
const (
	ActionCreate   Action = "create"
	ActionUpdate   Action = "update"
	ActionDelete   Action = "delete"
	ActionAdopt    Action = "adopt"
	ActionOrphan   Action = "orphan"
	ActionStart    Action = "start"
	ActionStop     Action = "stop"
	ActionRestart  Action = "restart"
	ActionMigrate  Action = "migrate"
	ActionDestroy  Action = "destroy"
	ActionDownload Action = "download"
)

// Actions lists every action.
var Actions = []Action{
	ActionCreate, ActionUpdate, ActionDelete, ActionAdopt, ActionOrphan, ActionStart,
	ActionStop, ActionRestart, ActionMigrate, ActionDestroy, ActionDownload,
}

// Change is one write to one side.
type Change struct {
	Object
	// Target is the side that is written.
	Target Side   `json:"target"`
	Action Action `json:"action"`
	// Part is empty for the object itself, else a piece of it: "interface net0".
	Part   string        `json:"part,omitempty"`
	Fields []FieldChange `json:"fields,omitempty"`
	// Note is the evidence for an adoption, or a warning.
	Note string `json:"note,omitempty"`
}

// FieldChange is one field's old and new value on the side that is written.
type FieldChange struct {
	Name string `json:"name"`
	Old  string `json:"old"`
	New  string `json:"new"`
	// Class and Restart are set for changes to Proxmox.
	Class   Class `json:"class,omitempty"`
	Restart bool  `json:"restart,omitempty"`
	// Reason is such as "edited in NetBox" or "drift reverted".
	Reason string `json:"reason,omitempty"`
}

// Hold is something about an object that was not done or needs attention. One
// with a healthy status is a remark, such as an address clash.
type Hold struct {
	Object
	Status Status `json:"status"`
	// Field is empty when the hold is about the whole object.
	Field string `json:"field,omitempty"`
	// Reason gives the cause and what to do.
	Reason string `json:"reason"`
}

// Unread is something that a pass could not see.
type Unread struct {
	// What is such as "12 guests on node pve3".
	What   string `json:"what"`
	Reason string `json:"reason"`
}

// GuardHold is the part of a plan that is too large to apply unasked.
type GuardHold struct {
	// Hash lets exactly these changes through: sync --once --accept HASH.
	Hash    string   `json:"hash"`
	Reasons []string `json:"reasons"`
	Changes []Change `json:"changes"`
}

// Adoption totals what taking over existing rows changes in the fields that
// inventories and monitoring read.
type Adoption struct {
	Rows       int `json:"rows"`
	Names      int `json:"names"`
	Statuses   int `json:"statuses"`
	PrimaryIPs int `json:"primary_ips"`
}

// Add counts more in.
func (a *Adoption) Add(more Adoption) {
	a.Rows += more.Rows
	a.Names += more.Names
	a.Statuses += more.Statuses
	a.PrimaryIPs += more.PrimaryIPs
}

// Count is how many objects of a kind have a status.
type Count struct {
	Kind   Kind   `json:"kind"`
	Status Status `json:"status"`
	Count  int    `json:"count"`
}

// Expiry is when a side's token stops working.
type Expiry struct {
	Side Side      `json:"side"`
	At   time.Time `json:"at"`
}

// Explanation shows how each field of one object is merged.
type Explanation struct {
	Cluster     string `json:"cluster"`
	ClusterName string `json:"cluster_name,omitempty"`
	Object
	Managed bool             `json:"managed"`
	Status  Status           `json:"status"`
	Message string           `json:"message,omitempty"`
	Fields  []FieldExplained `json:"fields"`
}

// FieldExplained is one field on both sides, and what happens to it next.
type FieldExplained struct {
	Name     string `json:"name"`
	Proxmox  string `json:"proxmox"`
	NetBox   string `json:"netbox"`
	Baseline string `json:"baseline"`
	Owner    Owner  `json:"owner"`
	Next     string `json:"next"`
	// From is set where a custom field and the config context can both speak, and names the one that did.
	From string `json:"from,omitempty"`
}

// Call describes one finished HTTP request, for metrics.
type Call struct {
	Side   Side
	Method string
	// Status is 0 if there was no reply.
	Status   int
	Duration time.Duration
}

// shownLimit is the most of a value that a report has. The journal has it whole.
const shownLimit = 2000

// Shortened returns changes with each value on one line of bounded length.
func Shortened(changes []Change) []Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Fields = slices.Clone(changes[i].Fields)
		for j, f := range changes[i].Fields {
			changes[i].Fields[j].Old, changes[i].Fields[j].New = Line(f.Old, shownLimit), Line(f.New, shownLimit)
		}
	}
	return changes
}
