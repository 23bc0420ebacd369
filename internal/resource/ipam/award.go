package ipam

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/resource"
)

// place is an address in one VRF.
type place struct {
	vrf  int
	addr netip.Addr
}

// award meets a claim with the address's row, moved or new, unless another has it.
func (b *Book) award(c claim, won map[place]*Port) {
	h, addr := c.port.holder, c.address.Addr()
	if !resource.Usable(c.port.Ref) || b.unplugged[c.metBy] != nil {
		return
	}
	vrf, found := b.locate(c)
	if !found {
		return
	}
	at := place{resource.IDOf(vrf), addr}
	clash := func(holder string) {
		h.Object.Remark(c.port.Name, fmt.Sprintf("%s is also used here, but stays on %s", addr, holder))
	}
	if winner := won[at]; winner != nil {
		clash(winner.String())
		return
	}
	rows := slices.DeleteFunc(slices.Clone(b.pass.Rows.Addresses.Find(addr)), func(row *netbox.Address) bool { return row.VRF.ID != at.vrf })
	if slices.ContainsFunc(rows, func(row *netbox.Address) bool {
		return row.IsShared() || row.Tags.Has(model.TagIgnore) || row.IsTooNew()
	}) {
		return
	}
	if b.leavesOut(c, at, len(rows) > 0) {
		return
	}
	free := func(row *netbox.Address) bool { return b.loose[row.ID] != nil || row.PortID == 0 }
	if !slices.ContainsFunc(rows, free) {
		b.loosenUnplugged(c.port, rows)
	}
	held := &holding{port: c.port, address: c.address, origin: c.origin}
	i := slices.IndexFunc(rows, free)
	switch {
	case len(rows) == 0:
		held.start(nil)
		held.row.Set("address", netbox.Text(c.address.String()))
		if held.row.Set("vrf", netbox.To(vrf)); vrf != nil {
			held.row.Changed("vrf", "", vrf.Name)
		}
	case i < 0:
		clash(b.holderOf(rows[0]))
		return
	case rows[i].Status == "reserved" && rows[i].PortID == 0 && c.origin == model.Reported:
		// A guest's word alone is not enough: its root could name the gateway.
		h.Object.Remark(c.port.Name, fmt.Sprintf("the guest reports %s, which is reserved in NetBox; if it is this guest's, assign it or make it active", addr))
		return
	default:
		b.take(held, rows[i])
	}
	held.assign()
	held.placeTenant(at.vrf)
	won[at], h.held = c.port, append(h.held, held)
	if held.row.IsNew() {
		held.shelved, held.row.Next = held.row.Next.AsPart(), nil
	}
}

// String names the port as it is called once the pass is done, so that the next pass names it alike.
func (p *Port) String() string { return fmt.Sprintf("%s (%s)", p.holder.Object.Name, p.Ref.Name) }

func (b *Book) holderOf(row *netbox.Address) string {
	if port := b.ports[row.ID]; port != nil {
		return port.String()
	}
	if row.Port == nil {
		return "another object"
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(row.Port.VM.Name, row.Port.Device.Name, "another object"), row.Port.Name)
}

// take moves a row that is unassigned, or that its holder has let go.
func (b *Book) take(held *holding, row *netbox.Address) {
	from := b.loose[row.ID]
	if from != nil {
		row = from.stored
		delete(b.loose, row.ID)
	}
	held.start(row)
	if row.State.WasCreated() {
		held.setMask()
	} else {
		held.address = row.Address
	}
	if from != nil {
		held.row.Note = "from " + from.port.holder.Row.Ref().Name + " " + from.port.Name
		from.leave(held.row.Op)
		held.moved = true
	}
}

// noRow stands for the stored row of an address that has none yet. It is never changed.
var noRow = &netbox.Address{}

// start begins a write to the holding's row, which is created if stored is nil.
func (h *holding) start(stored *netbox.Address) {
	o := h.port.holder.Object
	if h.stored = stored; stored == nil {
		h.row, h.stored = o.NewRow(netbox.Addresses, netbox.StageAddresses, nil, nil, h.address.String()), noRow
	} else {
		h.row = o.OpenPart(netbox.Addresses, netbox.StageAddresses, &stored.Part, stored.State)
	}
	h.row.Part, h.row.Op.Parent = "address "+h.address.String(), h.port.holder.Ref()
}

// open returns the write to the stored row, which it begins if there is none yet.
func (h *holding) open() *resource.Row {
	if h.row == nil {
		h.start(h.stored)
	}
	return h.row
}

func (h *holding) assign() {
	r := h.row
	r.Set("assigned_object_type", netbox.Text(h.port.Model.Type))
	r.Set("assigned_object_id", netbox.To(h.port.Ref))
	r.Changed("interface", "", h.port.Name)
	r.Mark(h.stored.Tags)
	r.Op.Body.Holder = h.port.Ref
	r.Next.Parent, r.Next.Address, r.Next.Origin = h.port.Ref.ID, h.address.String(), h.origin
}

// follow brings a row that pvebox placed for an address that it saw in line with the claim that it meets.
func (h *holding) follow(c claim) {
	if h.stored.State.Created {
		h.address = c.address
	}
	if h.stored.State.Origin != c.origin || h.address != h.stored.Address {
		h.open().Next.Origin = c.origin
		h.setMask()
	}
}

// rehome moves a row that pvebox made in the global table to the VRF that the
// rules have given it since, unless that has a row for the address.
func (b *Book) rehome(held *holding, won map[place]*Port) {
	if !held.stored.State.Created || held.stored.VRF.ID != 0 {
		return
	}
	addr := held.address.Addr()
	vrf := b.pass.IPAM().RuledVRF(held.port.holder.Traits, addr)
	if vrf == nil {
		return
	}
	at := place{vrf.ID, addr}
	if won[at] == nil && !slices.ContainsFunc(b.pass.Rows.Addresses.Find(addr), func(row *netbox.Address) bool { return row.VRF.ID == vrf.ID }) {
		held.open().Set("vrf", netbox.To(vrf))
		held.row.Changed("vrf", "", vrf.Name)
		won[at] = held.port
	}
}

// setMask corrects the mask of a row that pvebox created.
func (h *holding) setMask() {
	if h.address != h.stored.Address {
		h.row.Set("address", netbox.Text(h.address.String()))
		h.row.Changed("address", h.stored.Address.String(), h.address.String())
		h.row.Next.Address = h.address.String()
	}
}

// setDNSName writes a name, if the row has none or still has pvebox's.
func (h *holding) setDNSName(name string) {
	have, ours := h.stored.DNSName, lo.FromPtr(h.stored.State).DNSName
	if have == name || have != "" && have != ours || h.stored.Tags.Has(model.TagIgnore) || h.stored.IsTooNew() {
		return
	}
	h.open().Set("dns_name", netbox.Text(name))
	h.row.Changed("dns_name", have, name)
	h.row.Next.DNSName = name
}

// dropUnclaimed takes off a holder the addresses that it has let go and nobody else uses.
func (b *Book) dropUnclaimed(h *Holder) {
	for _, port := range h.Ports {
		for _, row := range port.Rows {
			held := b.loose[row.ID]
			switch {
			case held == nil:
			case h.Gone && !port.Removed && row.State.Origin != model.Allocated:
				h.held = append(h.held, held)
			case !port.Removed && !port.Deleted && b.unseen(held):
				// Once unassigned, the row would never be looked at again.
				h.held = append(h.held, held)
			default:
				held.drop()
			}
		}
	}
}

// unseen reports, and remarks, that it is not known whether a row can be deleted.
func (b *Book) unseen(held *holding) bool {
	found := b.pass.Rows.Attachments.Find(observe.RowID{Model: netbox.Addresses, ID: held.stored.ID})
	if found.Unseen {
		held.port.holder.Object.Remark(held.port.Name, fmt.Sprintf("%s is no longer in use, but stays: it has %s", held.address, found.What))
	}
	return found.Unseen
}

func (h *holding) drop() {
	h.start(h.stored)
	row := h.stored
	untouched := IsPlaced(row) && (row.DNSName == "" || row.DNSName == row.State.DNSName) && row.Role == "" && row.Status == "active"
	if untouched && h.row.ReasonToKeep() == "" {
		h.leave(h.row.Op)
		h.row.Delete("no longer in use")
		return
	}
	h.unassign("no longer in use")
}

// unassign keeps the row, on no interface.
func (h *holding) unassign(why string) {
	r := h.row
	r.Set("assigned_object_type", netbox.Null)
	r.Set("assigned_object_id", netbox.Null)
	r.Changed("interface", h.port.Name, "")
	r.Note, r.Action = why, model.ActionUpdate
	r.Next.Parent, r.Next.Address, r.Next.Origin = 0, "", ""
	h.setDNSName("")
	h.releaseTenant()
	h.leave(r.Op)
	r.Commit()
}
