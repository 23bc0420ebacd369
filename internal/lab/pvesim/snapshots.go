package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Snapshot is a snapshot that a guest has already.
type Snapshot struct {
	Name, Note string
	Taken      time.Time // default: now
	WithRAM    bool
}

// AddSnapshot gives a guest a snapshot of its present config, whatever its storage can do.
func (s *Sim) AddSnapshot(vmid int, snapshot Snapshot) error {
	return s.changeGuest(vmid, func(g *guest) error {
		if g.snapshots[snapshot.Name] != nil {
			return fmt.Errorf("%s has a snapshot %q already", g.label(), snapshot.Name)
		}
		s.addSnapshot(g, snapshot)
		return nil
	})
}

// RemoveSnapshot deletes a snapshot as the web UI does.
func (s *Sim) RemoveSnapshot(vmid int, name string) error {
	return s.DoGuest(vmid, http.MethodDelete, "/snapshot/"+name, nil)
}

func (s *Sim) addSnapshot(g *guest, spec Snapshot) {
	snapshot := g.current.without("description", "lock")
	maps.DeleteFunc(snapshot, func(key, _ string) bool { return family(key) == "unused" })
	if snapshot["snaptime"] = fmt.Sprint(cmp.Or(spec.Taken, s.now()).Unix()); spec.Note != "" {
		snapshot["description"] = storedDescription(g.kind, spec.Note)
	}
	if spec.WithRAM && g.kind == QEMU {
		snapshot["vmstate"] = fmt.Sprintf("local-lvm:vm-%d-state-%s", g.vmid, spec.Name)
	}
	g.snapshots[spec.Name], g.current["parent"] = snapshot, spec.Name
}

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
		if g.kind == QEMU {
			row["vmstate"] = bit(snapshot.has("vmstate"))
		}
		if snapshot.has("snapstate") {
			row["snapstate"] = snapshot["snapstate"]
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
		s.addSnapshot(g, Snapshot{Name: name, Note: c.params["description"], WithRAM: c.params.on("vmstate") && g.running})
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
	return s.withSnapshot(c, g, "delsnapshot", "snapshot-delete", func(name string, _ Options) { g.dropSnapshot(name) })
}

func (g *guest) dropSnapshot(name string) {
	snapshot := g.snapshots[name]
	delete(g.snapshots, name)
	for _, child := range append(slices.Collect(maps.Values(g.snapshots)), g.current) {
		if child["parent"] != name {
			continue
		}
		if delete(child, "parent"); snapshot.has("parent") {
			child["parent"] = snapshot["parent"]
		}
	}
}

// rollBack keeps the description, and as unused the disks that the snapshot lacks.
func (s *Sim) rollBack(c *call, g *guest) (reply, error) {
	if err := s.require(c, "/vms/"+g.id(), "VM.PowerMgmt"); err != nil && c.params.on("start") {
		return nil, err
	}
	return s.withSnapshot(c, g, "rollback", "rollback", func(name string, snapshot Options) {
		s.powerOff(g)
		before := g.current
		g.current = snapshot.without("snaptime", "description", "vmstate")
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
