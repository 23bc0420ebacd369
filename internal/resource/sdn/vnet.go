package sdn

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

// vnet is a tagged VLAN and its place in the SDN.
type vnet struct {
	key
	vlan *netbox.VLAN
	// known is true if an earlier pass tied the two.
	known bool
}

var (
	vnetName = regexp.MustCompile(`^` + intent.SDNName + `$`)
	// A vnet is an interface of each node, where these names have a meaning.
	reservedName = regexp.MustCompile(`^(lo|(vmbr|bond|vlan|eth|eno|ens|enp|enx|nic|tap|veth|fw(br|ln|pr))\d.*)$`)
	// Proxmox writes the alias into each node's interfaces file.
	notInAlias = regexp.MustCompile(`[^A-Za-z0-9 ()._:/+-]`)
)

func aliasOf(vlan *netbox.VLAN) string {
	return notInAlias.ReplaceAllString(strings.Join(strings.Fields(vlan.Name), " "), "_")
}

// planVNets returns the vnets that are to stay.
func (s *planner) planVNets(zone intent.Entry, vlans []*netbox.VLAN) (staying []vnet) {
	tagged := zone.Values["type"] != "simple"
	for _, v := range s.place(zone.ID(), tagged, vlans) {
		declaration := resource.DeclaredVNet{Name: v.VNet, VLAN: v.vlan, Leaving: v.vlan.Tags.Has(model.TagDestroy)}
		declaration.Nodes = intent.SplitList(cmp.Or(s.want[v.Parent()]["nodes"], s.running[v.Parent()]["nodes"]))
		s.Plan.VNets.All = append(s.Plan.VNets.All, declaration)
		switch tenant := s.Plan.Tenancy.Of(v.vlan.Tenant); {
		case v.VNet == "":
			s.Hold(model.Blocked, zone.Field(), fmt.Sprintf("no name is free for the vnet of VLAN %d; name the VLAN with 2 to 8 letters and digits that no vnet has", v.vlan.VID))
		case !declaration.Leaving:
			s.mergeVNet(v, tagged, tenant)
			staying = append(staying, v)
		case v.known:
			s.remove(v.key, tenant)
		case s.running[v.key] != nil:
			s.Hold(model.Blocked, fieldOf(v.key), staleMark("VLAN"))
		}
	}
	return staying
}

func (s *planner) mergeVNet(v vnet, tagged bool, tenant *resource.Tenant) {
	e := entryOf(v.key)
	if e.Values["alias"] = aliasOf(v.vlan); tagged {
		e.Values["tag"] = strconv.Itoa(v.vlan.VID)
	}
	if have := s.running[v.key]; have != nil && !v.known {
		// Tagging the VLAN of a vnet that people made is no wish to rename it.
		s.Row.SetBase(resource.IntentPrefix+e.Field()+".alias", model.Agreed(have["alias"], e.Values["alias"]))
	}
	s.link(v.key, v.vlan.ID)
	s.merge(v.key, e, func(proxmox.Config) error { return checkTenant(tenant) })
}

func checkTenant(tenant *resource.Tenant) error {
	if tenant.Has(model.PermitSDN) {
		return nil
	}
	return tenant.Refuse(fmt.Sprintf("change the SDN, which takes the word %q", model.PermitSDN), "undo the edit, or ask an operator to allow it")
}

// place gives each VLAN the vnet that it has had, or else one in the zone that is plainly
// its own, or else a new one. Guests name a vnet, so no edit of the VLAN changes its name.
func (s *planner) place(zone string, tagged bool, vlans []*netbox.VLAN) []vnet {
	vnets := make([]vnet, len(vlans))
	for i, vlan := range vlans {
		link, known := lo.Find(s.former, func(l model.SDNLink) bool {
			return l.Zone == zone && l.Subnet == "" && l.Row == vlan.ID && s.hasExisted(keyOf(l))
		})
		vnets[i] = vnet{key{Zone: zone, VNet: link.VNet}, vlan, known}
	}
	isPlaced := func(name string) bool {
		return slices.ContainsFunc(vnets, func(v vnet) bool { return strings.EqualFold(v.VNet, name) })
	}
	running := s.running.Keys()
	for i, v := range vnets {
		if v.known {
			continue
		}
		vid := strconv.Itoa(v.vlan.VID)
		names := []string{strings.ToLower(v.vlan.Name), "vnet" + vid, zone[:min(len(zone), 8-len(vid))] + vid}
		own, _ := lo.Find(running, func(k key) bool {
			if k.Parent() != (key{Zone: zone}) || isPlaced(k.VNet) {
				return false
			} else if tagged {
				return s.running[k]["tag"] == vid
			}
			return slices.Contains(names, strings.ToLower(k.VNet)) || s.running[k]["alias"] == aliasOf(v.vlan)
		})
		vnets[i].VNet = cmp.Or(own.VNet, lo.FindOrElse(names, "", func(name string) bool { return !isPlaced(name) && s.isFree(name, zone) }))
	}
	return vnets
}

// hasExisted reports whether Proxmox has an entry, has had it, or may have been sent it.
func (s *planner) hasExisted(k key) bool {
	return s.running[k] != nil || s.state.Staged[fieldOf(k)] != nil || s.Row.Next.Base[resource.IntentPrefix+fieldOf(k)].Proxmox == declared.Present
}

// isFree reports whether a new vnet of a zone can have a name.
func (s *planner) isFree(name, zone string) bool {
	has := func(k key) bool { return strings.EqualFold(k.VNet, name) }
	return vnetName.MatchString(name) && !reservedName.MatchString(name) && s.Plan.VNets.Named(name) == nil &&
		!slices.ContainsFunc(lo.Keys(s.running), has) &&
		!slices.ContainsFunc(s.former, func(l model.SDNLink) bool { return l.Zone != zone && has(keyOf(l)) && s.hasExisted(keyOf(l)) }) &&
		!slices.ContainsFunc(s.Plan.Proxmox.Nodes, func(n *proxmox.Node) bool {
			return slices.ContainsFunc(n.Interfaces, func(i proxmox.NodeInterface) bool { return i.Name == name })
		})
}
