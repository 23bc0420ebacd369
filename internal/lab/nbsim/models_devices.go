package nbsim

import (
	"cmp"
	"fmt"
	"slices"
)

func deviceModels() []*model {
	// Roles became a tree in 4.3 and platforms in 4.4. The stand-in keeps both flat.
	users := func(by string, tree release) []*field {
		return slices.Concat(from(tree, fixed(null, "parent")), from(tree, fixed("0", "_depth")), []*field{
			ref("config_template", "extras.configtemplate", protect),
			count("device_count", deviceType, by).before(tree), count("virtualmachine_count", vmType, by).before(tree),
			treeCount("device_count", deviceType, by).from(tree), treeCount("virtualmachine_count", vmType, by).from(tree),
		})
	}
	const brief = "device_count virtualmachine_count _depth"
	return []*model{
		category(manufacturerType, "dcim/manufacturers", "manufacturer", "",
			append(from(v45, fixed("0", "moduletype_count")), fixed("0", "inventoryitem_count")[0],
				count("devicetype_count", deviceTypeType, "manufacturer"), count("platform_count", platformType, "manufacturer"))...),
		tree(v43, category(roleType, "dcim/device-roles", "device role", brief,
			append(users("role", v43), color(), boolean("vm_role", true))...)),
		tree(v44, category(platformType, "dcim/platforms", "platform", brief,
			append(users("platform", v44), ref("manufacturer", manufacturerType, protect))...)),
		deviceTypeModel(), templateModel(), deviceModel(), interfaceModel(), macModel(), cableModel(),
	}
}

// tree turns a category's unique columns into constraints, from the release that nested it.
func tree(since release, m *model) *model {
	m.fields = append([]*field{
		nameField(100).unique().before(since), slug().unique().before(since),
		nameField(100).from(since), slug().from(since), description(), comments().from(since),
	}, m.fields[4:]...)
	for _, key := range []string{"name", "slug"} {
		message := "A device role with this " + key + " already exists."
		if m.label == platformType {
			message = "Platform " + key + " must be unique."
		}
		m.uniques = append(m.uniques, unique{span: span{since: since}, fields: key + " manufacturer", message: message})
	}
	return m
}

func deviceTypeModel() *model {
	return &model{
		label: deviceTypeType, path: "dcim/device-types", noun: "device type", features: owned,
		brief: "manufacturer model slug description device_count", order: "manufacturer model", display: displayBy("model"),
		fields: slices.Concat([]*field{
			ref("manufacturer", manufacturerType, protect).required(), ref("default_platform", platformType, setNull),
			text("model", 100).required().indexed(), slug(), text("part_number", 50), decimal("u_height", 0, 4, 1).or("1.0"),
			boolean("exclude_from_utilization", false), boolean("is_full_depth", true), description(), comments(),
			count("device_count", deviceType, "device_type").before(v45), counter("device_count", deviceType, "device_type").from(v45),
			counter("interface_template_count", templateType, "device_type"),
		},
			fixed(null, "subdevice_role airflow weight weight_unit front_image rear_image"),
			fixed("0", `console_port_template_count console_server_port_template_count power_port_template_count
				power_outlet_template_count front_port_template_count rear_port_template_count device_bay_template_count
				module_bay_template_count inventory_item_template_count`),
			from(v47, fixed(null, "cooling_method end_of_life")),
			from(v47, fixed("0", "cooling_intake_template_count cooling_outflow_template_count"))),
		uniques: []unique{
			{fields: "model manufacturer", message: "Device type with this Manufacturer and Model already exists."},
			{fields: "slug manufacturer", message: "Device type with this Manufacturer and Slug already exists."},
		},
	}
}

func templateModel() *model {
	return &model{
		label: templateType, path: "dcim/interface-templates", noun: "interface template",
		features: hasChangeLog | noPage, brief: "name description", parent: "device_type",
		fields: []*field{
			ref("device_type", deviceTypeType, cascade).required(), nameField(64), text("label", 64), interfaceKind(),
			boolean("enabled", true), boolean("mgmt_only", false), description(),
		},
	}
}

func deviceModel() *model {
	return &model{
		label: deviceType, path: "dcim/devices", noun: "device", features: owned, brief: "name description",
		display: func(r *row) string { return cmp.Or(r.text("name"), fmt.Sprintf("Unnamed device (%d)", r.id)) },
		fields: slices.Concat([]*field{
			text("name", 64).nullable().indexed().anyCase(), ref("device_type", deviceTypeType, protect).required(),
			ref("role", roleType, protect).required(), tenant(), ref("platform", platformType, setNull),
			text("serial", 50).anyCase(), text("asset_tag", 50).nullable().unique(), ref("site", siteType, protect).required(),
			ref("location", locationType, protect), ref("rack", rackType, protect), decimal("position", 0.5, 4, 1),
			choice("face", "", options("front", "rear")), decimal("latitude", -90, 8, 6), decimal("longitude", -180, 9, 6),
			status("offline", "active", "planned", "staged", "failed", "inventory", "decommissioning"),
			ref("oob_ip", ipType, setNull), ref("cluster", clusterType, setNull), counter("interface_count", interfaceType, "device"),
		}, hostFields(),
			fixed(null, "parent_device airflow virtual_chassis vc_position vc_priority"),
			fixed("0", `console_port_count console_server_port_count power_port_count power_outlet_count front_port_count
				rear_port_count device_bay_count module_bay_count inventory_item_count`),
			from(v47, fixed(null, "cooling_method")), from(v47, fixed("0", "cooling_intake_count cooling_outflow_count"))),
		uniques: []unique{{fields: "name site tenant", fold: true, message: "Device name must be unique per site and tenant."}},
		filters: append(hostFilters(interfaceType, "device"), byID("manufacturer_id", "device_type manufacturer", manufacturerType),
			byTree("location_id", "location", locationType)),
		clean: cleanDevice,
		beforeSave: func(c *call, d *draft) {
			if d.old == nil && d.get("platform") == null {
				d.set("platform", c.follow(d.row, "device_type").get("default_platform"))
			}
		},
		afterSave: stampInterfaces,
	}
}

// hostFields are what devices and VMs share.
func hostFields() []*field {
	return []*field{
		computed("primary_ip", showPrimaryIP("primary_ip6", "primary_ip4")),
		ref("primary_ip4", ipType, setNull).unique().shownBy(showPrimaryIP("primary_ip4")),
		ref("primary_ip6", ipType, setNull).unique().shownBy(showPrimaryIP("primary_ip6")),
		description(), comments(), ref("config_template", "extras.configtemplate", protect),
		document("local_context_data"), computed("config_context", (*call).configContext),
	}
}

// showPrimaryIP shows the first of these fields that is set.
func showPrimaryIP(names ...string) func(*call, *row) value {
	return func(c *call, r *row) value {
		var ip *row
		for _, name := range names {
			ip = cmp.Or(ip, c.follow(r, name))
		}
		if c.release >= v46 {
			return c.nest(ip, "family address description nat_inside nat_outside dns_name")
		}
		return c.nest(ip, "")
	}
}

func hostFilters(interfaces, by string) []filter {
	return []filter{
		byMatch("has_primary_ip", func(_ *call, r *row, want string) bool {
			return comparisons["empty"](cmp.Or(r.get("primary_ip4"), r.get("primary_ip6")), "false") == isTrue(want)
		}),
		byMatch("local_context_data", func(_ *call, r *row, want string) bool {
			return (r.get("local_context_data") != null) == isTrue(want)
		}),
		byMatch("mac_address", func(c *call, r *row, want string) bool {
			return slices.ContainsFunc(c.referrers(interfaces, by, r), func(nic *row) bool { return hasMAC(c, nic, want) })
		}),
	}
}

func isTrue(arg string) bool { return arg == "true" || arg == "True" || arg == "1" }

func cleanDevice(c *call, d *draft) *failure {
	site, rack := c.follow(d.row, "site"), c.follow(d.row, "rack")
	maker, clusterSite := c.follow(d.row, "platform", "manufacturer"), c.siteOf(c.follow(d.row, "cluster"))
	switch {
	case rack != nil && !site.is(c.follow(rack, "site")):
		return invalid("rack", "Rack %s does not belong to site %s.", rack, site)
	case d.get("location") != null && !site.is(c.follow(d.row, "location", "site")):
		return invalid("location", "Location %s does not belong to site %s.", c.follow(d.row, "location"), site)
	case rack == nil && d.get("face") != null:
		return invalid("face", "Cannot select a rack face without assigning a rack.")
	case rack == nil && d.get("position") != null:
		return invalid("position", "Cannot select a rack position without assigning a rack.")
	case d.get("position") != null && d.get("face") == null:
		return invalid("face", "Must specify rack face when defining rack position.")
	case maker != nil && !maker.is(c.follow(d.row, "device_type", "manufacturer")):
		return invalid("platform", "The assigned platform is limited to %s device types, but this device's type belongs to %s.",
			maker, c.follow(d.row, "device_type", "manufacturer"))
	case clusterSite != nil && !clusterSite.is(site):
		return invalid("cluster", "The assigned cluster belongs to a different site (%s)", clusterSite)
	}
	if place := c.follow(d.row, "cluster", "scope"); place != nil && place.model.label == locationType && !place.is(c.follow(d.row, "location")) {
		return invalid("cluster", "The assigned cluster belongs to a different location (%s)", place)
	}
	return cmp.Or(checkLocalContext(d), c.checkPrimaryIPs(d, "device"))
}

// stampInterfaces gives a new device the interfaces of its type.
func stampInterfaces(c *call, d *draft) *failure {
	if d.old != nil {
		return nil
	}
	for _, template := range c.referrers(templateType, "device_type", c.follow(d.row, "device_type")) {
		nic := newRow(c.byLabel[interfaceType])
		for _, name := range []string{"name", "label", "type", "enabled", "mgmt_only"} {
			nic.set(name, template.get(name))
		}
		nic.set("device", num(d.id))
		c.commit(nil, nic, null)
	}
	return nil
}

// cableModel joins interfaces only.
func cableModel() *model {
	end := func(name string) *field {
		return many(name, interfaceType).parsedBy(parseTerminations).shownBy(func(c *call, r *row) value {
			return listOf(c.members(r, name), func(nic *row) value {
				return object{"object_type": str(interfaceType), "object_id": num(nic.id), "object": c.nest(nic, "")}.value()
			})
		})
	}
	return &model{
		label: cableType, path: "dcim/cables", noun: "cable", features: owned, brief: "label description", order: "id",
		display: func(r *row) string { return cmp.Or(r.text("label"), fmt.Sprintf("#%d", r.id)) },
		fields: slices.Concat([]*field{
			text("type", 50).nullable(), end("a_terminations"), end("b_terminations"),
			choice("status", "connected", options("connected", "planned", "decommissioning")), tenant(),
			text("label", 100), color().or(blank), decimal("length", 0, 8, 2), description(), comments(),
		}, fixed(null, "length_unit"), from(v45, fixed(null, "profile")), from(v46, fixed(null, "bundle"))),
		clean: cleanCable,
	}
}

func parseTerminations(c *call, f *field, in value) (stored, complaint value) {
	var ids []value
	for _, end := range in.items() {
		if typ := end.object()["object_type"].text(); typ != interfaceType {
			return complain("Invalid content type: %s", typ)
		}
		ids = append(ids, end.object()["object_id"])
	}
	return parseMany(c, f, list(ids...))
}

func cleanCable(c *call, d *draft) *failure {
	a, b := c.members(d.row, "a_terminations"), c.members(d.row, "b_terminations")
	if d.old == nil && (len(a) == 0 || len(b) == 0) {
		return invalid(allFields, "Must define A and B terminations when creating a new cable.")
	}
	for _, nic := range append(a, b...) {
		if cable, _ := c.cableOf(nic); cable != nil && !cable.is(d.row) {
			return invalid(allFields, "Duplicate termination found for dcim.interface %d: cable %d", nic.id, cable.id)
		}
		if isVirtual(nic) {
			o, _ := c.option(nic.model.byName["type"], nic.text("type"))
			return invalid(allFields, "Cables cannot be terminated to %s interfaces", o.label)
		}
	}
	return nil
}

// cableOf gives an interface's cable, and which end of it the interface is on.
func (s *store) cableOf(nic *row) (cable *row, end string) {
	if cables := s.referrers(cableType, "a_terminations", nic); len(cables) > 0 {
		return cables[0], "A"
	}
	if cables := s.referrers(cableType, "b_terminations", nic); len(cables) > 0 {
		return cables[0], "B"
	}
	return nil, ""
}
