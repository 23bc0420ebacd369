package resource

import (
	"encoding/json"

	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

// Service is the handler of a kind that has a key in a guest's context.
type Service struct {
	Key *intent.Resource
	// Plan merges the key. It is called only for a managed guest whose context has it, without a fault.
	Plan func(*Guest)
	// Export gives the key's value for a guest without a row, or nil if that has nothing of the kind.
	Export func(*Guest, *Export) (json.RawMessage, error)
	// BeforeStart is true if a new guest must have it before it first runs.
	BeforeStart bool
}

// CouldRead reports whether a read that the service depends on went well, and holds the service if not.
func (g *Guest) CouldRead(err error) bool {
	if err != nil {
		g.Partial = true
		g.HoldFor(g.Wanted.Key, Unreadable(err))
	}
	return err == nil
}

// MergeKey merges one value of the service's key, and calls push if Proxmox is to get it.
func (g *Guest) MergeKey(name, have, want string, push func() error) {
	MergeIntent(g.Row, name, g.Wanted.Permit, have, want, push)
}

// MergeIntent is [Guest.MergeKey] for any row.
func MergeIntent(r *Row, name string, permit model.Permit, have, want string, push func() error) {
	f := FieldOf[*Row, string]{
		Name: name, Owner: model.OwnedByIntent, Class: model.InPlace, Permit: permit, Codec: Text,
		Home:    Intent(func(*Row) (string, bool) { return want, true }),
		Proxmox: func(*Row) (string, bool) { return have, true },
		Push:    func(*Row, string) error { return push() },
	}
	f.Merge(r, r)
}
