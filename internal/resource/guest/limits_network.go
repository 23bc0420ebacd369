package guest

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/choose"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// This file holds a tenant's NICs to its own networks. It starts from the VLAN's number and the
// address, as those are what reaches the wire, whichever of NetBox's rows the interface names.

// networkOf picks a config's NICs and their addresses.
func networkOf(config proxmox.Config) proxmox.Config {
	return lo.PickBy(config, func(key, _ string) bool { return nicSlot.MatchString(key) || strings.HasPrefix(key, "ipconfig") })
}

func (g *limiter) vetNIC(key, old, value string) error {
	was, now := g.edit.props(proxmox.Config{key: old}, key, ""), g.edit.props(proxmox.Config{key: value}, key, "")
	for _, f := range []family{ipv4, ipv6} {
		if address, err := netip.ParsePrefix(now.Get(f.ip)); err == nil && now.Get(f.ip) != was.Get(f.ip) {
			if err := g.vetAddress(address.Addr()); err != nil {
				return err
			}
		}
	}
	had := g.vidsOn(was)
	if bridge := now.Get("bridge"); bridge != was.Get("bridge") {
		if err := g.vetBridge(bridge); err != nil {
			return err
		}
		had = nil // On another bridge, the same number may be another network.
	}
	added := lo.Without(g.vidsOn(now), had...)
	if len(added) > 0 && len(parseVIDs(now.Get("trunks"))) > maxListed {
		return g.Tenant.Refuse("have a trunk of all VLANs", "set the 802.1Q mode to Tagged, and list the VLANs")
	}
	var refused error
	for _, vid := range added {
		refused = cmp.Or(refused, g.vetVLAN(vid)) // Asking about all saves rounds of planning.
	}
	return refused
}

// vetBridge judges a bridge by the list, and a vnet by its subnets too.
func (g *limiter) vetBridge(name string) (err error) {
	if g.Tenant.Bridges != nil {
		err = g.listed("bridge", g.Tenant.Bridges, name)
	}
	if why := g.Plan.Proxmox.SDNUnread; err == nil && why != "" && !strings.HasPrefix(name, "vmbr") {
		return fmt.Errorf("pvebox cannot tell whose network %s is; tell an operator: %s", name, why)
	}
	vnet, _ := lo.Find(g.Plan.Proxmox.VNets, func(v proxmox.VNet) bool { return v.Name == name })
	for _, subnet := range vnet.Subnets {
		rows := g.Plan.Rows.Prefixes.Find(subnet.Prefix.Masked())
		for _, row := range rows {
			// Of the same numbers in several VRFs, the subnet's own row has a state.
			if row.State != nil || len(rows) == 1 {
				err = cmp.Or(err, g.Tenant.MayUse("the network of the vnet "+name, row.Tenant.ID))
			}
		}
	}
	return err
}

// vidsOn lists the VLANs that a NIC is on, with its vnet's.
func (g *limiter) vidsOn(props proxmox.Props) []int {
	vids := parseVIDs(props.Get("tag") + ";" + props.Get("trunks"))
	if vid := g.Plan.VNetVLAN(props.Get("bridge")); vid != 0 {
		vids = append(vids, vid)
	}
	return vids
}

// vetVLAN refuses a number that another tenant has where the guest is, or on a row that an interface names.
func (g *limiter) vetVLAN(vid int) error {
	facts := g.Plan.IPAM()
	for _, row := range facts.VLANs(vid) {
		named := slices.ContainsFunc(g.vm.Ports, func(port *netbox.Port) bool {
			return port.Untagged.ID == row.ID || slices.ContainsFunc(port.Tagged, func(link netbox.VLANLink) bool { return link.ID == row.ID })
		})
		if here, err := choose.Reaches(facts, row, g.machine); here || named || err != nil {
			if err := g.Tenant.MayUse(fmt.Sprintf("the VLAN %d", vid), choose.TenantOf(facts, row)); err != nil {
				return err
			}
		}
	}
	return nil
}

// vetAddress judges an address by its rows and its innermost prefixes. Those of its own VRF decide if
// that has a prefix for it; else all do, so that leaving the VRF out gains nothing.
func (g *limiter) vetAddress(addr netip.Addr) error {
	holding, err := g.Plan.Rows.Holding.Get(addr)
	if err != nil {
		return fmt.Errorf("pvebox cannot tell whose prefix holds %s; tell an operator: %w", addr, err)
	}
	rows, prefixes := g.Plan.Rows.Addresses.Find(addr), choose.Prefixes(holding)
	for _, port := range g.vm.Ports {
		for _, own := range port.Addresses {
			if own.Address.Addr() != addr {
				continue
			}
			if err := g.Tenant.MayUse("the address "+addr.String(), own.Tenant.ID); err != nil {
				return err
			}
			if inVRF := choose.Prefixes(holding).In(own.VRF.ID); len(inVRF) > 0 {
				rows, prefixes = lo.Filter(rows, func(row *netbox.Address, _ int) bool { return row.VRF.ID == own.VRF.ID }), inVRF
			}
		}
	}
	for _, row := range rows {
		err = cmp.Or(err, g.Tenant.MayUse("the address "+addr.String(), row.Tenant.ID))
	}
	for _, prefix := range prefixes.Innermost() {
		err = cmp.Or(err, g.Tenant.MayUse("the prefix of "+addr.String(), prefix.Tenant.ID))
	}
	return err
}
