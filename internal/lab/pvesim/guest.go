package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

const (
	firstVMID    = 100
	passwordMask = "**********"
	lockDelay    = 10 * time.Second
)

type guest struct {
	conf
	vmid    int
	kind    Kind
	schema  schema.Guest
	node    *node
	pool    string
	ha      Options // nil unless HA manages it
	haState string  // the manager's, if it is not the one asked for
	numbers []string

	// A config file that was given as text keeps that text's digest until it changes.
	givenDigest, givenAs string
	fileLocks            int

	running   bool
	qmpStatus string
	booted    Options // the config at the last start
	startedAt time.Time
	pid       int
	agent     Agent
	processes []Output

	starts, restarts, firstBoots int
	instance                     string // cloud-init's instance id at the last start
	password, rootKeys           string // as sent; the API never returns them
}

func (s *Sim) newGuest(vmid int, kind Kind, n *node, c conf) *guest {
	g := &guest{conf: c, vmid: vmid, kind: kind, schema: s.options[kind], node: n}
	s.guests[vmid] = g
	return g
}

func (s *Sim) addGuest(spec Guest) (int, error) {
	kind, n := cmp.Or(spec.Kind, QEMU), s.node(cmp.Or(spec.Node, s.nodes[0].Name))
	if spec.VMID == 0 {
		spec.VMID = s.freeVMID(firstVMID)
	}
	switch {
	case kind != QEMU && kind != LXC:
		return 0, fmt.Errorf("guest %d: the kind %q is neither qemu nor lxc", spec.VMID, kind)
	case n == nil:
		return 0, fmt.Errorf("guest %d: there is no node %q", spec.VMID, spec.Node)
	case s.guests[spec.VMID] != nil:
		return 0, fmt.Errorf("guest %d exists already", spec.VMID)
	}
	g := s.newGuest(spec.VMID, kind, n, newConf(spec.Config))
	g.pending = spec.Pending.clone()
	if spec.File != "" {
		g.conf = parseConf(kind, spec.File)
		g.givenDigest, g.givenAs = digestOf(spec.File), digestOf(g.String())
	} else if g.current.has("description") {
		g.current["description"] = storedDescription(kind, g.current["description"])
	}
	g.numbers, g.agent, g.password = slices.Clone(spec.Numbers), spec.Agent, g.current["cipassword"]
	if g.pool = spec.Pool; g.pool != "" {
		s.ensurePool(g.pool)
	}
	if spec.HA {
		g.ha = Options{}
	}
	s.adoptVolumes(g)
	g.rebuildCloudInit()
	for _, snapshot := range spec.Snapshots {
		s.addSnapshot(g, snapshot)
	}
	if spec.Running {
		s.boot(g)
		g.starts, g.firstBoots, g.qmpStatus = 0, 0, spec.QMPStatus
		g.startedAt = g.startedAt.Add(-24 * time.Hour)
	}
	return g.vmid, nil
}

func (s *Sim) freeVMID(from int) int {
	for s.guests[from] != nil {
		from++
	}
	return from
}

func (g *guest) id() string { return strconv.Itoa(g.vmid) }

func (g *guest) aclPath() string { return "/vms/" + g.id() }

// pick returns the first text for a VM, and the second for a container.
func (k Kind) pick(vm, container string) string {
	if k == QEMU {
		return vm
	}
	return container
}

// label gives "VM 100" or "CT 100".
func (g *guest) label() string { return g.kind.pick("VM ", "CT ") + g.id() }

func (g *guest) isTemplate() bool { return g.current.on("template") }

func (g *guest) name() string {
	return cmp.Or(g.current[g.kind.pick("name", "hostname")], g.kind.pick("VM ", "CT")+g.id())
}

func (g *guest) digest() string {
	digest := digestOf(g.String())
	if digest == g.givenAs {
		return g.givenDigest
	}
	return digest
}

func (g *guest) parse(key, value string) Options { return Options(g.schema.Parse(key, value)) }

func (g *guest) print(key string, values Options) string {
	return g.schema.Keys(key).Print(schema.Values(values))
}

func (g *guest) memoryMiB(options Options) int {
	if g.kind == LXC {
		return options.number("memory", 512)
	}
	return g.parse("memory", options["memory"]).number("current", 512)
}

func (g *guest) cpus() int {
	if g.kind == LXC {
		return g.current.number("cores", g.node.CPUs)
	}
	return g.current.number("vcpus", g.current.number("sockets", 1)*g.current.number("cores", 1))
}

func (g *guest) checkLock() error {
	if lock := g.current["lock"]; lock != "" {
		return die("%s is locked (%s)", g.kind.pick("VM", "CT"), lock)
	}
	return nil
}

// checkLockBut is checkLock for a call that some locks let through.
func (g *guest) checkLockBut(locks string) error {
	if among(g.current["lock"], locks) {
		return nil
	}
	return g.checkLock()
}

// checkLockFor honours skiplock, which withGuest allows to root alone.
func (g *guest) checkLockFor(c *call) error {
	if c.params.on("skiplock") {
		return nil
	}
	return g.checkLock()
}

func (g *guest) checkFileLock() error {
	if g.fileLocks == 0 {
		return nil
	}
	return die("can't lock file '%s%d.%s' - got timeout",
		g.kind.pick("/var/lock/qemu-server/lock-", "/run/lock/lxc/pve-config-"), g.vmid, g.kind.pick("conf", "lock"))
}

// lockFile is checkFileLock for a call that waits for the lock itself.
func (s *Sim) lockFile(c *call, g *guest) error {
	err := g.checkFileLock()
	if err != nil {
		s.stall(c, lockDelay)
	}
	return err
}

func (g *guest) checkDigest(c *call) error {
	if sent := c.params["digest"]; sent != "" && sent != g.digest() {
		return die("%s", g.kind.pick("checksum mismatch (file change by other user?)", modifiedMessage))
	}
	return nil
}

const modifiedMessage = "detected modified configuration - file changed by other user? Try again."

func (g *guest) checkProtection(action string) error {
	if g.current.on("protection") {
		return die("%s - protection mode enabled", action)
	}
	return nil
}

func missingConfig(kind Kind, n *node, vmid int) error {
	return die("Configuration file 'nodes/%s/%s/%d.conf' does not exist", n.Name, kind.pick("qemu-server", "lxc"), vmid)
}

type guestHandler func(*call, *guest) (reply, error)

func (s *Sim) withGuest(kind Kind, handle guestHandler) handler {
	return func(c *call) (reply, error) {
		if c.params.on("skiplock") && !c.isRoot() {
			return nil, badParam("skiplock", "Only root may use this option.")
		}
		g := s.guests[c.vmid()]
		if g == nil || g.kind != kind || g.node != c.node {
			return nil, missingConfig(kind, c.node, c.vmid())
		}
		return handle(c, g)
	}
}

// guestJob is a job that locks the guest's file, and fails if another has it or the guest has left.
func (s *Sim) guestJob(g *guest, kind string, run func() error) job {
	home, busy := g.node, g.checkFileLock()
	return job{kind: kind, id: g.id(), holds: g, run: func() error {
		if s.guests[g.vmid] != g || g.node != home {
			return missingConfig(g.kind, home, g.vmid)
		}
		if busy != nil && g.fileLocks > 0 {
			return busy
		}
		return run()
	}}
}

// guestRoute declares a route below one guest, such as "GET /config", for a holder of any of the privileges.
func (s *Sim) guestRoute(kind Kind, methodAndPath string, handle guestHandler, anyOf ...string) route {
	method, path, _ := strings.Cut(methodAndPath, " ")
	return on(method+" /nodes/{node}/"+string(kind)+"/{vmid}"+path, s.needs("/vms/{vmid}", anyOf...), s.withGuest(kind, handle))
}

func (s *Sim) guestRoutes(kind Kind) []route {
	below := func(methodAndPath string, handle guestHandler, anyOf ...string) route {
		return s.guestRoute(kind, methodAndPath, handle, anyOf...)
	}
	routes := []route{
		on("GET /nodes/{node}/"+string(kind), nil, s.listGuests(kind)),
		below("GET /config", getConfig, "VM.Audit"),
		below("GET /pending", getPending, "VM.Audit"),
		below("GET /status/current", s.getStatus, "VM.Audit"),
		below("POST /status/start", s.startGuest, "VM.PowerMgmt"),
		below("POST /status/stop", s.stopGuest, "VM.PowerMgmt"),
		below("POST /status/shutdown", s.shutdownGuest, "VM.PowerMgmt"),
		below("POST /status/reboot", s.rebootGuest, "VM.PowerMgmt"),
		below("POST /migrate", s.migrateGuest, "VM.Migrate"),
		below("DELETE", s.destroyGuest, "VM.Allocate"),
	}
	routes = append(routes, s.buildRoutes(kind)...)
	configure := strings.Fields("VM.Config.Disk VM.Config.CPU VM.Config.Memory VM.Config.Network VM.Config.Options")
	update := s.options[kind].Update
	if kind == LXC {
		return append(routes,
			below("PUT /config", s.updateContainer, configure...).taking(update),
			below("GET /interfaces", s.containerInterfaces, "VM.Audit"))
	}
	configure = append(configure, "VM.Config.CDROM", "VM.Config.HWType", "VM.Config.Cloudinit")
	return append(routes,
		below("PUT /config", s.updateVM, configure...).taking(update.Without("background_delay", "import-working-storage")),
		below("POST /config", s.updateVM, configure...).taking(update),
		below("POST /status/suspend", s.suspendVM, "VM.PowerMgmt"),
		below("POST /status/resume", s.resumeVM, "VM.PowerMgmt"))
}

// typed returns an option's value with the JSON type that Proxmox gives it.
func (g *guest) typed(key, value string) reply {
	if key == "cipassword" {
		return passwordMask
	}
	p, _ := g.schema.Options.Lookup(key)
	if p.Type == "boolean" && among(value, "on yes true off no false") {
		return bit(among(value, "on yes true"))
	}
	if p.Type == "integer" || p.Type == "boolean" || key == "snaptime" || slices.Contains(g.numbers, key) {
		if n, err := strconv.Atoi(value); err == nil {
			return n
		}
	}
	return value
}

func getConfig(c *call, g *guest) (reply, error) {
	options := g.merged()
	if name, asked := c.params["snapshot"]; asked {
		if c.params.on("current") {
			return nil, badParam("snapshot", "cannot use 'snapshot' parameter with 'current'")
		}
		if options = g.snapshots[name]; options == nil {
			return nil, die("snapshot '%s' does not exist", name)
		}
	} else if c.params.on("current") {
		options = g.current
	}
	data := object{"digest": g.digest()}
	for key, value := range options {
		data[key] = g.typed(key, value)
	}
	if len(g.raw) > 0 {
		data["lxc"] = g.raw
	}
	return data, nil
}

func getPending(_ *call, g *guest) (reply, error) {
	rows := []object{{"key": "digest", "value": g.digest()}}
	// Ranging over the maps gives the arbitrary order that Proxmox has.
	for key, value := range g.current {
		row := object{"key": key, "value": g.typed(key, value)}
		if g.pending.has(key) {
			row["pending"] = g.typed(key, g.pending[key])
		}
		if forced, deleted := g.deletes[key]; deleted {
			row["delete"] = 1 + bit(forced)
		}
		rows = append(rows, row)
	}
	for key, value := range g.pending {
		if !g.current.has(key) {
			rows = append(rows, object{"key": key, "pending": g.typed(key, value)})
		}
	}
	return rows, nil
}
