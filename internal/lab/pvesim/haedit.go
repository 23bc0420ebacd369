package pvesim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// This file writes HA groups and rules.

func (s *Sim) haEditRoutes() []route {
	console := s.needs("/", "Sys.Console")
	routes := []route{
		on("POST /cluster/ha/groups", console, s.withGroups("create", s.createHAGroup)),
		on("PUT /cluster/ha/groups/{group}", console, s.withGroups("update", s.updateHAGroup)),
		on("DELETE /cluster/ha/groups/{group}", console, s.withGroups("delete", s.deleteHAGroup)),
	}
	if s.spec.Major < 9 {
		return routes
	}
	return append(routes,
		on("POST /cluster/ha/rules", console, s.createHARule),
		on("PUT /cluster/ha/rules/{rule}", console, s.updateHARule),
		on("DELETE /cluster/ha/rules/{rule}", console, func(c *call) (reply, error) { s.dropHARule(c.params["rule"], false); return nil, nil }),
	)
}

func (s *Sim) findHARule(name string, group bool) *HARule {
	if i := slices.IndexFunc(s.haRules, func(r HARule) bool { return r.Name == name && r.Group == group }); i >= 0 {
		return &s.haRules[i]
	}
	return nil
}

func (s *Sim) dropHARule(name string, group bool) {
	s.haRules = slices.DeleteFunc(s.haRules, func(r HARule) bool { return r.Name == name && r.Group == group })
}

func (s *Sim) withGroups(verb string, handle handler) handler {
	return func(c *call) (reply, error) {
		if s.groupsMigrated() {
			return nil, die("cannot %s group: ha groups have been migrated to rules", verb)
		}
		return handle(c)
	}
}

// editHARule sets and deletes options, by the names of a group or of a rule.
func (s *Sim) editHARule(c *call, r HARule) (HARule, error) {
	if c.params.has("digest") && c.params["digest"] != s.haRulesDigest() {
		return r, die("detected modified configuration - file changed by other user? Try again.")
	}
	params := c.params.clone()
	if !params.on("disable") {
		delete(params, "disable")
	}
	for _, key := range schema.SplitList(c.params["delete"]) {
		switch {
		case among(key, "nodes resources affinity"):
			return r, die("unable to delete required option '%s'", key)
		case params.has(key) && !r.Group:
			return r, die("cannot set and delete property '%s' at the same time!", key)
		}
		params[key] = ""
	}
	for key, value := range params {
		switch key {
		case "nodes":
			r.Nodes = value
		case "strict", "restricted":
			r.Strict = params.on(key)
		case "nofailback":
			r.NoFailback = params.on(key)
		case "affinity":
			r.Affinity = value
		case "disable":
			r.Disabled = params.on(key)
		case "comment":
			r.Comment = value
		}
	}
	return r, nil
}

// createHAGroup does not check that the nodes exist.
func (s *Sim) createHAGroup(c *call) (reply, error) {
	if s.findHARule(c.params["group"], true) != nil {
		return nil, die("create ha group failed: ha group ID '%s' already defined", c.params["group"])
	}
	r, err := s.editHARule(c, HARule{Name: c.params["group"], Group: true})
	if err == nil {
		s.haRules = append(s.haRules, r)
	}
	return nil, err
}

func (s *Sim) updateHAGroup(c *call) (reply, error) {
	old := s.findHARule(c.params["group"], true)
	if old == nil {
		return nil, die("update ha group failed: no such ha group '%s'", c.params["group"])
	}
	r, err := s.editHARule(c, *old)
	if err == nil {
		*old = r
	}
	return nil, err
}

func (s *Sim) deleteHAGroup(c *call) (reply, error) {
	for _, g := range s.sortedGuests() {
		if g.ha["group"] == c.params["group"] {
			return nil, die("delete ha group failed: ha group is used by service '%s'", g.sid())
		}
	}
	s.dropHARule(c.params["group"], true)
	return nil, nil
}

func (s *Sim) createHARule(c *call) (reply, error) {
	needed := Options{"node-affinity": "nodes", "resource-affinity": "affinity"}[c.params["type"]]
	switch name := c.params["rule"]; {
	case !s.groupsMigrated():
		return nil, die("cannot create ha rule: ha groups have not been migrated yet")
	case !c.params.has(needed):
		return nil, die("missing value for required option '%s'", needed)
	case s.findHARule(name, false) != nil:
		return nil, die("create ha rule failed: HA rule '%s' already defined", name)
	}
	r, err := s.checkedHARule(c, HARule{Name: c.params["rule"]}, needed == "nodes")
	if err == nil {
		s.haRules = append(s.haRules, r)
	}
	return nil, err
}

func (s *Sim) updateHARule(c *call) (reply, error) {
	old := s.findHARule(c.params["rule"], false)
	switch {
	case !s.groupsMigrated():
		return nil, die("cannot update ha rule: ha groups have not been migrated yet")
	case old == nil:
		return nil, die("update HA rules failed: HA rule '%s' does not exist", c.params["rule"])
	}
	r, err := s.checkedHARule(c, *old, old.Affinity == "")
	if err == nil {
		*old = r
	}
	return nil, err
}

func (s *Sim) checkedHARule(c *call, old HARule, ofNodes bool) (HARule, error) {
	for key, isForNodes := range map[string]bool{"nodes": true, "strict": true, "affinity": false} {
		if c.params.has(key) && isForNodes != ofNodes {
			return old, die("unexpected property '%s'", key)
		}
	}
	r, err := s.editHARule(c, old)
	if err != nil {
		return r, err
	}
	if c.params.has("resources") {
		r.Guests = nil
		for _, sid := range schema.SplitList(c.params["resources"]) {
			g := s.guestBySID(sid)
			if g == nil || g.ha == nil || g.sid() != sid {
				return r, die("cannot use unmanaged resource(s) %s.", sid)
			}
			r.Guests = append(r.Guests, g.vmid)
		}
		if len(r.Guests) == 0 {
			return r, die("no resources were specified")
		}
	}
	for name := range nodePriorities(c.params["nodes"]) {
		if s.node(name) == nil {
			return r, die("cannot use non-existent node(s) %s.", name)
		}
	}
	if fault := s.infeasible(r); fault != "" && !r.Disabled {
		return r, &Error{Status: 400, Message: "Rule '" + r.Name + "' is invalid.", Problems: schema.Problems{"resources": fault}}
	}
	return r, nil
}

// infeasible has the checks within a rule, and between two.
func (s *Sim) infeasible(r HARule) string {
	switch {
	case r.Affinity != "" && len(r.Guests) < 2:
		return "rule is ineffective as there are less than two resources"
	case r.Affinity == "negative" && len(r.Guests) > len(s.nodes):
		return "rule defines more resources than available nodes"
	}
	for _, other := range s.haRules {
		shared := slices.DeleteFunc(slices.Clone(r.Guests), func(vmid int) bool { return !slices.Contains(other.Guests, vmid) })
		switch {
		case other.Name == r.Name || other.Disabled || len(shared) == 0:
		case r.Affinity == "" && other.Affinity == "":
			return fmt.Sprintf("resource '%s' is already used in another node affinity rule", s.guests[shared[0]].sid())
		case r.Affinity == "" && hasRanks(r.Nodes):
			return "resources are in a resource affinity rule and cannot be in a node affinity rule with multiple priorities"
		case other.Affinity == "" && hasRanks(other.Nodes):
			return "resources are in node affinity rules with multiple priorities"
		case r.Affinity != "" && other.Affinity != "" && r.Affinity != other.Affinity && len(shared) > 1:
			return "rule shares two or more resources with a " + other.Affinity + " resource affinity rule"
		}
	}
	return ""
}

func nodePriorities(list string) map[string]int {
	priorities := map[string]int{}
	for _, entry := range schema.SplitList(list) {
		name, priority, _ := strings.Cut(entry, ":")
		priorities[name], _ = strconv.Atoi(priority)
	}
	return priorities
}

func hasRanks(list string) bool {
	ranks := map[int]bool{}
	for _, priority := range nodePriorities(list) {
		ranks[priority] = true
	}
	return len(ranks) > 1
}

// rankedNodes is a list as a rule gives it back: sorted, and with no priority of 0.
func rankedNodes(list string) string {
	priorities := nodePriorities(list)
	names := sortedKeys(priorities)
	for i, name := range names {
		names[i] = strings.TrimSuffix(name+":"+strconv.Itoa(priorities[name]), ":0")
	}
	return strings.Join(names, ",")
}
