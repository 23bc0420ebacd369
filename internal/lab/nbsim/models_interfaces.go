package nbsim

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// interfaceKind has the common types, not NetBox's two hundred.
func interfaceKind() *field {
	return choice("type", "", options("virtual", "bridge", "lag=Link Aggregation Group (LAG)",
		"100base-tx=100BASE-TX (10/100ME)", "1000base-t=1000BASE-T (1GE)", "2.5gbase-t=2.5GBASE-T (2.5GE)",
		"5gbase-t=5GBASE-T (5GE)", "10gbase-t=10GBASE-T (10GE)", "1000base-x-sfp=SFP (1GE)", "10gbase-x-sfpp=SFP+ (10GE)",
		"25gbase-x-sfp28=SFP28 (25GE)", "40gbase-x-qsfpp=QSFP+ (40GE)", "100gbase-x-qsfp28=QSFP28 (100GE)", "other")).required()
}

func isVirtual(nic *row) bool {
	return slices.Contains([]string{"virtual", "bridge", "lag"}, nic.text("type"))
}

// interfaceFields are what the interfaces of devices and VMs share.
func interfaceFields(label, nested string) []*field {
	return slices.Concat([]*field{
		nameField(64), boolean("enabled", true), ref("parent", label, restrict).nestedAs(nested),
		ref("bridge", label, setNull).nestedAs(nested), integer("mtu", 1, 65536),
		computed("mac_address", func(c *call, r *row) value { return c.follow(r, "primary_mac_address").get("mac_address") }),
		ref("primary_mac_address", macType, setNull).unique(), inverse("mac_addresses", macType, "assigned_object_id", ""),
		description(), choice("mode", "", options("access", "tagged", "tagged-all=Tagged (All)", "q-in-q=Q-in-Q (802.1ad)")),
		ref("untagged_vlan", vlanType, setNull), many("tagged_vlans", vlanType), ref("qinq_svlan", vlanType, setNull),
		ref("vrf", vrfType, setNull), counter("count_ipaddresses", ipType, "assigned_object_id"),
	}, fixed(null, "vlan_translation_policy l2vpn_termination"), fixed("0", "count_fhrp_groups"))
}

func interfaceModel() *model {
	const nested = "display_url device name cable _occupied"
	return &model{
		label: interfaceType, path: "dcim/interfaces", noun: "interface", features: owned,
		brief: "device name description cable _occupied", order: "device name", parent: "device",
		fields: slices.Concat([]*field{
			ref("device", deviceType, cascade).required(), text("label", 64), interfaceKind(),
			ref("lag", interfaceType, setNull).nestedAs(nested), size("speed"),
			choice("duplex", "", options("half", "full", "auto")), boolean("mgmt_only", false), boolean("mark_connected", false),
			inverse("bridge_interfaces", interfaceType, "bridge", nested).from(v44 + 10),
		}, interfaceFields(interfaceType, nested), cableFields(), fixed(emptyList, "vdcs wireless_lans"),
			fixed(null, "module wwn rf_role rf_channel poe_mode poe_type rf_channel_frequency rf_channel_width tx_power wireless_link"),
			from(v47, fixed(null, "channels channel_id"))),
		uniques: []unique{{fields: "device name", message: "Interface with this Device and Name already exists."}},
		filters: []filter{byMatch("mac_address", hasMAC), byVLAN(), byID("site_id", "device site", siteType)},
		clean:   cleanInterface, beforeSave: dropVLANs, afterSave: applyMACShortcut,
	}
}

func cableFields() []*field {
	peers := func(c *call, r *row) []*row {
		cable, end := c.cableOf(r)
		switch end {
		case "A":
			return c.members(cable, "b_terminations")
		case "B":
			return c.members(cable, "a_terminations")
		}
		return nil
	}
	showPeers := func(c *call, r *row) value { return listOf(peers(c, r), func(r *row) value { return c.nest(r, "") }) }
	ifLinked := func(name string, show func(*call, *row) value) *field {
		return computed(name, func(c *call, r *row) value {
			if len(peers(c, r)) == 0 {
				return null
			}
			return show(c, r)
		})
	}
	peerType := func(*call, *row) value { return str(interfaceType) }
	return []*field{
		computed("cable", func(c *call, r *row) value {
			cable, _ := c.cableOf(r)
			return c.nest(cable, "")
		}),
		computed("_occupied", func(c *call, r *row) value {
			cable, _ := c.cableOf(r)
			return flag(cable != nil || r.get("mark_connected") == yes)
		}),
		ifLinked("cable_end", func(c *call, r *row) value {
			_, end := c.cableOf(r)
			return str(end)
		}),
		computed("link_peers", showPeers), ifLinked("link_peers_type", peerType),
		ifLinked("connected_endpoints", showPeers), ifLinked("connected_endpoints_type", peerType),
		computed("connected_endpoints_reachable", func(c *call, r *row) value { return flag(len(peers(c, r)) > 0) }),
	}
}

func vmInterfaceModel() *model {
	return &model{
		label: vmInterfaceType, path: "virtualization/interfaces", noun: "interface", class: "VMInterface", features: owned,
		brief: "virtual_machine name description", order: "virtual_machine name", parent: "virtual_machine",
		fields: append([]*field{ref("virtual_machine", vmType, cascade).required()},
			interfaceFields(vmInterfaceType, "display_url virtual_machine name")...),
		uniques: []unique{{fields: "virtual_machine name", message: "Interface with this Virtual machine and Name already exists."}},
		filters: []filter{
			byMatch("mac_address", hasMAC), byID("cluster_id", "virtual_machine cluster", clusterType),
			byKey("cluster", "virtual_machine cluster", clusterType, "name"), byVLAN(),
		},
		clean: cleanAnyInterface, beforeSave: dropVLANs, afterSave: applyMACShortcut,
	}
}

// byVLAN finds a VLAN in any of its three places on an interface.
func byVLAN() filter {
	return filter{name: "vlan_id", lastOnly: true, match: func(c *call, nic *row, want string) bool {
		vlans := append(c.members(nic, "tagged_vlans"), c.follow(nic, "untagged_vlan"), c.follow(nic, "qinq_svlan"))
		return slices.ContainsFunc(vlans, func(vlan *row) bool { return vlan != nil && num(vlan.id) == value(want) })
	}}
}

func hasMAC(c *call, nic *row, want string) bool {
	return c.macOn(nic, want) != nil
}

func (s *store) macOn(nic *row, address string) *row {
	address, _ = normalMAC(address)
	for _, mac := range s.referrers(macType, "assigned_object_id", nic) {
		if mac.text("mac_address") == address {
			return mac
		}
	}
	return nil
}

// hostOf is the device or VM of an interface.
func (s *store) hostOf(nic *row) *row {
	if nic == nil {
		return nil
	}
	return s.follow(nic, nic.model.parent)
}

func cleanInterface(c *call, d *draft) *failure {
	if c.release >= v42+5 {
		mode, complaints := d.text("mode"), object{}
		if mode == "" && d.get("untagged_vlan") != null {
			complaints["untagged_vlan"] = list(str("Interface mode does not support untagged vlan"))
		}
		if mode != "tagged" && mode != "q-in-q" && !d.get("tagged_vlans").isEmpty() {
			complaints["tagged_vlans"] = list(str("Interface mode does not support tagged vlans"))
		}
		if len(complaints) > 0 {
			return &failure{status: http.StatusBadRequest, errors: complaints}
		}
	}
	cable, _ := c.cableOf(d.old)
	switch virtual := d.text("type") == "virtual"; {
	case d.old != nil && d.old.get("device") != d.get("device"):
		return invalid("device", "Components cannot be moved to a different device.")
	case cable != nil && isVirtual(d.row):
		o, _ := c.option(d.model.byName["type"], d.text("type"))
		return invalid("type", "%s interfaces cannot have a cable attached.", o.label)
	case !virtual && d.get("parent") != null && c.release >= v47:
		return invalid("parent", "Only virtual interfaces, or a channel subinterface with a channel ID assigned, may be assigned to a parent interface.")
	case !virtual && d.get("parent") != null:
		return invalid("parent", "Only virtual interfaces may be assigned to a parent interface.")
	case virtual && d.get("lag") != null:
		return invalid("lag", "Virtual interfaces cannot have a parent LAG interface.")
	}
	return cleanAnyInterface(c, d)
}

func cleanAnyInterface(c *call, d *draft) *failure {
	host := c.hostOf(d.row)
	for _, link := range []struct{ field, word, itself string }{
		{"parent", "parent", "An interface cannot be its own parent."},
		{"bridge", "bridge", "An interface cannot be bridged to itself."},
		{"lag", "LAG", "A LAG interface cannot be its own parent."},
	} {
		switch other := c.follow(d.row, link.field); {
		case other == nil:
		case other.is(d.row):
			return invalid(link.field, "%s", link.itself)
		case !c.hostOf(other).is(host):
			return invalid(link.field, "The selected %s interface (%s) belongs to a different %s (%s).", link.word, other, host.model.noun, c.hostOf(other))
		}
	}
	return cmp.Or(c.checkInterfaceVLANs(d, host), c.checkInterfaceMAC(d))
}

func (c *call) checkInterfaceVLANs(d *draft, host *row) *failure {
	foreign := func(vlan *row) bool { return vlan.get("site") != null && vlan.get("site") != host.get("site") }
	const rule = "must belong to the same site as the interface's parent %s, or it must be global."
	if d.sent.has("tagged_vlans") {
		for _, vlan := range c.members(d.row, "tagged_vlans") {
			if foreign(vlan) {
				return invalid("tagged_vlans", "VLAN %s "+rule, vlan, host.model.noun)
			}
		}
	}
	if vlan := c.follow(d.row, "untagged_vlan"); foreign(vlan) {
		return invalid("untagged_vlan", "The untagged VLAN (%s) "+rule, vlan, host.model.noun)
	}
	if d.get("qinq_svlan") != null && d.text("mode") != "q-in-q" {
		return invalid("qinq_svlan", "Only Q-in-Q interfaces may specify a service VLAN.")
	}
	return nil
}

func (c *call) checkInterfaceMAC(d *draft) *failure {
	primary := c.follow(d.row, "primary_mac_address")
	if shortcut, sent := d.sent["mac_address"]; sent && c.release >= v47 {
		address, valid := normalMAC(shortcut.text())
		if !valid && shortcut != null {
			return invalid("mac_address", "Enter a valid MAC address (e.g. 00:11:22:33:44:55).")
		}
		if d.sent.has("primary_mac_address") && address != primary.text("mac_address") {
			return invalid(allFields, "The provided 'mac_address' and 'primary_mac_address' values conflict.")
		}
	}
	switch holder := c.follow(primary, "assigned_object"); {
	case primary == nil:
	case holder == nil && d.old != nil && c.release >= v47:
		return invalid(allFields, "Only a MAC address assigned to this interface can be its primary MAC address.")
	case (holder == nil || !holder.is(d.row)) && c.release < v44+2:
		return invalid("primary_mac_address", "MAC address %s is not assigned to this interface.", primary)
	case holder != nil && !holder.is(d.row):
		key := allFields
		if c.release < v47 {
			key = "primary_mac_address"
		}
		return invalid(key, "MAC address %s is assigned to a different interface (%s).", primary, holder)
	}
	return nil
}

// dropVLANs forgets, without a word, the VLANs that the mode has no use for.
// Tagged VLANs that are sent are set after the save, and so survive it.
func dropVLANs(_ *call, d *draft) {
	if d.get("mode") == null {
		d.set("untagged_vlan", null)
	}
	if d.text("mode") != "tagged" && !d.sent.has("tagged_vlans") {
		d.set("tagged_vlans", emptyList)
	}
}

// applyMACShortcut finds or makes the MAC that 4.7's writable mac_address names.
// The MAC that was primary stays on the interface.
func applyMACShortcut(c *call, d *draft) *failure {
	if primary := c.follow(d.row, "primary_mac_address"); d.old == nil && primary != nil {
		claimed := primary.clone()
		claimed.set("assigned_object_type", str(d.model.label))
		claimed.set("assigned_object_id", num(d.id))
		c.commit(primary, claimed, null)
	}
	shortcut, sent := d.sent["mac_address"]
	if !sent || c.release < v47 {
		return nil
	}
	mac := c.macOn(d.row, shortcut.text())
	if mac == nil && shortcut != null {
		if !c.mayAtAll("add", c.byLabel[macType]) {
			return refuse(http.StatusForbidden, "You do not have permission to create MAC addresses.")
		}
		address, _ := normalMAC(shortcut.text())
		mac = newRow(c.byLabel[macType])
		mac.set("mac_address", str(address))
		mac.set("assigned_object_type", str(d.model.label))
		mac.set("assigned_object_id", num(d.id))
		// Defaults are filled only after this check, so they do not help.
		if fault := c.checkCustomFields(&draft{row: mac}); fault != nil {
			return fault
		}
		c.commit(nil, mac, null)
	}
	if id := mac.get("id"); id != d.get("primary_mac_address") {
		c.edit(d.row, "primary_mac_address", id)
	}
	return nil
}

// assignmentFilters find addresses and MACs by their holder. An unknown
// interface is a 400, but an unknown VM or device just matches nothing.
func assignmentFilters() []filter {
	return []filter{
		byID("vminterface_id", "vminterface", vmInterfaceType), byID("interface_id", "interface", interfaceType),
		byValue("virtual_machine_id", "vminterface virtual_machine", kindInteger), byValue("device_id", "interface device", kindInteger),
		byValue("virtual_machine", "vminterface virtual_machine name", kindText), byValue("device", "interface device name", kindText),
		byMatch("assigned", isAssigned),
	}
}

func isAssigned(_ *call, r *row, want string) bool {
	return (r.get("assigned_object_id") != null) == isTrue(want)
}

func macModel() *model {
	isPrimary := func(c *call, mac *row) bool {
		return mac != nil && c.follow(mac, "assigned_object", "primary_mac_address").is(mac)
	}
	return &model{
		label: macType, path: "dcim/mac-addresses", noun: "MAC address", features: owned,
		brief: "mac_address description", order: "mac_address", display: displayBy("mac_address"),
		fields: slices.Concat([]*field{text("mac_address", 0).required().parsedBy(parseMAC)},
			generic("assigned_object", cascade, interfaceType, vmInterfaceType), []*field{
				computed("is_primary", func(c *call, r *row) value { return flag(isPrimary(c, r)) }).from(v47),
				description(), comments(),
			}),
		filters: append(assignmentFilters(), byMatch("mac_address", func(_ *call, r *row, want string) bool {
			address, _ := normalMAC(want)
			return strings.EqualFold(r.text("mac_address"), address)
		})),
		clean: func(c *call, d *draft) *failure {
			switch holder := c.follow(d.row, "assigned_object"); {
			case !isPrimary(c, d.old) || c.release < v42+3:
			case holder == nil:
				return invalid(allFields, "Cannot unassign MAC Address while it is designated as the primary MAC for an object")
			case !holder.is(c.follow(d.old, "assigned_object")):
				return invalid(allFields, "Cannot reassign MAC Address while it is designated as the primary MAC for an object")
			}
			return nil
		},
	}
}
