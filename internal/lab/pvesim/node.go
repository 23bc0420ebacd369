package pvesim

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"time"
)

type node struct {
	Node
	network      network
	staged       network   // nil while nothing is staged
	formerSDN    sdnConfig // what it last loaded, if that is not what is applied
	reloads      int
	formerly     []string // its earlier names
	offlineSince time.Time

	cert        tls.Certificate
	fingerprint string
	handler     http.Handler
	stop        func()
}

func newNode(spec Node) *node {
	n := &node{Node: spec, network: network{}, stop: func() {}}
	n.DNS = spec.DNS.clone()
	for _, iface := range spec.Interfaces {
		n.network[iface.Name] = iface.Options.clone()
		n.network[iface.Name]["type"] = iface.Type
	}
	return n
}

func (n *node) online() bool { return n.offlineSince.IsZero() }

func (n *node) url() string { return fmt.Sprintf("https://127.0.0.1:%d", n.Port) }

func (s *Sim) node(name string) *node {
	if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.Name == name }); i >= 0 {
		return s.nodes[i]
	}
	return nil
}

func (s *Sim) hasStatistics(n *node) bool {
	return n.online() || s.now().Sub(n.offlineSince) < statisticsLife
}

// SetNodeOnline cuts a node off, or brings it back. While it is offline its URL
// refuses connections, and calls for it through another node get a 595. Its
// guests are listed as they were, and after five minutes ([Sim.Advance]) as "unknown".
func (s *Sim) SetNodeOnline(name string, online bool) error {
	defer s.lock()()
	n := s.node(name)
	switch {
	case n == nil:
		return fmt.Errorf("there is no node %q", name)
	case online == n.online(), s.isClosed():
		return nil
	case online:
		n.offlineSince = time.Time{}
		s.restartLog(n)
		return n.listen()
	}
	n.offlineSince = s.now()
	n.stop()
	return nil
}

func (s *Sim) nodeRoutes() []route {
	audit := s.needs("/nodes/{node}", "Sys.Audit")
	return []route{
		on("GET /nodes", nil, s.listNodes),
		on("GET /nodes/{node}/version", nil, s.getVersion),
		on("GET /nodes/{node}/status", audit, s.nodeStatus),
		on("POST /nodes/{node}/status", s.needs("/nodes/{node}", "Sys.PowerMgmt"), s.powerNode).withoutQuorum(),
		on("GET /nodes/{node}/time", audit, s.nodeTime),
		on("GET /nodes/{node}/dns", audit, func(c *call) (reply, error) { return c.node.DNS.object(), nil }),
		on("PUT /nodes/{node}/dns", s.needs("/nodes/{node}", "Sys.Modify"), updateDNS).withoutQuorum(),
	}
}

// usedMemory is the node's own 2 GiB and what its running guests were given, in bytes.
func (s *Sim) usedMemory(n *node) int64 {
	used := int64(2048)
	for _, g := range s.guests {
		if g.node == n && g.running {
			used += int64(g.memoryMiB(g.current))
		}
	}
	return min(used, n.MemoryMiB) << 20
}

func (s *Sim) nodeRow(c *call, n *node) object {
	row := object{"id": "node/" + n.Name, "type": "node", "node": n.Name, "status": "offline"}
	if n.online() {
		row["status"], row["level"] = "online", ""
	}
	if n.online() && s.can(c, "/nodes/"+n.Name, "Sys.Audit") {
		row["maxcpu"], row["cpu"], row["maxmem"], row["mem"] = n.CPUs, 0.04, n.MemoryMiB<<20, s.usedMemory(n)
		row["maxdisk"], row["disk"], row["uptime"] = int64(96*gib), int64(7*gib), s.now().Unix()%1e7
	}
	return row
}

func (s *Sim) listNodes(c *call) (reply, error) {
	var rows []object
	for _, n := range s.nodes {
		row := s.nodeRow(c, n)
		row["ssl_fingerprint"] = n.fingerprint
		rows = append(rows, row)
	}
	return s.shuffled(rows), nil
}

func (s *Sim) nodeStatus(c *call) (reply, error) {
	n, r := c.node, s.releaseOf(c.node)
	total, used := n.MemoryMiB<<20, s.usedMemory(n)
	memory := object{"total": total, "used": used, "free": total - used}
	if s.spec.Major >= 9 {
		memory["available"] = total - used
	}
	return object{
		"pveversion": "pve-manager/" + r.version + "/" + r.repoID, "kversion": "Linux " + r.kernel,
		"current-kernel": object{"sysname": "Linux", "release": r.kernel, "machine": "x86_64", "version": "#1 SMP"},
		"cpuinfo":        object{"cpus": n.CPUs, "cores": max(n.CPUs/2, 1), "sockets": n.Sockets, "model": n.CPUModel, "mhz": "3000.000"},
		"memory":         memory,
		"rootfs":         object{"total": int64(96 * gib), "used": int64(7 * gib), "free": int64(89 * gib), "avail": int64(84 * gib)},
		"boot-info":      object{"mode": "efi"}, "cpu": 0.04, "loadavg": []string{"0.40", "0.35", "0.30"}, "uptime": s.now().Unix() % 1e7,
	}, nil
}

func (s *Sim) nodeTime(*call) (reply, error) {
	now := s.now().In(s.spec.TimeZone)
	_, offset := now.Zone()
	return object{"timezone": s.spec.TimeZone.String(), "time": now.Unix(), "localtime": now.Unix() + int64(offset)}, nil
}

// UpgradeNode gives a node another version, such as "9.1.1".
func (s *Sim) UpgradeNode(name, version string) error {
	defer s.lock()()
	n := s.node(name)
	if n == nil {
		return fmt.Errorf("there is no node %q", name)
	}
	n.Version = version
	return nil
}

// powerNode reboots a node in no time, which applies its staged network. A shutdown leaves it offline.
func (s *Sim) powerNode(c *call) (reply, error) {
	c.node.applyNetwork()
	for _, g := range s.sortedGuests() {
		if g.node != c.node {
			continue
		}
		if s.powerOff(g); g.current.on("onboot") && c.params["command"] == "reboot" {
			s.spawnAs(RootUser, g.node, s.startJob(g, false))
		}
	}
	if c.params["command"] == "shutdown" {
		c.node.offlineSince = s.now()
		c.node.stop()
	}
	return nil, nil
}
