package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/proxmox"
)

// The ways in which packets differ.
const (
	byDirection = iota
	byNIC
	byProto
	byPort
	bySourcePort
	bySource
	byDest
	axes
)

// span is the values from one to another, as texts that sort as they do.
type span struct{ from, to string }

// region is a set of packets. The zero region has all.
type region struct {
	// spans has the values on each axis, and nil for any.
	spans [axes][]span
	// unknown are further conditions that only Proxmox can test, such as a macro or an IP set.
	// Nothing is assumed of one but that it gives a packet the same answer wherever it stands.
	unknown []string
}

var protoNumbers = map[string]string{"icmp": "1", "tcp": "6", "udp": "17", "icmpv6": "58", "ipv6-icmp": "58", "sctp": "132"}

// regionOf has the packets that a rule matches. A guest's rule may mean another alias or IP set by a name than a group's does.
func regionOf(m proxmox.Match, inGroup bool) (r region) {
	limit := func(axis int, list string, parse func(string) (span, bool)) {
		for item := range strings.SplitSeq(list, ",") {
			s, ok := parse(item)
			if !ok {
				r.spans[axis], r.unknown = nil, append(r.unknown, fmt.Sprint(axis, inGroup && axis >= bySource, " ", list))
				return
			}
			r.spans[axis] = append(r.spans[axis], s)
		}
	}
	if m.Macro != "" || m.ICMPType != "" {
		r.unknown = append(r.unknown, strings.Join([]string{m.Macro, m.ICMPType, m.Proto, m.Port, m.SourcePort}, " "))
	}
	if m.Macro != "" {
		m.Proto, m.Port, m.SourcePort = "", "", ""
	}
	if m.Type == proxmox.GroupRule {
		m.Type = ""
	}
	for axis, by := range [axes]struct {
		list  string
		parse func(string) (span, bool)
	}{
		byDirection: {m.Type, wordSpan}, byNIC: {m.Interface, wordSpan}, byProto: {m.Proto, protoSpan},
		byPort: {m.Port, numberSpan}, bySourcePort: {m.SourcePort, numberSpan}, bySource: {m.Source, addressSpan}, byDest: {m.Dest, addressSpan},
	} {
		if by.list != "" {
			limit(axis, by.list, by.parse)
		}
	}
	return r
}

func wordSpan(word string) (span, bool) { return span{word, word}, true }

func protoSpan(proto string) (span, bool) {
	s, ok := numberSpan(lo.ValueOr(protoNumbers, proto, proto))
	return s, ok && strings.Trim(proto, "0") != "" // The protocol 0 is any.
}

func numberSpan(item string) (span, bool) {
	from, to, isRange := strings.Cut(item, ":")
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(lo.Ternary(isRange, to, from), 10, 16)
	return span{fmt.Sprintf("%05d", first), fmt.Sprintf("%05d", last)}, firstErr == nil && lastErr == nil && first <= last
}

func addressSpan(item string) (span, bool) {
	text := func(address []byte) string { return fmt.Sprintf("%02d%x", len(address), address) }
	if network, err := netip.ParsePrefix(item); err == nil {
		first, last := network.Masked().Addr().AsSlice(), network.Addr().AsSlice()
		for bit := network.Bits(); bit < 8*len(last); bit++ {
			last[bit/8] |= 0x80 >> (bit % 8)
		}
		return span{text(first), text(last)}, true
	}
	from, to, isRange := strings.Cut(item, "-")
	first, firstErr := netip.ParseAddr(from)
	last, lastErr := netip.ParseAddr(lo.Ternary(isRange, to, from))
	return span{text(first.AsSlice()), text(last.AsSlice())}, firstErr == nil && lastErr == nil && first.BitLen() == last.BitLen() && !last.Less(first)
}

// meet has the packets that are in both regions. It is false if there surely is none.
func (r region) meet(other region) (both region, _ bool) {
	for axis, own := range r.spans {
		if own == nil || other.spans[axis] == nil {
			both.spans[axis] = lo.Ternary(own == nil, other.spans[axis], own)
			continue
		}
		for _, a := range own {
			for _, b := range other.spans[axis] {
				if s := (span{max(a.from, b.from), min(a.to, b.to)}); s.from <= s.to {
					both.spans[axis] = append(both.spans[axis], s)
				}
			}
		}
		if both.spans[axis] == nil {
			return both, false
		}
	}
	both.unknown = slices.Concat(r.unknown, other.unknown)
	return both, true
}

// within reports whether each of the region's packets is surely in one of some others. They
// may share the items of one list between them, as when a rule for two ports becomes two rules.
func (r region) within(others ...region) bool {
	var shares [axes][]span
	for _, other := range others {
		short, shortAxes := 0, 0
		for axis, spans := range other.spans {
			if spans != nil && !spansWithin(r.spans[axis], spans) {
				short, shortAxes = axis, shortAxes+1
			}
		}
		switch {
		case shortAxes > 1 || !lo.Every(r.unknown, other.unknown):
		case shortAxes == 0:
			return true
		default:
			shares[short] = append(shares[short], other.spans[short]...)
		}
	}
	for axis, spans := range shares {
		if spansWithin(r.spans[axis], spans) {
			return true
		}
	}
	return false
}

func spansWithin(inner, outer []span) bool {
	return inner != nil && lo.EveryBy(inner, func(a span) bool {
		return slices.ContainsFunc(outer, func(b span) bool { return b.from <= a.from && a.to <= b.to })
	})
}
