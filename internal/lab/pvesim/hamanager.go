package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// This file has what the HA manager does unasked. The real one does it within seconds; here a story says when.

// membersOf lists the guests of a rule or group.
func (s *Sim) membersOf(r HARule) []*guest {
	return slices.DeleteFunc(s.sortedGuests(), func(g *guest) bool {
		return r.Group && g.ha["group"] != r.Name || !r.Group && !slices.Contains(r.Guests, g.vmid)
	})
}

// RunHAManager moves each started guest that its rule or group would rather have on another node.
func (s *Sim) RunHAManager() error {
	defer s.lock()()
	var errs []error
	for _, r := range s.haRules {
		for _, g := range s.membersOf(r) {
			if to := s.nodeFor(g, r); to != g.node && r.Affinity == "" && !r.Disabled && g.managerState() == "started" {
				errs = append(errs, s.move(&call{params: Options{"restart": "1", "with-local-disks": "1"}}, g, to))
			}
		}
	}
	return errors.Join(errs...)
}

func (s *Sim) nodeFor(g *guest, r HARule) *node {
	priorities := nodePriorities(r.Nodes)
	rank := func(n *node) int {
		if priority, listed := priorities[n.Name]; listed && n.online() {
			return priority
		}
		return -1
	}
	stays := r.NoFailback || g.ha["failback"] == "0"
	best := slices.MaxFunc(s.nodes, func(a, b *node) int { return cmp.Compare(rank(a), rank(b)) })
	if rank(best) == rank(g.node) || stays && (rank(g.node) >= 0 || !r.Strict) {
		return g.node
	}
	return best
}

// MigrateHAGroups makes a rule of each group that has guests, and deletes all groups,
// as the manager does once every node runs Proxmox 9.
func (s *Sim) MigrateHAGroups() {
	defer s.lock()()
	for i, r := range s.haRules {
		if !r.Group || s.spec.Major < 9 {
			continue
		}
		rule := HARule{Name: "ha-group-" + r.Name, Nodes: r.Nodes, Strict: r.Strict, Comment: r.shownComment()}
		for _, g := range s.membersOf(r) {
			if rule.Guests = append(rule.Guests, g.vmid); r.NoFailback {
				g.ha["failback"] = "0"
			}
			delete(g.ha, "group")
		}
		s.haRules[i] = rule
	}
	s.haRules = slices.DeleteFunc(s.haRules, func(r HARule) bool { return !r.Group && len(r.Guests) == 0 })
}

// FailOver takes a guest to another node as a recovery does: its replication jobs are
// not turned around until that node next looks at them.
func (s *Sim) FailOver(vmid int, target string) error {
	return s.changeGuest(vmid, func(g *guest) error {
		var before []replica
		for _, r := range s.replicasOf(vmid) {
			before = append(before, *r)
		}
		err := s.move(&call{params: Options{"restart": "1", "with-local-disks": "1"}}, g, s.node(target))
		for i, r := range s.replicasOf(vmid) {
			*r = before[i]
		}
		return err
	})
}

// HA describes each resource's settings and each rule or group, a line for each, sorted.
func (s *Sim) HA() []string {
	defer s.lock()()
	return s.describeHA()
}

func (s *Sim) describeHA() (lines []string) {
	for _, g := range s.sortedGuests() {
		if g.ha != nil {
			lines = append(lines, g.sid()+describeOptions(g.ha.without("state", "group")))
		}
	}
	for _, r := range s.haRules {
		var sids []string
		for _, g := range s.membersOf(r) {
			sids = append(sids, g.sid())
		}
		options := Options{"nodes": rankedNodes(r.Nodes), "affinity": r.Affinity, "comment": r.Comment}
		for flag, set := range map[string]bool{"strict": r.Strict, "disable": r.Disabled, "nofailback": r.NoFailback} {
			options[flag] = map[bool]string{true: "1"}[set]
		}
		lines = append(lines, fmt.Sprintf("%s [%s]%s", r.Name, strings.Join(sids, " "), describeOptions(options)))
	}
	slices.Sort(lines)
	return lines
}

func describeOptions(options Options) (text string) {
	for _, key := range options.keys() {
		if options[key] != "" {
			text += " " + key + "=" + options[key]
		}
	}
	return text
}
