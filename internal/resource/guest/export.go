package guest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// exporter is a guest whose config was read.
type exporter struct {
	all *Guests
	pve *proxmox.Guest
}

// newExporter also asks for what the services will read, as an export comes after the last fetch.
func newExporter(all *Guests, pve *proxmox.Guest) exporter {
	x := exporter{all, pve}
	x.start().services(intent.Guest{})
	return x
}

func (x exporter) Traits() model.Traits { return traitsOf(x.pve) }

// export is one guest on its way into intent.
type export struct {
	// guest has no row, so that the tables read Proxmox alone.
	*guest
	out resource.Export
	// keys is the context by path, and said has each option, or "option.part", that it covers.
	keys intent.Object
	said map[string]bool
}

var null = json.RawMessage("null")

func (x exporter) start() *export {
	g := x.all.newGuest(x.pve, nil)
	g.Object, g.edit = &resource.Object{Plan: x.all.pass}, newEdit(g.kind, x.pve.Config)
	return &export{guest: g, out: resource.Export{Key: g.key()}, keys: intent.Object{}, said: map[string]bool{}}
}

// Export reads the same tables as the merge, so that what it says is no change.
func (x exporter) Export(inherited json.RawMessage) resource.Export {
	e := x.start()
	wanted, _ := intent.Parse(inherited, "", e.kind)
	e.rows()
	e.out.Lacks("source", "Proxmox keeps no record of what a guest was built from, and no disk's contents are intent; add source to build it anew")
	e.options()
	e.withoutDefaults()
	e.override(wanted)
	e.services(wanted)
	e.findGaps()

	// An inherited section for the kind has the last word, unless this one is in there too.
	section := ""
	if top, _ := intent.AsObject(inherited); top[string(e.kind)] != nil {
		section = string(e.kind) + "."
	}
	for _, path := range slices.Sorted(maps.Keys(e.keys)) {
		e.out.Context = intent.Overlay(e.out.Context, intent.At(section+path, e.keys[path]))
	}
	return e.out
}

func (e *export) rows() {
	g, config := e.guest, e.pve.Config
	e.out.Fields = resource.Read(nil, g, fields[g.kind])
	for _, kind := range g.Plan.Kinds {
		e.out.Fields = resource.Read(e.out.Fields, &resource.Guest{Object: g.Object, Proxmox: g.pve}, kind.OfGuest)
	}
	if tags := proxmox.SplitTags(config["tags"]); len(tags) > 0 {
		e.out.Fields = append(e.out.Fields, resource.Value{Name: "tags", JSON: intent.JSON(tags)})
	}
	named := func(slot string) resource.Values { return resource.Values{{Name: "name", JSON: intent.JSON(slot)}} }
	for _, slot := range slotsIn(config, nicSlot) {
		n := newNIC(g, slot)
		n.Row = &resource.Row{Next: &model.State{}}
		e.out.Interfaces = append(e.out.Interfaces, resource.Read(named(slot), n, nicFields[g.kind]))
	}
	for _, slot := range diskSlots(g.kind, config) {
		e.out.Disks = append(e.out.Disks, resource.Read(named(slot), newDisk(g, slot), diskFields))
	}
}

// services adds the key of each service that the guest has, or would get from a context that it inherits.
func (e *export) services(inherited intent.Guest) {
	for _, kind := range e.Plan.Kinds {
		s := kind.Service
		if s == nil {
			continue
		}
		value, err := s.Export(&resource.Guest{Object: e.Object, Proxmox: e.pve, VM: e.vm, Intent: &inherited}, &e.out)
		_, faults := intent.Parse(intent.At(s.Key.Key, value), "", e.kind)
		switch below := inherited.Services.Find(s.Key, ""); {
		case err != nil:
			e.out.Lacks(s.Key.Key, "not read: "+err.Error())
		case len(faults) > 0:
			e.out.Lacks(s.Key.Key, resource.Unsayable)
		case below != nil:
			e.keys[s.Key.Key] = below.Overriding(value)
		case value != nil:
			e.keys[s.Key.Key] = value
		}
	}
}

func (e *export) options() {
	for _, setting := range intent.Candidates(e.kind, e.pve.Config) {
		o := option{setting, e.guest}
		value, _ := o.have()
		raw, ok := o.Write(value)
		// A generation ID changes with each rollback, and a seed with the config.
		restless := o.Key == "vmgenid" && value != "0" || strings.Contains(value, seedMark)
		if !ok || value == "" || o.superseded() || restless || o.makes() && value == "0" {
			continue
		}
		name := strings.TrimSuffix(o.Target()+"."+o.Part, ".")
		e.keys[o.Name], e.said[name] = raw, true
		if e.needsRoot(o, value) && e.Plan.Proxmox.Identity != "root@pam" {
			e.out.Lacks(name, "only a login as root@pam can set it")
		}
	}
}

// needsRoot adds to the table's word the cases that depend on the value.
func (e *export) needsRoot(o option, value string) bool {
	switch bus, _ := splitSlot(o.Target()); bus {
	case "hostpci", "usb":
		return !proxmox.ParseProps(value, "host").Has("mapping") && !strings.Contains(value, "spice")
	case "serial":
		return value != "socket"
	case "features":
		return o.Root || !e.pve.Config.Bool("unprivileged")
	}
	return o.Root
}

// withoutDefaults spells out what the guest lacks, where a build would add something else unasked.
func (e *export) withoutDefaults() {
	config := e.pve.Config
	unset := either(e.kind, intent.Object{"scsihw": null, "boot": null}, intent.Object{"swap": json.RawMessage("512"), "unprivileged": intent.JSON(false)})
	for key, value := range unset {
		if config[key] == "" {
			e.keys[key] = value
		}
	}
	for _, key := range wizardAdds(e.kind, config) {
		e.keys[key] = null
	}
	cloudInit := slices.ContainsFunc(slices.Collect(maps.Keys(config)), isCloudInitOption)
	if e.kind == model.KindQEMU && cloudInit && cloudInitDrive(config) == "" && seedSlot(config) == "" {
		e.keys["cloud_init.drive"] = intent.JSON(false)
	}
	for i, slot := range slotsIn(config, nicSlot) {
		settings := e.edit.props(config, ipOption(e.kind, slot), "")
		if !settings.Has("ip") && !settings.Has("ip6") && (e.kind == model.KindLXC || i == 0 && cloudInit && cloudInitDrive(config) != "") {
			e.keys["networks."+slot+".ip"] = null
		}
	}
}

// override sets to null each inherited key that would add what the guest lacks.
// Those that it has are overridden by its own values.
func (e *export) override(inherited intent.Guest) {
	for _, setting := range inherited.Settings {
		o := option{setting, e.guest}
		if e.keys[setting.Name] != nil || setting.Value == "" {
			continue
		}
		if o.Type == intent.Network || !o.IsDirective() && !o.superseded() && o.isUnset() && !o.Alike("", o.Normal(o.Value)) {
			e.keys[setting.Name] = null
		}
	}
}

func (o option) isUnset() bool {
	value, known := o.have()
	return known && value == ""
}

// What needs no key: the options, and the parts of each sort of composite, that
// live on a row or are Proxmox's own bookkeeping.
var (
	homedOptions = strings.Fields("name hostname memory cores description tags template onboot digest lock meta")
	homedInNIC   = strings.Fields("bridge macaddr hwaddr mtu link_down tag trunks ip ip6 type")
	homedInDrive = strings.Fields("file volume size media")
)

// gapReasons are by an option's name, less any number.
var gapReasons = map[string]string{
	"cipassword": "Proxmox never gives a password back; set cloud_init.password",
	"vmgenid":    "Proxmox makes a new one for each VM",
	"unused":     "a detached volume is not intent",
	"parent":     "snapshots are not intent",
	"vcpus":      "a new VM gets no spare cores",
}

func (e *export) findGaps() {
	config := e.pve.Config
	if e.kind == model.KindLXC {
		e.out.Lacks("password", "Proxmox keeps neither root's password nor its keys; set them under cloud_init")
		if config["cores"] == "" {
			e.out.Lacks("cores", "it has no limit, and a new container always gets one")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		parts, homed, ok := e.partsOf(key)
		for _, part := range parts.Keys() {
			if !e.said[key+"."+part] && !slices.Contains(homed, part) || part == "mtu" && parts.Get(part) == "1" {
				e.out.Lacks(key+"."+part, resource.Unsayable)
			}
		}
		bus, _ := splitSlot(key)
		switch reason, known := gapReasons[bus]; {
		case ok || e.said[key] || slices.Contains(homedOptions, key):
		case known:
			e.out.Lacks(key, reason)
		case strings.Contains(config[key], seedMark):
			e.out.Lacks(key, "Proxmox does not know the packages on this ISO; set "+packagesKey)
		default:
			e.out.Lacks(key, resource.Unsayable)
		}
	}
}

// partsOf splits a composite whose slot intent can make. It is false for any other option.
func (e *export) partsOf(key string) (parts proxmox.Props, homed []string, ok bool) {
	config := e.pve.Config
	d := parseDrive(e.kind, config[key])
	switch bus, _ := splitSlot(key); {
	case nicSlot.MatchString(key), bus == "ipconfig" && config["net"+key[len(bus):]] != "":
		return e.edit.props(config, key, ""), homedInNIC, true
	case key == "features":
		return proxmox.ParseProps(config[key], ""), nil, true
	case diskPattern(e.kind).MatchString(key) && (e.said[key] || !d.isCD() && d.storage() != "" && d.Has("size")),
		(bus == "efidisk" || bus == "tpmstate") && e.said[key]:
		return d.Props, homedInDrive, true
	}
	return proxmox.Props{}, nil, false
}
