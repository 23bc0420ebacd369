package pvesim

import (
	"cmp"
	"maps"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

// statisticsLife is how long the cluster keeps what a node last reported.
const statisticsLife = 5 * time.Minute

// listing holds the statistics behind /cluster/resources while they lag.
type listing struct {
	lag   time.Duration
	taken time.Time
	stats map[int]object
}

// SetListingLag makes /cluster/resources renew names, statuses and sizes only
// every d, as Proxmox does every 10 s. Until then a new guest's status is
// "unknown". Calling it again renews them now; 0, the default, is no lag.
func (s *Sim) SetListingLag(d time.Duration) {
	defer s.lock()()
	s.listing = listing{lag: d}
	s.ageListing()
}

func (s *Sim) ageListing() {
	if l := &s.listing; l.lag > 0 && (l.stats == nil || s.now().Sub(l.taken) >= l.lag) {
		l.taken, l.stats = s.now(), map[int]object{}
		for vmid, g := range s.guests {
			l.stats[vmid] = s.statistics(g)
		}
	}
}

func (g *guest) status() string {
	if g.running {
		return cmp.Or(g.qmpStatus, "running")
	}
	return "stopped"
}

func (g *guest) bootDiskSize() int64 {
	order := schema.SplitList(g.parse("boot", g.current["boot"])["order"])
	for _, key := range append(order, g.current["bootdisk"], "rootfs") {
		if drive := g.parse(key, g.current[key]); g.isDrive(key) && drive["media"] != "cdrom" {
			size, _ := schema.ParseSize(drive["size"])
			return size
		}
	}
	return 0
}

// statistics is what a node reports of a guest. Usage moves with time, as it does in Proxmox.
func (s *Sim) statistics(g *guest) object {
	memory, uptime, load := int64(g.memoryMiB(g.current))<<20, int64(0), int64(0)
	if g.running {
		uptime = int64(s.now().Sub(g.startedAt).Seconds())
		load = 20 + uptime%10
	}
	return object{
		"name": g.name(), "status": g.status(), "template": bit(g.isTemplate()), "uptime": uptime,
		"maxcpu": g.cpus(), "maxmem": memory, "maxdisk": g.bootDiskSize(), "cpu": float64(load) / 1000, "mem": memory / 100 * load,
		"disk": 0, "netin": uptime * 900, "netout": uptime * 700, "diskread": uptime * 4096, "diskwrite": uptime * 2048,
	}
}

func (s *Sim) resourceRow(c *call, g *guest) object {
	row := object{"id": string(g.kind) + "/" + g.id(), "vmid": g.vmid, "type": g.kind, "node": g.node.Name, "status": "unknown"}
	switch {
	case !s.hasStatistics(g.node):
	case s.listing.lag > 0:
		maps.Copy(row, s.listing.stats[g.vmid])
	default:
		maps.Copy(row, s.statistics(g))
	}
	g.addLabels(row)
	if g.pool != "" && s.can(c, "/pool/"+g.pool, "Pool.Audit") {
		row["pool"] = g.pool
	}
	if g.ha != nil {
		row["hastate"] = cmp.Or(g.managerState(), g.requestedState())
	}
	return row
}

func (g *guest) addLabels(row object) {
	for _, key := range []string{"tags", "lock"} {
		if g.current.has(key) {
			row[key] = g.current[key]
		}
	}
}

func (s *Sim) sortedGuests() []*guest {
	guests := make([]*guest, 0, len(s.guests))
	for _, vmid := range sortedKeys(s.guests) {
		guests = append(guests, s.guests[vmid])
	}
	return guests
}

func (s *Sim) listResources(c *call) (reply, error) {
	wanted := func(kind string) bool { return cmp.Or(c.params["type"], kind) == kind }
	var rows []object
	for _, g := range s.sortedGuests() {
		if wanted("vm") && s.can(c, g.aclPath(), "VM.Audit") {
			rows = append(rows, s.resourceRow(c, g))
		}
	}
	for _, id := range sortedKeys(s.pools) {
		if wanted("pool") && s.can(c, "/pool/"+id, "Pool.Audit") {
			rows = append(rows, object{"id": "/pool/" + id, "type": "pool", "pool": id})
		}
	}
	for _, n := range s.nodes {
		if wanted("node") {
			rows = append(rows, s.nodeRow(c, n))
		}
		for _, id := range sortedKeys(s.storages) {
			if st, err := s.storageOn(n, id); err == nil && wanted("storage") && s.can(c, "/storage/"+id, "Datastore.Audit") {
				rows = append(rows, s.storageResource(n, st))
			}
		}
	}
	return s.shuffled(rows), nil
}

// liveRow is a guest as its own node sees it, where a paused VM is "running".
func (s *Sim) liveRow(g *guest) object {
	row := s.statistics(g)
	row["vmid"], row["cpus"] = g.vmid, row["maxcpu"]
	delete(row, "maxcpu")
	if !g.isTemplate() {
		delete(row, "template")
	}
	if g.running {
		row["status"], row["pid"] = "running", g.pid
	}
	if g.kind == LXC {
		row["type"], row["maxswap"], row["swap"] = LXC, int64(g.current.number("swap", 512))<<20, 0
	}
	g.addLabels(row)
	return row
}

func (s *Sim) listGuests(kind Kind) handler {
	return func(c *call) (reply, error) {
		var rows []object
		for _, g := range s.sortedGuests() {
			if g.kind == kind && g.node == c.node && s.can(c, g.aclPath(), "VM.Audit") {
				rows = append(rows, s.liveRow(g))
			}
		}
		return s.shuffled(rows), nil
	}
}

func (s *Sim) getStatus(_ *call, g *guest) (reply, error) {
	row := s.liveRow(g)
	if row["ha"] = (object{"managed": 0}); g.ha != nil {
		row["ha"] = object{"managed": 1, "state": cmp.Or(g.managerState(), g.requestedState())}
	}
	if g.kind == QEMU {
		if row["qmpstatus"] = g.status(); g.parse("agent", g.current["agent"]).on("enabled") {
			row["agent"] = 1
		}
	}
	return row, nil
}
