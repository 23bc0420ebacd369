package pvesim

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

func (s *Sim) buildRoutes(kind Kind) []route {
	create := s.createVM
	if kind == LXC {
		create = s.createContainer
	}
	return []route{
		on("POST /nodes/{node}/"+string(kind), nil, create).taking(s.options[kind].Create),
		s.guestRoute(kind, "POST /clone", s.cloneGuest, "VM.Clone"),
		s.guestRoute(kind, "PUT /resize", s.resizeDisk, "VM.Config.Disk"),
		s.guestRoute(kind, kind.pick("POST /move_disk", "POST /move_volume"), s.moveDisk, "VM.Config.Disk"),
		s.guestRoute(kind, "POST /template", s.makeTemplate, "VM.Allocate"),
		s.guestRoute(kind, "GET /snapshot", listSnapshots, "VM.Audit"),
		s.guestRoute(kind, "POST /snapshot", s.takeSnapshot, "VM.Snapshot"),
		s.guestRoute(kind, "DELETE /snapshot/{snapname}", s.deleteSnapshot, "VM.Snapshot"),
		s.guestRoute(kind, "POST /snapshot/{snapname}/rollback", s.rollBack, "VM.Snapshot", "VM.Snapshot.Rollback"),
	}
}

// draft returns a guest that the caller may make, and that is not yet part of the cluster.
func (s *Sim) draft(c *call, kind Kind, vmid int) (*guest, error) {
	g := &guest{conf: newConf(nil), vmid: vmid, kind: kind, schema: s.options[kind], node: c.node}
	if vmid < firstVMID {
		return nil, badParam("newid", "invalid format - value does not look like a valid VM ID")
	}
	if err := s.requireOnGuest(c, g, "VM.Allocate"); err != nil {
		return nil, err
	}
	if pool := c.params["pool"]; pool != "" && s.pools[pool] == nil {
		return nil, forbidden("pool '" + pool + "' does not exist")
	}
	return g, nil
}

// build claims a draft's VMID with a config of only a lock, and runs the job that
// fills it in. If the job fails, the guest and the volumes made for it are removed.
func (s *Sim) build(c *call, g *guest, locked Options, j job) (reply, error) {
	if other := s.guests[g.vmid]; other != nil {
		return nil, die("unable to create %s - %s already exists on node '%s'", g.label(), other.label(), other.node.Name)
	}
	g.conf, s.guests[g.vmid] = newConf(locked), g
	fill := j.run
	j.undo = func() {
		if s.guests[g.vmid] == g {
			s.remove(g, false)
		}
	}
	j.run = func() error {
		if s.guests[g.vmid] != g {
			return missingConfig(g.kind, g.node, g.vmid)
		}
		g.current = Options{}
		if err := fill(); err != nil {
			return err
		}
		g.tidy()
		g.rebuildCloudInit()
		if s.pools[c.params["pool"]] != nil {
			g.pool = c.params["pool"]
		}
		if c.params.on("ha-managed") {
			g.ha = Options{}
		}
		if c.params.on("start") { // a task of its own, so the create is OK whatever becomes of it
			s.spawnAs(c.user, g.node, s.startJob(g, false))
		}
		return nil
	}
	return s.spawn(c, j)
}

func (s *Sim) createVM(c *call) (reply, error) {
	g, err := s.draft(c, QEMU, c.vmid())
	if err != nil {
		return nil, err
	}
	if c.params.has("archive") {
		return nil, die("volume '%s' does not exist", c.params["archive"])
	}
	set := guestOptions(c, g.schema.Options)
	if err := s.prepareVMOptions(c, g, set); err != nil {
		return nil, err
	}
	for _, key := range set.keys() {
		if err := firstError(s.checkVMDevice(c, g, key, set[key]), s.checkTagAccess(c, "", set["tags"])); err != nil {
			return nil, err
		}
	}
	return s.build(c, g, Options{"lock": "create"}, job{kind: "qmcreate", id: g.id(), run: func() error { return s.fillVM(g, set) }})
}

func (s *Sim) fillVM(g *guest, set Options) error {
	for _, key := range set.keys() {
		value, err := g.stored(key, set[key])
		switch {
		case err != nil:
		case g.isDrive(key):
			value, err = s.createDrive(g, key, value, g.current)
		case key == "cipassword":
			value = s.storedPassword(g, value, set["ostype"])
		case key == "tags" && s.spec.Major >= 9:
			value = cmp.Or(s.normalTags(value), " ")
		}
		if err != nil {
			return err
		}
		g.current[key] = value
	}
	made := Options{
		"boot": g.defaultBootOrder(), "smbios1": "uuid=" + s.newUUID(g.id()+"smbios1"), "vmgenid": s.newUUID(g.id() + "vmgenid"),
		"meta": fmt.Sprintf("creation-qemu=%s,ctime=%d", s.release().qemu, s.now().Unix()),
	}
	for key, value := range made {
		g.current[key] = cmp.Or(g.current[key], value)
	}
	if pinned := s.pinnedMachine(g, g.current); pinned != "" {
		g.current["machine"] = pinned
	}
	if g.isTemplate() {
		s.renameToBase(g)
	}
	return nil
}

// defaultBootOrder is the first disk, the first CD-ROM and the first NIC.
func (g *guest) defaultBootOrder() string {
	var disk, cdrom, nic string
	for _, bus := range []string{"ide", "scsi", "virtio", "sata", "net"} {
		for i := range 32 {
			switch key := fmt.Sprint(bus, i); {
			case !g.current.has(key):
			case bus == "net":
				nic = cmp.Or(nic, key)
			case g.parse(key, g.current[key])["media"] == "cdrom":
				cdrom = cmp.Or(cdrom, key)
			default:
				disk = cmp.Or(disk, key)
			}
		}
	}
	if order := strings.Fields(disk + " " + cdrom + " " + nic); len(order) > 0 {
		return "order=" + strings.Join(order, ";")
	}
	return " "
}

func (s *Sim) createContainer(c *call) (reply, error) {
	g, err := s.draft(c, LXC, c.vmid())
	if err != nil {
		return nil, err
	}
	set, template := guestOptions(c, g.schema.Options), c.params["ostemplate"]
	set["rootfs"] = cmp.Or(set["rootfs"], "4")
	if !strings.ContainsAny(set["rootfs"], ":/") { // a bare size
		set["rootfs"] = cmp.Or(c.params["storage"], "local") + ":" + set["rootfs"]
	}
	if s.spec.Major >= 9 {
		if set["unprivileged"] = cmp.Or(set["unprivileged"], "1"); !set.on("unprivileged") && !s.can(c, "/", "Sys.Modify") {
			return nil, forbidden("/, Sys.Modify")
		}
	}
	g.current["unprivileged"] = set["unprivileged"]
	for _, key := range set.keys() {
		if err := s.checkContainerOption(c, g, key, set[key]); err != nil {
			return nil, err
		}
		if set[key], err = s.containerValue(g, key, set[key]); err != nil {
			return nil, err
		}
	}
	if err := firstError(checkSSHKeys(c.params["ssh-public-keys"]), s.checkVolumeAccess(c, template)); err != nil {
		return nil, err
	}
	g.password, g.rootKeys = c.params["password"], c.params["ssh-public-keys"]
	return s.build(c, g, Options{"lock": "create"}, job{kind: "vzcreate", id: g.id(), run: func() error {
		if err := s.fillContainer(g, set, template); err != nil {
			return die("unable to create %s - %v", g.label(), err)
		}
		return nil
	}})
}

func (s *Sim) fillContainer(g *guest, set Options, template string) (err error) {
	if v := s.volumeOf(g, template); v == nil || v.Content != "vztmpl" {
		return die("volume '%s' does not exist", template)
	}
	for _, key := range rootFirst(set.keys()) {
		value := set[key]
		if g.isDrive(key) {
			if value, err = s.createMount(g, key, value); err != nil {
				return err
			}
		}
		g.current[key] = value
	}
	if root := s.volumeOf(g, g.volID("rootfs", g.current["rootfs"])); root != nil {
		root.Origin = template
	}
	system, _, _ := strings.Cut(path.Base(template), "-")
	if problems := g.schema.Options.Check(Options{"ostype": system}); len(problems) > 0 {
		system = "debian"
	}
	for key, value := range (Options{"arch": "amd64", "ostype": system, "hostname": "CT" + g.id(), "memory": "512", "swap": "512"}) {
		g.current[key] = cmp.Or(g.current[key], value)
	}
	if !g.current.on("unprivileged") {
		delete(g.current, "unprivileged")
	}
	if g.isTemplate() {
		s.renameToBase(g)
	}
	return nil
}

// rootFirst moves rootfs to the front, so that it becomes disk 0.
func rootFirst(keys []string) []string {
	slices.SortStableFunc(keys, func(a, b string) int { return bit(b == "rootfs") - bit(a == "rootfs") })
	return keys
}
