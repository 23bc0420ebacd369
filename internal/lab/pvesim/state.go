package pvesim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// GuestState is a copy of one guest's state.
type GuestState struct {
	Exists bool
	VMID   int
	Kind   Kind
	Node   string
	Pool   string
	HA     bool
	Status string // running, stopped, paused, ...

	Config  Options  // as GET config shows it, pending changes included
	Current Options  // without pending changes
	Pending Options  // values that wait for a restart
	Deletes []string // options whose removal waits for a restart
	Booted  Options  // as of the last start
	Digest  string

	Volumes   []Volume // those that the config names
	Snapshots []string

	Starts     int // since it was added
	Restarts   int // starts of a guest that had run before, reboots included
	FirstBoots int // starts that cloud-init took for a first one

	// What the API takes and never returns: cipassword, or a container's password and keys.
	Password, RootKeys string
}

// PendingKeys returns the options that wait for a restart, sorted.
func (g GuestState) PendingKeys() []string {
	return slices.Sorted(slices.Values(append(g.Pending.keys(), g.Deletes...)))
}

// Guest returns a guest's state, or the zero state if there is none.
func (s *Sim) Guest(vmid int) GuestState {
	defer s.lock()()
	if s.guests[vmid] == nil {
		return GuestState{}
	}
	return s.guestState(s.guests[vmid])
}

// Guests returns every guest's state, by VMID.
func (s *Sim) Guests() []GuestState {
	defer s.lock()()
	var states []GuestState
	for _, g := range s.sortedGuests() {
		states = append(states, s.guestState(g))
	}
	return states
}

func (s *Sim) guestState(g *guest) GuestState {
	state := GuestState{
		Exists: true, VMID: g.vmid, Kind: g.kind, Node: g.node.Name, Pool: g.pool, HA: g.ha != nil, Status: g.status(),
		Config: g.merged(), Current: g.current.clone(), Pending: g.pending.clone(), Deletes: sortedKeys(g.deletes),
		Booted: g.booted.clone(), Digest: g.digest(), Snapshots: sortedKeys(g.snapshots),
		Starts: g.starts, Restarts: g.restarts, FirstBoots: g.firstBoots, Password: g.password, RootKeys: g.rootKeys,
	}
	for _, volID := range g.volIDs() {
		if v := s.volumeOf(g, volID); v != nil {
			state.Volumes = append(state.Volumes, *v)
		}
	}
	return state
}

// Volumes returns every disk and file on every storage, sorted by name and node.
func (s *Sim) Volumes() []Volume {
	defer s.lock()()
	return s.sortedVolumes()
}

func (s *Sim) sortedVolumes() []Volume {
	var volumes []Volume
	for _, v := range s.volumes {
		volumes = append(volumes, *v)
	}
	slices.SortFunc(volumes, func(a, b Volume) int {
		return cmp.Or(cmp.Compare(a.VolID, b.VolID), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Size, b.Size))
	})
	return volumes
}

// NodeState is a copy of one node's state.
type NodeState struct {
	Exists, Online   bool
	URL, Fingerprint string
	Network          map[string]Options // applied, by interface
	Staged           map[string]Options // nil if nothing is staged
	Reloads          int                // how often the network was applied
	DNS              Options
}

// Node returns a node's state, or the zero state if there is none.
func (s *Sim) Node(name string) NodeState {
	defer s.lock()()
	n := s.node(name)
	if n == nil {
		return NodeState{}
	}
	state := NodeState{
		Exists: true, Online: n.online(), URL: n.url(), Fingerprint: n.fingerprint,
		Network: n.network.clone(), Reloads: n.reloads, DNS: n.DNS.clone(),
	}
	if n.staged != nil {
		state.Staged = n.staged.clone()
	}
	return state
}

// Storage returns a storage's configuration, passwords included, or the zero value if there is none.
func (s *Sim) Storage(id string) Storage {
	defer s.lock()()
	if st := s.storages[id]; st != nil {
		return Storage{st.id, st.kind, st.conf.clone()}
	}
	return Storage{}
}

// volatile finds what differs between two runs that did the same: times and salts.
var volatile = regexp.MustCompile(`(?m)(ctime=|^snaptime: |^cipassword: ).*$`)

// Dump returns the whole state as text, for comparing two runs. It leaves out
// times, tasks, ports and secrets. Made-up MACs and UUIDs are in it: they are
// equal if each was asked for equally often.
func (s *Sim) Dump() string {
	defer s.lock()()
	var out strings.Builder
	fmt.Fprintln(&out, "cluster", s.spec.Cluster, s.datacenter)
	for _, n := range s.nodes {
		fmt.Fprintf(&out, "\nnode %s online=%t dns=%v\n%s%s", n.Name, n.online(), n.DNS, n.network, n.changes())
	}
	for _, g := range s.sortedGuests() {
		fmt.Fprintf(&out, "\n%s/%d node=%s %s pool=%s ha=%t restarts=%d secrets=%.8s\n%s", g.kind, g.vmid, g.node.Name, g.status(),
			g.pool, g.ha != nil, g.restarts, digestOf(g.password+g.rootKeys), volatile.ReplaceAllString(g.String(), "$1*"))
	}
	out.WriteString("\n")
	for _, id := range sortedKeys(s.storages) {
		fmt.Fprintln(&out, "storage", id, s.storages[id].kind, s.storages[id].conf.without(strings.Fields(secretOptions)...))
	}
	for _, v := range s.sortedVolumes() {
		fmt.Fprintf(&out, "volume %s node=%s size=%d origin=%s data=%.8s\n", v.VolID, v.Node, v.Size, v.Origin, digestOf(string(v.Data)))
	}
	for _, id := range sortedKeys(s.pools) {
		fmt.Fprintf(&out, "pool %s %q %v\n", id, s.pools[id].comment, slices.Sorted(slices.Values(s.pools[id].storages)))
	}
	for _, job := range slices.SortedFunc(slices.Values(s.backupJobs), func(a, b Options) int { return strings.Compare(a["id"], b["id"]) }) {
		fmt.Fprintln(&out, "backup job", job)
	}
	fmt.Fprintf(&out, "sdn %v\nsdn running %v\n", s.sdn.edited, s.sdn.running)
	fmt.Fprintf(&out, "ha %q\nreplication %q\n", s.describeHA(), s.describeReplicas())
	s.access.dump(&out)
	s.firewalls.dump(&out)
	return out.String()
}

func (a *access) dump(out *strings.Builder) {
	for _, id := range sortedKeys(a.users) {
		u := a.users[id]
		fmt.Fprintln(out, "user", id, u.conf, u.groups)
		for _, name := range sortedKeys(u.tokens) {
			fmt.Fprintln(out, "token", id+"!"+name, u.tokens[name].conf)
		}
	}
	fmt.Fprintln(out, "groups", a.groups)
	for _, role := range sortedKeys(a.roles) {
		if !a.builtin[role] {
			fmt.Fprintln(out, "role", role, a.roles[role])
		}
	}
	for _, path := range sortedKeys(a.acl) {
		fmt.Fprintln(out, "acl", path, a.acl[path])
	}
}
