package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// sdnTable holds zones, vnets, subnets or controllers by id.
type sdnTable map[string]Options

// sdnConfig holds the tables by the name of their id: zone, vnet, subnet and controller.
type sdnConfig map[string]sdnTable

// sdn keeps edits apart from what was last applied.
type sdn struct {
	edited, running sdnConfig
	// lock is the token of whoever holds the lock of Proxmox 9. It never expires.
	lock  string
	locks int
}

func (c sdnConfig) clone() sdnConfig {
	clone := sdnConfig{}
	for kind, table := range c {
		clone[kind] = sdnTable{}
		for id, entry := range table {
			clone[kind][id] = entry.clone()
		}
	}
	return clone
}

func (c sdnConfig) equal(other sdnConfig) bool {
	return maps.EqualFunc(c, other, func(a, b sdnTable) bool { return maps.EqualFunc(a, b, maps.Equal) })
}

func newSDN(zones []Zone) sdn {
	config := sdnConfig{"zone": {}, "vnet": {}, "subnet": {}, "controller": {}}
	add := func(kind, id string, entry Options) {
		maps.DeleteFunc(entry, func(_, value string) bool { return value == "" || value == "0" })
		entry[kind], config[kind][id] = id, entry
	}
	for _, z := range zones {
		add("zone", z.ID, Options{"type": z.Type, "bridge": z.Bridge, "tag": strconv.Itoa(z.Tag), "ipam": "pve"})
		for _, v := range z.VNets {
			add("vnet", v.ID, Options{"type": "vnet", "zone": z.ID, "alias": v.Alias, "tag": strconv.Itoa(v.Tag)})
			for _, subnet := range v.Subnets {
				entry := subnetEntry(z.ID, v.ID, subnet.CIDR)
				entry["gateway"] = subnet.Gateway
				add("subnet", entry["subnet"], entry)
			}
		}
	}
	return sdn{edited: config, running: config.clone()}
}

func subnetEntry(zone, vnet, cidr string) Options {
	address, mask, _ := strings.Cut(cidr, "/")
	id := zone + "-" + address + "-" + mask
	return Options{"type": "subnet", "subnet": id, "id": id, "zone": zone, "vnet": vnet, "cidr": cidr, "network": address, "mask": mask}
}

// SDNState is the SDN as a test sees it.
type SDNState struct {
	// Zones, VNets and Subnets are what is applied, by id. A subnet's is such as "lan-10.0.0.0-24".
	Zones, VNets, Subnets map[string]Options
	Pending, Locked       bool
}

// SDN returns a copy of the SDN's state.
func (s *Sim) SDN() SDNState {
	defer s.lock()()
	running := s.sdn.running.clone()
	return SDNState{running["zone"], running["vnet"], running["subnet"], !s.sdn.edited.equal(running), s.sdn.lock != ""}
}

// bridgePath is the ACL path of a vnet, or of a node's own bridge.
func (s *Sim) bridgePath(bridge string) string {
	return "/sdn/zones/" + cmp.Or(s.sdn.edited["vnet"][bridge]["zone"], "localnetwork") + "/" + bridge
}

// checkBridge fails if a NIC cannot be plugged into the bridge on that node.
func (s *Sim) checkBridge(n *node, bridge string) error {
	if bridge == "" || isBridge(n.network[bridge]) || s.hasVNet(n, bridge) {
		return nil
	}
	return die("bridge '%s' does not exist", bridge)
}

// hasVNet reports whether a node has made a vnet. A reload leaves out one whose zone's bridge it lacks, and ends well.
func (s *Sim) hasVNet(n *node, name string) bool {
	loaded := n.formerSDN
	if loaded == nil {
		loaded = s.sdn.running
	}
	vnet := loaded["vnet"][name]
	zone := loaded["zone"][vnet["zone"]]
	return vnet != nil && (!zone.has("nodes") || among(n.Name, strings.ReplaceAll(zone["nodes"], ",", " "))) &&
		(!zone.has("bridge") || isBridge(n.network[zone["bridge"]]))
}

func (s *Sim) sdnRoutes() []route {
	allocate := s.needs("/sdn", "SDN.Allocate")
	routes := []route{on("PUT /cluster/sdn", allocate, s.underSDNLock("could not commit SDN config", s.applySDN))}
	for _, t := range []struct{ kind, path string }{
		{"zone", "/cluster/sdn/zones"}, {"vnet", "/cluster/sdn/vnets"}, {"subnet", "/cluster/sdn/vnets/{vnet}/subnets"},
	} {
		api, one := sdnAPI{s, t.kind}, t.path+"/{"+t.kind+"}"
		write := func(verb string, handle handler) handler {
			return s.underSDNLock(verb+" sdn "+t.kind+" object failed", handle)
		}
		routes = append(routes,
			on("GET "+t.path, nil, api.list), on("POST "+t.path, nil, write("create", api.create)),
			on("GET "+one, nil, api.get), on("PUT "+one, nil, write("update", api.update)), on("DELETE "+one, nil, write("delete", api.remove)))
	}
	// Controllers are served only so far that one can be pending.
	controllers := sdnAPI{s, "controller"}
	routes = append(routes, on("GET /cluster/sdn/controllers", nil, controllers.list),
		on("POST /cluster/sdn/controllers", allocate, s.underSDNLock("create sdn controller object failed", controllers.create)),
		on("DELETE /cluster/sdn/controllers/{controller}", allocate, s.underSDNLock("delete sdn controller object failed", controllers.remove)))
	if s.spec.Major < 9 {
		return routes
	}
	return append(routes,
		on("GET /cluster/sdn/fabrics/all", nil, func(*call) (reply, error) { return object{"fabrics": []object{}, "nodes": []object{}}, nil }),
		on("POST /cluster/sdn/lock", allocate, s.underSDNLock("could not acquire lock for SDN config", s.lockSDN)),
		on("DELETE /cluster/sdn/lock", allocate, s.underSDNLock("could not release lock", func(*call) (reply, error) { s.sdn.lock = ""; return nil, nil })),
		on("POST /cluster/sdn/rollback", allocate, s.underSDNLock("could not rollback SDN configuration", s.rollBackSDN)))
}

// underSDNLock refuses a write that lacks the token of a lock which is held.
func (s *Sim) underSDNLock(failure string, handle handler) handler {
	return func(c *call) (reply, error) {
		if s.sdn.lock != "" && c.params["lock-token"] != s.sdn.lock && !c.params.on("force") {
			return nil, die("%s: invalid lock token provided!", failure)
		}
		return handle(c)
	}
}

func (s *Sim) lockSDN(c *call) (reply, error) {
	if !c.params.on("allow-pending") && !s.sdn.edited.equal(s.sdn.running) {
		return nil, die("could not acquire lock for SDN config: configuration has pending changes")
	}
	s.sdn.locks++
	s.sdn.lock = fmt.Sprintf("01900000-0000-7000-8000-%012x", s.sdn.locks)
	return s.sdn.lock, nil
}

// releaseSDN does not apply the default that the schema gives release-lock.
func (s *Sim) releaseSDN(c *call) {
	if c.params.has("lock-token") && c.params.on("release-lock") {
		s.sdn.lock = ""
	}
}

func (s *Sim) rollBackSDN(c *call) (reply, error) {
	s.sdn.edited = s.sdn.running.clone()
	s.releaseSDN(c)
	return nil, nil
}

// applySDN commits everybody's edits at once. Its task then has each node reload, which
// applies what is staged there too, and ends well whatever becomes of those reloads.
func (s *Sim) applySDN(c *call) (reply, error) {
	for _, n := range s.nodes {
		if n.formerSDN == nil {
			n.formerSDN = s.sdn.running
		}
	}
	s.sdn.running = s.sdn.edited.clone()
	s.releaseSDN(c)
	c.node = s.node(c.entry)
	return s.spawn(c, job{kind: "reloadnetworkall", run: func() error {
		for _, n := range s.nodes {
			if n.online() {
				s.spawnAs(RootUser, n, job{kind: "srvreload", id: "networking", run: func() error { n.applyNetwork(); return nil }})
			}
		}
		return nil
	}})
}
