package nbsim

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

func ipamModels() []*model {
	return []*model{vrfModel(), vlanGroupModel(), vlanModel(), prefixModel(), rangeModel(), ipModel(), serviceModel()}
}

func vrfModel() *model {
	return &model{
		label: vrfType, path: "ipam/vrfs", noun: "VRF", features: owned, brief: "name rd description prefix_count",
		display: func(r *row) string {
			if rd := r.text("rd"); rd != "" {
				return r.text("name") + " (" + rd + ")"
			}
			return r.text("name")
		},
		fields: []*field{
			nameField(100), text("rd", 21).nullable().unique(), tenant(), boolean("enforce_unique", true), description(), comments(),
			many("import_targets", "ipam.routetarget"), many("export_targets", "ipam.routetarget"),
			count("ipaddress_count", ipType, "vrf"), count("prefix_count", prefixType, "vrf"),
		},
	}
}

// vidCount is how many VIDs a group's ranges hold, or how often they hold one VID.
func vidCount(group *row, low, high int) int {
	total := 0
	for _, pair := range group.get("vid_ranges").items() {
		if ends := pair.items(); len(ends) == 2 {
			total += max(min(ends[1].int(), high)-max(ends[0].int(), low)+1, 0)
		}
	}
	return total
}

func vlanGroupModel() *model {
	return &model{
		label: vlanGroupType, path: "ipam/vlan-groups", noun: "VLAN group", features: owned, brief: "name slug description vlan_count",
		fields: append(scope(rackGroupType, rackType, clusterGroupType, clusterType),
			nameField(100), slug(), array("vid_ranges").or("[[1,4094]]"), tenant().from(v43), description(), comments().from(v45),
			count("vlan_count", vlanType, "group"),
			computed("total_vlan_ids", func(_ *call, r *row) value { return num(vidCount(r, 1, 4094)) }).from(v46),
			computed("utilization", func(c *call, r *row) value {
				used := len(c.referrerIDs(vlanType, "group", r))
				return str(float(math.Round(1e4*float64(used)/float64(max(vidCount(r, 1, 4094), 1))) / 100).text())
			})),
		uniques: []unique{
			{fields: "name scope_type scope_id", needs: "scope_id", message: "VLAN group with this Scope type, Scope id and Name already exists."},
			{fields: "slug scope_type scope_id", needs: "scope_id", message: "VLAN group with this Scope type, Scope id and Slug already exists."},
		},
	}
}

func vlanModel() *model {
	return &model{
		label: vlanType, path: "ipam/vlans", noun: "VLAN", features: owned, brief: "vid name description", order: "site group vid",
		display: func(r *row) string { return r.text("name") + " (" + r.text("vid") + ")" },
		fields: append(fixed(null, "qinq_role qinq_svlan l2vpn_termination"),
			ref("site", siteType, protect), ref("group", vlanGroupType, protect), integer("vid", 1, 4094).required().indexed(),
			nameField(64), tenant(), status("active", "reserved", "deprecated"), ref("role", "ipam.role", setNull),
			description(), comments(), count("prefix_count", prefixType, "vlan")),
		uniques: []unique{
			{fields: "vid group", needs: "group", message: "VLAN with this Group and VLAN ID already exists."},
			{fields: "name group", needs: "group", message: "VLAN with this Group and Name already exists."},
		},
		clean: func(c *call, d *draft) *failure {
			group, site, vid := c.follow(d.row, "group"), c.follow(d.row, "site"), d.get("vid").int()
			switch place := c.follow(group, "scope"); {
			case group == nil:
			case site != nil && group.text("scope_type") == siteType && !site.is(place):
				return invalid(allFields, "VLAN is assigned to group %s (scope: %s); cannot also assign to site %s.", group, place, site)
			case vidCount(group, vid, vid) == 0:
				ranges := strings.NewReplacer("],[", ",", ",", "-", "[", "", "]", "").Replace(group.text("vid_ranges"))
				return invalid("vid", "VID must be in ranges %s for VLANs in group %s", ranges, group)
			}
			return nil
		},
	}
}

func familyOf(address value) value {
	if strings.Contains(string(address), ":") {
		return "6"
	}
	return "4"
}

func family(of string) *field {
	return computed("family", func(_ *call, r *row) value {
		number := familyOf(r.get(of))
		return labelled(number, "IPv"+string(number))
	})
}

// byNetwork filters on how a row's address stands to the one in the query.
func byNetwork(name, of string, related func(has, want netip.Prefix, masked bool) bool) filter {
	return byMatch(name, func(_ *call, r *row, arg string) bool {
		want, ok := parseNetwork(arg)
		return ok && related(r.get(of).network(), want, strings.Contains(arg, "/"))
	})
}

func addressFilters(of string) []filter {
	return []filter{
		byMatch("family", func(_ *call, r *row, want string) bool { return string(familyOf(r.get(of))) == want }),
		byMatch("mask_length", func(_ *call, r *row, want string) bool { return r.get(of).network().Bits() == value(want).int() }),
		byKey("vrf", "vrf", vrfType, "rd"),
	}
}

func encloses(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func prefixModel() *model {
	return &model{
		label: prefixType, path: "ipam/prefixes", noun: "prefix", features: owned,
		brief: "family prefix description _depth", order: "vrf prefix", display: displayBy("prefix"),
		fields: slices.Concat([]*field{
			family("prefix"), address("prefix"), ref("vrf", vrfType, protect), tenant(), ref("vlan", vlanType, protect),
			status("container", "active", "reserved", "deprecated"), ref("role", "ipam.role", setNull),
			boolean("is_pool", false), boolean("mark_utilized", false), description(), comments(),
			computed("children", func(c *call, r *row) value { return num(c.relatives(r).children) }),
			computed("_depth", func(c *call, r *row) value { return num(c.relatives(r).depth) }),
		}, scope()),
		filters: slices.Concat(addressFilters("prefix"), scopeFilters(), []filter{
			byValue("vlan_vid", "vlan vid", kindInteger),
			byNetwork("prefix", "prefix", func(has, want netip.Prefix, _ bool) bool { return has == want.Masked() }),
			byNetwork("within", "prefix", func(has, want netip.Prefix, _ bool) bool { return encloses(want, has) && has != want.Masked() }),
			byNetwork("within_include", "prefix", func(has, want netip.Prefix, _ bool) bool { return encloses(want, has) }),
			byNetwork("contains", "prefix", func(has, want netip.Prefix, masked bool) bool {
				return encloses(has, want) && (masked || has != want)
			}),
		}),
		clean: func(c *call, d *draft) *failure {
			if d.get("prefix").network().Bits() == 0 {
				return invalid("prefix", "Cannot create prefix with /0 mask.")
			}
			for _, twin := range c.duplicates(d.row, "prefix") {
				if twin.get("prefix") == d.get("prefix") {
					return invalid("prefix", "Duplicate prefix found in %s: %s", c.tableName(d.row), twin)
				}
			}
			return nil
		},
	}
}

// kin is a prefix's place in its table.
type kin struct{ depth, children int }

// relatives works out every prefix's place once, when a reply first needs one.
func (c *call) relatives(r *row) kin {
	if _, known := c.kin[r]; known {
		return c.kin[r]
	}
	c.kin = map[*row]kin{}
	var ancestors []*row
	for _, prefix := range c.sorted(slices.Collect(c.all(prefixType))) {
		ancestors = slices.DeleteFunc(ancestors, func(a *row) bool {
			return a.get("vrf") != prefix.get("vrf") || !encloses(a.get("prefix").network(), prefix.get("prefix").network())
		})
		depth := 0
		for _, a := range ancestors {
			if a.get("prefix") != prefix.get("prefix") {
				c.kin[a] = kin{c.kin[a].depth, c.kin[a].children + 1}
				depth++
			}
		}
		c.kin[prefix], ancestors = kin{depth: depth}, append(ancestors, prefix)
	}
	return c.kin[r]
}

// duplicates lists the rows with the same host address, where the table forbids that.
func (c *call) duplicates(r *row, name string) []*row {
	vrf := c.follow(r, "vrf")
	if vrf == nil && c.server.options.AllowDuplicateIPs || vrf.get("enforce_unique") == no {
		return nil
	}
	return slices.DeleteFunc(c.alike(r, name), func(other *row) bool { return other.get("vrf") != r.get("vrf") })
}

func (s *store) tableName(r *row) string {
	if vrf := s.follow(r, "vrf"); vrf != nil {
		return "VRF " + vrf.String()
	}
	return "global table"
}

func rangeModel() *model {
	return &model{
		label: rangeType, path: "ipam/ip-ranges", noun: "IP range", features: owned,
		brief: "family start_address end_address description", order: "vrf start_address", display: rangeName,
		fields: []*field{
			family("start_address"), address("start_address"), address("end_address"),
			computed("size", func(_ *call, r *row) value { return value(rangeSpan(r).size().String()) }),
			ref("vrf", vrfType, protect), tenant(), status("active", "reserved", "deprecated"), ref("role", "ipam.role", setNull),
			description(), comments(), boolean("mark_populated", false).from(v43), boolean("mark_utilized", false),
		},
		filters: addressFilters("start_address"),
		clean: func(c *call, d *draft) *failure {
			own := rangeSpan(d.row)
			if own.first.BitLen() != own.last.BitLen() || own.last.Less(own.first) {
				return invalid("end_address", "Ending address must be greater than the starting address (%s)", d.text("start_address"))
			}
			for other := range c.all(rangeType) {
				if theirs := rangeSpan(other); !other.is(d.row) && other.get("vrf") == d.get("vrf") && (own.has(theirs.first) || theirs.has(own.first)) {
					return invalid(allFields, "Defined addresses overlap with range %s in VRF %s", other, c.follow(d.row, "vrf"))
				}
			}
			return nil
		},
	}
}

// rangeName leaves out of the last address what it shares with the first: 192.0.2.1-9/24.
func rangeName(r *row) string {
	first, _, _ := strings.Cut(r.text("start_address"), "/")
	last, shared := r.text("end_address"), 0
	for i := 0; i < len(first) && i < len(last) && first[i] == last[i]; i++ {
		if first[i] == '.' || first[i] == ':' {
			shared = i + 1
		}
	}
	return first + "-" + last[shared:]
}

var dnsPattern = regexp.MustCompile(`^([0-9A-Za-z_-]+|\*)(\.[0-9A-Za-z_-]+)*\.?$`)

func ipModel() *model {
	const nested = "display_url family address"
	return &model{
		label: ipType, path: "ipam/ip-addresses", noun: "IP address", features: owned,
		brief: "family address description", order: "address", parent: "assigned_object", display: displayBy("address"),
		fields: slices.Concat([]*field{
			family("address"), address("address"), ref("vrf", vrfType, protect), tenant(),
			status("active", "reserved", "deprecated", "dhcp=DHCP", "slaac=SLAAC"),
			choice("role", "", options("loopback", "secondary", "anycast", "vip=VIP", "vrrp=VRRP", "hsrp=HSRP", "glbp=GLBP", "carp=CARP")),
			ref("nat_inside", ipType, setNull).nestedAs(nested), inverse("nat_outside", ipType, "nat_inside", nested),
			text("dns_name", 255).matching(dnsPattern,
				"Only alphanumeric characters, asterisks, hyphens, periods, and underscores are allowed in DNS names"),
			description(), comments(),
		}, generic("assigned_object", cascade, interfaceType, vmInterfaceType, "ipam.fhrpgroup")),
		filters: slices.Concat(addressFilters("address"), assignmentFilters(), []filter{
			byMatch("assigned_to_interface", isAssigned),
			// It takes the id of an object type, not its name.
			{span: span{until: v44 + 4}, name: "assigned_object_type", among: "core.objecttype", amongField: "id"},
			byNetwork("address", "address", func(has, want netip.Prefix, masked bool) bool {
				return has == want || !masked && has.Addr() == want.Addr()
			}),
			byNetwork("parent", "address", func(has, want netip.Prefix, _ bool) bool { return want.Contains(has.Addr()) }),
		}),
		clean:      cleanIP,
		beforeSave: func(_ *call, d *draft) { d.set("dns_name", str(strings.ToLower(d.text("dns_name")))) },
	}
}

// serviceModel follows the parent, which became generic in 4.3, and 4.7's port mappings.
func serviceModel() *model {
	return &model{
		label: "ipam.service", path: "ipam/services", noun: "service", features: owned,
		brief: "name port_mappings description", order: "name", parent: "parent", describe: serviceName, clean: cleanPorts,
		fields: slices.Concat(serviceParent(), []*field{
			nameField(100), choice("protocol", "", protocols).required().before(v47), array("ports").required().before(v47),
			array("port_mappings").from(v47), choice("protocol", "", protocols).nullable().from(v47), array("ports").nullable().from(v47),
			many("ipaddresses", ipType), description(), comments(),
		}),
		filters: []filter{
			{span: span{until: v43}, name: "virtual_machine_id", path: "virtual_machine", kind: kindRef, among: vmType, amongField: "id"},
			byMatch("virtual_machine_id", servedBy(vmType, "virtual_machine")), byMatch("device_id", servedBy(deviceType, "device")),
			byID("ip_address_id", "ipaddresses", ipType),
		},
	}
}

var protocols = options("tcp=TCP", "udp=UDP", "sctp=SCTP")

// cleanPorts keeps both forms of a service's ports from 4.7. One with several protocols has only the new.
func cleanPorts(c *call, d *draft) *failure {
	if c.release < v47 {
		return nil
	}
	if !d.sent.has("port_mappings") && d.get("protocol") != null && d.get("ports") != null {
		d.set("port_mappings", listOf(d.get("ports").items(), func(port value) value { return str(d.text("protocol") + "/" + port.text()) }))
	}
	ports := map[string][]int{}
	for _, mapping := range d.get("port_mappings").items() {
		protocol, port, _ := strings.Cut(mapping.text(), "/")
		ports[protocol] = append(ports[protocol], value(port).int())
	}
	if len(ports) == 0 {
		return invalid("port_mappings", "At least one port mapping is required.")
	}
	d.set("protocol", null)
	d.set("ports", null)
	for protocol, numbers := range ports {
		if len(ports) == 1 {
			d.set("protocol", str(protocol))
			d.set("ports", listOf(slices.Sorted(slices.Values(numbers)), num))
		}
	}
	return nil
}

func serviceName(c *call, r *row) string {
	if c.release >= v47 {
		return r.text("name")
	}
	var ports []string
	for _, port := range r.get("ports").items() {
		ports = append(ports, port.text())
	}
	return fmt.Sprintf("%s (%s/%s)", r.text("name"), strings.ToUpper(r.text("protocol")), strings.Join(ports, ", "))
}

func serviceParent() []*field {
	fields := from(v43, requiredGeneric("parent_object", deviceType, vmType, "ipam.fhrpgroup"))
	fields[2].name = "parent"
	return append(fields, ref("device", deviceType, cascade).before(v43), ref("virtual_machine", vmType, cascade).before(v43))
}

func servedBy(label, oldField string) func(*call, *row, string) bool {
	return func(_ *call, r *row, want string) bool {
		return r.text(oldField) == want || r.text("parent_object_type") == label && r.text("parent_object_id") == want
	}
}
