package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	clone "github.com/huandu/go-clone/generic"
)

// Retirement is how far a decommissioning guest is on its way out. It belongs to
// one life of one guest, and goes as a whole when that or the wish ends.
type Retirement struct {
	// Stopped is true once the guest was seen stopped, which spends its one shutdown.
	Stopped bool `json:"stopped,omitempty"`
	// Mark says what Proxmox has of the wait that began at State.DestroyMarkedAt.
	Mark MarkProgress `json:"mark,omitempty"`
	// Node is where the guest was when the wait began, and Before has its newest tasks then.
	Node   string   `json:"node,omitempty"`
	Before []string `json:"before,omitempty"`
	// Lapsed is set once what the row asks for no longer counts.
	Lapsed Lapse `json:"lapsed,omitempty"`
	// Untagged is true once the row has lost its tag to the lapse, so that a tag is a new one.
	Untagged bool `json:"untagged,omitempty"`
}

// MarkProgress is how far the mark on a guest has come.
type MarkProgress string

// The stages of a mark. A wait that an earlier release began has none.
const (
	MarkSent MarkProgress = "sent"
	MarkSeen MarkProgress = "seen"
	// MarkDenied is for a credential that may not tag the guest.
	MarkDenied MarkProgress = "denied"
)

// Lapse is why a row's wish to retire its guest no longer counts.
type Lapse string

// The causes of a lapse.
const (
	// LapseReturned is for a guest that was gone, and LapseReplaced for another on its VMID.
	LapseReturned Lapse = "returned"
	LapseReplaced Lapse = "replaced"
	// LapseRuns is for a guest that was only to be shut down, and LapseUsed for one that was to be destroyed.
	LapseRuns Lapse = "runs"
	LapseUsed Lapse = "used"
	// LapseUnmarked means that the guest has lost its mark.
	LapseUnmarked Lapse = "unmarked"
	// LapseOverruled means that a person took Proxmox's side.
	LapseOverruled Lapse = "overruled"
)

// Clone returns a deep copy, and a blank one for nil.
func (r *Retirement) Clone() *Retirement { return cmp.Or(clone.Clone(r), &Retirement{}) }

// EndRetirement forgets the wait, and all else of a guest's way out.
func (s *State) EndRetirement() { s.DestroyMarkedAt, s.Retirement = time.Time{}, nil }

// EndWait forgets the wait alone.
func (s *State) EndWait() {
	if s.DestroyMarkedAt = (time.Time{}); s.Retirement != nil {
		s.Retirement = &Retirement{Stopped: s.Retirement.Stopped}
	}
}

// GuardMemory is what a cluster's guards know of earlier passes.
type GuardMemory struct {
	Held HeldChanges `json:"held,omitempty"`
	// Destroyed has the latest destroys. Older ones go when the next is added.
	Destroyed DestroyTimes `json:"destroyed,omitempty"`
	Told      ToldHold     `json:"told,omitzero"`
}

// HeldPlan is the field of the hold by which a cluster tells of what its guards hold.
const HeldPlan = "held plan"

// ToldHold is the held plan that a cluster's row has told of. It is no consent.
type ToldHold struct {
	Hash string `json:"hash,omitempty"`
	Why  string `json:"why,omitempty"`
	// Refused says why the last hash that was entered accepted nothing.
	Refused string `json:"refused,omitempty"`
}

// HeldChanges maps an object to the names of its changes that wait for a person.
// A virtual machine goes by its row, as in "row/7".
type HeldChanges map[Key][]string

// DestroyTimes maps a row to when pvebox destroyed its guest.
type DestroyTimes map[Key]time.Time

// IsZero reports whether there is nothing to store.
func (m GuardMemory) IsZero() bool {
	return len(m.Held) == 0 && len(m.Destroyed) == 0 && m.Told == ToldHold{}
}

// Equal reports whether two memories would be stored alike.
func (m GuardMemory) Equal(other GuardMemory) bool {
	return m.Told == other.Told && maps.EqualFunc(m.Held, other.Held, slices.Equal) && maps.EqualFunc(m.Destroyed, other.Destroyed, time.Time.Equal)
}
