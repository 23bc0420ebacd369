package resource

import (
	"slices"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// Placed is the row of a device or virtual machine, with where the rules put it.
type Placed struct {
	*Row
	// Host is never nil: a row that is to be created has a blank one.
	Host      *netbox.Host
	Placement model.Placement
}

// PlacementFields are those that the config's rules fill, on nodes and guests alike.
var PlacementFields = []Field[Placed]{
	placed("role", "The role that a rule gives it", func(h *netbox.Host) netbox.Link { return h.Role },
		func(p Placed) *netbox.Ref { return p.Object.Plan.Ensure(netbox.Roles, p.Placement.Role) }),
	placed("tenant", "The tenant that a rule gives it", func(h *netbox.Host) netbox.Link { return h.Tenant },
		Placed.ruledTenant),
}

func placed(name, doc string, stored func(*netbox.Host) netbox.Link, target func(Placed) *netbox.Ref) Field[Placed] {
	return &FieldOf[Placed, *netbox.Ref]{
		Name: name, Doc: doc, Owner: model.Shared,
		Codec: Named, Home: Relation(name, func(p Placed) netbox.Link { return stored(p.Host) }),
		// With nothing to put there, what the row has stays.
		Proxmox: func(p Placed) (*netbox.Ref, bool) { ref := target(p); return ref, ref != nil },
	}
}

// Retag writes a host's tags: pvebox's own, and those given.
func (p Placed) Retag(orphan bool, add []*netbox.Ref, remove func(netbox.Named) bool) {
	pass := p.Object.Plan
	add = append(slices.Clip(add), pass.OwnTag(model.TagOwn))
	if orphan {
		add = append(add, pass.OwnTag(model.TagOrphan))
	}
	changed := p.SetTags(p.Host.Tags, add, func(tag netbox.Named) bool {
		return tag.Slug == model.TagOrphan && !orphan || remove != nil && remove(tag)
	})
	if changed && !p.IsNew() && !p.Adopting() && p.Note == "" && len(p.Fields) == 0 {
		p.Note = "its tags"
	}
}

// Orphan marks a row whose object is proven gone. A managed row's status is intent, and stays.
func (p Placed) Orphan() {
	o := p.Object
	if p.Next.Gone.IsZero() {
		p.Next.Gone, p.Action, p.Note = o.Plan.Now, model.ActionOrphan, "gone from Proxmox"
		if status := string(p.Host.Status); !o.Managed && (status == "active" || status == "paused") && !o.Plan.Settings.Skips("status") {
			p.Set("status", netbox.Text("offline"))
			p.Changed("status", status, "offline")
			p.SetBase("status", model.Agreed("offline", "offline"))
		}
	}
	p.Retag(true, nil, nil)
}

// Returned unmarks a row whose object is there.
func (p Placed) Returned() {
	if !p.Next.Gone.IsZero() {
		p.Note = "back in Proxmox"
	}
	p.Next.Gone, p.Next.Destroyed = time.Time{}, false
}
