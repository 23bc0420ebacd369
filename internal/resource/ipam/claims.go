package ipam

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// MaxReported is how many addresses one guest's own word can bring into NetBox.
const MaxReported = 64

// unpluggedHandicap puts the strongest claim of an unplugged port below the weakest of any other.
const unpluggedHandicap = 4

// claim is a port's use of an address.
type claim struct {
	port    *Port
	address netip.Prefix
	origin  model.Origin
	// strength is how plainly it is used.
	strength int
	// metBy is the id of the row that an unplugged port has for it, and may lose.
	metBy int
}

// claims lists each address of a holder once.
func (b *Book) claims(h *Holder) []claim {
	var claims []claim
	add := func(c claim) bool {
		known := func(other claim) bool { return other.address.Addr() == c.address.Addr() }
		if !usable(c.address) || !b.pass.Settings.Networks.Covers(c.address.Addr()) || slices.ContainsFunc(claims, known) {
			return false
		}
		if c.port.Unplugged {
			c.strength -= unpluggedHandicap
		}
		claims = append(claims, c)
		return true
	}
	for _, port := range h.Ports {
		for _, address := range port.Configured {
			c := claim{port: port, address: address, origin: model.Configured}
			if slices.ContainsFunc(port.Reported, func(p netip.Prefix) bool { return p.Addr() == address.Addr() }) {
				c.strength = 3
			} else if h.Running {
				c.strength = 1
			}
			add(c)
		}
	}
	room := MaxReported
	for _, port := range h.Ports {
		for _, address := range port.lasting() {
			if room == 0 {
				h.Object.Remark("", fmt.Sprintf("the guest reports more than %d addresses; the rest are left out", MaxReported))
				return claims
			}
			if add(claim{port: port, address: address, origin: model.Reported, strength: 2}) {
				room--
			}
		}
	}
	return claims
}

// usable reports whether an address says anything about a machine, and NetBox
// would take it on an interface.
func usable(p netip.Prefix) bool {
	addr := p.Addr()
	if !p.IsValid() || p.Bits() == 0 || !addr.IsGlobalUnicast() || addr.Is4In6() {
		return false
	}
	if p.Bits() >= addr.BitLen()-1 {
		return true
	}
	return addr != p.Masked().Addr() && (addr.Is6() || p.Contains(addr.Next()))
}

// lasting returns the reported addresses less the temporary ones of IPv6, with
// those that the port has already first.
//
// No guest says which are temporary, but they look random and come beside a
// lasting one. So of a /64's random-looking addresses only one is kept: the one
// that NetBox has, or else the only one, unless there is one made from the MAC.
func (p *Port) lasting() []netip.Prefix {
	has := func(address netip.Prefix) bool {
		return slices.ContainsFunc(p.Rows, func(row *netbox.Address) bool { return row.Address.Addr() == address.Addr() })
	}
	rivals := map[netip.Prefix]int{}
	for _, address := range p.Reported {
		if kind := shape(address.Addr()); kind != chosen {
			rivals[netip.PrefixFrom(address.Addr(), 64).Masked()]++
		}
	}
	kept := slices.DeleteFunc(slices.Clone(p.Reported), func(address netip.Prefix) bool {
		return shape(address.Addr()) == random && rivals[netip.PrefixFrom(address.Addr(), 64).Masked()] > 1 && !has(address)
	})
	slices.SortStableFunc(kept, func(a, b netip.Prefix) int {
		switch {
		case has(a) == has(b):
			return a.Addr().Compare(b.Addr())
		case has(a):
			return -1
		}
		return 1
	})
	return kept
}

type hostShape int

const (
	chosen hostShape = iota
	fromMAC
	random
)

// shape guesses how the host part of an address came about.
func shape(addr netip.Addr) hostShape {
	b := addr.As16()
	if addr.Is4() {
		return chosen
	}
	if b[11] == 0xff && b[12] == 0xfe {
		return fromMAC
	}
	// People and DHCP servers write short groups; chance seldom gives two.
	short := 0
	for i := 8; i < 16; i += 2 {
		if binary.BigEndian.Uint16(b[i:]) < 0x100 {
			short++
		}
	}
	if short >= 2 {
		return chosen
	}
	return random
}
