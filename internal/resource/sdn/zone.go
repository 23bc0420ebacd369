package sdn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

func (s *planner) planZone(e intent.Entry) {
	k := key{Zone: e.ID()}
	if e.Purged() {
		s.remove(k, nil)
		return
	}
	have := s.running[k]
	if have != nil && have["type"] != e.Values["type"] {
		s.skip(nil, e)
		s.keep(k)
		s.Hold(model.Blocked, e.Field(), "the zone of that name in Proxmox is of type "+have["type"]+", which cannot change; set that type, or choose another name")
		return
	}
	s.merge(k, e, func(options proxmox.Config) error { return s.vetZone(k, options) })
	vlans, err := s.vlansOf(e)
	if err != nil {
		s.skip(nil)
		s.keep(k)
		s.HoldFor(e.Field()+".vlan_group", err)
		return
	}
	s.planSubnets(s.planVNets(e, vlans))
}

// vlansOf lists the tagged VLANs of a zone's group.
func (s *planner) vlansOf(zone intent.Entry) ([]*netbox.VLAN, error) {
	word := zone.Values["vlan_group"]
	if word == "" {
		return nil, nil
	}
	all := s.Plan.Rows.Named.Find(observe.Listing{Model: netbox.VLANGroups})
	groups := lo.Filter(all, func(row *netbox.Named, _ int) bool { return row.Slug == word })
	if len(groups) == 0 {
		groups = lo.Filter(all, func(row *netbox.Named, _ int) bool { return resource.Names(*row, word) })
	}
	switch {
	case len(groups) == 0:
		return nil, fmt.Errorf("NetBox has no VLAN group %q; create it under IPAM > VLAN Groups, or correct the name", word)
	case len(groups) > 1:
		return nil, fmt.Errorf("NetBox has several VLAN groups %q (ids %d and %d); give the right one a slug of its own, and name that", word, groups[0].ID, groups[1].ID)
	case s.groups[groups[0].ID] != "":
		return nil, fmt.Errorf("the zone %s has that VLAN group already; give each zone its own", s.groups[groups[0].ID])
	}
	s.groups[groups[0].ID] = zone.ID()
	vlans, err := s.Plan.Rows.ManagedVLANs.Get(groups[0].ID)
	s.unread = s.unread || err != nil
	return lo.Filter(vlans, func(v *netbox.VLAN, _ int) bool { return v.Tags.Manages() }), err
}

// covers reports whether a zone with these options is on a node.
func covers(zone proxmox.Config, node string) bool {
	return zone["nodes"] == "" || slices.Contains(intent.SplitList(zone["nodes"]), node)
}

func (s *planner) vetZone(k key, options proxmox.Config) error {
	have := s.running[k]
	if have != nil && options["nodes"] == have["nodes"] && options["bridge"] == have["bridge"] {
		return nil
	}
	for _, name := range intent.SplitList(options["nodes"]) {
		if s.Plan.Proxmox.Node(name) == nil {
			return fmt.Errorf("the cluster has no node %s; correct the zone's nodes", name)
		}
	}
	var dropped []string
	for _, node := range s.Plan.Proxmox.Nodes {
		if !covers(options, node.Name) && covers(have, node.Name) {
			dropped = append(dropped, node.Name)
		} else if covers(options, node.Name) && node.Online && options["bridge"] != "" {
			if err := s.checkBridge(node.Name, options["bridge"]); err != nil {
				return err
			}
		}
	}
	if dropped == nil {
		return nil
	}
	user, err := s.userOf(k, dropped)
	if user != "" {
		return fmt.Errorf("the zone stays on %s, since %s; move that guest first", strings.Join(dropped, " and "), user)
	}
	return err
}

// checkBridge proves that a node has a bridge. Without it Proxmox would leave the vnets out there, and report no failure.
func (s *planner) checkBridge(node, name string) error {
	if thing, waits := s.Plan.Awaited(node, func(t resource.Thing) bool { return t == bridge(name, node) }); waits {
		return resource.Holdf(model.Waiting, "for %s", thing.String())
	}
	network, err := s.Plan.Live.Network.Get(node)
	s.unread = s.unread || err != nil
	isIt := func(i proxmox.NodeInterface) bool {
		return i.Name == name && (i.Type == "bridge" || i.Type == "OVSBridge")
	}
	if err == nil && !slices.ContainsFunc(network.Interfaces, isIt) {
		return fmt.Errorf("the node %s has no bridge %s; add it there, choose another, or list the nodes that have it under nodes", node, name)
	}
	return resource.Unreadable(err)
}
