package node

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"pvebox/internal/choose"
	"pvebox/internal/netbox"
)

var vidInName = regexp.MustCompile(`(?:\.|^vlan)(\d{1,4})$`)

// links is what is known of an interface, to choose the prefixes of its addresses by.
func (p *port) links(m choose.Machine) choose.Port {
	links := choose.Port{Machine: m, VRF: p.stored.VRF.ID}
	if vlan := p.stored.Untagged; vlan.ID != 0 {
		links.VLANs = []netbox.VLANLink{vlan}
	} else if vid := p.vid(); vid != 0 {
		links.VLANs = []netbox.VLANLink{{VID: vid}}
	}
	return links
}

// vid is that of a VLAN interface, or of a bridge on just one. It is 0 for any other.
func (p *port) vid() int {
	pve := p.pve
	if members := strings.Fields(pve.Options["bridge_ports"]); len(members) == 1 && p.all.named(members[0]) != nil {
		pve = p.all.named(members[0]).pve
	}
	text := cmp.Or(pve.Options["vlan-id"], pve.Options["ovs_tag"])
	if m := vidInName.FindStringSubmatch(pve.Name); m != nil {
		text = cmp.Or(text, m[1])
	}
	vid, _ := strconv.Atoi(text)
	return vid
}
