package guest

import (
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource/intent"
)

// dnsName is the guest's name with its search domain, or "" if that is no DNS name or is not known.
func (g *guest) dnsName() string {
	name, search := nameOf(g.pve), g.pve.Config["searchdomain"]
	asksNode := g.Plan.Settings.Networks.DNSNames || g.Row.Next.Order.Addressed
	if search == "" && !strings.Contains(name, ".") && asksNode && inheritsResolver(g.pve) {
		resolver, err := g.Plan.Live.DNS.Get(g.pve.Node)
		if err != nil {
			g.Plan.NotRead("the search domain of node "+g.pve.Node, err.Error())
			return ""
		}
		search = resolver["search"]
	}
	if domains := intent.SplitList(search); len(domains) > 0 && !strings.Contains(name, ".") {
		name += "." + strings.Trim(domains[0], ".")
	}
	if !proxmox.IsDNSName(name) {
		return ""
	}
	return strings.ToLower(name)
}

// inheritsResolver reports whether Proxmox gives a guest with no search domain its node's.
func inheritsResolver(g *proxmox.Guest) bool {
	return g.Kind == model.KindLXC || cloudInitDrive(g.Config) != ""
}
