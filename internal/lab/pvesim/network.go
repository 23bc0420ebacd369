package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

const (
	defaultMTU = 1500
	portLists  = "bridge_ports slaves ovs_ports ovs_bonds"
	// furtherAddresses holds an interface's other address lines. The API cannot see them, and any edit loses them.
	furtherAddresses = "further_addresses"
)

// network is a node's interfaces file: each interface's options by its name.
type network map[string]Options

func isBridge(iface Options) bool { return among(iface["type"], "bridge OVSBridge") }

func (w network) clone() network {
	clone := network{}
	for name, iface := range w {
		clone[name] = iface.clone()
	}
	return clone
}

// visible is what the API shows: the staged state, if there is one.
func (n *node) visible() network {
	if n.staged != nil {
		return n.staged
	}
	return n.network
}

func (n *node) applyNetwork() {
	n.network, n.staged, n.formerSDN = n.visible(), nil, nil
	n.reloads++
}

func (s *Sim) networkRoutes() []route {
	modify := s.needs("/nodes/{node}", "Sys.Modify")
	return []route{
		on("GET /nodes/{node}/network", nil, s.listNetwork),
		on("GET /nodes/{node}/network/{iface}", s.needs("/nodes/{node}", "Sys.Audit"), getInterface),
		on("POST /nodes/{node}/network", modify, staging(createInterface)).withoutQuorum(),
		on("PUT /nodes/{node}/network/{iface}", modify, staging(updateInterface)).withoutQuorum(),
		on("DELETE /nodes/{node}/network/{iface}", modify, staging(deleteInterface)).withoutQuorum(),
		on("DELETE /nodes/{node}/network", modify, func(c *call) (reply, error) { c.node.staged = nil; return nil, nil }).withoutQuorum(),
		on("PUT /nodes/{node}/network", modify, func(c *call) (reply, error) {
			return s.spawn(c, job{kind: "srvreload", id: "networking", run: func() error { c.node.applyNetwork(); return nil }})
		}).withoutQuorum(),
	}
}

// addressFamilies maps the suffix of an address option to its family.
var addressFamilies = [][2]string{{"", "inet"}, {"6", "inet6"}}

// method returns how an interface gets its address in a family, or "" if it lacks that family.
func method(iface Options, suffix string) string {
	switch {
	case iface.has("cidr" + suffix):
		return "static"
	case suffix == "" && !iface.has("cidr6") && !iface.has("method6"):
		return cmp.Or(iface["method"], "manual")
	}
	return iface["method"+suffix]
}

func (n *node) interfaceRow(name string) object {
	iface := n.visible()[name].without(furtherAddresses)
	var families []string
	for _, f := range addressFamilies {
		suffix := f[0]
		if method(iface, suffix) != "" {
			families = append(families, f[1])
		}
		if address, bits, static := strings.Cut(iface["cidr"+suffix], "/"); static {
			iface["address"+suffix], iface["netmask"+suffix] = address, bits
		}
	}
	iface["method"], iface["method6"] = cmp.Or(method(iface, ""), "manual"), cmp.Or(method(iface, "6"), "manual")
	switch iface["type"] {
	case "bridge":
		iface["bridge_stp"], iface["bridge_fd"] = cmp.Or(iface["bridge_stp"], "off"), cmp.Or(iface["bridge_fd"], "0")
		iface["bridge_ports"] += "" // a bridge without ports has the key all the same
	case "bond":
		iface["bond_mode"], iface["bond_miimon"] = cmp.Or(iface["bond_mode"], "balance-rr"), "100"
	case "eth":
		iface["exists"] = "1"
	case "vlan":
		if parent, id, dotted := strings.Cut(name, "."); dotted {
			iface["vlan-raw-device"], iface["vlan-id"] = parent, id
		}
	}
	for key := range strings.FieldsSeq(portLists) {
		if iface.has(key) {
			iface[key] = strings.Join(slices.Sorted(slices.Values(schema.SplitList(iface[key]))), " ")
		}
	}
	if comments := strings.TrimRight(iface["comments"], "\n"); comments != "" {
		iface["comments"] = comments + "\n"
	}
	row := iface.object("autostart", "bridge_vlan_aware", "exists")
	row["iface"], row["families"], row["priority"] = name, families, 3+slices.Index(sortedKeys(n.visible()), name)
	if n.network[name] != nil {
		row["active"] = 1
	}
	return row
}

func (s *Sim) listNetwork(c *call) (reply, error) {
	wanted := c.params["type"]
	var rows []object
	for _, name := range sortedKeys(c.node.visible()) {
		iface := c.node.visible()[name]
		fits := among(cmp.Or(wanted, iface["type"]), iface["type"]+" include_sdn") || strings.HasPrefix(wanted, "any_") && isBridge(iface)
		if fits && (!isBridge(iface) || s.can(c, s.bridgePath(name), "SDN.Audit", "SDN.Use", "SDN.Allocate")) {
			rows = append(rows, c.node.interfaceRow(name))
		}
	}
	for _, name := range sortedKeys(s.sdn.running["vnet"]) {
		if among(wanted, "any_bridge include_sdn vnet") && s.can(c, s.bridgePath(name), "SDN.Audit", "SDN.Use", "SDN.Allocate") {
			rows = append(rows, object{"iface": name, "type": "vnet", "active": 1})
		}
	}
	if changes := c.node.changes(); changes != "" {
		c.envelope["changes"] = changes
	}
	return s.shuffled(rows), nil
}

var errNoInterface = badParam("iface", "interface does not exist")

func getInterface(c *call) (reply, error) {
	if c.node.visible()[c.params["iface"]] == nil {
		return nil, errNoInterface
	}
	row := c.node.interfaceRow(c.params["iface"])
	delete(row, "iface")
	return row, nil
}

// staging runs an edit on a copy of the file, and stages the copy if it can be written.
func staging(edit func(w network, name string, params Options) error) handler {
	return func(c *call) (reply, error) {
		w := c.node.visible().clone()
		if err := edit(w, c.params["iface"], c.params.without("node", "iface")); err != nil {
			return nil, err
		}
		for _, name := range sortedKeys(w) {
			if err := w.rewrite(name); err != nil {
				return nil, err
			}
		}
		c.node.staged = w
		return nil, nil
	}
}

func createInterface(w network, name string, params Options) error {
	if w[name] != nil {
		return badParam("iface", "interface already exists")
	}
	w[name] = Options{}
	return updateInterface(w, name, params)
}

// updateInterface keeps the options that were not sent, but rebuilds the address families from the request alone.
func updateInterface(w network, name string, params Options) error {
	if w[name] == nil {
		return errNoInterface
	}
	if !params.has("type") {
		return badParam("type", "property is missing and it is not optional")
	}
	iface := w[name].without(append(schema.SplitList(params["delete"]), "method", "method6", "cidr", "cidr6")...)
	for _, f := range addressFamilies {
		suffix := f[0]
		if err := firstError(joinAddress(params, suffix), w.checkAddress(name, params, suffix)); err != nil {
			return err
		}
		if !params.has("cidr" + suffix) {
			iface = iface.without("gateway" + suffix)
			delete(params, "gateway"+suffix)
		}
	}
	if err := w.checkPortsFree(name, params); err != nil {
		return err
	}
	maps.Copy(iface, params.without("delete"))
	if iface.has("bridge_vlan_aware") { // Proxmox looks at the key, not at its value
		iface["bridge_vlan_aware"], iface["bridge_vids"] = "1", strings.Join(schema.SplitList(cmp.Or(iface["bridge_vids"], "2-4094")), " ")
	} else {
		delete(iface, "bridge_vids")
	}
	maps.DeleteFunc(iface, func(key, value string) bool { return value == "" || key == "autostart" && value == "0" })
	w[name] = iface
	return nil
}

// joinAddress turns address and netmask into cidr.
func joinAddress(params Options, suffix string) error {
	address, mask := params["address"+suffix], params["netmask"+suffix]
	if address+mask == "" {
		return nil
	}
	if params.has("cidr" + suffix) {
		return badParam("address"+suffix, "address%s conflicts with cidr%[1]s", suffix)
	}
	if dotted := net.ParseIP(mask).To4(); dotted != nil {
		bits, _ := net.IPMask(dotted).Size()
		mask = strconv.Itoa(bits)
	}
	params["cidr"+suffix] = address + "/" + mask
	delete(params, "address"+suffix)
	delete(params, "netmask"+suffix)
	return nil
}

func (w network) checkAddress(name string, params Options, suffix string) error {
	if p, err := netip.ParsePrefix(params["cidr"+suffix]); err == nil && suffix == "" && p.Bits() < 31 && p == p.Masked() {
		return badParam("address", "%s is not a valid host IP address.", p.Addr())
	}
	for _, other := range sortedKeys(w) {
		if key := "gateway" + suffix; other != name && params.has(key) && w[other].has(key) {
			return badParam(key, "Default gateway already exists on interface '%s'.", other)
		}
	}
	return nil
}

func ports(iface Options) (names []string) {
	for key := range strings.FieldsSeq(portLists) {
		names = append(names, schema.SplitList(iface[key])...)
	}
	return names
}

func (w network) checkPortsFree(name string, params Options) error {
	for key := range strings.FieldsSeq(portLists) {
		for _, port := range schema.SplitList(params[key]) {
			for _, other := range sortedKeys(w) {
				if other != name && slices.Contains(ports(w[other]), port) {
					return badParam(key, "%s is already used on interface '%s'.", port, other)
				}
			}
		}
	}
	return nil
}

func deleteInterface(w network, name string, _ Options) error {
	switch {
	case w[name] == nil:
		return errNoInterface
	case w[name]["type"] == "eth": // the hardware stays
		w[name] = Options{"type": "eth"}
	default:
		delete(w, name)
	}
	return nil
}

var bondName = regexp.MustCompile(`^bond\d+$`)

// rewrite does to one interface what writing the file and reading it again does.
func (w network) rewrite(name string) error {
	iface := w[name]
	delete(iface, furtherAddresses)
	if !among(iface["bond_mode"], "balance-xor 802.3ad") {
		delete(iface, "bond_xmit_hash_policy")
	}
	if iface["bond_mode"] != "active-backup" {
		delete(iface, "bond-primary")
	}
	kind := iface["type"]
	if kind == "bond" && !bondName.MatchString(name) {
		return die("bond '%s' - wrong name: a bond must be named bondN", name)
	}
	below := ports(iface)
	if parent, _, dotted := strings.Cut(name, "."); kind == "vlan" && (dotted || iface.has("vlan-raw-device")) {
		below = []string{cmp.Or(iface["vlan-raw-device"], parent)}
	}
	for _, port := range below {
		parent, _, _ := strings.Cut(port, ".")
		lower := w[port]
		if lower == nil {
			lower = w[parent]
		}
		if kind == "bond" && w[port] != nil {
			w[port]["autostart"] = "1"
		}
		switch mtu := iface.number("mtu", 0); {
		case lower == nil:
			return die("%s '%s' - unable to find %s '%s'", kind, name, cmp.Or(Options{"bond": "slave", "vlan": "parent"}[kind], "bridge port"), port)
		case kind == "bond" && !among(lower["type"], "eth bond"):
			return die("bond '%s' - wrong interface type on slave '%s' ('%s' != 'eth or bond')", name, port, lower["type"])
		case kind == "bridge" && lower.has("cidr"):
			return die("iface %s - ip address can't be set on interface if bridged in %s", port, name)
		case kind == "bond" && !lower.has("mtu"): // a slave without an MTU takes the bond's
		case mtu > lower.number("mtu", defaultMTU):
			return die("interface '%s' - mtu %d is lower than '%s' - mtu %d", port, lower.number("mtu", defaultMTU), name, mtu)
		}
	}
	return nil
}

func updateDNS(c *call) (reply, error) {
	search := strings.Fields(c.params["search"])
	if len(search) == 0 {
		return nil, badParam("search", "property is missing and it is not optional")
	}
	c.node.DNS = Options{"search": search[0]}
	for _, key := range []string{"dns1", "dns2", "dns3"} {
		if server := c.params[key]; server != "" && server != "0.0.0.0" {
			c.node.DNS[fmt.Sprint("dns", len(c.node.DNS))] = server
		}
	}
	return nil, nil
}
