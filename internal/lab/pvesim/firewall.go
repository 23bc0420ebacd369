package pvesim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// firewalls are the files below /etc/pve/firewall, and the nodes' own.
type firewalls struct {
	cluster firewallFile
	groups  map[string]*ruleList
	nodes   map[string][]Options
	// guests are by VMID: no route checks that the guest exists.
	guests map[int]*firewallFile
}

type firewallFile struct {
	options Options
	rules   ruleList
	sets    map[string]*ipSet
}

func newFirewalls() firewalls {
	return firewalls{cluster: *newFirewallFile(), groups: map[string]*ruleList{}, nodes: map[string][]Options{}, guests: map[int]*firewallFile{}}
}

func newFirewallFile() *firewallFile {
	return &firewallFile{options: Options{}, sets: map[string]*ipSet{}}
}

func (f *firewalls) of(vmid int) *firewallFile {
	if f.guests[vmid] == nil {
		f.guests[vmid] = newFirewallFile()
	}
	return f.guests[vmid]
}

// clone copies all of a file, as a guest's clone or backup does: the filters of its addresses too.
func (f *firewallFile) clone() *firewallFile {
	to := newFirewallFile()
	to.options, to.rules.rules = f.options.clone(), cloneEach(f.rules.rules)
	for name, set := range f.sets {
		to.sets[name] = &ipSet{comment: set.comment, entries: cloneEach(set.entries)}
	}
	return to
}

func cloneEach(list []Options) (clones []Options) {
	for _, entry := range list {
		clones = append(clones, entry.clone())
	}
	return clones
}

// Firewall is a copy of a guest's firewall, or the cluster's.
type Firewall struct {
	Options Options
	// Rules are lines as in Proxmox's file: "|IN ACCEPT -p tcp -dport 22 # comment", with the bar if it is disabled.
	Rules []string
	// Sets has the addresses of each IP set, sorted.
	Sets map[string][]string
}

// Firewall returns a guest's firewall, or with VMID 0, the cluster's.
func (s *Sim) Firewall(vmid int) Firewall {
	defer s.lock()()
	if vmid == 0 {
		return s.firewalls.cluster.state()
	}
	return s.firewalls.of(vmid).state()
}

// SecurityGroup returns a group's rules as [Firewall] does, or nil if there is no such group.
func (s *Sim) SecurityGroup(name string) []string {
	defer s.lock()()
	if group := s.firewalls.groups[name]; group != nil {
		return group.lines()
	}
	return nil
}

func (f *firewallFile) state() Firewall {
	state := Firewall{Options: f.options.clone(), Rules: f.rules.lines(), Sets: map[string][]string{}}
	for name, set := range f.sets {
		state.Sets[name] = []string{}
		for _, entry := range set.entries {
			state.Sets[name] = append(state.Sets[name], strings.Repeat("!", bit(entry.on("nomatch")))+entry["cidr"])
		}
		slices.Sort(state.Sets[name])
	}
	return state
}

func (f *firewalls) dump(out *strings.Builder) {
	file := func(name string, f *firewallFile) {
		if len(f.options)+len(f.rules.rules)+len(f.sets) > 0 {
			fmt.Fprintf(out, "firewall %s %q\n", name, f.state())
		}
	}
	file("cluster", &f.cluster)
	for _, name := range sortedKeys(f.groups) {
		fmt.Fprintf(out, "security group %s %q %q\n", name, f.groups[name].comment, f.groups[name].lines())
	}
	for _, vmid := range sortedKeys(f.guests) {
		file(fmt.Sprint(vmid), f.guests[vmid])
	}
}

// firewallScope is where a firewall's routes are, and who may read and write them.
type firewallScope struct {
	path        string
	read, write permission
	file        func(*call) *firewallFile
}

func (s *Sim) firewallRoutes() []route {
	cluster := firewallScope{"/cluster/firewall", s.needs("/", "Sys.Audit"), s.needs("/", "Sys.Modify"), func(*call) *firewallFile { return &s.firewalls.cluster }}
	routes := slices.Concat(
		s.fileRoutes(cluster, "enable ebtables policy_in policy_out policy_forward log_ratelimit"),
		s.ruleRoutes(cluster, "/groups/{group}", s.groupRules),
		[]route{
			on("GET /nodes/{node}/firewall/rules", s.needs("/nodes/{node}", "Sys.Audit"), func(c *call) (reply, error) {
				return s.listRules(c, &ruleList{rules: s.firewalls.nodes[c.node.Name]}, &s.firewalls.cluster)
			}),
			on("GET /cluster/firewall/groups", nil, func(*call) (reply, error) { return withDigest(s.groupIndex()), nil }),
			on("POST /cluster/firewall/groups", cluster.write, s.saveSecurityGroup),
			on("DELETE /cluster/firewall/groups/{group}", cluster.write, s.deleteSecurityGroup),
		})
	for _, kind := range []Kind{QEMU, LXC} {
		routes = append(routes, s.fileRoutes(firewallScope{
			"/nodes/{node}/" + string(kind) + "/{vmid}/firewall", s.needs("/vms/{vmid}", "VM.Audit"), s.needs("/vms/{vmid}", "VM.Config.Network"),
			func(c *call) *firewallFile { return s.firewalls.of(c.vmid()) },
		}, "enable macfilter dhcp ndp radv ipfilter policy_in policy_out log_level_in log_level_out")...)
	}
	return routes
}

func (s *Sim) fileRoutes(scope firewallScope, options string) []route {
	return slices.Concat(s.setRoutes(scope), s.ruleRoutes(scope, "/rules", func(c *call) (*ruleList, error) { return &scope.file(c).rules, nil }), []route{
		on("GET "+scope.path+"/options", scope.read, func(c *call) (reply, error) { return withDigest([]Options{scope.file(c).options})[0], nil }),
		on("PUT "+scope.path+"/options", scope.write, func(c *call) (reply, error) { return nil, scope.file(c).setOptions(c, options) }),
	})
}

func (f *firewallFile) setOptions(c *call, known string) error {
	if err := checkListDigest(c, []Options{f.options}); err != nil {
		return err
	}
	set := c.sent.without("digest", "delete", "node", "vmid")
	deleted := strings.FieldsFunc(c.params["delete"], func(r rune) bool { return r == ',' })
	for _, key := range append(set.keys(), deleted...) {
		if !among(key, known) {
			return badParam(key, "no such option '%s'", key)
		}
	}
	f.options = f.options.without(deleted...)
	maps.Copy(f.options, set)
	return nil
}

func listDigest(list []Options) string { return digestOf(fmt.Sprint(list)) }

// withDigest gives each entry the digest of the whole list, so an empty list shows none.
func withDigest(list []Options) []object {
	rows := []object{}
	for _, entry := range list {
		row := entry.object("enable", "nomatch", "ipfilter", "macfilter", "dhcp", "ndp", "radv")
		row["digest"] = listDigest(list)
		rows = append(rows, row)
	}
	return rows
}

func checkListDigest(c *call, list []Options) error {
	if digest := c.params["digest"]; digest != "" && digest != listDigest(list) {
		return die(modifiedMessage)
	}
	return nil
}

func (s *Sim) groupIndex() (index []Options) {
	for _, name := range sortedKeys(s.firewalls.groups) {
		index = append(index, commented(Options{"group": name}, s.firewalls.groups[name].comment))
	}
	return index
}

func commented(entry Options, comment string) Options {
	if comment = strings.TrimSpace(comment); comment != "" {
		entry["comment"] = comment
	}
	return entry
}

func (s *Sim) groupRules(c *call) (*ruleList, error) {
	if group := s.firewalls.groups[c.params["group"]]; group != nil {
		return group, nil
	}
	return nil, die("no such security group '%s'", c.params["group"])
}

// SetNodeRules replaces the rules of a node's own firewall, each given by the API's names.
func (s *Sim) SetNodeRules(node string, rules ...Options) {
	defer s.lock()()
	s.firewalls.nodes[node] = cloneEach(rules)
}

// saveSecurityGroup creates a group, or with "rename" set to its own name, changes its comment.
func (s *Sim) saveSecurityGroup(c *call) (reply, error) {
	name, old, groups := c.params["group"], c.params["rename"], s.firewalls.groups
	switch {
	case !firewallName.MatchString(name) || len(name) > 18:
		return nil, badParam("group", "value does not match the regex pattern")
	case old == "" && groups[name] != nil:
		return nil, badParam("group", "Security group '%s' already exists", name)
	case old == "":
		groups[name] = &ruleList{isGroup: true}
	case old != name:
		return nil, notImplemented("the simulator renames no security group")
	case groups[name] == nil:
		return nil, badParam("group", "Security group '%s' does not exist", name)
	default:
		if err := checkListDigest(c, s.groupIndex()); err != nil {
			return nil, err
		}
	}
	if c.params.has("comment") {
		groups[name].comment = c.params["comment"]
	}
	return nil, nil
}

// deleteSecurityGroup does not look for rules that name it. They then match nothing.
func (s *Sim) deleteSecurityGroup(c *call) (reply, error) {
	group, err := s.groupRules(c)
	if err != nil {
		return nil, err
	}
	if len(group.rules) > 0 {
		return nil, die("Security group '%s' is not empty", c.params["group"])
	}
	delete(s.firewalls.groups, c.params["group"])
	return nil, nil
}
