package pvesim

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// sdnTable holds zones, vnets or subnets by id.
type sdnTable map[string]Options

// sdnConfig holds the three tables by the name of their id: zone, vnet and subnet.
type sdnConfig map[string]sdnTable

// sdn keeps edits apart from what was last applied.
type sdn struct{ edited, running sdnConfig }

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

func newSDN(zones []Zone) sdn {
	config := sdnConfig{"zone": {}, "vnet": {}, "subnet": {}}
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
	return sdn{config, config.clone()}
}

func subnetEntry(zone, vnet, cidr string) Options {
	address, mask, _ := strings.Cut(cidr, "/")
	id := zone + "-" + address + "-" + mask
	return Options{"type": "subnet", "subnet": id, "id": id, "zone": zone, "vnet": vnet, "cidr": cidr, "network": address, "mask": mask}
}

// bridgePath is the ACL path of a vnet, or of a node's own bridge.
func (s *Sim) bridgePath(bridge string) string {
	return "/sdn/zones/" + cmp.Or(s.sdn.edited["vnet"][bridge]["zone"], "localnetwork") + "/" + bridge
}

// checkBridge fails if a NIC cannot be plugged into the bridge on that node.
func (s *Sim) checkBridge(n *node, bridge string) error {
	if bridge == "" || isBridge(n.network[bridge]) || s.sdn.running["vnet"][bridge] != nil {
		return nil
	}
	return die("bridge '%s' does not exist", bridge)
}

func (s *Sim) sdnRoutes() []route {
	routes := []route{on("PUT /cluster/sdn", s.needs("/sdn", "SDN.Allocate"), s.applySDN)}
	for _, t := range []struct{ kind, path string }{
		{"zone", "/cluster/sdn/zones"}, {"vnet", "/cluster/sdn/vnets"}, {"subnet", "/cluster/sdn/vnets/{vnet}/subnets"},
	} {
		api, one := sdnAPI{s, t.kind}, t.path+"/{"+t.kind+"}"
		routes = append(routes,
			on("GET "+t.path, nil, api.list), on("POST "+t.path, nil, api.create),
			on("GET "+one, nil, api.get), on("PUT "+one, nil, api.update), on("DELETE "+one, nil, api.remove))
	}
	return routes
}

func (s *Sim) applySDN(c *call) (reply, error) {
	c.node = s.node(c.entry)
	return s.spawn(c, job{kind: "reloadnetworkall", run: func() error { s.sdn.running = s.sdn.edited.clone(); return nil }})
}

// sdnAPI serves one of the three tables.
type sdnAPI struct {
	*Sim
	kind string
}

func sdnPath(entry Options) string {
	return cleanPath("/sdn/zones/" + entry["zone"] + "/" + entry["vnet"])
}

func sdnRow(entry Options) object { return entry.object("tag", "mtu", "vlanaware", "snat") }

func (a sdnAPI) view(c *call) sdnConfig {
	if c.params.on("running") {
		return a.sdn.running
	}
	return a.sdn.edited
}

func (a sdnAPI) list(c *call) (reply, error) {
	if a.kind == "subnet" {
		vnet := a.sdn.edited["vnet"][c.params["vnet"]]
		if vnet == nil {
			return nil, die("sdn vnet '%s' does not exist", c.params["vnet"])
		}
		if err := a.require(c, sdnPath(vnet), "SDN.Audit", "SDN.Allocate"); err != nil {
			return nil, err
		}
	}
	table := a.view(c)[a.kind]
	var rows []object
	for _, id := range sortedKeys(table) {
		entry := table[id]
		if cmp.Or(c.params["vnet"], entry["vnet"]) == entry["vnet"] && cmp.Or(c.params["type"], entry["type"]) == entry["type"] &&
			a.can(c, sdnPath(entry), "SDN.Audit", "SDN.Allocate") {
			rows = append(rows, sdnRow(entry))
		}
	}
	return a.shuffled(rows), nil
}

func (a sdnAPI) find(c *call, anyOf ...string) (Options, error) {
	entry := a.view(c)[a.kind][c.params[a.kind]]
	if entry == nil {
		return nil, die("sdn '%s' does not exist", c.params[a.kind])
	}
	return entry, a.require(c, sdnPath(entry), anyOf...)
}

func (a sdnAPI) get(c *call) (reply, error) {
	entry, err := a.find(c, "SDN.Audit", "SDN.Allocate")
	return sdnRow(entry), err
}

func (a sdnAPI) create(c *call) (reply, error) {
	entry := c.params.without("lock-token")
	switch a.kind {
	case "vnet":
		if entry["type"] = "vnet"; a.sdn.edited["zone"][entry["zone"]] == nil {
			return nil, die("sdn zone '%s' does not exist", entry["zone"])
		}
	case "subnet":
		vnet := a.sdn.edited["vnet"][entry["vnet"]]
		if vnet == nil {
			return nil, die("sdn vnet '%s' does not exist", entry["vnet"])
		}
		maps.Copy(entry, subnetEntry(vnet["zone"], entry["vnet"], entry["subnet"]))
	}
	if err := a.require(c, sdnPath(entry), "SDN.Allocate"); err != nil {
		return nil, err
	}
	if a.sdn.edited[a.kind][entry[a.kind]] != nil {
		return nil, die("sdn %s object ID '%s' already defined", a.kind, entry[a.kind])
	}
	a.sdn.edited[a.kind][entry[a.kind]] = entry
	return nil, nil
}

func (a sdnAPI) update(c *call) (reply, error) {
	entry, err := a.find(c, "SDN.Allocate")
	if err != nil {
		return nil, err
	}
	for _, key := range schema.SplitList(c.params["delete"]) {
		delete(entry, key)
	}
	maps.Copy(entry, c.params.without("delete", "digest", "lock-token"))
	return nil, nil
}

func (a sdnAPI) remove(c *call) (reply, error) {
	if _, err := a.find(c, "SDN.Allocate"); err != nil {
		return nil, err
	}
	id, childKind := c.params[a.kind], Options{"zone": "vnet", "vnet": "subnet"}[a.kind]
	for child, entry := range a.sdn.edited[childKind] {
		if entry[a.kind] == id {
			return nil, die("%s %s is used by %s %s", a.kind, id, childKind, child)
		}
	}
	delete(a.sdn.edited[a.kind], id)
	return nil, nil
}
