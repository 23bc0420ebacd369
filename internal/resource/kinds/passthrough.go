package kinds

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

const fieldPassthrough = "pvebox_passthrough"

var passthrough = resource.Kind{
	Name: "passthrough", Doc: "The node's devices that a guest holds", Facts: model.FactHardware,
	CustomFields: []netbox.OwnField{
		{Name: fieldPassthrough, Label: "Passthrough", Description: "The node's devices that it holds", Type: netbox.TextField, On: onVMs, Group: factsGroup, Loose: true},
	},
	Privileges: []resource.Privilege{
		{Facts: model.FactHardware, Names: "Mapping.Audit", Path: "/mapping", Only: "the name of the device behind a mapping"},
	},
	OfGuest: []resource.Field[*resource.Guest]{
		resource.Fact("passthrough", fieldPassthrough, "`hostpciN` and `usbN` by name, or a container's `devN`", resource.Text, readPassthrough),
	},
	Prefetch: func(e *observe.Estate) {
		for _, g := range e.Proxmox.Guests {
			for _, h := range heldBy(g) {
				_, _ = h.name(e, g.Node) // Planning meets the error again.
			}
		}
	},
}

// held is a device of a guest's: at its host's address, or else by a mapping.
type held struct {
	slot          string
	bus           proxmox.Bus
	host, mapping string
}

var heldSlot = regexp.MustCompile(`^(hostpci|usb|dev)\d+$`)

func heldBy(g *proxmox.Guest) (all []held) {
	for slot, value := range g.Config {
		if !strings.HasPrefix(slot, "hostpci") && !strings.HasPrefix(slot, "usb") && !strings.HasPrefix(slot, "dev") || !heldSlot.MatchString(slot) {
			continue
		}
		props := proxmox.ParseProps(value, "host")
		h := held{slot: slot, host: cmp.Or(props.Get("host"), props.Get("path")), mapping: props.Get("mapping")}
		switch slot[0] {
		case 'h':
			h.bus = proxmox.PCI
		case 'u':
			h.bus = proxmox.USB
		}
		// A port for SPICE leads to the viewer's machine.
		if h.mapping != "" || h.host != "" && !strings.EqualFold(h.host, "spice") {
			all = append(all, h)
		}
	}
	slices.SortFunc(all, func(a, b held) int {
		return cmp.Or(cmp.Compare(a.bus, b.bus), len(a.slot)-len(b.slot), cmp.Compare(a.slot, b.slot))
	})
	return all
}

// name is what a node calls the device, or "".
func (h held) name(e *observe.Estate, node string) (string, error) {
	if h.bus == "" || h.bus == proxmox.USB && !e.Proxmox.Privileges.Has("/", "Sys.Modify") {
		return "", nil
	}
	devices, err := e.Facts.Devices.Get(proxmox.NodeBus{Node: node, Bus: h.bus})
	if h.mapping != "" {
		places, mappingErr := e.Facts.Mappings.Get(h.bus)
		if i := slices.IndexFunc(places, func(m proxmox.Mapped) bool { return m.Mapping == h.mapping && m.Node == node }); i >= 0 {
			h.host = places[i].Host
		}
		err = cmp.Or(err, mappingErr)
	}
	// Of several functions, the first is the device proper.
	first, _, _ := strings.Cut(h.host, ";")
	if i := slices.IndexFunc(devices, func(d proxmox.Device) bool { return d.Is(first) }); i >= 0 {
		return devices[i].Name, err
	}
	return "", err
}

func readPassthrough(g *resource.Guest) (string, bool) {
	const separator = "; "
	var entries []string
	for _, h := range heldBy(g.Proxmox) {
		where := model.Line(h.host, 100)
		if h.mapping != "" {
			where = "mapping " + model.Line(h.mapping, 100)
		}
		name, err := h.name(g.Plan.Estate, g.Proxmox.Node)
		g.Plan.WasRead(model.FactHardware, "device names on node "+g.Proxmox.Node, err)
		entry := h.slot + ": " + where
		if name != "" {
			entry = h.slot + ": " + strings.ReplaceAll(name, ";", ",") + " (" + where + ")"
		} else {
			// A device that is unplugged, or cannot be looked up, keeps the name that it had.
			for old := range strings.SplitSeq(stored(g.Object, fieldPassthrough), separator) {
				if strings.HasPrefix(old, h.slot+": ") && strings.HasSuffix(old, " ("+where+")") {
					entry = old
				}
			}
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, separator), true
}
