package proxmox

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

const (
	haResources = "/cluster/ha/resources"
	haGroups    = "/cluster/ha/groups"
	haRules     = "/cluster/ha/rules"

	// NodeAffinity is the type of HA rule that gives guests their nodes.
	NodeAffinity = "node-affinity"
	// ResourceAffinity is the type that keeps guests together, or apart.
	ResourceAffinity = "resource-affinity"

	// formerGroup starts the name of the rule that Proxmox 9 makes of a group.
	formerGroup = "ha-group-"
)

// Availability reads the config of HA and of replication.
type Availability struct{ Client *Client }

// HAConfig is what the HA manager is told. Groups are given in the words of rules.
type HAConfig struct {
	// Resources has the settings of each guest under HA, by VMID.
	Resources map[int]Config
	Rules     []HARule
	// HasGroups is true on Proxmox 8, and on 9 until it has turned its groups into
	// rules. Until then it takes no new rule, and no change to one.
	HasGroups bool
}

// HARule is a rule or a group.
type HARule struct {
	Name    string
	IsGroup bool
	// Config has type, resources, nodes, strict, affinity, disable and comment, and a group's nofailback.
	Config Config
	// VMIDs are sorted.
	VMIDs []int
}

var groupsGone = regexp.MustCompile(`groups have been migrated to rules`)

// HAConfig reads the resources, and the rules or groups.
func (a Availability) HAConfig(ctx context.Context, s *Snapshot) (*HAConfig, error) {
	return a.haConfig(ctx, s.Version.Major >= 9)
}

// HARules reads the rules, or the groups where there are any, by their names.
func (a Availability) HARules(ctx context.Context) (Index, error) {
	ha, err := a.haConfig(ctx, false)
	return lo.SliceToMap(lo.FromPtr(ha).Rules, func(r HARule) (string, Config) { return r.Name, r.Config }), err
}

func (a Availability) haConfig(ctx context.Context, mayHaveBoth bool) (*HAConfig, error) {
	resources, err := a.Client.GetList(ctx, haResources, nil)
	if err != nil {
		return nil, err
	}
	ha := &HAConfig{Resources: map[int]Config{}}
	for _, r := range resources {
		for _, vmid := range numbersIn(r["sid"]) {
			ha.Resources[vmid] = r
		}
	}
	groups, err := a.Client.GetList(ctx, haGroups, nil)
	if ha.HasGroups = err == nil; err != nil && !says(err, groupsGone) {
		return nil, err
	}
	for _, group := range groups {
		ha.addGroup(group)
	}
	if mayHaveBoth || !ha.HasGroups {
		rules, err := a.Client.GetList(ctx, haRules, nil)
		if err != nil {
			return nil, err
		}
		for _, rule := range rules {
			ha.addRule(rule)
		}
	}
	for _, rule := range ha.Rules {
		rule.Config["resources"] = ha.SIDs(rule.VMIDs)
	}
	slices.SortFunc(ha.Rules, func(a, b HARule) int { return strings.Compare(a.Name, b.Name) })
	return ha, nil
}

func (c *HAConfig) addGroup(group Config) {
	config := lo.PickByKeys(group, []string{"comment", "nofailback"})
	config["type"], config["nodes"], config["strict"] = NodeAffinity, HANodes(group["nodes"]), group["restricted"]
	members := lo.PickBy(c.Resources, func(_ int, r Config) bool { return r["group"] == group["group"] })
	c.Rules = append(c.Rules, HARule{Name: group["group"], IsGroup: true, Config: config, VMIDs: slices.Sorted(maps.Keys(members))})
}

func (c *HAConfig) addRule(rule Config) {
	// A group is listed as a rule too.
	if slices.ContainsFunc(c.Rules, func(r HARule) bool { return r.IsGroup && formerGroup+r.Name == rule["rule"] }) {
		return
	}
	config := lo.PickByKeys(rule, []string{"type", "strict", "affinity", "disable", "comment"})
	config["nodes"] = HANodes(rule["nodes"])
	c.Rules = append(c.Rules, HARule{Name: rule["rule"], Config: config, VMIDs: slices.Sorted(slices.Values(numbersIn(rule["resources"])))})
}

// SIDs lists some guests as a rule does.
func (c *HAConfig) SIDs(vmids []int) string {
	sids := lo.Map(vmids, func(vmid int, _ int) string { return cmp.Or(c.Resources[vmid]["sid"], "vm:"+strconv.Itoa(vmid)) })
	slices.Sort(sids)
	return strings.Join(sids, ",")
}

// HANodes sorts a list of nodes, and leaves out each priority that is 0, as Proxmox 9 does.
func HANodes(list string) string {
	var nodes []string
	for node, priority := range priorities(list) {
		if priority != 0 {
			node += ":" + strconv.Itoa(priority)
		}
		nodes = append(nodes, node)
	}
	slices.Sort(nodes)
	return strings.Join(nodes, ",")
}

func priorities(list string) map[string]int {
	nodes := map[string]int{}
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		node, priority, _ := strings.Cut(entry, ":")
		nodes[node], _ = strconv.Atoi(priority)
	}
	return nodes
}

// HAPriority is a node's in a list such as "pve1:2,pve2", or -1 if it is not listed.
func HAPriority(list, node string) int { return lo.ValueOr(priorities(list), node, -1) }

// Rule returns the rule or group with a name, even if Proxmox has since made a rule of that group; or nil.
func (c *HAConfig) Rule(name string) *HARule {
	for _, name := range []string{name, formerGroup + name, strings.TrimPrefix(name, formerGroup)} {
		if i := slices.IndexFunc(c.Rules, func(r HARule) bool { return r.Name == name }); i >= 0 {
			return &c.Rules[i]
		}
	}
	return nil
}

// Placing returns the rule or group that gives a guest its nodes, or nil. There is at most one.
func (c *HAConfig) Placing(vmid int) *HARule {
	if i := slices.IndexFunc(c.Rules, func(r HARule) bool { return r.Config["type"] == NodeAffinity && r.Binds(vmid) }); i >= 0 {
		return &c.Rules[i]
	}
	return nil
}

// FailsBack reports whether the manager returns a guest to its best node.
func (c *HAConfig) FailsBack(vmid int) bool {
	if r := c.Placing(vmid); r != nil && r.IsGroup {
		return !r.Config.Bool("nofailback")
	}
	return c.Resources[vmid]["failback"] != "0"
}

// Binds reports whether the rule is on, and names a guest.
func (r *HARule) Binds(vmid int) bool {
	return !r.Config.Bool("disable") && slices.Contains(r.VMIDs, vmid)
}

func (r *HARule) String() string {
	return map[bool]string{false: "HA rule ", true: "HA group "}[r.IsGroup] + r.Name
}

// Create makes a rule, or a group. That has no resources: each guest joins it with [EditHA].
func (c *HAConfig) Create(name string, params Params) Write {
	if c.HasGroups {
		return Post(haGroups, forGroup(params).with("group", name))
	}
	return Post(haRules, params.with("rule", name))
}

// Update sets some of a rule's attributes, and deletes those that are "".
func (r *HARule) Update(changed Params) Write {
	if r.IsGroup {
		return Put(haGroups+Path(r.Name), Edit(forGroup(changed), ""))
	}
	if changed = lo.Assign(changed, Params{"type": r.Config["type"]}); changed["disable"] == "0" {
		changed["disable"] = "" // Proxmox ignores a 0.
	}
	return Put(haRules+Path(r.Name), Edit(changed, ""))
}

// Remove deletes the rule. A group must be empty.
func (r *HARule) Remove() Write {
	return Delete(map[bool]string{false: haRules, true: haGroups}[r.IsGroup]+Path(r.Name), nil)
}

func forGroup(params Params) Params {
	group := lo.PickByKeys(params, []string{"nodes", "comment", "nofailback"})
	if strict, there := params["strict"]; there {
		group["restricted"] = strict
	}
	return group
}

// SID is the guest's name with the HA manager, such as "vm:101".
func (r Ref) SID() string {
	if r.Kind == model.KindLXC {
		return "ct:" + strconv.Itoa(r.VMID)
	}
	return "vm:" + strconv.Itoa(r.VMID)
}

// JoinHA puts the guest under HA. The manager brings it into the state that is given, so that is the one it is in.
func (r Ref) JoinHA(runs bool) Write {
	return Post(haResources, Params{"sid": r.SID(), "state": map[bool]string{false: "stopped", true: "started"}[runs]})
}

// EditHA sets some of a resource's settings, and deletes those that are "". It sends no
// digest: one covers all guests, and only what changes is sent.
func EditHA(sid string, changed Params) Write { return Put(haResources+Path(sid), Edit(changed, "")) }

// LeaveHA also takes the guest out of its rules, and deletes those that are left empty. A group stays.
func (r Ref) LeaveHA() Write { return Delete(haResources+Path(r.SID()), nil) }
