package pvesim

import (
	"cmp"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// boot marks a guest as running, with no checks.
func (s *Sim) boot(g *guest) {
	g.restarts += bit(g.booted != nil)
	g.starts++
	g.running, g.qmpStatus, g.startedAt, g.booted = true, "", s.now(), g.current.clone()
	if g.current.on("freeze") {
		g.qmpStatus = "prelaunch"
	}
	g.pid, g.processes = 2000+(g.vmid*16+g.restarts)%4000000, nil
	if g.rebuildCloudInit(); g.cloudInit != nil && g.instance != g.instanceID() {
		g.instance = g.instanceID()
		g.firstBoots++
	}
}

// flushPending applies what waited for a stop or a start. What fails stays pending.
func (s *Sim) flushPending(g *guest) {
	for _, key := range g.pendingKeys() {
		if g.kind == QEMU || s.realise(g, key) == nil {
			s.applyPending(g, key)
		}
	}
	g.tidy()
}

func (s *Sim) powerOn(g *guest, skipLock bool) error {
	switch {
	case g.isTemplate():
		return die("you can't start a %s if it's a template", g.kind.pick("vm", "CT"))
	case g.kind == QEMU && g.running && g.current["lock"] == "backup":
		return g.resume() // in the process that the backup has started
	case !skipLock && g.checkLockBut("suspended mounted") != nil:
		return g.checkLock()
	case g.running:
		return die("%s already running", g.label())
	}
	hibernated := g.current["lock"] == "suspended"
	if !hibernated {
		s.flushPending(g)
	}
	if err := s.checkStartable(g); err != nil {
		return err
	}
	if s.boot(g); hibernated {
		delete(g.current, "lock")
	}
	return nil
}

// isPaused is true for the states in which Proxmox does not ask a VM to shut down.
func (g *guest) isPaused() bool { return among(g.qmpStatus, "paused prelaunch suspended") }

func (g *guest) resume() error {
	if err := g.checkLockBut("backup"); err != nil {
		return err
	}
	if among(g.qmpStatus, "internal-error guest-panicked") {
		return die("%s qmp command 'cont' failed - Resetting the Virtual Machine is required", g.label())
	}
	g.qmpStatus = ""
	return nil
}

func (s *Sim) checkStartable(g *guest) error {
	if g.kind == QEMU {
		switch total := g.current.number("sockets", 1) * g.current.number("cores", 1); {
		case total > g.node.CPUs:
			return die("MAX %d vcpus allowed per VM on this node", g.node.CPUs)
		case g.cpus() > total:
			return die("vcpus (%d) must not be greater than sockets times cores (%d)", g.cpus(), total)
		case g.hotplugs("memory") && !g.current.on("numa"):
			return die("NUMA needs to be enabled for memory hotplug")
		}
	}
	for _, key := range g.current.keys() {
		parts := g.parse(key, g.current[key])
		volID := parts[g.volumeField()]
		storageID, _ := splitVolID(volID)
		var err error
		switch {
		case family(key) == "net":
			err = s.checkBridge(g.node, parts["bridge"])
		case !g.isDrive(key) || storageID == "":
		case parts.on("quota") && g.current.on("unprivileged"):
			err = die("Quotas are not supported by unprivileged containers.")
		default:
			if _, err = s.storageOn(g.node, storageID); err == nil && s.volumeOf(g, volID) == nil && !isCloudInit(volID) {
				err = die("volume '%s' does not exist", volID)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sim) powerOff(g *guest) {
	if g.running {
		g.running, g.qmpStatus = false, ""
		s.flushPending(g)
	}
}

func (g *guest) taskType(verb string) string { return g.kind.pick("qm", "vz") + verb }

func (s *Sim) startJob(g *guest, skipLock bool) job {
	return s.guestJob(g, g.taskType("start"), func() error { return s.powerOn(g, skipLock) })
}

func (s *Sim) startGuest(c *call, g *guest) (reply, error) {
	if g.kind == LXC && g.running {
		return nil, die("%s already running", g.label())
	}
	return s.spawnOrAskHA(c, g, "hastart", s.startJob(g, c.params.on("skiplock")))
}

func (s *Sim) stopGuest(c *call, g *guest) (reply, error) {
	if g.kind == LXC && !g.running {
		return nil, die("%s not running", g.label())
	}
	return s.spawnOrAskHA(c, g, "hastop", s.guestJob(g, g.taskType("stop"), func() error {
		if err := g.checkLockFor(c); err != nil && g.current["lock"] != "mounted" {
			return err
		}
		s.powerOff(g)
		return nil
	}))
}

// shutDown asks the guest to stop, which it may ignore.
func (s *Sim) shutDown(c *call, g *guest) error {
	if err := g.checkLockFor(c); err != nil {
		return err
	}
	if g.running && (g.agent.IgnoresShutdown || g.qmpStatus != "") && !c.params.on("forceStop") {
		return die("%s", g.kind.pick("VM quit/powerdown failed - got timeout", "container did not stop"))
	}
	s.powerOff(g)
	return nil
}

func (s *Sim) shutdownGuest(c *call, g *guest) (reply, error) {
	switch {
	case g.kind == LXC && !g.running:
		return nil, die("%s not running", g.label())
	case g.isPaused() && !c.params.on("forceStop"):
		return nil, die("VM is paused - cannot shutdown")
	}
	return s.spawnOrAskHA(c, g, "hastop", s.guestJob(g, g.taskType("shutdown"), func() error { return s.shutDown(c, g) }))
}

func (s *Sim) rebootGuest(c *call, g *guest) (reply, error) {
	switch {
	case !g.running:
		return nil, die("%s not running", g.label())
	case g.isPaused():
		return nil, die("VM is paused - cannot shutdown")
	}
	return s.spawn(c, s.guestJob(g, g.taskType("reboot"), func() error {
		if g.kind == LXC { // it is killed if need be, and only its start looks at the lock
			s.powerOff(g)
			return s.powerOn(g, false)
		}
		if err := s.shutDown(c, g); err != nil {
			return err
		}
		s.spawnAs(RootUser, g.node, s.startJob(g, false)) // a VM's reboot task ends at the stop
		return nil
	}))
}

func (s *Sim) suspendVM(c *call, g *guest) (reply, error) {
	if !g.running {
		return nil, die("%s not running", g.label())
	}
	if c.params.on("todisk") {
		return s.spawn(c, s.guestJob(g, "qmsuspend", func() error {
			if err := g.checkLockFor(c); err != nil {
				return err
			}
			g.running, g.qmpStatus, g.current["lock"] = false, "", "suspended"
			return nil
		}))
	}
	return s.spawn(c, s.guestJob(g, "qmpause", func() error {
		err := g.checkLockBut("backup")
		if err == nil {
			g.qmpStatus = "paused"
		}
		return err
	}))
}

func (s *Sim) resumeVM(c *call, g *guest) (reply, error) {
	if g.current["lock"] == "suspended" {
		return s.startGuest(c, g)
	}
	if !g.running {
		return nil, die("%s not running", g.label())
	}
	return s.spawn(c, s.guestJob(g, "qmresume", g.resume))
}

func (s *Sim) migrateGuest(c *call, g *guest) (reply, error) {
	target := s.node(c.params["target"])
	switch {
	case target == g.node:
		return nil, badParam("target", "target is local node.")
	case target == nil:
		return nil, die("no such cluster node '%s'", c.params["target"])
	case g.checkLock() != nil:
		return nil, g.checkLock()
	case g.running && g.kind == QEMU && !c.params.on("online"):
		return nil, die("can't migrate running VM without --online")
	case g.running && g.kind == LXC && !c.params.on("online") && !c.params.on("restart"):
		return nil, die("can't migrate running container without --online or --restart")
	}
	for _, volID := range g.volIDs() {
		if err := s.checkTargetStorage(c, g, target, volID); err != nil {
			return nil, err
		}
	}
	move := job{kind: g.kind.pick("qmigrate", "vzmigrate"), id: g.id(), undo: func() { delete(g.current, "lock") }}
	move.run = func() error {
		delete(g.current, "lock")
		return s.move(c, g, target)
	}
	g.current["lock"] = "migrate"
	return s.spawnOrAskHA(c, g, "hamigrate", move)
}

func (s *Sim) move(c *call, g *guest, target *node) error {
	if err := s.checkMovable(c, g, target); err != nil {
		return die("migration aborted: %v", err)
	}
	restart := g.running && g.kind == LXC
	if restart {
		s.powerOff(g)
	}
	for _, volID := range g.volIDs() {
		if from := s.guestKey(g, volID); from.node != "" && s.owns(g, volID) {
			s.carry(c, g, target, volID)
		}
	}
	s.reverseReplications(g, target)
	if g.node = target; restart {
		return s.powerOn(g, false)
	}
	g.pid++
	return nil
}

func (s *Sim) checkMovable(c *call, g *guest, target *node) error {
	if !target.online() {
		return die("Can't connect to destination address using public key")
	}
	if g.running && g.kind == LXC && !c.params.on("restart") {
		return die("lxc live migration is currently not implemented")
	}
	for _, key := range g.current.keys() {
		parts := g.parse(key, g.current[key])
		volID := parts[g.volumeField()]
		isLocal := g.holdsVolume(key) && volID != "none" && s.keyFor(g.node, volID).node != "" && !parts.on("shared")
		switch {
		case among(family(key), "hostpci usb") && parts.has("host") && parts["host"] != "spice":
			return die("can't migrate VM which uses local devices: %s", key)
		case family(key) == "net" && g.running && s.checkBridge(target, parts["bridge"]) != nil:
			return s.checkBridge(target, parts["bridge"])
		case !isLocal || isCloudInit(volID):
		case parts["media"] == "cdrom":
			return die("can't migrate local disk '%s': local cdrom image", volID)
		case strings.HasPrefix(volID, "/"):
			return die("can't migrate local file or device '%s'", volID)
		case g.running && g.kind == QEMU && !c.params.on("with-local-disks") && !s.byPerson:
			return die("can't live migrate attached local disks without with-local-disks option")
		case s.volumeOf(g, volID) != nil && s.dependsOnBase(s.volumeOf(g, volID)):
			return die("can't migrate '%s' as it's a clone of '%s'", volID, s.volumeOf(g, volID).Base)
		}
	}
	return nil
}

// dependsOnBase is false for a thin LVM clone, which outlives its base.
func (s *Sim) dependsOnBase(v *volume) bool {
	_, base := splitVolID(v.Base)
	return base != "" && strings.Contains(v.VolID, base+"/")
}

func (s *Sim) destroyGuest(c *call, g *guest) (reply, error) {
	refusal := func() error {
		switch {
		case g.current.on("protection"):
			return g.checkProtection("can't remove " + g.label())
		case g.ha != nil && !c.params.on("purge"):
			return die("unable to remove %s - used in HA resources and purge parameter not set.", g.label())
		case len(s.replicasOf(g.vmid)) > 0 && !c.params.on("purge"):
			return die("There is a replication job '%s' for guest '%d' - Please remove that first.", s.replicasOf(g.vmid)[0].id(), g.vmid)
		case g.running && g.kind == QEMU:
			return die("%s is running - destroy failed", g.label())
		case g.running && !c.params.on("force"):
			return die("unable to destroy %s - container is running", g.label())
		}
		return nil
	}
	if err := refusal(); err != nil {
		return nil, err
	}
	return s.spawn(c, s.guestJob(g, g.taskType("destroy"), func() error {
		locked := g.checkLockFor(c)
		if g.current["lock"] == "suspended" {
			locked = nil
		}
		if err := firstError(refusal(), locked, s.checkNoClones(g)); err != nil {
			return err
		}
		if s.remove(g, c.params.on("destroy-unreferenced-disks")); c.params.on("purge") {
			s.leaveBackupJobs(g)
		}
		return nil
	}))
}

func (s *Sim) checkNoClones(g *guest) error {
	if !g.isTemplate() {
		return nil
	}
	own := g.volIDs()
	for _, v := range s.volumes {
		if s.dependsOnBase(v) && slices.Contains(own, v.Base) {
			return die("base volume '%s' is still in use by linked cloned", v.Base)
		}
	}
	return nil
}

// remove takes a guest out of the cluster, with its volumes and ACLs.
func (s *Sim) remove(g *guest, unreferenced bool) {
	for _, volID := range g.volIDs() {
		s.free(g, volID)
	}
	for key, v := range s.volumes {
		if unreferenced && v.VMID == g.vmid && key.privateTo == 0 && cmp.Or(key.node, g.node.Name) == g.node.Name {
			delete(s.volumes, key)
		}
	}
	s.access.revoke(func(path string, _ subject, _ string) bool { return path == g.aclPath() })
	s.leaveHA(g)
	s.removeReplications(g.vmid)
	delete(s.guests, g.vmid)
	delete(s.firewalls.guests, g.vmid)
}

// nics returns the guest's netN options, by number.
func (g *guest) nics() []string {
	keys := slices.DeleteFunc(g.current.keys(), func(key string) bool { return family(key) != "net" })
	slices.SortFunc(keys, func(a, b string) int {
		_, i := schema.Slot(a)
		_, j := schema.Slot(b)
		return i - j
	})
	return keys
}
