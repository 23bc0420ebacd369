package nbsim

import (
	"fmt"
	"slices"
)

// category is a model that is little more than a name and a slug.
func category(label, path, noun, brief string, extra ...*field) *model {
	return &model{
		label: label, path: path, noun: noun, features: owned, brief: "name slug description " + brief,
		fields: append([]*field{nameField(100).unique(), slug().unique(), description(), comments().from(v45)}, extra...),
	}
}

func tenant() *field { return ref("tenant", tenantType, protect) }

func displayBy(name string) func(*row) string {
	return func(r *row) string { return r.text(name) }
}

// scope is the generic relation of clusters, prefixes and VLAN groups.
func scope(more ...string) []*field {
	return generic("scope", cascade, append(more, regionType, siteGroupType, siteType, locationType)...)
}

// siteOf is the site of a row that has a scope.
func (s *store) siteOf(scoped *row) *row {
	place := s.follow(scoped, "scope")
	if place != nil && place.model.label != siteType {
		return s.follow(place, "site")
	}
	return place
}

func scopeFilters() []filter {
	return []filter{byID("site_id", "site", siteType), byKey("site", "site", siteType, "slug")}
}

func organizationModels() []*model {
	return []*model{
		siteTree(regionType, "dcim/regions", "region", "region"), siteTree(siteGroupType, "dcim/site-groups", "site group", "group"),
		rackGroupModel(), siteModel(), locationModel(), rackModel(), tenantModel(), contactModel(), contactAssignmentModel(),
		category(contactRoleType, "tenancy/contact-roles", "contact role", ""),
	}
}

func siteModel() *model {
	return &model{
		label: siteType, path: "dcim/sites", noun: "site", features: owned, brief: "name slug description",
		fields: slices.Concat([]*field{
			nameField(100).unique(), slug().unique(), status("planned", "staging", "active", "decommissioning", "retired"),
			ref("region", regionType, setNull), ref("group", siteGroupType, setNull), tenant(), text("facility", 50),
			text("time_zone", 63).nullable(), description(), text("physical_address", 200), text("shipping_address", 200),
			decimal("latitude", -90, 8, 6), decimal("longitude", -180, 9, 6), comments(), many("asns", "ipam.asn"),
			count("device_count", deviceType, "site"), count("prefix_count", prefixType, "scope_id"),
			count("rack_count", rackType, "site"), count("virtualmachine_count", vmType, "site"),
			count("vlan_count", vlanType, "site"),
		}, fixed("0", "circuit_count")),
		filters: []filter{byTree("region_id", "region", regionType), byTree("group_id", "group", siteGroupType)},
	}
}

func locationModel() *model {
	return &model{
		label: locationType, path: "dcim/locations", noun: "location", features: owned,
		brief: "name slug description rack_count _depth",
		fields: slices.Concat([]*field{
			nameField(100), slug(), ref("site", siteType, cascade).required(),
			status("planned", "staging", "active", "decommissioning", "retired"), tenant(), text("facility", 50),
			description(), comments().from(v43), treeCount("rack_count", rackType, "location"),
			counter("device_count", deviceType, "location"), count("prefix_count", prefixType, "scope_id"),
		}, treeFields(locationType)),
		clean:   cleanTree,
		uniques: []unique{{fields: "name site parent", message: "A location with this name already exists within the specified site."}},
	}
}

func rackModel() *model {
	return &model{
		label: rackType, path: "dcim/racks", noun: "rack", features: owned, brief: "name description device_count",
		fields: slices.Concat([]*field{
			nameField(100), text("facility_id", 50).nullable(), ref("site", siteType, protect).required(),
			ref("location", locationType, setNull), tenant(), status("reserved", "available", "planned", "active", "deprecated"),
			text("serial", 50), text("asset_tag", 50).nullable().unique(), integer("u_height", 1, 100).or("42"),
			integer("starting_unit", 1, 32767).or("1"), boolean("desc_units", false), description(), comments(),
			count("device_count", deviceType, "rack"),
		},
			fixed(labelled("19", "19 inches"), "width"), fixed("0", "powerfeed_count"),
			fixed(null, "role rack_type form_factor weight max_weight weight_unit outer_width outer_depth outer_unit mounting_depth airflow"),
			from(v43, fixed(null, "outer_height")), []*field{ref("group", rackGroupType, protect).from(v46)},
			from(v47, fixed(null, "cooling_capability cooling_capacity"))),
	}
}

func tenantModel() *model {
	return &model{
		label: tenantType, path: "tenancy/tenants", noun: "tenant", features: owned, brief: "name slug description",
		fields: slices.Concat([]*field{
			nameField(100), slug(), ref("group", "tenancy.tenantgroup", setNull), description(), comments(),
			count("device_count", deviceType, "tenant"), count("ipaddress_count", ipType, "tenant"),
			count("prefix_count", prefixType, "tenant"), count("rack_count", rackType, "tenant"),
			count("site_count", siteType, "tenant"), count("virtualmachine_count", vmType, "tenant"),
			count("vlan_count", vlanType, "tenant"), count("vrf_count", vrfType, "tenant"),
			count("cluster_count", clusterType, "tenant"),
		}, fixed("0", "circuit_count")),
		uniques: []unique{
			{fields: "name", message: "Tenant name must be unique per group."},
			{fields: "slug", message: "Tenant slug must be unique per group."},
		},
	}
}

func contactModel() *model {
	return &model{
		label: contactType, path: "tenancy/contacts", noun: "contact", features: owned, brief: "name description",
		fields: []*field{
			ref("group", "tenancy.contactgroup", setNull).before(v43), many("groups", "tenancy.contactgroup").from(v43),
			nameField(100), text("title", 100), text("phone", 50), text("email", 254), text("address", 200),
			text("link", 200), description(), comments(),
		},
	}
}

func contactAssignmentModel() *model {
	return &model{
		label: "tenancy.contactassignment", path: "tenancy/contact-assignments", noun: "contact assignment",
		features: standard | noPage, brief: "contact role priority", order: "contact priority", parent: "object",
		describe: func(c *call, r *row) string {
			contact := c.follow(r, "contact").String()
			if priority := r.text("priority"); priority != "" {
				contact += " (" + capitalise(priority) + ")"
			}
			return fmt.Sprintf("%s -> %s", contact, c.follow(r, "object"))
		},
		fields: append(requiredGeneric("object"),
			ref("contact", contactType, protect).required(), ref("role", contactRoleType, protect),
			choice("priority", "", options("primary", "secondary", "tertiary", "inactive"))),
		uniques: []unique{{
			fields:  "object_id object_type contact role",
			message: "Contact assignment with this Object type, Object id, Contact and Role already exists.",
		}},
		clean: func(_ *call, d *draft) *failure {
			if d.get("role") == null {
				return invalid("role", "This field cannot be null.")
			}
			return nil
		},
	}
}
