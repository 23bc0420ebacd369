package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// HARule says where guests under HA run. On Proxmox 8 it is a group.
type HARule struct {
	Name       string
	Guests     []int  // which are put under HA
	Nodes      string // with priorities, as in "pve1:2,pve2"
	Strict     bool
	Comment    string
	NoFailback bool // of a group

	// On Proxmox 9 only:
	Affinity string // "positive" or "negative": a rule between the guests, in place of Nodes
	Disabled bool
	Group    bool // a group that has not been migrated, which is also listed as the rule ha-group-NAME
}

// SetHARule adds a rule or group, or replaces the one of that name. No guest moves because of it.
func (s *Sim) SetHARule(r HARule) error {
	defer s.lock()()
	return s.setHARule(r)
}

func (s *Sim) setHARule(r HARule) error {
	r.Group, r.Guests = r.Group || s.spec.Major == 8, slices.Clone(r.Guests)
	if r.Group && (r.Affinity != "" || r.Disabled) {
		return fmt.Errorf("the HA group %s can have no affinity, and cannot be disabled", r.Name)
	}
	for _, vmid := range r.Guests {
		if s.guests[vmid] == nil {
			return fmt.Errorf("HA rule %s: there is no guest %d", r.Name, vmid)
		}
	}
	for _, g := range s.guests {
		member := slices.Contains(r.Guests, g.vmid)
		if member && g.ha == nil {
			g.ha = Options{}
		}
		if member && r.Group {
			g.ha["group"] = r.Name
		} else if g.ha["group"] == r.Name {
			delete(g.ha, "group")
		}
	}
	s.haRules = append(slices.DeleteFunc(s.haRules, func(old HARule) bool { return old.Name == r.Name }), r)
	return nil
}

func (r HARule) shownComment() string {
	if r.Group && r.Comment == "" {
		return "Generated from HA group '" + r.Name + "'."
	}
	return r.Comment
}

func (s *Sim) haRulesDigest() string { return digestOf(fmt.Sprint(s.haRules)) }

func (s *Sim) groupsMigrated() bool {
	return s.spec.Major >= 9 && !slices.ContainsFunc(s.haRules, func(r HARule) bool { return r.Group })
}

func (s *Sim) haRuleRoutes() []route {
	audit := s.needs("/", "Sys.Audit")
	routes := []route{on("GET /cluster/ha/groups", audit, s.listHAGroups)}
	if s.spec.Major >= 9 {
		routes = append(routes, on("GET /cluster/ha/rules", audit, s.listHARules))
	}
	return routes
}

func (s *Sim) listHAGroups(*call) (reply, error) {
	if s.groupsMigrated() {
		return nil, die("cannot index groups: ha groups have been migrated to rules")
	}
	var rows []object
	for _, r := range s.haRules {
		if r.Group {
			row := object{"group": r.Name, "type": "group", "nodes": s.shuffledList(r.Nodes), "restricted": bit(r.Strict), "nofailback": bit(r.NoFailback), "digest": s.haRulesDigest()}
			if rows = append(rows, row); r.Comment != "" {
				row["comment"] = r.Comment
			}
		}
	}
	return s.shuffled(rows), nil
}

func (s *Sim) listHARules(c *call) (reply, error) {
	rows := []object{}
	for i, r := range s.haRules {
		var sids []string
		for _, g := range s.membersOf(r) {
			sids = append(sids, g.sid())
		}
		slices.Sort(sids)
		row, kind := object{"rule": r.Name, "resources": strings.Join(sids, ","), "order": i + 1, "digest": s.haRulesDigest()}, "node-affinity"
		if r.Affinity != "" {
			row["affinity"], kind = r.Affinity, "resource-affinity"
		} else {
			row["nodes"], row["strict"] = rankedNodes(r.Nodes), bit(r.Strict)
		}
		if row["type"] = kind; r.Group {
			row["rule"] = "ha-group-" + r.Name
		}
		if r.shownComment() != "" {
			row["comment"] = r.shownComment()
		}
		if r.Disabled {
			row["disable"] = 1
		}
		if len(sids) > 0 && cmp.Or(c.params["type"], kind) == kind && slices.Contains(sids, cmp.Or(c.params["resource"], sids[0])) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}
