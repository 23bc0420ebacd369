package guest

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/resource"
	"pvebox/internal/resource/ipam"
)

// part is a NIC or a disk, with its row.
type part struct {
	*resource.Row
	guest *guest
	slot  string
}

// isTooNew reports whether the row must be left alone, and holds it if so.
func (p part) isTooNew(noun string) bool {
	tooNew := resource.IsTooNew(p.Stored)
	if tooNew {
		p.guest.Hold(model.Blocked, p.slot, "a newer pvebox wrote this "+noun+"'s state, so it is left alone; ask its administrator to upgrade pvebox")
	}
	return tooNew
}

// formerPart is a row whose NIC or disk is gone.
type formerPart struct {
	*resource.Row
	// keep is why the row is not deleted.
	keep string
	// port is nil for a disk.
	port *ipam.Port
}

// partRows are a guest's interfaces, or its virtual disks, while they are given to slots.
type partRows struct {
	guest *guest
	model *netbox.Model
	// pattern matches the slots that such a part can be in.
	pattern *regexp.Regexp
	// stored and parts have the same rows in the same order.
	stored []*netbox.Part
	parts  []match.Part
	found  match.Parts
}

// add enters a row, with the slot that its state, or the guest's record of a push, gives it.
func (rows *partRows) add(row *netbox.Part, p match.Part) {
	p.ID, p.Name = row.ID, row.Name
	for slot, id := range rows.guest.Row.Next.Slots {
		if id == row.ID && rows.pattern.MatchString(slot) {
			p.Key = slot
		}
	}
	if state := resource.PartState(row, rows.guest.vm.ID); state != nil {
		p.Key = state.Key
	}
	rows.stored, rows.parts = append(rows.stored, row), append(rows.parts, p)
}

// pair gives the rows to slots. On a new guest, those that a person has entered
// under other names fill what is left: the first to the first, and so on.
func (rows *partRows) pair(slots []match.Slot, matcher func([]match.Slot, []match.Part) match.Parts) {
	if rows.found = matcher(slots, rows.parts); !rows.guest.Building {
		return
	}
	for _, slot := range slots {
		for i, p := range rows.parts {
			if rows.found[slot.Key] == 0 && rows.isLeftOver(i) && p.Key == "" && !match.IsSlot(p.Name) {
				rows.found[slot.Key] = p.ID
			}
		}
	}
}

func (rows *partRows) isLeftOver(i int) bool {
	return !slices.Contains(slices.Collect(maps.Values(rows.found)), rows.parts[i].ID)
}

func (rows *partRows) newRow(stored *netbox.Part, state *model.PartState, slot string) *resource.Row {
	return rows.guest.OpenPart(rows.model, netbox.StageParts, stored, state).PartOf(rows.guest.Row, slot)
}

// open starts the merge of a slot's row, and gives its index. With -1, one is
// created under a name that no other of the guest's has.
func (rows *partRows) open(slot string) (*resource.Row, int) {
	g := rows.guest
	i := slices.IndexFunc(rows.parts, func(p match.Part) bool { return p.ID == rows.found[slot] })
	if i < 0 {
		names := match.Names{}
		for _, other := range rows.parts {
			names.Hold(other.Name)
		}
		r := g.NewRow(rows.model, netbox.StageParts, nil, nil, names.Take(slot, "Proxmox")).PartOf(g.Row, slot)
		r.Set("virtual_machine", netbox.To(g.Row.Ref()))
		r.Set("name", netbox.Text(r.Ref().Name))
		return r, i
	}
	stored := rows.stored[i]
	state := resource.PartState(stored, g.vm.ID)
	if state != nil && state.Key != slot {
		state = nil // It was copied from another part.
	}
	r := rows.newRow(stored, state, slot)
	r.Next.Gone = time.Time{}
	if state == nil {
		if r.Fresh = g.Row.Next.Slots[slot] == stored.ID; r.Fresh || g.Building {
			g.slots[slot] = stored.ID
		} else if stored.Name != slot {
			r.Note = "the row " + stored.Name
		}
	}
	return r, i
}

var onlyInNetBox, inBoth = resource.Sides{NetBox: true}, resource.Sides{Proxmox: true, NetBox: true}

// isWish reports whether a row that has never had anything behind it asks for a
// new NIC or disk. One that was there before the tag may be stale, so is held.
func (rows *partRows) isWish(row *netbox.Part) bool {
	g, id := rows.guest, rows.model.Name+" "+strconv.Itoa(row.ID)
	if g.Building || g.Managed && g.Row.Old != nil && row.StateErr == nil && !slices.Contains(g.Row.Old.Strays, id) {
		return true
	}
	switch outcome := g.Decide(resource.Presence{Name: row.Name, Now: onlyInNetBox}); {
	case !g.Managed:
	case outcome.Pushes():
		return true
	case outcome == plan.Mirror:
		r := rows.newRow(row, nil, row.Name)
		r.Next.Gone = g.Plan.Now
		r.Commit()
		return false
	default:
		g.Hold(model.Conflict, row.Name, "Proxmox has no such "+rows.model.Name+", and the row is older than the tag; delete it, or "+
			strings.TrimPrefix(g.ResolveHint(), "To settle it, "))
	}
	g.Row.Next.Strays = append(g.Row.Next.Strays, id)
	return false
}

// freeSlot returns the first slot on a bus that neither the guest nor a row's name has, or "".
func (rows *partRows) freeSlot(bus string) string {
	for n := 0; rows.pattern.MatchString(bus + strconv.Itoa(n)); n++ {
		slot := bus + strconv.Itoa(n)
		named := slices.ContainsFunc(rows.parts, func(p match.Part) bool { return strings.EqualFold(p.Name, slot) || p.Key == slot })
		if rows.guest.edit.config[slot] == "" && !named {
			return slot
		}
	}
	return ""
}

// addition records that the edit makes a new NIC or disk.
func addition(g *guest, slot string, row int, revert bool) {
	g.slots[slot] = row
	wish := resource.DesiredChange{Revert: revert, FieldChange: model.FieldChange{Name: slot, New: g.edit.config[slot], Class: model.InPlace}}
	if bus, _ := splitSlot(slot); bus == "ide" || bus == "sata" {
		wish.Class, wish.Restart = model.InPlaceReboot, true
	}
	if !revert {
		wish.Reason = "added in NetBox"
	}
	g.Desire(wish)
}

// retireParts deals with the rows of NICs and disks that are gone, once their addresses have left.
func (g *guest) retireParts() {
	for _, f := range g.former {
		f.Retire(f.keep, lo.FromPtr(f.port).Leaving)
	}
}
