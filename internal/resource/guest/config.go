package guest

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// This file reads a guest's config: the codec for Proxmox's side.

var (
	nicSlot   = regexp.MustCompile(`^(` + intent.NICSlots + `)$`)
	driveSlot = regexp.MustCompile(`^(` + intent.DriveSlots + `)$`)
	mountSlot = regexp.MustCompile(`^(rootfs|` + intent.MountSlots + `)$`)
	macForm   = regexp.MustCompile(`^[0-9A-F]{2}(:[0-9A-F]{2}){5}$`)
	nonceLine = regexp.MustCompile(`(?m)^pvebox is building this guest: [0-9a-f]{16}\n?`)
)

func nonceText(nonce string) string { return "pvebox is building this guest: " + nonce }

func hasNonce(description, nonce string) bool { return strings.Contains(description, nonceText(nonce)) }

// comments is a description as NetBox can hold it, without a build's nonce.
func comments(config proxmox.Config) string {
	text := config["description"]
	if strings.Contains(text, "pvebox is building") {
		text = nonceLine.ReplaceAllString(text, "")
	}
	return model.Clean(text)
}

func nameOption(kind model.Kind) string { return either(kind, "name", "hostname") }

// nameOf prefers the config to the listing, which lags and makes names up.
func nameOf(g *proxmox.Guest) string {
	if g.Config == nil {
		return g.Name
	}
	return g.Config[nameOption(g.Kind)]
}

func isTemplate(g *proxmox.Guest) bool {
	if g.Config == nil {
		return g.Template
	}
	return g.Config.Bool("template")
}

func kindName(kind model.Kind, template bool) string {
	if template {
		return string(kind) + "-template"
	}
	return string(kind)
}

func traitsOf(g *proxmox.Guest) model.Traits {
	t := model.Traits{Name: nameOf(g), VMID: g.VMID, Node: g.Node, Pool: g.Pool, Tags: g.Tags, Kind: kindName(g.Kind, isTemplate(g))}
	if g.Config != nil {
		t.Tags = proxmox.SplitTags(g.Config["tags"])
	}
	return t
}

// placementOf is where the rules put a guest. While its pool cannot be read, a tenant that would come from there is not set.
func placementOf(p *resource.Plan, g *proxmox.Guest) model.Placement {
	traits := traitsOf(g)
	placement := p.Settings.Place(traits)
	if traits.Pool = "?"; g.Pool == "" && p.Proxmox.PoolsUnread != "" && p.Settings.Place(traits).TenantFromPool {
		placement.Tenant = ""
	}
	return placement
}

// slotsIn lists the options that match a pattern, in the order of their numbers.
func slotsIn(config proxmox.Config, pattern *regexp.Regexp) []string {
	var slots []string
	for key := range config {
		// Most options end in no digit, and testing that is far cheaper than the pattern.
		if key != "" && (key[len(key)-1] <= '9' || key == "rootfs") && pattern.MatchString(key) {
			slots = append(slots, key)
		}
	}
	slices.SortFunc(slots, func(a, b string) int {
		busA, numberA := splitSlot(a)
		busB, numberB := splitSlot(b)
		return cmp.Or(cmp.Compare(busB, busA), cmp.Compare(numberA, numberB))
	})
	return slots
}

func splitSlot(slot string) (bus string, number int) {
	bus = strings.TrimRight(slot, "0123456789")
	number, _ = strconv.Atoi(slot[len(bus):])
	return bus, number
}

func parseNIC(kind model.Kind, text string) proxmox.Props {
	if kind == model.KindLXC {
		return proxmox.ParseProps(text, "")
	}
	return proxmox.ParseNIC(text)
}

func macPart(kind model.Kind) string { return either(kind, "macaddr", "hwaddr") }

func macOf(kind model.Kind, nic proxmox.Props) string {
	if mac := strings.ToUpper(nic.Get(macPart(kind))); macForm.MatchString(mac) {
		return mac
	}
	return ""
}

func macs(kind model.Kind, config proxmox.Config) []string {
	return lo.Compact(lo.Map(slotsIn(config, nicSlot), func(slot string, _ int) string { return macOf(kind, parseNIC(kind, config[slot])) }))
}

func portMACs(port *netbox.Port) []string {
	links := append([]netbox.MACLink{port.PrimaryMAC}, port.MACs...)
	return lo.Compact(lo.Uniq(lo.Map(links, func(link netbox.MACLink, _ int) string { return strings.ToUpper(link.MAC) })))
}

// birthmark is what a guest keeps for life, and a clone does not inherit.
func birthmark(kind model.Kind, config proxmox.Config) []string {
	if kind == model.KindLXC {
		return macs(kind, config)
	}
	if uuid := proxmox.ParseProps(config["smbios1"], "").Get("uuid"); uuid != "" {
		return []string{model.Line(strings.ToLower(uuid), 64)}
	}
	return nil
}

// drive is an option that names a volume, a CD or a folder.
type drive struct {
	proxmox.Props
	volume string
}

func parseDrive(kind model.Kind, text string) drive {
	props := proxmox.ParseProps(text, either(kind, "file", "volume"))
	return drive{props, cmp.Or(props.Get("file"), props.Get("volume"))}
}

func (d drive) isCloudInit() bool {
	return strings.HasSuffix(d.volume, ":cloudinit") || strings.Contains(d.volume, "-cloudinit") && d.Get("media") == "cdrom" && !d.isISO()
}

func (d drive) isISO() bool {
	return strings.Contains(d.volume, ":iso/") || strings.HasSuffix(d.volume, ".iso")
}

func (d drive) isCD() bool {
	return d.Get("media") == "cdrom" || d.isISO() || d.isCloudInit() || d.volume == "none" || d.volume == "cdrom"
}

func (d drive) isHostPath() bool { return strings.HasPrefix(d.volume, "/") }

func (d drive) storage() string {
	if storage, _, ok := strings.Cut(d.volume, ":"); ok && !d.isHostPath() {
		return storage
	}
	return ""
}

func diskPattern(kind model.Kind) *regexp.Regexp { return either(kind, driveSlot, mountSlot) }

// diskSlots lists the slots that hold a disk: never a CD, the cloud-init drive or a bind mount.
func diskSlots(kind model.Kind, config proxmox.Config) []string {
	return slices.DeleteFunc(slotsIn(config, diskPattern(kind)), func(slot string) bool {
		d := parseDrive(kind, config[slot])
		return d.volume == "" || d.isCD() || kind == model.KindLXC && d.isHostPath()
	})
}

// bootDisk is the first disk in the boot order, or else the first of all.
func bootDisk(kind model.Kind, config proxmox.Config) string {
	disks := diskSlots(kind, config)
	order := append(strings.Split(proxmox.ParseProps(config["boot"], "legacy").Get("order"), ";"), config["bootdisk"], "scsi0")
	return lo.FindOrElse(order, lo.FirstOrEmpty(disks), func(slot string) bool { return slices.Contains(disks, slot) })
}

func cloudInitDrive(config proxmox.Config) string {
	return lo.FindOrElse(slotsIn(config, driveSlot), "", func(slot string) bool { return parseDrive(model.KindQEMU, config[slot]).isCloudInit() })
}

func numberOr(config proxmox.Config, key string, fallback int64) int64 {
	return cmp.Or(config.Int(key), fallback)
}

func hotplugs(config proxmox.Config, what string) bool {
	return slices.Contains(intent.SplitList(config["hotplug"]), what)
}

func hasAgent(g *proxmox.Guest) bool {
	return g.Kind == model.KindLXC || proxmox.ParseProps(g.Config["agent"], "enabled").Bool("enabled", false)
}
