package guest

import (
	"cmp"
	"errors"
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
			return "", fmt.Errorf("the gateway %s is not on the network of %s; fill in Gateway on that prefix, or networks.%s.%s in the config context (null for none)",
				old, row.Address, n.slot, f.gateway)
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

// allocate takes an address from each prefix that the form or the context names for
// the NIC, unless it has one of that family. The next pass pushes it.
func (n *nic) allocate(port *ipam.Port) {
	g := n.guest
	if isTemplate(g.pve) || g.edit.template || g.vm.Status == plan.Decommissioning || g.vm.Status == plan.Planned && !g.blueprint {
		return
	}
	done := map[family]bool{}
	for _, a := range n.askedNetworks() {
		g.Row.Next.Order.Addressed = g.Row.Next.Order.Addressed || g.Building
		f, label := a.family(), labelOf(a.Setting)
		static := !g.Building && slices.ContainsFunc(n.configured(), func(have netip.Prefix) bool { return a.prefix.Contains(have.Addr()) })
		if n.assigned(f) != nil || static {
			n.remarkOnNetwork(a)
			continue
		}
		if done[f] || !g.Allows(label, model.PermitConfigure) {
			continue
		}
		done[f] = true
		if err := n.takeAddress(port, a); err != nil {
			g.HoldFor(label, err)
		}
	}
}

func (n *nic) takeAddress(port *ipam.Port, a askedNetwork) error {
	g := n.guest
	row, err := n.rowOf(a)
	switch {
	case err != nil:
		return err
	case n.unplaced && !g.Status().Healthy():
		return nil
	case a.Field != "" && row.Status == "container":
		return fmt.Errorf("%s is a container of other prefixes; choose one of those", row.Prefix)
	}
	if why := n.missesNetwork(a, row); why != "" {
		return errors.New(why)
	}
	if !g.Building {
		change := model.FieldChange{Name: a.Name, New: a.prefix.String()}
		g.Risk(plan.Disturbs, "", model.Change{Target: model.Proxmox, Action: model.ActionUpdate, Fields: []model.FieldChange{change}})
	}
	if g.Guarded() && !g.blueprint {
		g.HoldGuarded()
		return nil
	}
	if err := ipam.Allocate(g.placed, port, row); err != nil || g.blueprint {
		return err
	}
	g.awaits, g.Unsettled = "an address from "+a.prefix.String(), true
	return nil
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
