package nbsim

import (
	"slices"
	"strings"
)

// assignments are a config context's lists, each with the path from a VM or
// device to what the list must hold. An empty list matches everything.
var assignments = []struct{ name, target, path string }{
	{"regions", regionType, "site region"},
	{"site_groups", siteGroupType, "site group"},
	{"sites", siteType, "site"},
	{"locations", locationType, "location"},
	{"device_types", deviceTypeType, "device_type"},
	{"roles", roleType, "role"},
	{"platforms", platformType, "platform"},
	{"cluster_types", clusterTypeType, "cluster type"},
	{"cluster_groups", clusterGroupType, "cluster group"},
	{"clusters", clusterType, "cluster"},
	{"tenant_groups", "tenancy.tenantgroup", "tenant group"},
	{"tenants", tenantType, "tenant"},
	{"tags", tagType, "tags"},
}

func assignmentFields() []*field {
	var fields []*field
	for _, a := range assignments {
		f := many(a.name, a.target)
		if a.name == "tags" {
			f.parsedBy(parseSlugs).shownBy(func(c *call, r *row) value {
				return listOf(c.sorted(c.members(r, "tags")), func(tag *row) value { return tag.get("slug") })
			})
		}
		fields = append(fields, f)
	}
	return fields
}

func parseSlugs(c *call, f *field, in value) (stored, complaint value) {
	if !in.isList() {
		return notAList(in)
	}
	var ids []int
	for _, slug := range in.items() {
		id, complaint := c.findByAttributes(f.target, object{"slug": slug})
		switch {
		case slug.isObject():
			return complain("Invalid value.")
		case complaint != null:
			return complain("Object with slug=%s does not exist.", slug.text())
		}
		ids = append(ids, id.int())
	}
	return idSet(ids), null
}

// contextRule is an active config context, ready to be tried on many rows.
type contextRule struct {
	data  object
	needs []need
}

type need struct {
	path  []string
	oneOf []value
}

func (c *call) contextRules() []contextRule {
	if c.contexts != nil {
		return c.contexts
	}
	c.contexts = []contextRule{}
	for _, context := range c.sorted(slices.Collect(c.all(contextType))) {
		if context.get("is_active") == no {
			continue
		}
		rule := contextRule{data: context.get("data").object()}
		for _, a := range assignments {
			if ids := context.get(a.name).items(); len(ids) > 0 {
				rule.needs = append(rule.needs, need{strings.Fields(a.path), c.subtree(a.target, ids...)})
			}
		}
		c.contexts = append(c.contexts, rule)
	}
	return c.contexts
}

// configContext merges the contexts that match a row by weight and name, and its local data last.
func (c *call) configContext(r *row) value {
	unmet := func(n need) bool {
		return !slices.ContainsFunc(c.reach(r, n.path), func(id value) bool { return slices.Contains(n.oneOf, id) })
	}
	merged := object{}
	for _, rule := range c.contextRules() {
		if !slices.ContainsFunc(rule.needs, unmet) {
			merge(merged, rule.data)
		}
	}
	merge(merged, r.get("local_context_data").object())
	return merged.value()
}

// merge joins objects deeply. Anything else replaces, and so does an empty object.
func merge(into, over object) {
	for key, v := range over {
		if into[key].isObject() && v.isObject() && v != emptyObject {
			inner := into[key].object()
			merge(inner, v.object())
			v = inner.value()
		}
		into[key] = v
	}
}

const notAnObject = `JSON data must be in object form. Example: {"foo": 123}`

func checkLocalContext(d *draft) *failure {
	if local := d.get("local_context_data"); local != null && !local.isObject() {
		return invalid("local_context_data", notAnObject)
	}
	return nil
}

func cleanContext(c *call, d *draft) *failure {
	switch data := d.get("data"); {
	case data.isEmpty():
		return invalid("data", "This field cannot be blank.")
	case !data.isObject():
		return invalid("data", notAnObject)
	}
	if err := validateBySchema(c.follow(d.row, "profile").get("schema"), d.get("data")); err != nil {
		return invalid(allFields, "Data does not conform to profile schema: %v", err)
	}
	return nil
}
