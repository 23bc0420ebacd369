package ipam

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/resource"
)

// isPopulated reports whether an address is in a range that is marked populated:
// something else hands those out, and NetBox takes no new row there.
func isPopulated(p *resource.Plan, at place) bool {
	if !p.Catalog.Version.HasPopulatedRanges() {
		return false
	}
	ranges := p.Rows.Populated.Find(observe.None{})
	if ranges.Unread == "" {
		return slices.ContainsFunc(ranges.Rows, func(r *netbox.Range) bool { return r.VRF.ID == at.vrf && r.Contains(at.addr) })
	}
	// A token that may not view ranges learns of them from NetBox's refusals.
	refused := wasRefusedAsPopulated(p, at.addr)
	if refused {
		p.NotRead("NetBox's IP ranges, so each pass offers it addresses that they rule out", ranges.Unread)
	}
	return refused
}

func wasRefusedAsPopulated(p *resource.Plan, addr netip.Addr) bool {
	mention := " " + addr.String() + "/"
	for _, reason := range p.Refused {
		if strings.Contains(reason, mention) && netbox.RefusalOf(reason) == netbox.InPopulatedRange {
			return true
		}
	}
	return false
}

// leavesOut reports whether a populated range keeps a claim from getting a row.
// A lease is expected there, but an address in Proxmox's config is worth a remark.
func (b *Book) leavesOut(c claim, at place, hasRow bool) bool {
	if hasRow && b.pass.Catalog.Version.EditsPopulatedAddresses() || !isPopulated(b.pass, at) {
		return false
	}
	if c.origin == model.Configured {
		c.port.holder.Object.Remark(c.port.Name, fmt.Sprintf(
			"%s is left out, as its IP range is marked populated; give the machine an address outside that range, or clear the mark", at.addr))
	}
	return true
}
