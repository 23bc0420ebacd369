package intent

import (
	"fmt"
	"net/netip"
	"strings"

	"pvebox/internal/model"
)

// SDNName is the pattern of a zone's or a vnet's name.
const SDNName = `[A-Za-z][A-Za-z0-9]{1,7}`

// Zones are the SDN's zones.
var Zones = &Resource{
	Key: "zones", Noun: "zone", Doc: "SDN zones", Permit: model.PermitSDN, Apart: true,
	Identity: []string{"zone"}, Required: []string{"zone", "type"}, check: checkZone,
	Attributes: options(
		Option{Path: "zone", Type: Text, Pattern: SDNName, Sample: `"lan"`, Doc: "Its name: 2 to 8 letters and digits"},
		Option{Path: "type", Type: Text, Enum: []string{"vlan", "simple", "vxlan"}, Class: fixed, Sample: `"vlan"`, Doc: "Its type"},
		Option{Path: "vlan_group", Type: Text, Sample: `"guests"`, Doc: "The name or slug of the VLAN group whose tagged VLANs are its vnets"},
		Option{Path: "bridge", Type: Text, Pattern: `[A-Za-z][A-Za-z0-9_.-]*`, Class: live, Sample: `"vmbr0"`, Doc: "The nodes' bridge that carries the VLANs (vlan)"},
		Option{Path: "peers", Type: List, Separator: ",", Unordered: true, Pattern: `[0-9A-Fa-f:.]+`, Class: live, Sample: `["192.0.2.11", "192.0.2.12"]`, Doc: "The addresses of all ends of the tunnels (vxlan)"},
		Option{Path: "mtu", Type: Integer, Min: 576, Max: 65520, Class: live, Sample: `1450`, Doc: "The MTU of its vnets"},
		Option{Path: "nodes", Type: List, Separator: ",", Unordered: true, Pattern: `[A-Za-z0-9-]+`, Class: live, Sample: `["pve1"]`, Doc: "The nodes that have it; all, if not set"},
		Option{Path: "ipam", Type: Text, Pattern: plainName, Class: live, Sample: `"pve"`, Doc: "An IPAM of Proxmox's; none, if not set"},
		purged,
	),
}

// VNets and Subnets are never listed: a zone's follow from its VLAN group. Their
// fields are named below the zone's, so that its on_drift covers them.
var (
	VNets = &Resource{
		Key: Zones.Key, Noun: "vnet", Permit: model.PermitSDN, Identity: []string{"zone", "vnet"}, Joiner: ".",
		Attributes: options(Option{Path: "tag", Type: Integer, Class: live}, Option{Path: "alias", Type: Text, Class: live}, purged),
	}
	Subnets = &Resource{
		Key: Zones.Key, Noun: "subnet", Permit: model.PermitSDN, Identity: []string{"zone", "vnet", "subnet"}, Joiner: ".",
		Attributes: options(Option{Path: "gateway", Type: Address, Class: live}, purged),
	}
)

func checkZone(e *Entry) error {
	if e.Purged() {
		return nil
	}
	for _, own := range [][2]string{{"vlan", "bridge"}, {"vxlan", "peers"}} {
		kind, name := e.Values["type"], own[1]
		if _, there := e.Values[name]; there && kind != own[0] {
			return fmt.Errorf("a zone of type %s has no %s; take it out", kind, name)
		} else if kind == own[0] && e.Values[name] == "" {
			return fmt.Errorf("a zone of type %s needs %s, such as %s", kind, name, e.Attribute(name).Sample)
		}
	}
	for _, peer := range SplitList(e.Values["peers"]) {
		if _, err := netip.ParseAddr(peer); err != nil {
			return fmt.Errorf("the peer %s is not an address; write one such as 192.0.2.11", strings.TrimSpace(peer))
		}
	}
	return nil
}
