package ipam

import (
	"cmp"
	"net/netip"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// family is one of a holder's two primary addresses.
type family struct {
	field  string
	stored netbox.AddressLink
	v6     bool
}

func (h *Holder) families() []family {
	return []family{{"primary_ip4", h.Host.PrimaryIP4, false}, {"primary_ip6", h.Host.PrimaryIP6, true}}
}

// leave prepares for an op that takes the address off its port.
func (h *holding) leave(op *netbox.Op) {
	holder := h.port.holder
	h.port.Leaving = append(h.port.Leaving, op)
	for _, f := range holder.families() {
		if f.stored.ID != h.stored.ID {
			continue
		}
		if holder.release == nil {
			holder.release = &netbox.Op{Stage: netbox.StageRelease, Verb: netbox.Patch, Model: holder.Op.Model, Row: holder.Ref()}
			holder.Object.Ops = append(holder.Object.Ops, holder.release)
		}
		holder.release.Body.Set(f.field, netbox.Null)
		op.After = append(op.After, holder.release)
	}
}

// finish commits the holder's addresses, and chooses its primary ones.
func (h *Holder) finish() {
	if h.release != nil {
		h.Object.Plan.Admit(h.release)
	}
	var primaries []*holding
	for _, f := range h.families() {
		primaries = append(primaries, h.primary(f))
	}
	for _, held := range h.held {
		if held.shelved != nil {
			held.row.Next = held.shelved.Whole()
		}
		named := held == cmp.Or(primaries[0], primaries[1]) || h.NamesBoth && held == primaries[1]
		switch {
		case h.Gone:
		case named && h.DNSName != "":
			held.setDNSName(h.DNSName)
		case (!named || held.moved) && held.stored.State != nil && held.stored.State.DNSName != "":
			held.setDNSName("")
		}
		if held.row != nil {
			held.row.Commit()
		}
	}
	var late *netbox.Op
	for i, f := range h.families() {
		late = h.setPrimary(f, primaries[i], late)
	}
	if late != nil {
		h.Object.Write(late, model.Change{})
	}
	for _, held := range h.held {
		if held.shelved != nil {
			held.row.Op.Body.Seal()
		}
	}
	h.held = nil
}

// primary is the address that is primary now, as long as the holder keeps it.
// Otherwise it is the first that the holder is known to use: by interface, then
// configured before reported, then by [holding.rank], then the lowest.
func (h *Holder) primary(f family) *holding {
	if i := slices.IndexFunc(h.held, func(held *holding) bool { return f.stored.ID != 0 && held.stored.ID == f.stored.ID }); i >= 0 {
		return h.held[i]
	}
	// NetBox prefers IPv6, so adding that to a row of people's would move its inventories to another address.
	keepsFamily := f.v6 && f.stored.ID == 0 && !h.Next.Created && h.Host.PrimaryIP4.ID != 0
	if f.stored.ID != 0 && !h.releases(f) || h.Gone || keepsFamily || h.Object.Plan.Settings.Skips("primary_ip") {
		return nil
	}
	candidates := slices.DeleteFunc(slices.Clone(h.held), func(held *holding) bool {
		return held.origin == "" || held.address.Addr().Is6() != f.v6 || held.stored.IsShared()
	})
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(a, b *holding) int {
		return cmp.Or(
			cmp.Compare(slices.Index(h.Ports, a.port), slices.Index(h.Ports, b.port)),
			cmp.Compare(a.origin, b.origin),
			cmp.Compare(a.rank(), b.rank()),
			a.address.Addr().Compare(b.address.Addr()),
		)
	})
}

// rank orders the IPv4 addresses that a guest reports on one port. It lists its own
// before aliases and VLANs, and one that floats between machines is mostly a /32.
// IPv6 addresses are listed newest first, which says nothing.
func (h *holding) rank() int {
	reported := h.port.Reported
	i := slices.IndexFunc(reported, func(p netip.Prefix) bool { return p.Addr() == h.address.Addr() })
	switch {
	case i < 0 || h.address.Addr().Is6():
		return 0
	case reported[i].IsSingleIP():
		return len(reported) + i
	}
	return i
}

func (h *Holder) releases(f family) bool {
	return h.release != nil && h.release.Body.Sets(f.field)
}

// setPrimary writes a primary address with the holder's row. A row that is
// written before its addresses needs a second write, which is returned.
func (h *Holder) setPrimary(f family, held *holding, late *netbox.Op) *netbox.Op {
	if held == nil || held.row != nil && resource.Obstacle(held.row.Op) != nil {
		if h.releases(f) {
			h.Changed(f.field, f.stored.Address, "")
		}
		return late
	}
	ref := &held.stored.Ref
	if held.row != nil {
		ref = held.row.Ref()
	}
	same := ref.ID != 0 && ref.ID == f.stored.ID
	if same && !h.releases(f) {
		return late
	}
	if !same {
		h.Changed(f.field, f.stored.Address, held.address.String())
	}
	op := h.Op
	if op.Stage != netbox.StageRows {
		if late == nil {
			late = &netbox.Op{Stage: netbox.StageRows, Verb: netbox.Patch, Model: op.Model, Row: h.Ref(), After: []*netbox.Op{op}}
		}
		op = late
	}
	op.Body.Set(f.field, netbox.To(ref))
	if held.row != nil && held.row.Dirty() {
		op.After = append(op.After, held.row.Op)
	}
	return late
}
