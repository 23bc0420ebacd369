package guest

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/ipam"
)

// family has the names that IPv4 or IPv6 goes by in Proxmox and in the context.
type family struct {
	ip, gw, gateway string
	v6              bool
}

var (
	ipv4 = family{"ip", "gw", "gateway", false}
	ipv6 = family{"ip6", "gw6", "gateway6", true}
)

// addressField pushes an address that a person has assigned. What Proxmox has is
// mirrored by package ipam, as rows.
func addressField(kind model.Kind, f family) resource.Field[*nic] {
	return &resource.FieldOf[*nic, netip.Prefix]{
		Name: f.ip, Doc: "An address that a person assigned or edited becomes `" + f.ip + "` in " + either(kind, "`ipconfigN`", "`netN`") + ", with its prefix's gateway",
		Owner: model.OwnedByIntent, Class: either(kind, model.InPlaceReboot, model.InPlace), Traits: resource.Refilled | either(kind, resource.Unlisted, 0),
		Codec: resource.Address, Home: resource.Intent(func(n *nic) (netip.Prefix, bool) {
			if row := n.assigned(f); row != nil {
				return row.Address, true
			}
			return netip.Prefix{}, true
		}),
		Proxmox: func(n *nic) (netip.Prefix, bool) {
			address, err := netip.ParsePrefix(n.ipConfig().Get(f.ip))
			return address, err == nil || !n.guest.Plan.Settings.Skips("addresses")
		},
		Push: func(n *nic, address netip.Prefix) error {
			gateway, err := n.gateway(f, n.assigned(f))
			if err != nil {
				return err
			}
			e, key := &n.guest.edit, ipOption(kind, n.slot)
			return cmp.Or(e.putPart(key, "", f.ip, address.String()), e.putPart(key, "", f.gw, gateway))
		},
	}
}

// ipOption is the option that holds a NIC's addresses.
func ipOption(kind model.Kind, slot string) string {
	return either(kind, "ipconfig"+strings.TrimPrefix(slot, "net"), slot)
}

func (n *nic) ipConfig() proxmox.Props {
	if n.guest.kind == model.KindLXC {
		return n.props
	}
	return proxmox.ParseProps(n.guest.pve.Config[ipOption(n.guest.kind, n.slot)], "")
}

// configured are the NIC's static addresses.
func (n *nic) configured() []netip.Prefix {
	var found []netip.Prefix
	config := n.ipConfig()
	for _, f := range []family{ipv4, ipv6} {
		if address, err := netip.ParsePrefix(config.Get(f.ip)); err == nil {
			found = append(found, address)
		}
	}
	return found
}

// assigned returns the address of a family that people want on the NIC, or nil.
func (n *nic) assigned(f family) *netbox.Address {
	// A guest that is built anew gets back the static address that it had.
	return ipam.Assigned(&n.guest.vm.Host, n.stored, f.v6, n.ipConfig().Get(f.ip), func(row *netbox.Address) bool {
		return n.guest.Building && row.State.Origin == model.Configured && !slices.Contains(n.configured(), row.Address)
	})
}

// gateway is the context's, else the prefix's, else the one that the NIC has, unless
// another NIC has the guest's default route. A guest is never left without its own.
func (n *nic) gateway(f family, row *netbox.Address) (string, error) {
	g := n.guest
	if own, ok := g.intent.Get("networks." + n.slot + "." + f.gateway); ok {
		return own.Value, nil
	}
	for _, other := range slotsIn(g.edit.config, nicSlot) {
		if other != n.slot && g.edit.props(g.edit.config, ipOption(g.kind, other), "").Has(f.gw) && !n.ipConfig().Has(f.gw) {
			return "", nil
		}
	}
	gateway, err := ipam.Gateway(ipam.Network(g.Plan, row.Address, row.VRF.ID))
	if err != nil {
		return "", err
	}
	if old, err := netip.ParseAddr(n.ipConfig().Get(f.gw)); err == nil && !gateway.IsValid() {
		was, _ := netip.ParsePrefix(n.ipConfig().Get(f.ip))
		if gatewayFits(old, was, row.Address) {
			gateway = old
		} else if !g.Building {
			return "", fmt.Errorf("the gateway %s is not on the network of %s; set %s on that prefix, or networks.%s.%s in the config context (null for none)",
				old, row.Address, netbox.FieldGateway, n.slot, f.gateway)
		}
	}
	if !gateway.IsValid() || gateway == row.Address.Addr() {
		return "", nil
	}
	return gateway.String(), nil
}

// gatewayFits reports whether a gateway serves a NIC whose address changes. One that
// was outside the subnet, as with a rented address, is reached by a route of its own.
func gatewayFits(gateway netip.Addr, was, now netip.Prefix) bool {
	return now.Contains(gateway) || gateway.IsLinkLocalUnicast() || now.IsSingleIP() || !was.Contains(gateway) && was.Bits() == now.Bits()
}

// allocate takes an address from each prefix that the context names for the NIC,
// unless it has one of that family. The next pass pushes it.
func (n *nic) allocate(port *ipam.Port) {
	g := n.guest
	done := map[bool]bool{}
	for _, key := range []string{"prefix", "prefix6"} {
		name := "networks." + n.slot + "." + key
		network, err := netip.ParsePrefix(g.intent.Text(name))
		if err != nil || isTemplate(g.pve) || g.edit.template || g.vm.Status == "decommissioning" || g.vm.Status == "planned" && !g.blueprint {
			continue
		}
		f := map[bool]family{false: ipv4, true: ipv6}[network.Addr().Is6()]
		static := !g.Building && slices.ContainsFunc(n.configured(), func(have netip.Prefix) bool { return network.Contains(have.Addr()) })
		if n.assigned(f) != nil || static || done[f.v6] || !g.Allows(name, model.PermitConfigure) {
			continue
		}
		done[f.v6] = true
		change := model.FieldChange{Name: name, New: network.String()}
		if !g.Building {
			g.Risk(plan.Disturbs, "", model.Change{Target: model.Proxmox, Action: model.ActionUpdate, Fields: []model.FieldChange{change}})
		}
		if g.Guarded() {
			g.HoldGuarded()
		} else if err := ipam.Allocate(g.placed, traitsOf(g.pve), port, network); err != nil {
			g.HoldFor(name, err)
		} else if !g.blueprint {
			g.awaits, g.Unsettled = "an address from "+network.String(), true
		}
	}
}

// inside is what the guest itself says of one NIC.
type inside struct {
	names     []string
	addresses []netip.Prefix
	// seen is true if the addresses are all that it has there.
	seen bool
}

// stacked matches a bond, bridge or VLAN that an administrator made, as against
// one of Docker, Kubernetes or libvirt.
var stacked = regexp.MustCompile(`^((bond|br|bridge|vmbr|team|lagg|vlan)\d{1,4}|br-(ex|lan|wan|mgmt))(\.\d+)?(@.*)?$`)

// readInside gives each NIC the addresses of the guest's interfaces that have its
// MAC. That includes bridges and VLANs on it, and leaves out containers' networks.
func readInside(g *guest) map[string]inside {
	found := map[string]inside{}
	add := func(n *nic, live proxmox.LiveInterface) {
		in := found[n.slot]
		found[n.slot] = inside{names: append(in.names, live.Name), addresses: append(in.addresses, live.Addresses...), seen: true}
	}
	var strangers []proxmox.LiveInterface
	for _, live := range g.pve.Live {
		name, _, _ := strings.Cut(live.Name, "@")
		i := slices.IndexFunc(g.nics, func(n *nic) bool {
			mac := macOf(g.kind, n.props)
			return mac != "" && mac == live.MAC || mac == "" && name != "" && name == n.props.Get("name")
		})
		if i >= 0 {
			add(g.nics[i], live)
		} else if stacked.MatchString(live.Name) {
			strangers = append(strangers, live)
		}
	}
	// A bond or bridge with a MAC of its own is on the first NIC that has no address itself.
	bare := slices.IndexFunc(g.nics, func(n *nic) bool {
		return !slices.ContainsFunc(found[n.slot].addresses, func(a netip.Prefix) bool { return a.Addr().IsGlobalUnicast() })
	})
	for _, live := range strangers {
		if bare >= 0 {
			add(g.nics[bare], live)
		}
	}
	return found
}
