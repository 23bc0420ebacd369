package resource

import (
	"encoding/json"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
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

// MergeAttribute is MergeKey for an attribute, if the key has it. Push gets the wanted value, or for null the default.
func (g *Guest) MergeAttribute(name, have string, push func(want string) error) {
	if e := g.Wanted; e.Has(name) {
		want := e.Normal(name, e.Values[name])
		g.MergeKey(e.Key+"."+name, e.Normal(name, have), want, func() error { return push(want) })
	}
}

// Tells is the change of a request that carries the wishes with some names.
func (g *Guest) Tells(part string, names ...string) model.Change {
	fields := lo.FilterMap(g.Desired, func(w DesiredChange, _ int) (model.FieldChange, bool) {
		return w.FieldChange, lo.Contains(names, w.Name)
	})
	return model.Change{Action: model.ActionUpdate, Part: part, Fields: fields}
}

// ForgetKey drops a value's baseline, so that it reads as a new wish.
func (g *Guest) ForgetKey(name string) { delete(g.Row.Next.Base, IntentPrefix+name) }

// CarriesOn is the Prepare of a request that is one of several for some keys. What it
// leaves in Proxmox is then no drift, and the rest still reads as a wish.
func CarriesOn(names ...string) func(*model.State) {
	return func(state *model.State) {
		for _, name := range names {
			delete(state.Base, IntentPrefix+name)
		}
	}
}

// Attributes gives the values of a service's key that are not its defaults, and notes those that it cannot say.
func (e *Export) Attributes(key *intent.Resource, have proxmox.Config) intent.Object {
	entry, unsaid := key.Write(lo.OmitBy(have, func(name, value string) bool { return key.Normal(name, value) == key.Normal(name, "") }))
	for _, name := range unsaid {
		e.Lacks(key.Key+"."+name, Unsayable)
	}
	return entry
}
