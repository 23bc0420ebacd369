package guest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// field is one that lives on the virtual machine's own row.
type field[V any] = resource.FieldOf[*guest, V]

// fields has the table of each kind.
var fields = byKind(func(kind model.Kind) []resource.Field[*guest] {
	return []resource.Field[*guest]{
		&field[string]{
			Name: "name", Doc: "`name` or `hostname`", Owner: model.OwnedByProxmox, Class: model.InPlace,
			Codec: resource.Text, Home: resource.Attribute("name", func(g *guest) string { return g.vm.Name }),
			Proxmox: func(g *guest) (string, bool) { return nameOf(g.pve), !g.nameWaits },
			Shown:   func(g *guest, _ string) string { return g.name },
			Alike:   func(g *guest, _, _ string) bool { return !g.renamed && !g.blueprint && g.keepsName() },
			Adopts:  (*guest).hasStandIn, Push: pushName,
		},
		&field[int64]{
			Name: "vmid", Doc: "The VMID, in `pvebox_vmid`", Owner: model.OwnedByProxmox, Class: model.Immutable, Traits: resource.Refilled,
			Codec: resource.Number, Home: resource.CustomField[*guest, int64](netbox.FieldVMID),
			Proxmox: func(g *guest) (int64, bool) { return int64(g.vmid), !g.blueprint },
			Push: func(g *guest, _ int64) error {
				return fmt.Errorf("another VMID is another guest; set it back to %d, and stage a new row", g.vmid)
			},
		},
		&field[string]{
			Name: "kind", Doc: "The type and `template`, in `pvebox_kind`; a stopped guest can become a template, and nothing else changes",
			Owner: model.OwnedByProxmox, Class: model.InPlace, Permit: model.PermitCreate, Traits: resource.Refilled,
			Codec: resource.Text, Home: resource.CustomField[*guest, string](netbox.FieldKind),
			Proxmox: func(g *guest) (string, bool) { return kindName(g.kind, isTemplate(g.pve)), true },
			Adopts:  func(*guest) bool { return true }, Push: pushKind,
		},
		&field[string]{
			Name: "status", Alias: "power", Doc: "Running, stopped or paused", Owner: model.OwnedByProxmox,
			Class: model.InPlace, Permit: model.PermitPower, Traits: resource.AdoptsByDefault,
			Codec: resource.Text, Home: resource.Attribute("status", func(g *guest) string { return string(g.vm.Status) }),
			Proxmox: func(g *guest) (string, bool) { power := g.power(); return power.Text, power.Known },
			Shown:   shownStatus, Push: pushPower,
		},
		&field[string]{
			Name: "device", Alias: "node", Doc: "The node", Owner: model.OwnedByProxmox,
			Class: either(kind, model.Migrate, model.Manual), Permit: model.PermitMigrate, Traits: resource.AdoptsByDefault | resource.Refilled,
			Codec: resource.Text, Home: resource.Computed(func(g *guest) string { return g.device().Text }, mirrorNode),
			Proxmox: readNode, Adopts: deviceHasLeft, Push: pushNode,
		},
		&field[float64]{
			Name: "vcpus", Doc: either(kind, "`vcpus`, or else `sockets` × `cores`", "`cores`; empty means all of the node's"),
			Owner: model.OwnedByProxmox, Class: either(kind, model.InPlaceReboot, model.InPlace),
			Codec: decimal, Home: resource.Attribute("vcpus", func(g *guest) float64 { return g.vm.VCPUs }),
			Proxmox: readVCPUs, Push: pushVCPUs, Live: func(g *guest) bool { return hotplugs(g.edit.base, "cpu") && !g.edit.sized },
		},
		&field[int64]{
			Name: "memory", Doc: "`memory`, in MiB", Owner: model.OwnedByProxmox, Class: either(kind, model.InPlaceReboot, model.InPlace),
			Codec: resource.Positive, Home: resource.Attribute("memory", func(g *guest) int64 { return g.vm.Memory }),
			Proxmox: readMemory, Push: pushMemory, Live: func(g *guest) bool { return hotplugs(g.edit.base, "memory") },
		},
		&field[string]{
			Name: "start_on_boot", Doc: "`onboot`; from NetBox 4.5", Owner: model.OwnedByProxmox, Class: model.InPlace,
			Codec: resource.Text, Home: resource.Attribute("start_on_boot", func(g *guest) string { return string(g.vm.StartOnBoot) }),
			Proxmox: func(g *guest) (string, bool) {
				return map[bool]string{true: "on", false: "off"}[g.pve.Config.Bool("onboot")], g.Plan.Catalog.Version.HasStartOnBoot()
			},
			Push: func(g *guest, choice string) error {
				if choice != "on" && choice != "off" {
					return errors.New("Proxmox knows only on and off; choose one of those")
				}
				g.edit.put("onboot", intent.Digit(choice == "on"))
				return nil
			},
		},
		&field[string]{
			Name: "comments", Doc: "`description`", Owner: model.Shared, Class: model.InPlace,
			Codec: resource.Text, Home: resource.Attribute("comments", func(g *guest) string { return model.Clean(g.vm.Comments) }),
			Proxmox: func(g *guest) (string, bool) { return comments(g.pve.Config), true },
			Push:    func(g *guest, text string) error { g.edit.put("description", text); return nil },
		},
		&field[string]{
			Name: "pool", Doc: "The pool, in `pvebox_pool`", Owner: model.OwnedByProxmox, Class: model.InPlace,
			Codec: resource.Text, Home: resource.CustomField[*guest, string](netbox.FieldPool),
			Proxmox: func(g *guest) (string, bool) {
				return g.pve.Pool, g.pve.Pool != "" || g.Plan.Proxmox.PoolsUnread == "" || g.blueprint
			},
			Push: func(g *guest, pool string) error {
				if !poolName.MatchString(pool) {
					return errors.New("a pool's name has letters, digits and ._- only, with / between levels")
				}
				g.edit.pool, g.edit.repool = pool, true
				return nil
			},
		},
	}
})

var poolName = regexp.MustCompile(`^([A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2})?$`)

func byKind[T any](table func(model.Kind) []resource.Field[T]) map[model.Kind][]resource.Field[T] {
	return map[model.Kind][]resource.Field[T]{model.KindQEMU: table(model.KindQEMU), model.KindLXC: table(model.KindLXC)}
}

// either picks what holds for a VM, or for a container.
func either[T any](kind model.Kind, vm, container T) T {
	if kind == model.KindLXC {
		return container
	}
	return vm
}

func pushName(g *guest, name string) error {
	if !proxmox.IsDNSName(name) {
		return errors.New("Proxmox takes only letters, digits, dots and inner hyphens in a name; rename the row")
	}
	g.edit.put(nameOption(g.kind), name)
	return nil
}

func pushKind(g *guest, kind string) error {
	switch {
	case kind == kindName(g.kind, false):
		return errors.New("a template never becomes a guest again; set the kind back, and stage a clone of it")
	case kind != kindName(g.kind, true):
		return fmt.Errorf("this is a %s guest, and another kind needs a new one; set the kind back", g.kind)
	case g.pve.Status != proxmox.Stopped && !g.blueprint && g.vm.Status != plan.Offline:
		return errors.New("only a stopped guest can become a template; set the status to Offline")
	}
	g.edit.template = true
	return nil
}

// power is the status that the guest's power calls for. A build decides that by itself.
func (g *guest) power() model.Value {
	switch {
	case g.Building:
		return model.Unknown
	case g.pve.Status == proxmox.Stopped, isTemplate(g.pve), g.isOffInBackup():
		return model.Text(plan.Offline)
	case g.pve.Status == proxmox.Paused && g.Plan.Catalog.Version.HasPaused():
		return model.Text(plan.Paused)
	case g.pve.Status == proxmox.PowerUnknown:
		return model.Unknown
	}
	return model.Text(plan.Active)
}

// shownStatus keeps a status that is a person's, or a step of the life cycle.
func shownStatus(g *guest, power string) string {
	if g.stored && !plan.IsPower(string(g.vm.Status)) {
		return string(g.vm.Status)
	}
	return power
}

func pushPower(g *guest, status string) error {
	switch {
	case status == plan.Offline:
		g.edit.power = proxmox.Shutdown
	case isTemplate(g.pve) || g.edit.template:
		return errors.New("a template never runs; set the status to Offline")
	case status == plan.Paused:
		return pushPause(g)
	case g.pve.Status == proxmox.Paused:
		g.edit.power = proxmox.Resume
	default:
		g.edit.power = proxmox.Start
	}
	return nil
}

func readNode(g *guest) (string, bool) {
	// A clone may be made on its template's node, and is then moved by the build.
	arriving := g.blueprint || g.Building && g.Row.Next.Build.Node != g.pve.Node
	return g.pve.Node, !arriving && g.all.nodes.Device(g.pve.Node) != nil
}

func mirrorNode(g *guest, node string) error {
	return g.Row.Link("device", g.all.nodes.Device(node).Row.Ref())
}

// device is the node that the row's device stands for, or else that device's name.
func (g *guest) device() model.Value {
	if node := g.all.nodes.Name(g.vm.Device.ID); node != "" || g.vm.Device.ID == 0 {
		return model.Text(node)
	}
	if deviceHasLeft(g) {
		return model.Text(g.all.nodes.FormerName(g.vm.Device.ID)) // Nobody has edited the row.
	}
	return model.Text("device " + g.vm.Device.Name)
}

// deviceHasLeft reports whether the row's device stood for a node that the cluster no longer has.
func deviceHasLeft(g *guest) bool {
	nodes := g.all.nodes
	return g.vm.Device.ID != 0 && nodes.Name(g.vm.Device.ID) == "" && nodes.FormerName(g.vm.Device.ID) != ""
}

func pushNode(g *guest, name string) error {
	node := g.Plan.Proxmox.Node(name)
	switch {
	case node == nil:
		return fmt.Errorf("the %s is not a node of this cluster; choose one that is", name)
	case g.kind == model.KindLXC:
		return fmt.Errorf("a container is moved by hand; set the device back, or ask an operator: on %s run: pct migrate %d %s --restart", g.pve.Node, g.vmid, name)
	case !node.Online:
		return resource.Holdf(model.Waiting, "the node %s is offline", name)
	}
	if err := checkHAAllows(g, name); err != nil {
		return err
	}
	g.edit.node = name
	return nil
}

// maxVCPUs is the most that NetBox can hold.
const maxVCPUs = 9999

// decimal is a number that is not set when it is zero. NetBox takes fractions of a vCPU.
var decimal = resource.Codec[float64]{Literal: true, Format: func(n float64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}}

func readVCPUs(g *guest) (float64, bool) {
	count := countVCPUs(g.kind, g.pve.Config)
	return float64(count), count >= 0 && count <= maxVCPUs
}

func countVCPUs(kind model.Kind, config proxmox.Config) int64 {
	return either(kind, numberOr(config, "vcpus", numberOr(config, "sockets", 1)*numberOr(config, "cores", 1)), config.Int("cores"))
}

func pushVCPUs(g *guest, vcpus float64) error {
	e, count := &g.edit, int64(vcpus)
	switch {
	case float64(count) != vcpus, count == 0 && g.kind == model.KindQEMU:
		return errors.New("Proxmox needs a whole number of vCPUs; enter one")
	case g.kind == model.KindLXC:
		e.put("cores", resource.Positive.Format(count))
		return nil
	case (e.base["vcpus"] != "" || hotplugs(e.base, "cpu")) && !g.Building && count <= numberOr(e.base, "sockets", 1)*numberOr(e.base, "cores", 1):
		// The VM has spare cores to plug in.
		e.put("vcpus", resource.Positive.Format(count))
		return nil
	}
	sockets := numberOr(e.base, "sockets", 1)
	if wanted, owned := g.intent.Get("sockets"); owned {
		sockets = numberOr(proxmox.Config{"n": wanted.Value}, "n", 1)
	} else if count%sockets != 0 {
		sockets = 1
	}
	if err := e.spread(count, sockets); err != nil {
		return err
	}
	e.put("vcpus", "")
	return nil
}

// spread sets the sockets and cores that make a number of vCPUs.
func (e *edit) spread(count, sockets int64) error {
	if count%sockets != 0 {
		return fmt.Errorf("%d vCPUs do not divide among %d sockets; change one of the two", count, sockets)
	}
	for key, value := range map[string]int64{"sockets": sockets, "cores": count / sockets} {
		if numberOr(e.config, key, 1) != value {
			e.put(key, strconv.FormatInt(value, 10))
		}
	}
	e.sized = true
	return nil
}

// maxSize is the largest memory or disk that NetBox can hold, in MiB.
const maxSize = 1<<31 - 1

func readMemory(g *guest) (int64, bool) {
	text := proxmox.ParseProps(g.pve.Config["memory"], "current").Get("current")
	mib, err := strconv.ParseInt(cmp.Or(text, "512"), 10, 64)
	if err != nil || mib < 0 || mib > maxSize {
		g.Remark("memory", "Proxmox's value cannot be read, so the row keeps its own")
		return 0, false
	}
	return mib, true
}

func pushMemory(g *guest, mib int64) error {
	if mib < 16 {
		return errors.New("Proxmox needs at least 16 MiB; enter the memory in MiB")
	}
	return g.edit.putPart("memory", "current", "current", resource.Number.Format(mib))
}

// fitBalloon lowers a VM's balloon along with its memory, unless the context sets it.
// Proxmox refuses less memory even if the same write removes the balloon, so that comes next.
func (g *guest) fitBalloon() {
	e := &g.edit
	memory := proxmox.ParseProps(e.config["memory"], "current").Get("current")
	mib, _ := strconv.ParseInt(memory, 10, 64)
	if e.config["memory"] == e.base["memory"] || e.base.Int("balloon") <= mib || g.intent.Text("balloon") != "" {
		return
	}
	e.put("balloon", memory)
	g.Desired = slices.DeleteFunc(g.Desired, named("balloon"))
	g.Desire(resource.DesiredChange{FieldChange: model.FieldChange{Name: "balloon", Old: e.base["balloon"], New: memory, Class: model.InPlace, Reason: "follows the memory"}})
}
