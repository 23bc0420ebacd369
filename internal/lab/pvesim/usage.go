package pvesim

import (
	"cmp"
	"fmt"
	"time"
)

const defaultCapacity = 64 << 40

// Usage says how large and how full a storage is.
type Usage struct {
	Storage string
	Node    string  // of a storage that is not shared; default: every node
	Size    int64   // bytes; default: as before, at first 64 TiB
	Percent float64 // how full it is, whatever is on it
}

// location is a storage as one node has it, or as all have it if it is shared.
type location struct {
	storage string
	node    *node
}

// condition is what a test has said of a location.
type condition struct {
	usage   *Usage
	offline bool
	delay   time.Duration
}

func (s *Sim) locate(n *node, st *storage) location {
	if st.shared() {
		return location{storage: st.id}
	}
	return location{st.id, n}
}

func (s *Sim) conditionOf(n *node, st *storage) *condition {
	at := s.locate(n, st)
	if s.conditions[at] == nil {
		s.conditions[at] = &condition{}
	}
	return s.conditions[at]
}

func (s *Sim) changeCondition(storageID, nodeName string, change func(*condition)) error {
	st := s.storages[storageID]
	if st == nil || nodeName != "" && s.node(nodeName) == nil {
		return fmt.Errorf("there is no storage %q, or no node %q", storageID, nodeName)
	}
	for _, n := range s.nodes {
		if cmp.Or(nodeName, n.Name) == n.Name {
			change(s.conditionOf(n, st))
		}
	}
	return nil
}

// SetUsage sets how full a storage is.
func (s *Sim) SetUsage(u Usage) error {
	defer s.lock()()
	return s.setUsage(u)
}

func (s *Sim) setUsage(u Usage) error {
	return s.changeCondition(u.Storage, u.Node, func(c *condition) {
		own := u
		if c.usage != nil {
			own.Size = cmp.Or(u.Size, c.usage.Size)
		}
		c.usage = &own
	})
}

// SetStorageOnline cuts a storage off, or brings it back. Meanwhile it is listed
// without sizes, its content is a 500, and backups to it fail.
func (s *Sim) SetStorageOnline(id string, online bool) error {
	defer s.lock()()
	return s.changeCondition(id, "", func(c *condition) { c.offline = !online })
}

// SetStorageDelay slows each call that has to ask the storage itself: its content,
// its status, and a node's list of storages. /cluster/resources does not ask.
func (s *Sim) SetStorageDelay(id string, d time.Duration) error {
	defer s.lock()()
	return s.changeCondition(id, "", func(c *condition) { c.delay = d })
}

// reach asks the storage itself, and reports whether it answered.
func (s *Sim) reach(c *call, st *storage) bool {
	state := s.conditionOf(c.node, st)
	c.delay += state.delay
	return !state.offline
}

func (st *storage) unreachable() error {
	if st.kind == "pbs" {
		return die("%s: error fetching datastores - 500 Can't connect to %s:8007 (No route to host)", st.id, st.conf["server"])
	}
	return die("storage '%s' is not online", st.id)
}

func (s *Sim) space(n *node, st *storage) (used, total int64) {
	if u := s.conditionOf(n, st).usage; u != nil {
		total = cmp.Or(u.Size, defaultCapacity)
		return int64(float64(total) * u.Percent / 100), total
	}
	for _, v := range s.volumesOn(n, st) {
		used += v.Size
	}
	return min(used, defaultCapacity), defaultCapacity
}

// storageStatus has zero for the sizes of a storage that is not active.
func (s *Sim) storageStatus(c *call, st *storage) object {
	enabled := !st.conf.on("disable") && st.isOn(c.node)
	row := object{
		"storage": st.id, "type": st.kind, "content": s.shuffledList(st.conf["content"]), "shared": bit(st.shared()),
		"enabled": bit(enabled), "active": 0, "total": 0, "used": 0, "avail": 0,
	}
	if enabled && s.reach(c, st) {
		used, total := s.space(c.node, st)
		row["active"], row["total"], row["used"], row["avail"], row["used_fraction"] = 1, total, used, total-used, float64(used)/float64(total)
	}
	return row
}

func (s *Sim) storageResource(n *node, st *storage) object {
	row := object{
		"id": "storage/" + n.Name + "/" + st.id, "type": "storage", "storage": st.id, "node": n.Name, "status": "unknown",
		"plugintype": st.kind, "content": s.shuffledList(st.conf["content"]), "shared": bit(st.shared()),
	}
	if s.hasStatistics(n) && !s.conditionOf(n, st).offline {
		row["status"] = "available"
		row["disk"], row["maxdisk"] = s.space(n, st)
	}
	return row
}
