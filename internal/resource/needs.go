package resource

import (
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Thing is something in Proxmox that others can depend on.
type Thing struct {
	// Kind is such as "storage", and Name is Proxmox's for it.
	Kind, Name string
	// Node is empty for what the whole cluster has.
	Node string
}

// The kinds of thing that handlers of different packages share.
const (
	ThingStorage = "storage"
	ThingPool    = "pool"
	ThingBridge  = "bridge"
	// ThingFile is named by its volume.
	ThingFile = "file"
)

func (t Thing) String() string {
	return strings.TrimSuffix("the "+t.Kind+" "+t.Name+" on "+t.Node, " on ")
}

// Use is one declared thing's need of another.
type Use struct {
	// By names the one in need, and Leaving is true if that is to be removed itself.
	By      string
	Of      Thing
	Leaving bool
}

// Foreseen is what an object will change as soon as some things are there.
type Foreseen struct {
	Needs   []Thing
	Changes []model.Change
}

// Order is what a plan knows of dependencies, so that things are made before
// what needs them, and removed after it.
type Order struct {
	// Missing things are declared, but not in Proxmox yet.
	Missing []Thing
	Uses    []Use
}

// Awaited returns the first missing thing that a node would have and that a test picks.
func (d *Order) Awaited(node string, picks func(Thing) bool) (Thing, bool) {
	return lo.Find(d.Missing, func(t Thing) bool { return (t.Node == "" || t.Node == node) && picks(t) })
}
