package resource

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/intent"
)

// Kind is one sort of thing that pvebox keeps in agreement. Package kinds lists them all.
type Kind struct {
	Name, Doc string
	// Permits are the words of push.allow that it brings, and Skips those of skip.
	Permits []model.Permit
	Skips   []string
	// Privileges and CustomFields are what it needs of the two sides.
	Privileges   []Privilege
	CustomFields []netbox.OwnField
	// Optional kinds are left out, like those with a table, where the token may not create their custom fields.
	Optional bool
	// These are the tables of a kind that lives on the row of what it belongs to. What a
	// guest's can push is merged once the guest is built, and its requests follow the guest's own.
	OfGuest   []Field[*Guest]
	OfNode    []Field[*Node]
	OfCluster []Field[*Object]
	// Service is set for a kind that has a key in a guest's context. It is merged after OfGuest.
	Service *Service

	// Facts is set for a kind that only informs. With that word in skip, it is not read.
	Facts model.FactGroup
	// Prefetch asks for what its fields will, which saves a round of planning.
	Prefetch func(*observe.Estate)
	// Report adds what a finished plan knows of it.
	Report func(*Plan, *model.Facts)
}

// SkipWords lists its words of skip.
func (k *Kind) SkipWords() []string {
	if k.Facts != "" {
		return []string{string(k.Facts)}
	}
	return k.Skips
}

// HasTable reports whether the kind is merged from a table of its own.
func (k *Kind) HasTable() bool {
	return k.OfGuest != nil || k.OfNode != nil || k.OfCluster != nil || k.Service != nil
}

// IsRead reports whether a pass reads and merges the kind at all.
func (k *Kind) IsRead(e *observe.Estate) bool {
	return k.Facts == "" || e.Facts != nil && !e.Settings.Skips(string(k.Facts))
}

// Tables lists the kinds whose tables the plan merges.
func (p *Plan) Tables() []*Kind {
	if p.tables == nil {
		p.tables = slices.DeleteFunc(slices.Clone(p.Kinds), func(k *Kind) bool { return !k.HasTable() || !k.IsRead(p.Estate) || !p.HasFieldsOf(k) })
	}
	return p.tables
}

// Node is what a kind sees of the node that it belongs to.
type Node struct {
	*Object
	Placed  Placed
	Proxmox *proxmox.Node
}

// Guest is what a kind sees of the guest that it belongs to.
type Guest struct {
	*Object
	Placed  Placed
	Proxmox *proxmox.Guest
	// Replaced is true in the pass in which the row goes over to another guest on its VMID.
	Replaced bool
	// VM is the row as it was read, and Intent all that its context asks for.
	VM     *netbox.VM
	Intent *intent.Guest
	// NICs lists those that Proxmox has. It is nil in an export.
	NICs func() []NIC
	// Wanted is the key of the kind's service, or nil if that is absent or has a fault.
	Wanted *intent.Entry
	// Unbuilt is true if the guest is only planned: Proxmox has nothing by its VMID.
	Unbuilt bool
	// DelaysStart is set by a service that a new guest must not start without, and that is held.
	DelaysStart bool
	// Requests are added by the fields' Push. Each needs only its Kind, Write and Risk.
	// Those of one Kind differ in their Target.
	Requests []Request
}

// Privilege is some of Proxmox's privileges on one path.
type Privilege struct {
	// Words of push.allow call for it. With none, the mirror does.
	Words []model.Permit
	// Names are separated by spaces. On8 replaces them on Proxmox 8.
	Names, On8 string
	Path       string
	// Major, if set, is the one release that needs it: 8, or 9 and later.
	Major int
	// Only, if set, is the one feature that needs it. It is then not granted unasked.
	Only string
	// Facts is set if a pass without it only leaves that group empty. Or is one that does as well.
	Facts model.FactGroup
	Or    *Privilege
}

// On lists the privileges by their names in a major release.
func (p Privilege) On(major int) []string {
	if p.Major != 0 && p.Major < 9 != (major < 9) {
		return nil
	}
	if major < 9 && p.On8 != "" {
		return strings.Fields(p.On8)
	}
	return strings.Fields(p.Names)
}

// Applies reports whether a list of allowed pushes calls for the privilege.
func (p Privilege) Applies(allow []model.Permit) bool {
	return p.Words == nil || slices.ContainsFunc(p.Words, func(word model.Permit) bool { return slices.Contains(allow, word) })
}

// IsOwnField reports whether a custom field is that of one of some kinds.
func IsOwnField(kinds []*Kind, name string) bool {
	return slices.ContainsFunc(kinds, func(k *Kind) bool {
		return slices.ContainsFunc(k.CustomFields, func(f netbox.OwnField) bool { return f.Name == name })
	})
}

// HasFieldsOf reports whether NetBox has a kind's custom fields, or is about to get them.
func (p *Plan) HasFieldsOf(k *Kind) bool {
	return !p.NoNewFields || !k.HasTable() && !k.Optional || !slices.ContainsFunc(k.CustomFields, func(f netbox.OwnField) bool { return p.Catalog.Field(f.Name) == nil })
}
