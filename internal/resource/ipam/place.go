package ipam

import (
	"fmt"
	"slices"

	"pvebox/internal/choose"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/resource"
)

// locate finds the VRF for a claim: the config's, else that of its prefix, else nil
// for the global table. It is false if the claim is held or left out.
func (b *Book) locate(c claim) (*netbox.Ref, bool) {
	h, addr, facts := c.port.holder, c.address.Addr(), b.pass.IPAM()
	if vrf := facts.RuledVRF(h.Traits, addr); vrf != nil {
		return vrf, true
	}
	best := facts.Prefixes(h.Traits, c.address, c.port.Links)
	switch {
	case b.staysGlobal(c, best):
		return nil, true
	case !best.Ambiguous():
		return resource.VRFOf(best), true
	case slices.ContainsFunc(best, func(row *netbox.Prefix) bool { return !isPopulated(b.pass, place{row.VRF.ID, addr}) }):
		h.Object.Hold(model.Blocked, c.port.Name, fmt.Sprintf(
			"%s could be in %s; set the interface's VRF, create the address in the right one, or set vrf in pvebox's config", addr, resource.Alternatives(best)))
		if c.origin == model.Reported {
			h.Next.Unplaced = append(h.Next.Unplaced, model.PortAddress{Port: c.port.Name, Address: c.address})
		}
	}
	return nil, false
}

// recallUnplaced repeats the held claims of a guest that this pass has not heard, so
// that their hold neither comes and goes nor outlasts its fix.
func (h *Holder) recallUnplaced() {
	for _, held := range h.Next.Unplaced {
		for _, port := range h.Ports {
			if port.Name == held.Port && !port.Seen && !port.Removed && !h.Gone {
				port.Reported = append(port.Reported, held.Address)
			}
		}
	}
	h.Next.Unplaced = nil
}

// staysGlobal reports whether a claim is for a row in the global table, although the
// address's prefix is elsewhere. Such a row is older than the prefix, or than this
// rule, and a second one in the VRF would be the same address again.
func (b *Book) staysGlobal(c claim, best choose.Prefixes) bool {
	addr := c.address.Addr()
	rows := b.pass.Rows.Addresses.Find(addr)
	fitting := choose.Prefixes(b.pass.IPAM().Holding(addr)).Innermost()
	inBest := func(row *netbox.Address) bool { return len(best.In(row.VRF.ID)) > 0 }
	if len(fitting.In(0)) > 0 || !best.Ambiguous() && slices.ContainsFunc(rows, inBest) {
		return false
	}
	return slices.ContainsFunc(rows, func(row *netbox.Address) bool {
		// Where VRFs overlap, a row that another machine keeps may well be another address.
		same := !fitting.Ambiguous() && (row.PortID == 0 || b.ports[row.ID] != nil)
		return row.VRF.ID == 0 && (same || b.loose[row.ID] != nil || row.IsShared())
	})
}
