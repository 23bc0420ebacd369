package pvesim

import (
	"fmt"
	"maps"
	"strings"
)

func listSnapshots(_ *call, g *guest) (reply, error) {
	here := object{"name": "current", "description": "You are here!", "digest": g.digest(), "running": bit(g.running)}
	if g.current.has("parent") {
		here["parent"] = g.current["parent"]
	}
	rows := []object{here}
	for name, snapshot := range g.snapshots {
		row := object{"name": name, "description": snapshot["description"], "snaptime": snapshot.number("snaptime", 0)}
		if snapshot.has("parent") {
			row["parent"] = snapshot["parent"]
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// lockingJob is a job that holds the guest's lock while it runs, and fails if another has it.
func (s *Sim) lockingJob(g *guest, kind, lock string, run func() error) job {
	if err := firstError(g.checkFileLock(), g.checkLock()); err != nil {
		return job{kind: kind, id: g.id(), run: func() error { return err }}
	}
	g.current["lock"] = lock
	unlock := func() { delete(g.current, "lock") }
	return job{kind: kind, id: g.id(), undo: unlock, run: func() error { unlock(); return run() }}
}

func (s *Sim) takeSnapshot(c *call, g *guest) (reply, error) {
	name := c.params["snapname"]
	if name == "current" || strings.EqualFold(name, g.kind.pick("pending", "vzdump")) {
		return nil, die("unable to use snapshot name '%s' (reserved name)", name)
	}
	return s.spawn(c, s.lockingJob(g, g.taskType("snapshot"), "snapshot", func() error {
		switch {
		case g.isTemplate():
			return die("you can't take a snapshot if it's a template")
		case g.snapshots[name] != nil:
			return die("snapshot name '%s' already used", name)
		case !s.canSnapshot(g):
			return die("snapshot feature is not available")
		}
		snapshot := g.current.without("description")
		maps.DeleteFunc(snapshot, func(key, _ string) bool { return family(key) == "unused" })
		if snapshot["snaptime"] = fmt.Sprint(s.now().Unix()); c.params["description"] != "" {
			snapshot["description"] = storedDescription(g.kind, c.params["description"])
		}
		g.snapshots[name], g.current["parent"] = snapshot, name
		return nil
	}))
}

// canSnapshot is false if any disk is a raw file, on plain LVM, or on no storage.
func (s *Sim) canSnapshot(g *guest) bool {
	for key, value := range g.current {
		drive := g.parse(key, value)
		if !g.isDrive(key) || drive["media"] == "cdrom" {
			continue
		}
		volID := drive[g.volumeField()]
		storageID, _ := splitVolID(volID)
		st := s.storages[storageID]
		if st == nil || st.kind == "lvm" || st.holdsFiles() && st.kind != "btrfs" && !strings.HasSuffix(volID, ".qcow2") {
			return false
		}
	}
	return true
}

func (s *Sim) withSnapshot(c *call, g *guest, verb, lock string, run func(name string, snapshot Options)) (reply, error) {
	name := c.params["snapname"]
	return s.spawn(c, s.lockingJob(g, g.taskType(verb), lock, func() error {
		if g.snapshots[name] == nil {
			return die("snapshot '%s' does not exist", name)
		}
		run(name, g.snapshots[name])
		return nil
	}))
}

func (s *Sim) deleteSnapshot(c *call, g *guest) (reply, error) {
	return s.withSnapshot(c, g, "delsnapshot", "snapshot-delete", func(name string, snapshot Options) {
		delete(g.snapshots, name)
		relink := func(child Options) {
			if child["parent"] != name {
				return
			}
			if delete(child, "parent"); snapshot.has("parent") {
				child["parent"] = snapshot["parent"]
			}
		}
		relink(g.current)
		for _, other := range g.snapshots {
			relink(other)
		}
	})
}

// rollBack keeps the description, and as unused the disks that the snapshot lacks.
func (s *Sim) rollBack(c *call, g *guest) (reply, error) {
	return s.withSnapshot(c, g, "rollback", "rollback", func(name string, snapshot Options) {
		s.powerOff(g)
		before := g.current
		g.current = snapshot.without("snaptime", "description")
		g.current["parent"], g.current["description"] = name, before["description"]
		kept := strings.Join(g.volIDs(), " ")
		for _, key := range before.keys() {
			if g.holdsVolume(key) && !among(g.volID(key, before[key]), kept) {
				s.detach(g, key, before[key])
			}
		}
		if g.current.has("vmgenid") {
			g.current["vmgenid"] = s.newUUID(g.id() + "vmgenid")
		}
		if g.tidy(); c.params.on("start") {
			s.spawnAs(c.user, g.node, s.startJob(g, false))
		}
	})
}
