package guest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/ipam"
)

// This file has what interfaces and disks have in common.

// formerPart is a row whose NIC or disk is gone.
type formerPart struct {
	*resource.Row
	// keep is why the row is not deleted.
	keep string
	// port is nil for a disk.
	port *ipam.Port
}

// slotOf is the slot that a part's state, or the guest's record of a push, gives it.
func (g *guest) slotOf(row *netbox.Row, pattern func(string) bool) string {
	if state := resource.PartState(row, g.vm.ID); state != nil {
		return state.Key
	}
	for slot, id := range g.Row.Next.Slots {
		if id == row.ID && pattern(slot) {
			return slot
		}
	}
	return ""
}

// fillInOrder gives a new guest's slots to the rows that a person has entered for
// it under other names: the first to the first, and so on.
func (g *guest) fillInOrder(found match.Parts, slots []match.Slot, parts []match.Part) {
	if !g.Building {
		return
	}
	for _, slot := range slots {
		for _, part := range parts {
			used := slices.ContainsFunc(slots, func(s match.Slot) bool { return found[s.Key] == part.ID })
			if found[slot.Key] == 0 && !used && part.Key == "" && !match.IsSlot(part.Name) {
				found[slot.Key] = part.ID
			}
		}
	}
}

// partRow starts the merge of the row for a slot. If stored is nil, one is
// created under a name that no other of the guest's has.
func (g *guest) partRow(m *netbox.Model, slot string, stored *netbox.Row, others []match.Part) *resource.Row {
	if stored == nil {
		names := match.Names{}
		for _, other := range others {
			names.Hold(other.Name)
		}
		r := g.NewRow(m, netbox.StageParts, nil, nil, names.Take(slot, "Proxmox")).PartOf(g.Row, slot)
		r.Set("virtual_machine", netbox.To(g.Row.Ref()))
		r.Set("name", netbox.Text(r.Ref().Name))
		return r
	}
	state := resource.PartState(stored, g.vm.ID)
	if state != nil && state.Key != slot {
		state = nil // It was copied from another part.
	}
	r := g.NewRow(m, netbox.StageParts, stored, state, "").PartOf(g.Row, slot)
	r.Next.Gone = time.Time{}
	if state == nil {
		if r.Fresh = g.Row.Next.Slots[slot] == stored.ID; r.Fresh || g.Building {
			g.slots[slot] = stored.ID
		} else if stored.Name != slot {
			r.Note = "the row " + stored.Name
		}
	}
	return r
}

// isWish reports whether a row that has never had anything behind it asks for a
// new NIC or disk. One that was there before the tag may be stale, so is held.
func (g *guest) isWish(m *netbox.Model, row *netbox.Row) bool {
	id := m.Name + " " + strconv.Itoa(row.ID)
	switch {
	case g.Building:
		return true
	case !g.Managed:
	case g.Row.Old != nil && row.StateErr == nil && !slices.Contains(g.Row.Old.Strays, id), g.Resolution(row.Name) == model.NetBox:
		return true
	case g.Resolution(row.Name) == model.Proxmox:
		r := g.NewRow(m, netbox.StageParts, row, nil, "").PartOf(g.Row, row.Name)
		r.Next.Gone = g.Pass.Now
		r.Commit()
		return false
	default:
		g.Hold(model.Conflict, row.Name, "Proxmox has no such "+m.Name+", and the row is older than the tag; delete it, or "+
			strings.Replace(g.ResolveHint(), "Run", "run", 1))
	}
	g.Row.Next.Strays = append(g.Row.Next.Strays, id)
	return false
}

// freeSlot returns the first slot on a bus that neither the guest nor a row's name has, or "".
func (g *guest) freeSlot(bus string, valid func(string) bool, parts []match.Part) string {
	for n := 0; valid(bus + strconv.Itoa(n)); n++ {
		slot := bus + strconv.Itoa(n)
		named := slices.ContainsFunc(parts, func(p match.Part) bool { return strings.EqualFold(p.Name, slot) || p.Key == slot })
		if g.edit.config[slot] == "" && !named {
			return slot
		}
	}
	return ""
}

// addition records that the edit makes a new NIC or disk.
func (g *guest) addition(slot string, row int, revert bool) {
	g.slots[slot] = row
	wish := resource.Wish{Revert: revert, FieldChange: model.FieldChange{Name: slot, New: g.edit.config[slot], Class: model.InPlace}}
	if bus, _ := splitSlot(slot); bus == "ide" || bus == "sata" {
		wish.Class, wish.Restart = model.InPlaceReboot, true
	}
	if !revert {
		wish.Reason = "added in NetBox"
	}
	g.Wish(wish)
}

// retireParts deals with the rows of NICs and disks that are gone, once their addresses have left.
func (g *guest) retireParts() {
	for _, f := range g.former {
		var after []*netbox.Op
		if f.port != nil {
			after = f.port.Leaving
		}
		f.Retire(f.keep, after)
	}
}
