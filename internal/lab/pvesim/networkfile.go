package pvesim

import (
	"cmp"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"pvebox/internal/lab/pvesim/schema"
)

// String writes the file as /etc/network/interfaces.
func (w network) String() string {
	lines := []string{"auto lo", "iface lo inet loopback", ""}
	for _, name := range sortedKeys(w) {
		iface := w[name]
		if iface.on("autostart") {
			lines = append(lines, "auto "+name)
		}
		options := optionLines(iface)
		for _, f := range addressFamilies {
			suffix := f[0]
			if method(iface, suffix) == "" {
				continue
			}
			lines = append(lines, "iface "+name+" "+f[1]+" "+method(iface, suffix))
			for _, address := range append(schema.SplitList(iface[furtherAddresses]), iface["cidr"+suffix]) {
				if address != "" && strings.Contains(address, ":") == (suffix == "6") {
					lines = append(lines, "\taddress "+address)
				}
			}
			if iface.has("gateway" + suffix) {
				lines = append(lines, "\tgateway "+iface["gateway"+suffix])
			}
			lines, options = append(append(lines, options...), ""), nil
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// optionLines returns the lines of an interface that belong to no address family.
func optionLines(iface Options) (lines []string) {
	rest := iface.without("type", "autostart", "method", "method6", "cidr", "cidr6", "gateway", "gateway6", "comments", furtherAddresses)
	if iface["type"] == "bridge" {
		rest["bridge_ports"], rest["bridge_stp"], rest["bridge_fd"] = cmp.Or(rest["bridge_ports"], "none"), "off", "0"
	}
	for _, key := range rest.keys() {
		word, value := key, rest[key]
		if !strings.HasPrefix(key, "ovs_") {
			word = cmp.Or(Options{"slaves": "bond-slaves"}[key], strings.ReplaceAll(key, "_", "-"))
		}
		if key == "bridge_vlan_aware" {
			value = "yes"
		}
		lines = append(lines, "\t"+word+" "+value)
	}
	for comment := range strings.Lines(iface["comments"]) {
		lines = append(lines, "#"+strings.TrimSuffix(comment, "\n"))
	}
	return lines
}

// changes returns the unified diff of what is staged, or "".
func (n *node) changes() string {
	if n.staged == nil {
		return ""
	}
	const file = "/etc/network/interfaces"
	text := diff.Diff(file, []byte(n.network.String()), file+".new", []byte(n.staged.String()))
	_, withoutCommand, _ := strings.Cut(string(text), "\n")
	return withoutCommand
}
