package guest

import (
	"cmp"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/ipam"
)

// nic is one netN and its interface.
type nic struct {
	part
	props proxmox.Props
	// stored is blank if the interface is to be created.
	stored *netbox.Port
	// newMAC is to become the interface's primary.
	newMAC string
	// reported are the addresses that the guest has on it, and chosen the VLANs that this pass gives it.
	reported []netip.Prefix
	chosen   []netbox.VLANLink
	// onPrefix is the prefix that a new guest's NIC is for, and unplaced is true until Proxmox has it on that network.
	onPrefix *netbox.Prefix
	unplaced bool
}

var bridgeName = regexp.MustCompile(`^` + intent.BridgeName + `$`)

var nicFields = byKind(func(kind model.Kind) []resource.Field[*nic] {
	// A container on another network needs a new lease, and its MTU and trunks are
	// set only when it starts. Proxmox lists none of that as pending.
	rewired, unlisted := either(kind, model.InPlace, model.InPlaceReboot), either(kind, 0, resource.Unlisted)
	return []resource.Field[*nic]{
		&resource.FieldOf[*nic, string]{
			Name: "bridge", Doc: "`bridge`, in `pvebox_bridge`", Owner: model.OwnedByProxmox, Class: rewired, Traits: unlisted,
			Codec: resource.Text, Home: resource.CustomField[*nic, string](netbox.FieldBridge),
			Proxmox: func(n *nic) (string, bool) { return model.Clean(n.props.Get("bridge")), !n.unplaced },
			Push: func(n *nic, name string) error {
				if !bridgeName.MatchString(name) {
					return errors.New("enter the name of a bridge or vnet; to unplug the NIC, disable the interface")
				}
				return n.put("bridge", name)
			},
		},
		&resource.FieldOf[*nic, string]{
			Name: "mac", Doc: "The MAC, as the primary MAC address", Owner: model.OwnedByProxmox, Class: model.InPlace, Traits: resource.Refilled,
			Codec: resource.Text, Home: resource.Computed((*nic).wantedMAC, func(n *nic, mac string) error { n.newMAC = mac; return nil }),
			Proxmox: func(n *nic) (string, bool) { mac := macOf(kind, n.props); return mac, mac != "" },
			Push: func(n *nic, mac string) error {
				if first, _ := strconv.ParseUint(mac[:2], 16, 8); first&1 == 1 {
					return errors.New("Proxmox takes no multicast MAC; its first byte must be even")
				}
				return n.put(macPart(kind), mac)
			},
		},
		&resource.FieldOf[*nic, int64]{
			Name: "mtu", Doc: "`mtu`; empty means the bridge's", Owner: model.OwnedByProxmox, Class: rewired, Traits: resource.KeepWhenUnset | unlisted,
			Codec: resource.Positive, Home: resource.Attribute("mtu", func(n *nic) int64 { return int64(n.stored.MTU) }),
			Proxmox: func(n *nic) (int64, bool) {
				if mtu := resource.Number.Parse(n.props.Get("mtu")); mtu > 1 && mtu <= 65536 {
					return mtu, true
				}
				return 0, true
			},
			Push: func(n *nic, mtu int64) error { return n.put("mtu", resource.Positive.Format(mtu)) },
		},
		&resource.FieldOf[*nic, bool]{
			Name: "enabled", Doc: "The opposite of `link_down`", Owner: model.OwnedByProxmox, Class: model.InPlace,
			Codec: resource.Flag, Home: resource.Attribute("enabled", func(n *nic) bool { return n.stored.Enabled }),
			Proxmox: func(n *nic) (bool, bool) { return !n.props.Bool("link_down", false), true },
			Push:    func(n *nic, enabled bool) error { return n.put("link_down", map[bool]string{false: "1"}[enabled]) },
		},
		&resource.FieldOf[*nic, vlans]{
			Name: "vlan", Doc: "`tag` and `trunks`, as the 802.1Q mode and VLANs; a vnet's own VLAN is shown too",
			Owner: model.OwnedByProxmox, Class: rewired, Traits: resource.KeepWhenUnset | unlisted,
			Codec: resource.Codec[vlans]{Format: vlans.String}, Home: resource.Computed((*nic).netboxVLANs, (*nic).mirrorVLANs),
			Proxmox: (*nic).proxmoxVLANs, Shown: (*nic).shownVLANs, Push: (*nic).pushVLANs,
		},
		addressField(kind, ipv4),
		addressField(kind, ipv6),
	}
})

func newNIC(g *guest, slot string) *nic {
	return &nic{part: part{guest: g, slot: slot}, props: parseNIC(g.kind, g.pve.Config[slot]), stored: &netbox.Port{}}
}

func (n *nic) put(key, value string) error { return n.guest.edit.putPart(n.slot, "", key, value) }

// wantedMAC is the interface's primary MAC. On a row that a person has just
// entered, its only MAC counts as that.
func (n *nic) wantedMAC() string {
	if n.stored.PrimaryMAC.ID == 0 && len(n.stored.MACs) == 1 && n.Old == nil && (n.Fresh || n.guest.Building) {
		return strings.ToUpper(n.stored.MACs[0].MAC)
	}
	return strings.ToUpper(n.stored.PrimaryMAC.MAC)
}

func mergeNICs(g *guest) {
	if g.Plan.Settings.Skips("interfaces") {
		return
	}
	var slots []match.Slot
	g.nics = lo.Map(slotsIn(g.pve.Config, nicSlot), func(slot string, _ int) *nic { return newNIC(g, slot) })
	inside := readInside(g)
	for _, n := range g.nics {
		s := match.Slot{Key: n.slot, MAC: macOf(g.kind, n.props), Aliases: append(inside[n.slot].names, n.props.Get("name"))}
		for _, address := range slices.Concat(n.configured(), inside[n.slot].addresses) {
			s.Addresses = append(s.Addresses, address.Addr().String())
		}
		slots = append(slots, s)
	}
	rows := &partRows{guest: g, model: netbox.VMPorts, pattern: nicSlot}
	for _, port := range g.vm.Ports {
		addresses := lo.Map(port.Addresses, func(a *netbox.Address, _ int) string { return a.Address.Addr().String() })
		rows.add(&port.Part, match.Part{Description: port.Description, MACs: portMACs(port), Addresses: addresses})
	}
	rows.pair(slots, match.NICs)
	for _, n := range g.nics {
		var i int
		if n.Row, i = rows.open(n.slot); i >= 0 {
			n.stored = g.vm.Ports[i]
		}
		n.merge(inside[n.slot])
	}
	for i, port := range g.vm.Ports {
		if rows.isLeftOver(i) {
			leftOverPort(rows, port, rows.parts[i].Key)
		}
	}
	addOrderedNIC(g)
}

func (n *nic) merge(inside inside) {
	g := n.guest
	port := &ipam.Port{Name: n.slot, Model: netbox.VMPorts, Ref: n.Ref(), Rows: n.stored.Addresses, Reported: inside.addresses, Seen: inside.seen}
	port.Unplugged = n.props.Bool("link_down", false)
	if !isTemplate(g.pve) {
		port.Configured = n.configured()
	}
	g.ports = append(g.ports, port)
	if n.isTooNew("interface") {
		return
	}
	if base, ok := n.Next.Base["mac"]; ok && n.stored.PrimaryMAC.ID != 0 && base.NetBox != n.wantedMAC() && n.wantedMAC() != macOf(g.kind, n.props) {
		n.Next.OwnMAC = n.Next.OwnMAC && len(n.stored.MACs) == 1 // Somebody has chosen another.
	}
	n.reported = inside.addresses
	n.plugIn()
	resource.Merge(n.Row, n, nicFields[g.kind])
	n.followMove()
	port.Links = n.links()
	if mac := n.wantedMAC(); n.stored.PrimaryMAC.ID == 0 && mac == macOf(g.kind, n.props) {
		n.newMAC = cmp.Or(n.newMAC, mac)
	}
	n.allocate(port)
}

// leftOverPort deals with an interface that has no NIC: one that was removed, is
// asked for, or is people's note of something inside the guest.
func leftOverPort(rows *partRows, stored *netbox.Port, slot string) {
	g := rows.guest
	port := &ipam.Port{Name: stored.Name, Model: netbox.VMPorts, Ref: &stored.Ref, Rows: stored.Addresses}
	g.ports = append(g.ports, port)
	state := resource.PartState(&stored.Part, g.vm.ID)
	if state == nil || g.pve.Config[state.Key] != "" {
		plausible := match.IsPhysical(stored.Name) || stored.Custom[netbox.FieldBridge] != ""
		if state == nil && plausible && !stored.IsTooNew() && (slot != "" || rows.isWish(&stored.Part)) {
			addNIC(rows, stored, cmp.Or(slot, nicSlotFor(rows, stored.Name)), false)
		}
		return
	}
	if g.Managed && state.Gone.IsZero() && !g.intent.Has("networks."+slot) && nicSlot.MatchString(slot) {
		// A person who takes NetBox's side gets the NIC back, even where its removal would be adopted.
		switch outcome := g.Decide(resource.Presence{Name: slot, Alias: "interfaces", Now: onlyInNetBox, Was: &inBoth, Building: g.Building}); {
		case outcome.Pushes(), g.Resolution(slot) == model.NetBox:
			addNIC(rows, stored, slot, !g.Building)
			return
		case outcome == plan.Drifted:
			g.Hold(model.Drifted, slot, "removed in Proxmox. "+g.ResolveHint())
			return
		}
	}
	r := rows.newRow(&stored.Part, state, slot)
	keep := r.PortReasonToKeep(stored, g.vm.Ports)
	port.Removed, port.Deleted = true, keep == ""
	g.former = append(g.former, formerPart{Row: r, keep: keep, port: port})
}

func nicSlotFor(rows *partRows, name string) string {
	if slot := strings.ToLower(name); nicSlot.MatchString(slot) {
		return slot
	}
	guess := match.GuessSlot(name)
	if nicSlot.MatchString(guess) && rows.guest.edit.config[guess] == "" && !slices.ContainsFunc(rows.parts, func(p match.Part) bool { return p.Name == guess }) {
		return guess
	}
	return rows.freeSlot("net")
}

// blankNIC is a NIC with nothing but what Proxmox demands.
func (g *guest) blankNIC(slot string) string {
	bridge := "bridge=" + cmp.Or(g.intent.Text("bridge"), "vmbr0")
	return either(g.kind, "virtio,"+bridge, "name=eth"+strings.TrimPrefix(slot, "net")+","+bridge)
}

// addNIC makes a NIC of all that an interface says.
func addNIC(rows *partRows, stored *netbox.Port, slot string, revert bool) {
	g := rows.guest
	switch {
	case slot == "" || g.edit.config[slot] != "":
		g.Hold(model.Blocked, stored.Name, "there is no free slot for this interface; name it after one, from net0 to net31")
		return
	case g.intent.Has("networks." + slot):
		g.Hold(model.Blocked, slot, "the config context removes this NIC with null; take that out, or delete the interface")
		return
	case !g.Allows(slot, model.PermitConfigure):
		return
	}
	before := g.edit
	g.edit.put(slot, g.blankNIC(slot))
	n := &nic{part: part{Row: rows.newRow(&stored.Part, nil, slot), guest: g, slot: slot}, stored: stored}
	n.Fresh = true
	if !resource.Fill(n.Row, n, nicFields[g.kind]) {
		g.edit = before
		return
	}
	addition(g, slot, stored.ID, revert)
}
