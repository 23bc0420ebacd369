// Package ipam decides which interface holds each address, across all the nodes
// and guests of a cluster.
//
// An address has one row and one holder. It leaves a holder only if pvebox put
// it there, and that holder is gone, is seen not to have it, or is unplugged while
// another uses it. Handlers describe their interfaces to a [Book], which then
// settles all claims at once.
package ipam

import (
	"cmp"
	"net/netip"
	"slices"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// Holder is a device or a virtual machine.
type Holder struct {
	resource.Placed
	// Traits choose the VRF.
	Traits model.Traits
	// Running holders use their configured addresses more plainly than stopped ones.
	Running bool
	// Gone holders keep their addresses until another claims them.
	Gone bool
	// DNSName, if set, is for the primary address, or with NamesBoth for that of each family.
	DNSName   string
	NamesBoth bool
	// Ports are in the order in which they are tried for the primary address.
	Ports []*Port

	// release clears primary addresses that are about to leave.
	release *netbox.Op
	held    []*holding
}

// Port is an interface.
type Port struct {
	Name  string
	Model *netbox.Model
	Ref   *netbox.Ref
	// Links choose among the prefixes that hold an address.
	Links choose.Port
	// Rows are the addresses that NetBox has on it.
	Rows []*netbox.Address
	// Configured addresses are in Proxmox's config, and Reported ones come from the guest.
	Configured, Reported []netip.Prefix
	// Seen is true if Reported is all that the guest has there.
	Seen bool
	// Unplugged ports have their link down, so their addresses reach nobody.
	Unplugged bool
	// Removed ports give up all that pvebox put on them, and Frees what it allocated.
	Removed, Frees bool
	// Deleted ports give up people's addresses too, which NetBox would delete with them.
	Deleted bool
	// Leaving is filled in by the book: the ops that take addresses off the port.
	Leaving []*netbox.Op

	holder *Holder
}

// holding is an address that a port has once the pass is done.
type holding struct {
	port    *Port
	row     *resource.Row
	stored  *netbox.Address
	address netip.Prefix
	// origin is empty unless Proxmox or the guest confirms the address.
	origin model.Origin
	// moved is true if the row comes from another port.
	moved bool
	// shelved is a new row's state, from its award until its holder is finished. In a first pass all of them wait at once.
	shelved *model.PartState
}

// Book collects holders.
type Book struct {
	pass    *resource.Plan
	holders []*Holder
	// loose are the rows that pvebox placed and may now move, by id.
	loose map[int]*holding
	// unplugged are those that it placed on such a port, and moves only to a connected one.
	unplugged map[int]*holding
	// ports has the port that each row is on, by the row's id.
	ports map[int]*Port
}

// NewBook returns an empty book.
func NewBook(p *resource.Plan) *Book {
	return &Book{pass: p, loose: map[int]*holding{}, unplugged: map[int]*holding{}, ports: map[int]*Port{}}
}

// Add enters a holder. One that is not entered keeps all that it has.
func (b *Book) Add(h *Holder) {
	for _, port := range h.Ports {
		port.holder = h
		for _, row := range port.Rows {
			b.ports[row.ID] = port
		}
	}
	b.holders = append(b.holders, h)
}

// IsPlaced reports whether pvebox put an address on its port, and nobody has changed it since.
func IsPlaced(row *netbox.Address) bool {
	s := row.State
	if s == nil || s.Parent != row.PortID || row.Tags.Has(model.TagIgnore) {
		return false
	}
	// An allocated address was not known when its state was written.
	return s.Origin == model.Allocated || s.Origin != "" && s.Address == row.Address.String()
}

// Settle plans every address, and each holder's primary ones.
func (b *Book) Settle() {
	if b.pass.Settings.Skips("addresses") {
		return
	}
	var open []claim
	won := map[place]*Port{}
	for _, h := range b.holders {
		open = append(open, b.keep(h, won)...)
	}
	slices.SortStableFunc(open, func(x, y claim) int { return cmp.Compare(y.strength, x.strength) })
	for _, c := range open {
		b.award(c, won)
	}
	for _, h := range b.holders {
		b.dropUnclaimed(h)
	}
	for _, h := range b.holders {
		h.finish()
	}
}

// keep sorts a holder's rows into those that stay and those that may move, and
// returns the claims that none of them is sure to meet.
func (b *Book) keep(h *Holder, won map[place]*Port) []claim {
	h.recallUnplaced()
	claims := b.claims(h)
	var atRisk []claim
	for _, port := range h.Ports {
		for _, row := range port.Rows {
			held := &holding{port: port, stored: row, address: row.Address}
			// A shared address stays where it is, whichever machine has it at the moment.
			placed := IsPlaced(row) && !row.IsShared()
			if placed && row.State.Origin == model.Allocated {
				foldGateway(h.Object, row)
			}
			// People may keep an address on any interface of the machine that has it.
			met := func(c claim) bool { return c.address.Addr() == row.Address.Addr() && (c.port == port || !placed) }
			i := slices.IndexFunc(claims, met)
			switch {
			case port.Deleted, placed && port.lets(row, i >= 0) && b.pass.Settings.Networks.Covers(row.Address.Addr()):
				b.loose[row.ID] = held
				continue
			case placed && i < 0 && port.allocatedTwice(row):
				b.loose[row.ID] = held
				continue
			case i >= 0:
				if held.origin = claims[i].origin; placed && row.State.Origin != model.Allocated {
					held.follow(claims[i])
					b.rehome(held, won)
				}
			}
			if placed && !h.Gone {
				held.followTenant()
			}
			if placed && port.Unplugged && row.State.Origin != model.Allocated {
				if b.unplugged[row.ID] = held; i >= 0 {
					claims[i].metBy = row.ID
					atRisk = append(atRisk, claims[i])
				}
			}
			claims = slices.DeleteFunc(claims, met)
			h.held = append(h.held, held)
		}
	}
	return append(claims, atRisk...)
}

// allocatedTwice reports whether a row is the spare one of two that overlapping
// processes took from one prefix. The one in use stays, or else the older.
func (p *Port) allocatedTwice(row *netbox.Address) bool {
	allocated := func(a *netbox.Address) bool { return IsPlaced(a) && a.State.Origin == model.Allocated }
	inUse := func(a *netbox.Address) bool {
		return a.ID == p.holder.Host.PrimaryIP4.ID || a.ID == p.holder.Host.PrimaryIP6.ID || slices.Contains(p.Configured, a.Address)
	}
	return allocated(row) && !inUse(row) && slices.ContainsFunc(p.Rows, func(other *netbox.Address) bool {
		return allocated(other) && other.VRF.ID == row.VRF.ID && other.Address.Masked() == row.Address.Masked() && (inUse(other) || other.ID < row.ID)
	})
}

// lets reports whether a port no longer has an address that pvebox put on it.
func (p *Port) lets(row *netbox.Address, claimed bool) bool {
	switch origin := row.State.Origin; {
	case origin == model.Allocated:
		return p.Removed || p.Frees
	case claimed:
		return false
	default:
		return p.Removed || p.holder.Gone || origin == model.Configured || p.Seen
	}
}

// Assigned returns the address of a family that people want on an interface, or
// nil. One that pvebox merely observed is never that, unless the test lost picks
// it. Of several it is the primary, else the one that Proxmox has, else the oldest.
func Assigned(host *netbox.Host, port *netbox.Port, v6 bool, have string, lost func(*netbox.Address) bool) *netbox.Address {
	var found []*netbox.Address
	for _, row := range port.Addresses {
		observed := IsPlaced(row) && row.State.Origin != model.Allocated && !lost(row)
		inUse := row.Status == "active" || row.Status == "reserved"
		if row.Address.Addr().Is6() == v6 && !observed && inUse && !row.IsShared() && !row.Tags.Has(model.TagIgnore) && !row.IsTooNew() {
			found = append(found, row)
		}
	}
	if found == nil {
		return nil
	}
	rank := func(row *netbox.Address) int {
		return slices.Index([]bool{row.ID == host.PrimaryIP4.ID || row.ID == host.PrimaryIP6.ID, row.Address.String() == have, true}, true)
	}
	return slices.MinFunc(found, func(a, b *netbox.Address) int { return cmp.Compare(rank(a), rank(b)) })
}
