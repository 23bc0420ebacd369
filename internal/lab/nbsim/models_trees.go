package nbsim

import "slices"

// treeFields make a model nest.
func treeFields(label string) []*field {
	return []*field{
		ref("parent", label, cascade).nestedAs("display_url name slug _depth"),
		computed("_depth", func(c *call, r *row) value {
			depth := 0
			for r = c.follow(r, "parent"); r != nil; r = c.follow(r, "parent") {
				depth++
			}
			return num(depth)
		}),
	}
}

func cleanTree(c *call, d *draft) *failure {
	switch {
	case d.old == nil || !slices.Contains(c.subtree(d.model.label, num(d.id)), d.get("parent")):
		return nil
	case c.release >= v47:
		return invalid("parent", "Cannot assign self or a descendant as parent.")
	}
	return invalid("parent", "Cannot assign self or child %s as parent.", d.model.noun)
}

// subtree lists the ids of some rows and of all below them. Rows that do not nest have none below.
func (c *call) subtree(label string, ids ...value) []value {
	m := c.byLabel[label]
	if !slices.Contains([]string{regionType, siteGroupType, locationType}, label) {
		return ids
	}
	ids = slices.Clone(ids)
	for i := 0; i < len(ids); i++ {
		if r := c.find(m, ids[i].int()); r != nil {
			for _, child := range c.referrers(label, "parent", r) {
				ids = append(ids, num(child.id))
			}
		}
	}
	return ids
}

// byTree is [byID] that also takes the rows below each one.
func byTree(name, path, target string) filter {
	f := byID(name, path, target)
	f.tree = true
	return f
}

// siteTree is regions or site groups, to which a site points by a field.
func siteTree(label, path, noun, by string) *model {
	sites := computed("site_count", func(c *call, r *row) value {
		total := 0
		for _, id := range c.subtree(label, num(r.id)) {
			total += len(c.referrerIDs(siteType, by, c.find(r.model, id.int())))
		}
		return num(total)
	})
	sites.isTreeCount = true
	return &model{
		label: label, path: path, noun: noun, features: owned, brief: "name slug description site_count _depth",
		fields: append(treeFields(label),
			nameField(100), slug(), description(), comments().from(v43), sites, count("prefix_count", prefixType, "scope_id")),
		uniques: []unique{{fields: "name parent", message: "A top-level " + noun + " with this name already exists."}},
		clean:   cleanTree,
	}
}

func rackGroupModel() *model {
	m := category(rackGroupType, "dcim/rack-groups", "rack group", "rack_count", count("rack_count", rackType, "group"))
	m.since = v46
	return m
}
