package guest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// option is one key of the context, on both sides.
type option struct {
	intent.Setting
	guest *guest
}

// mergeOptions merges the keys that the context has. An absent key is not owned,
// so it has no baseline either.
func mergeOptions(g *guest) {
	r := g.Row
	owned := []string{resource.IntentPrefix + "source"}
	for _, setting := range g.intent.Settings {
		if o := (option{setting, g}); !o.IsDirective() && !o.superseded() {
			owned = append(owned, resource.IntentPrefix+o.Name)
			o.merge()
		}
	}
	g.mergeSource()
	maps.DeleteFunc(r.Next.Base, func(key string, _ model.Pair) bool {
		ofDrive := strings.HasPrefix(key, driveBase) && g.intent.ConfigDrive != nil
		return strings.HasPrefix(key, resource.IntentPrefix) && (!g.Managed || !ofDrive && !slices.Contains(owned, key) && !registered{g}.ownsBaseline(key))
	})
	dropPathless(g)
}

// mergeSource holds a change to what a finished guest was built from.
func (g *guest) mergeSource() {
	if g.Managed && g.Row.Next.Source != "" && !g.Building && g.Row.Next.Definition == nil {
		sourceField.Merge(g.Row, g)
	}
}

var sourceField = field[string]{
	Name: "source", Owner: model.OwnedByIntent, Class: model.Immutable,
	Codec: resource.Text, Home: resource.Intent(func(g *guest) (string, bool) { s, err := readSource(g.intent); return s.String(), err == nil }),
	Proxmox: func(g *guest) (string, bool) { return g.Row.Next.Source, true },
	Push: func(g *guest, _ string) error {
		return fmt.Errorf("the guest was built from %s, and another source needs a new one; set it back, or keep the guest with: pvebox resolve %s --use proxmox",
			g.Row.Next.Source, g.Key)
	},
}

// superseded reports whether the value's home in NetBox has the last word.
func (o option) superseded() bool {
	g := o.guest
	if o.Key == "onboot" {
		return g.Plan.Catalog.Version.HasStartOnBoot()
	}
	for _, f := range []family{ipv4, ipv6} {
		if o.Part == f.ip {
			return slices.ContainsFunc(g.nics, func(n *nic) bool { return n.slot == o.Slot && n.assigned(f) != nil }) ||
				g.edit.isNew(o.Slot) && strings.Contains(g.edit.props(g.edit.config, o.Target(), "").Get(f.ip), "/")
		}
	}
	return false
}

func (o option) merge() {
	f := resource.FieldOf[option, string]{
		Name: o.Name, Owner: model.OwnedByIntent, Class: o.Class, Traits: resource.Rewritten,
		Codec: resource.Text, Home: resource.Intent(func(o option) (string, bool) { return o.Normal(o.Value), true }),
		Proxmox: option.have, Push: option.push, Alike: option.Alike,
	}
	if o.Value == "" && o.Type != intent.SecretName {
		f.Traits = 0 // Null has no other form: an option that is still there has not been removed.
	}
	if o.Unlisted {
		f.Traits |= resource.Unlisted
	}
	if o.Type == intent.SecretName && !o.asSecret(&f) {
		return
	}
	f.Merge(o.guest.Row, o)
}

// makes reports whether the key makes or removes its slot, rather than editing it.
func (o option) makes() bool {
	return o.Part == "" && (o.Key == "*" && o.Path != "extra.*" || o.isStateDisk())
}

func (o option) isStateDisk() bool { return o.Key == efiDisk || o.Key == tpmDisk }

// have is Proxmox's value. A key for a slot that the guest lacks is left alone,
// since one site's context reaches guests of every shape.
func (o option) have() (string, bool) {
	e := &o.guest.edit
	text := e.base[o.Target()]
	switch {
	case o.makes():
		return o.haveSlot(parseDrive(e.kind, text))
	case o.Part == "" && o.Required && o.guest.blueprint:
		return cmp.Or(text, "detected"), true // Proxmox fills it in as it creates the guest.
	case o.Part == "" && o.Type == intent.Keys:
		return intent.KeyLines(proxmox.DecodeSSHKeys(text)), true
	case o.Part == "":
		return o.Normal(text), true
	case o.isStateDisk() && e.config[o.Key] == "" && o.Value != "":
	case o.Key != "features" && e.config[cmp.Or(o.Slot, o.Key)] == "":
		return "", false
	case strings.HasPrefix(o.Path, "disks.") && parseDrive(e.kind, e.config[o.Target()]).isCD():
		return "", false
	}
	return o.Normal(e.props(e.base, o.Target(), o.Bare).Get(o.Part)), true
}

func (o option) haveSlot(d drive) (string, bool) {
	switch {
	case o.guest.edit.base[o.Target()] == "":
		return "", true
	case o.Type == intent.Removal:
		return o.guest.edit.base[o.Target()], true
	case o.isStateDisk():
		return d.storage(), !o.guest.blueprint
	case o.Type == intent.Bool:
		return intent.Digit(d.isCloudInit()), true
	}
	return d.volume, true
}

func (o option) push(string) error {
	g, e, key := o.guest, &o.guest.edit, o.Target()
	switch {
	case o.Required && o.Value == "":
		return errors.New("Proxmox needs a value here; give one, or leave the key out")
	case o.makes():
		return o.pushSlot(parseDrive(e.kind, e.config[key]))
	case o.Class == model.Immutable && e.base[key] != "" && o.isStateDisk():
		return errors.New("it is fixed when that disk is made; set it back")
	case o.Class == model.Immutable && !o.isStateDisk() && (!g.blueprint || g.intent.Text("source.clone") != ""):
		return errors.New("it is fixed when a guest is created, and another value needs a new one; set it back")
	case o.isStateDisk() && e.config[key] == "":
		if err := g.builder.makeStateDisk(key, ""); err != nil {
			return err
		}
	case o.Key == "sockets":
		return o.pushSockets()
	case o.Type == intent.Keys && o.Value != "":
		e.put(key, proxmox.EncodeSSHKeys(o.Value+"\n"))
		return nil
	}
	if o.Part == "" {
		e.put(key, o.Value)
		return nil
	}
	return o.pushPart()
}

func (o option) pushPart() error {
	e, key, value := &o.guest.edit, o.Target(), o.Value
	if o.Part == "discard" && value != "" {
		value = map[string]string{"1": "on", "0": "ignore"}[value]
	}
	for _, f := range []family{ipv4, ipv6} {
		static := strings.Contains(e.props(e.config, key, "").Get(f.ip), "/")
		// Proxmox takes a gateway without a static address, and then spoils the entry.
		if o.Part == f.gw && value != "" && !static && o.guest.awaits == "" && !o.guest.blueprint {
			return errors.New("a gateway needs a static address; assign one to the interface")
		} else if o.Part == f.gw && !static {
			return nil
		}
		if o.Part == f.ip {
			return cmp.Or(e.putPart(key, "", f.ip, value), e.putPart(key, "", f.gw, ""))
		}
	}
	return e.putPart(key, o.Bare, o.Part, value)
}

func (o option) pushSockets() error {
	e := &o.guest.edit
	sockets, _ := strconv.ParseInt(cmp.Or(o.Value, "1"), 10, 64)
	if err := e.spread(numberOr(e.config, "sockets", 1)*numberOr(e.config, "cores", 1), sockets); err != nil {
		return err
	}
	e.put("sockets", o.Value)
	return nil
}

// systemFolder matches what must never be bound into a container.
var systemFolder = regexp.MustCompile(`^/($|(etc|var|usr|boot|dev|root|run|srv|sys|bin|sbin|proc|lib[^/]*)(/|$))`)

// pushSlot makes or removes a NIC, a CD drive, a bind mount or a small disk of the firmware's.
func (o option) pushSlot(d drive) error {
	g, e, key := o.guest, &o.guest.edit, o.Target()
	removes := o.Value == "" || o.Type == intent.Bool && o.Value == "0"
	switch {
	case nicSlot.MatchString(key):
		e.put(key, "")
		e.put(ipOption(e.kind, key), "")
	case o.isStateDisk() && (removes || d.volume != ""):
		return fmt.Errorf("pvebox never moves or removes this disk; set it back, or ask an operator: to move it, on %s run: qm disk move %d %s STORAGE", g.pve.Node, g.vmid, key)
	case o.isStateDisk():
		return g.builder.makeStateDisk(key, o.Value)
	case d.volume != "" && !d.isCD() && (e.kind != model.KindLXC || !d.isHostPath()):
		return errors.New("this slot holds a volume, which pvebox never detaches; use another slot, or ask an operator to detach it")
	case removes:
		e.put(key, "")
	case e.kind == model.KindLXC:
		return o.bind(d)
	case o.Type == intent.Bool && (d.volume != "" || cloudInitDrive(e.config) != ""):
		return errors.New("this slot is in use, or the VM has a cloud-init drive in another; take the key out")
	case o.Type == intent.Bool:
		storage, err := g.diskStorage("")
		if err != nil {
			return err
		}
		e.put(key, storage+":cloudinit")
	case d.isCloudInit():
		return errors.New("this slot holds the cloud-init drive; use another")
	default:
		e.put(key, o.Value+",media=cdrom")
	}
	return nil
}

func (o option) bind(d drive) error {
	g, folder := o.guest, path.Clean(o.Value)
	switch {
	case systemFolder.MatchString(folder):
		return errors.New("a system folder of the node is never bound into a container; choose another")
	case d.volume == "":
		g.edit.put(o.Slot, folder)
	case path.Clean(d.volume) != folder:
		return fmt.Errorf("a bind mount is pointed elsewhere by hand; set it back, or ask an operator: on %s run: pct set %d --%s %s",
			g.pve.Node, g.vmid, o.Slot, model.ShellWord(d.With("volume", folder).String()))
	}
	return nil
}

// dropPathless takes back a new mount point that has nowhere to appear.
func dropPathless(g *guest) {
	if g.kind != model.KindLXC || len(g.Desired) == 0 {
		return
	}
	for _, slot := range slotsIn(g.edit.config, mountSlot) {
		if slot != "rootfs" && g.edit.isNew(slot) && !parseDrive(g.kind, g.edit.config[slot]).Has("mp") {
			g.edit.put(slot, "")
			g.Desired = slices.DeleteFunc(g.Desired, func(w resource.DesiredChange) bool {
				return w.Name == slot || strings.HasPrefix(w.Name, "mounts."+slot+".")
			})
			g.Hold(model.Blocked, slot, "a new mount point needs mounts."+slot+".path in the config context")
		}
	}
}

// asSecret adapts a field to a password, which Proxmox never gives back.
func (o option) asSecret(f *resource.FieldOf[option, string]) bool {
	g := o.guest
	secret, err := g.Plan.Secret(o.Value)
	if err != nil {
		g.HoldFor(o.Name, err)
		return false
	}
	mark := g.SecretMark(o.Name, o.Value)
	f.Traits |= resource.Secret
	f.Alike = nil
	f.Home = resource.Intent(func(option) (string, bool) { return mark, true })
	f.Proxmox = func(o option) (string, bool) { return map[bool]string{true: "set"}[g.edit.base[o.Key] != ""], true }
	f.Push = func(o option, _ string) error {
		g.edit.put(o.Key, secret.Reveal())
		g.edit.forced = append(g.edit.forced, o.Key)
		return nil
	}
	return true
}
