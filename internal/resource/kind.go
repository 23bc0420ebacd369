package resource

import (
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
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
	// OfGuest is the table of a kind that belongs to a guest, and lives on its row. It
	// is merged once the guest is built, and its requests follow the guest's own.
	OfGuest []Field[*Guest]
}

// Guest is what a kind sees of the guest that it belongs to.
type Guest struct {
	*Object
	Proxmox *proxmox.Guest
	// Requests are added by the fields' Push. Each needs only its Kind, Write and Risk.
	Requests []Request
}

// Privilege is some of Proxmox's privileges on one path.
type Privilege struct {
	// Words of push.allow call for it. With none, the mirror does.
	Words []model.Permit
	// Names are separated by spaces. On8 replaces them on Proxmox 8.
	Names, On8 string
	Path       string
	// Only, if set, is the one feature that needs it. It is then not granted unasked.
	Only string
}

// On lists the privileges by their names in a major release.
func (p Privilege) On(major int) []string {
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
	return !p.NoNewFields || k.OfGuest == nil || !slices.ContainsFunc(k.CustomFields, func(f netbox.OwnField) bool { return p.Catalog.Field(f.Name) == nil })
}
