// Package plan holds the decisions of a pass that need no knowledge of either
// system: the three-way merge of one field, the back-off after a failure, and the
// guards on a whole plan.
//
// It does no I/O and reads no clock. Start at [Merge].
package plan

import "pvebox/internal/model"

// Outcome is what happens to one field.
type Outcome string

// The outcomes.
const (
	// Skip leaves both sides and the baseline alone.
	Skip Outcome = "not read"
	// Agree writes nothing, and makes the two values the baseline.
	Agree Outcome = "nothing"
	// Mirror writes Proxmox's value to NetBox.
	Mirror Outcome = "mirror"
	// Push writes an edit made in NetBox to Proxmox.
	Push Outcome = "push"
	// Revert is a push over a change made in Proxmox.
	Revert   Outcome = "revert"
	Drifted  Outcome = "hold: drifted"
	Conflict Outcome = "hold: conflict"
)

// Pushes reports whether Proxmox is written.
func (o Outcome) Pushes() bool { return o == Push || o == Revert }

// Case is all that decides a field.
type Case struct {
	Proxmox, NetBox model.Value
	// Shown is how Proxmox's value would be written to NetBox.
	Shown string
	// Alike is true if the values differ at most in form.
	Alike bool
	// Base is nil if the field has no baseline.
	Base  *model.Pair
	Owner model.Owner
	// Managed is true if the row is tagged and the field is one that NetBox can decide.
	Managed bool
	Policy  model.Policy
	// Fresh is true if a value in NetBox with no baseline is a person's new wish.
	Fresh bool
	// Building is true until pvebox has finished creating the guest.
	Building bool
	// Exceeds is true if the field only grows, and Proxmox's value is the larger.
	Exceeds bool
}

// Merge decides one field.
func Merge(c Case) Outcome {
	switch {
	case !c.Proxmox.Known || !c.NetBox.Known:
		return Skip
	case c.NetBox.Text == c.Shown:
		return Agree
	case c.Managed:
		return c.managed()
	}
	return c.mirrored()
}

func (c Case) proxmoxChanged() bool { return c.Base.Proxmox != model.Brief(c.Proxmox.Text) }
func (c Case) netboxChanged() bool  { return c.Base.NetBox != model.Brief(c.NetBox.Text) }

// mirrored decides a field of a row without the tag, which is never pushed.
func (c Case) mirrored() Outcome {
	known := c.Base != nil && !c.Base.Lost
	switch {
	case c.Owner == model.OwnedByIntent:
		return Agree
	case c.Alike && (!known || !c.proxmoxChanged()):
		// People's spelling of the same value stays until Proxmox's value changes.
		return Agree
	case c.Owner == model.OwnedByProxmox, c.NetBox.Text == "":
		return Mirror
	case known && c.Base.Proxmox == c.Base.NetBox && !c.netboxChanged():
		// Equal halves mean that the value was pvebox's, and nobody has touched it since.
		return Mirror
	}
	return Agree
}

func (c Case) managed() Outcome {
	if c.Alike || c.Proxmox == c.NetBox {
		return Agree
	}
	if c.Base == nil || c.Base.Lost {
		return c.withoutBaseline()
	}
	inProxmox, inNetBox := c.proxmoxChanged(), c.netboxChanged()
	switch {
	case !inProxmox && !inNetBox:
		return Agree
	case c.Exceeds && (inProxmox || c.Building):
		// A disk that has grown past what is asked can only be mirrored.
		return Mirror
	case !inProxmox, c.Building:
		return Push
	case c.Policy == model.Revert:
		return Revert
	case inNetBox:
		return Conflict
	case c.Policy == model.ReportOnly, c.Owner == model.OwnedByIntent:
		return Drifted
	case c.Owner == model.Shared && c.Base.Proxmox != c.Base.NetBox && c.NetBox.Text != "":
		// NetBox holds a person's text that was never Proxmox's.
		return Conflict
	}
	return Mirror
}

func (c Case) withoutBaseline() Outcome {
	switch {
	case c.NetBox.Text == "" && c.Owner != model.OwnedByIntent:
		// Filling an empty field overwrites nobody.
		return Mirror
	case (c.Building || c.Fresh) && c.Exceeds:
		return Mirror
	case c.Building, c.Fresh && c.Base == nil:
		return Push
	}
	return Conflict
}
