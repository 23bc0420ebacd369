package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// sdnAPI serves one of the SDN's tables.
type sdnAPI struct {
	*Sim
	kind string
}

// zoneOptions has what each type of zone must have, and what it may have besides [anyZone].
var zoneOptions = map[string][2]string{
	"simple": {"", "dhcp"},
	"vlan":   {"bridge", "bridge-disable-mac-learning"},
	"qinq":   {"bridge tag", "vlan-protocol"},
	"vxlan":  {"", "peers vxlan-port fabric"},
	"evpn": {"controller vrf-vxlan", "mac exitnodes exitnodes-primary exitnodes-local-routing advertise-subnets " +
		"disable-arp-nd-suppression bridge-disable-mac-learning rt-import vxlan-port"},
}

const anyZone = "zone type nodes mtu dns reversedns dnszone ipam"

func sdnPath(entry Options) string {
	if entry["type"] != "vnet" && entry["type"] != "subnet" && !entry.has("zone") {
		return "/sdn/controllers/" + entry["controller"]
	}
	return cleanPath("/sdn/zones/" + entry["zone"] + "/" + entry["vnet"])
}

func (a sdnAPI) digest() string { return digestOf(fmt.Sprint(a.sdn.edited[a.kind])) }

// rows is the table as a call asks to see it: edited, running, or running with what is pending.
func (a sdnAPI) rows(c *call) map[string]object {
	edited, running := a.sdn.edited[a.kind], a.sdn.running[a.kind]
	rows := map[string]object{}
	if c.params.on("pending") || c.params.on("running") {
		for id, entry := range running {
			rows[id] = sdnRow(entry)
		}
	} else {
		for id, entry := range edited {
			rows[id] = sdnRow(entry)
			rows[id]["digest"] = a.digest()
		}
	}
	if !c.params.on("pending") {
		return rows
	}
	for id := range running {
		if edited[id] == nil {
			rows[id]["state"], rows[id]["pending"] = "deleted", object{}
		}
	}
	for id, entry := range edited {
		if maps.Equal(entry, running[id]) {
			continue
		}
		pending, state := Options{}, "changed"
		if running[id] == nil {
			rows[id], state = object{a.kind: id, "type": entry["type"]}, "new"
		}
		for key := range running[id] {
			pending[key] = "deleted"
		}
		maps.Copy(pending, entry)
		maps.DeleteFunc(pending, func(key, value string) bool { return value == running[id][key] || key == "type" || key == a.kind })
		rows[id]["state"], rows[id]["pending"] = state, sdnRow(pending)
	}
	return rows
}

func sdnRow(entry Options) object {
	row := entry.without("dhcp-range").object("tag", "mtu", "vlanaware", "snat", "vxlan-port")
	if entry["type"] == "subnet" {
		ranges := []Options{}
		for text := range strings.SplitSeq(entry["dhcp-range"], schema.ListSeparator) {
			if text != "" {
				ranges = append(ranges, Options(schema.Object{}.Read(text)))
			}
		}
		row["dhcp-range"] = ranges
	}
	return row
}

// entry is the one that a row stands for.
func (a sdnAPI) entry(c *call, id string) Options {
	if edited := a.sdn.edited[a.kind][id]; edited != nil && (c.params.on("pending") || !c.params.on("running")) {
		return edited
	}
	return a.sdn.running[a.kind][id]
}

// checkVNet looks among the edits, whichever view is asked for. So the running subnets
// of a vnet cannot be read once it is deleted.
func (a sdnAPI) checkVNet(c *call, anyOf ...string) error {
	vnet := a.sdn.edited["vnet"][c.params["vnet"]]
	if vnet == nil {
		return die("sdn vnet '%s' does not exist", c.params["vnet"])
	}
	return a.require(c, sdnPath(vnet), anyOf...)
}

func (a sdnAPI) list(c *call) (reply, error) {
	if a.kind == "subnet" {
		if err := a.checkVNet(c, "SDN.Audit", "SDN.Allocate"); err != nil {
			return nil, err
		}
	}
	var listed []object
	rows := a.rows(c)
	for _, id := range sortedKeys(rows) {
		entry := a.entry(c, id)
		if cmp.Or(c.params["vnet"], entry["vnet"]) == entry["vnet"] && cmp.Or(c.params["type"], entry["type"]) == entry["type"] &&
			a.can(c, sdnPath(entry), "SDN.Audit", "SDN.Allocate") {
			listed = append(listed, rows[id])
		}
	}
	return a.shuffled(listed), nil
}

func (a sdnAPI) get(c *call) (reply, error) {
	id := c.params[a.kind]
	row := a.rows(c)[id]
	if row == nil {
		return nil, die("sdn '%s' does not exist", id)
	}
	return row, a.require(c, sdnPath(a.entry(c, id)), "SDN.Audit", "SDN.Allocate")
}

func (a sdnAPI) find(c *call) (Options, error) {
	entry := a.sdn.edited[a.kind][c.params[a.kind]]
	if entry == nil {
		return nil, die("sdn '%s' does not exist", c.params[a.kind])
	}
	return entry, a.require(c, sdnPath(entry), "SDN.Allocate")
}

func (a sdnAPI) create(c *call) (reply, error) {
	entry, path := c.params.without("lock-token"), "/sdn/"+a.kind+"s"
	switch a.kind {
	case "vnet":
		entry["type"], path = "vnet", "/sdn/zones/"+entry["zone"]
	case "subnet":
		if err := a.checkVNet(c, "SDN.Allocate"); err != nil {
			return nil, err
		}
		maps.Copy(entry, subnetEntry(a.sdn.edited["vnet"][entry["vnet"]]["zone"], entry["vnet"], entry["subnet"]))
		path = sdnPath(entry)
	}
	if err := a.require(c, path, "SDN.Allocate"); err != nil {
		return nil, err
	}
	if a.sdn.edited[a.kind][entry[a.kind]] != nil {
		return nil, die("create sdn %s object failed: sdn %[1]s object ID '%s' already defined", a.kind, entry[a.kind])
	}
	return nil, a.store(entry)
}

func (a sdnAPI) update(c *call) (reply, error) {
	old, err := a.find(c)
	if err != nil {
		return nil, err
	}
	if sent := c.params["digest"]; sent != "" && sent != a.digest() {
		return nil, die("update sdn %s object failed: %s", a.kind, modifiedMessage)
	}
	entry := old.without(schema.SplitList(c.params["delete"])...)
	maps.Copy(entry, c.params.without("delete", "digest", "lock-token"))
	switch hasSubnets := a.child("subnet", old) != ""; {
	case a.kind == "zone" && hasSubnets && entry["ipam"] != old["ipam"]:
		return nil, badParam("ipam", "can't change ipam if a subnet is already defined in this zone")
	case a.kind == "vnet" && hasSubnets && entry["zone"] != old["zone"]:
		return nil, badParam("zone", "can't change zone if subnets exist")
	}
	return nil, a.store(entry)
}

// remove looks for what is in the entry, and never for guests.
func (a sdnAPI) remove(c *call) (reply, error) {
	entry, err := a.find(c)
	switch {
	case err != nil:
		return nil, err
	case a.kind == "zone" && a.child("vnet", entry) != "":
		return nil, die("delete sdn zone object failed: zone %s is used by vnet %s", entry["zone"], a.child("vnet", entry))
	case a.kind == "vnet" && a.child("subnet", entry) != "":
		return nil, badParam("vnet", "Can't delete vnet if subnets exists")
	}
	delete(a.sdn.edited[a.kind], entry[a.kind])
	return nil, nil
}

// child returns the id of a vnet or subnet that is in an entry, or "".
func (a sdnAPI) child(kind string, entry Options) string {
	for _, id := range sortedKeys(a.sdn.edited[kind]) {
		if a.sdn.edited[kind][id][a.kind] == entry[a.kind] {
			return id
		}
	}
	return ""
}

func (a sdnAPI) store(entry Options) (err error) {
	switch a.kind {
	case "zone":
		err = checkZone(entry)
	case "vnet":
		err = a.checkTag(entry)
	case "subnet":
		err = a.checkSubnet(entry)
	}
	if err == nil {
		a.sdn.edited[a.kind][entry[a.kind]] = entry
	}
	return err
}

func checkZone(zone Options) error {
	options := zoneOptions[zone["type"]]
	for _, key := range sortedKeys(zone) {
		if !among(key, anyZone+" "+options[0]+" "+options[1]) {
			return die("unexpected property '%s'", key)
		}
	}
	for key := range strings.FieldsSeq(options[0]) {
		if !zone.has(key) {
			return die("missing value for required option '%s'", key)
		}
	}
	if zone["type"] == "vxlan" && zone.has("peers") == zone.has("fabric") {
		return badParam("peers", "must have exactly one of peers / fabric defined")
	}
	if zone.has("nodes") {
		zone["nodes"] = strings.Join(slices.Sorted(slices.Values(schema.SplitList(zone["nodes"]))), ",")
	}
	return nil
}

func (a sdnAPI) checkTag(vnet Options) error {
	zones := a.sdn.edited["zone"]
	isOverlay := func(v Options) bool { return among(zones[v["zone"]]["type"], "vxlan evpn") }
	switch kind := zones[vnet["zone"]]["type"]; {
	case kind == "":
		return die("cannot lookup undefined type!")
	case vnet.on("vlanaware") && a.child("subnet", vnet) != "":
		return badParam("vlanaware", "vlanaware vnet is not compatible with subnets")
	case kind == "simple" && vnet.has("tag"):
		return badParam("tag", "vlan tag is not allowed on simple zone")
	case isOverlay(vnet) && !vnet.has("tag"):
		return badParam("tag", "missing vxlan tag")
	case kind == "vlan" && !vnet.has("tag"):
		return badParam("tag", "missing vlan tag")
	case !isOverlay(vnet) && vnet.number("tag", 0) > 4096:
		return badParam("tag", "vlan tag max value is 4096")
	}
	for id, other := range a.sdn.edited["vnet"] {
		shared := other["zone"] == vnet["zone"] || isOverlay(other) && isOverlay(vnet)
		if id != vnet["vnet"] && shared && vnet.has("tag") && other["tag"] == vnet["tag"] {
			return badParam("tag", "tag %s already exist in vnet %s", vnet["tag"], id)
		}
	}
	return nil
}

func (a sdnAPI) checkSubnet(subnet Options) error {
	prefix, _ := netip.ParsePrefix(subnet["cidr"])
	gateway, err := netip.ParseAddr(subnet["gateway"])
	switch {
	case a.sdn.edited["vnet"][subnet["vnet"]].on("vlanaware"):
		return badParam("vnet", "you can't add a subnet on a vlanaware vnet")
	case err == nil && !prefix.Contains(gateway) && (!gateway.Is4() || prefix.Bits() != 32):
		return badParam("gateway", "%s is not in subnet %s", gateway, subnet["cidr"])
	}
	return nil
}
