package kinds

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

var platform = resource.Kind{
	Name: "platform", Doc: "The system that a guest or a node runs", Facts: model.FactPlatform,
	OfGuest: []resource.Field[*resource.Guest]{
		platformField("The platform that a rule gives it, else the one that its agent names, else one named after `ostype`",
			func(g *resource.Guest) resource.Placed { return g.Placed }, guestPlatform),
	},
	OfNode: []resource.Field[*resource.Node]{
		platformField("The platform that a rule gives it, or else one such as `Proxmox VE 9`",
			func(n *resource.Node) resource.Placed { return n.Placed }, nodePlatform),
	},
	Prefetch: func(e *observe.Estate) {
		for _, listed := range e.Proxmox.Guests {
			if g := e.Freshest(listed); g != nil && hasAnswered(g) {
				e.Facts.Systems.Find(g)
			}
		}
	},
}

// platformField is shared, so a platform that a person has chosen stays.
func platformField[T *resource.Guest | *resource.Node](doc string, host func(T) resource.Placed, name func(T) string) resource.Field[T] {
	return &resource.FieldOf[T, *netbox.Ref]{
		Name: "platform", Doc: doc, Owner: model.Shared,
		Codec: resource.Named, Home: resource.Relation("platform", func(t T) netbox.Link { return host(t).Host.Platform }),
		Proxmox: func(t T) (*netbox.Ref, bool) {
			word := host(t).Placement.Platform
			if word == "" {
				word = name(t)
			}
			// With nothing to put there, what the row has stays.
			ref := host(t).Object.Plan.Platform(word)
			return ref, ref != nil
		},
	}
}

// steersIntent reports whether another platform could change what a row asks of Proxmox. An
// upgrade must not do that, nor may a guest's root, who decides what the agent says.
func steersIntent(host resource.Placed) bool {
	if !host.Host.Managed() {
		return false
	}
	p := host.Object.Plan
	keys, err := p.Rows.ByPlatform.Get(observe.None{})
	return err != nil || slices.Contains(keys, p.Settings.ContextKey)
}

func nodePlatform(n *resource.Node) string {
	p := n.Plan
	if p.Settings.Skips(string(model.FactHardware)) {
		return ""
	}
	m, _ := machine(p, n.Proxmox)
	major, _, read := strings.Cut(m.Version, ".")
	name := "Proxmox VE " + major
	// NetBox refuses a device the platform of another manufacturer.
	tied := slices.ContainsFunc(p.Catalog.Platforms, func(row *netbox.Platform) bool { return resource.Names(row.Named, name) && row.Manufacturer.ID != 0 })
	if !read || tied || n.Placed.Host.Platform.Name != resource.NameOf(p.Platform(name)) && steersIntent(n.Placed) {
		return ""
	}
	return name
}

// hasAnswered reports whether a VM's agent has just given its addresses. No other is worth asking.
func hasAnswered(g *proxmox.Guest) bool { return g.Kind == model.KindQEMU && g.Live != nil }

// guestPlatform remembers the agent's answer, so a guest that is stopped or silent keeps its platform.
func guestPlatform(g *resource.Guest) string {
	last, ostype := &g.Row.Next.System, g.Proxmox.Config["ostype"]
	if g.Replaced || last.OSType != ostype {
		*last = model.System{}
	}
	if hasAnswered(g.Proxmox) {
		system, err := g.Plan.Facts.Systems.Get(g.Proxmox)
		g.Plan.WasRead(model.FactPlatform, "systems inside guests", err)
		if name := systemName(system); name != "" && name != last.Platform && !steersIntent(g.Placed) {
			*last = model.System{Platform: name, OSType: ostype}
		}
	}
	return cmp.Or(last.Platform, platforms[ostype])
}

// platforms are by ostype, or by the id in os-release.
var platforms = map[string]string{
	"l24": "Linux", "l26": "Linux", "solaris": "Solaris",
	"wxp": "Windows XP", "w2k": "Windows 2000", "w2k3": "Windows Server 2003", "w2k8": "Windows Server 2008", "wvista": "Windows Vista",
	"win7": "Windows 7", "win8": "Windows 8", "win10": "Windows 10", "win11": "Windows 11", "mswindows": "Windows",
	"alpine": "Alpine Linux", "archlinux": "Arch Linux", "centos": "CentOS", "debian": "Debian", "devuan": "Devuan",
	"fedora": "Fedora", "gentoo": "Gentoo", "nixos": "NixOS", "opensuse": "openSUSE", "ubuntu": "Ubuntu",
}

var (
	systemWords = regexp.MustCompile(`^[[:alpha:]][[:alnum:] ./!+_-]{0,47}$`)
	// release matches the part of a version that names a release. A rolling one has a date, which does not.
	release = regexp.MustCompile(`^(\d{1,4})(\.\d{1,2})?(?:$|\D)`)
	// minorReleases are the systems whose releases differ in their second number.
	minorReleases = []string{"ubuntu", "alpine", "nixos", "opensuse-leap"}
)

// systemName is such as "Debian 12". An update within a release does not change it.
func systemName(s proxmox.System) string {
	name := cmp.Or(platforms[s.ID], s.Name)
	if !systemWords.MatchString(name) {
		return ""
	}
	if s.ID == "mswindows" && s.Variant == "server" {
		name += " Server"
	}
	if m := release.FindStringSubmatch(s.Version); m != nil && slices.Contains(minorReleases, s.ID) {
		name += " " + m[1] + m[2]
	} else if m != nil {
		name += " " + m[1]
	}
	return strings.Join(strings.Fields(name), " ")
}
