package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// Device is a PCI or USB device in a node.
type Device struct {
	USB          bool
	Path         string // "0000:01:00.0", or a USB bus and port such as "1-2"
	ID           string // vendor and product, as in "10de:2236"
	Vendor, Name string // "" if the node's database does not know it
	Class        string // PCI only; default "0x030200", a 3D controller
}

// Mapping is a name for a device that each node has at a path of its own.
type Mapping struct {
	USB             bool
	ID, Description string
	Paths           map[string]string // by node, of one of its Devices
}

var builtInDevices = []Device{
	{Path: "0000:00:00.0", ID: "8086:09a2", Vendor: "Intel Corporation", Name: "Ice Lake Memory Map/VT-d", Class: "0x060000"},
	{Path: "0000:18:00.0", ID: "8086:1521", Vendor: "Intel Corporation", Name: "I350 Gigabit Network Connection", Class: "0x020000"},
}

// hardwareRoutes keeps Proxmox's oddity that USB devices are listed only for whoever may change the system.
func (s *Sim) hardwareRoutes() []route {
	return []route{
		on("GET /nodes/{node}/hardware/pci", s.needs("/", "Sys.Audit", "Sys.Modify"), listPCI),
		on("GET /nodes/{node}/hardware/usb", s.needs("/", "Sys.Modify"), listUSB),
		on("GET /cluster/mapping/pci", nil, s.listMappings("pci")),
		on("GET /cluster/mapping/usb", nil, s.listMappings("usb")),
	}
}

// listPCI leaves out memory controllers, bridges and processors, unless it is given another blacklist.
func listPCI(c *call) (reply, error) {
	hidden, given := c.params["pci-class-blacklist"]
	if !given {
		hidden = "05;06;0b"
	}
	rows := []object{}
	for group, d := range slices.Concat(builtInDevices, c.node.Devices) {
		class := cmp.Or(d.Class, "0x030200")
		if d.USB || slices.ContainsFunc(schema.SplitList(hidden), func(prefix string) bool { return strings.HasPrefix(class, "0x"+prefix) }) {
			continue
		}
		vendor, product, _ := strings.Cut(d.ID, ":")
		row := object{"id": d.Path, "class": class, "vendor": "0x" + vendor, "device": "0x" + product, "iommugroup": group}
		if c.params["verbose"] != "0" {
			d.addNames(row, "vendor_name", "device_name")
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func listUSB(c *call) (reply, error) {
	rows := []object{}
	for i, d := range c.node.Devices {
		if !d.USB {
			continue
		}
		vendor, product, _ := strings.Cut(d.ID, ":")
		bus, path, _ := strings.Cut(d.Path, "-")
		ports := strings.Split(path, ".")
		numbers := Options{"bus": bus, "port": ports[len(ports)-1]}
		row := object{
			"busnum": numbers.number("bus", 1), "devnum": i + 2, "port": numbers.number("port", 1) - 1, "usbpath": path, "level": len(ports),
			"class": 0, "speed": "12", "vendid": vendor, "prodid": product,
		}
		d.addNames(row, "manufacturer", "product")
		rows = append(rows, row)
	}
	return rows, nil
}

func (d Device) addNames(row object, vendorKey, nameKey string) {
	if d.Vendor != "" {
		row[vendorKey] = d.Vendor
	}
	if d.Name != "" {
		row[nameKey] = d.Name
	}
}

func (s *Sim) listMappings(bus string) handler {
	return func(c *call) (reply, error) {
		var rows []object
		for _, m := range s.spec.Mappings {
			if m.USB != (bus == "usb") || !s.can(c, "/mapping/"+bus+"/"+m.ID, "Mapping.Modify", "Mapping.Use", "Mapping.Audit") {
				continue
			}
			entries := []string{}
			for _, n := range s.nodes {
				if i := slices.IndexFunc(n.Devices, func(d Device) bool { return d.USB == m.USB && d.isAt(m.Paths[n.Name]) }); i >= 0 {
					entries = append(entries, fmt.Sprintf("id=%s,node=%s,path=%s", n.Devices[i].ID, n.Name, m.Paths[n.Name]))
				}
			}
			row := object{"id": m.ID, "type": bus, "map": entries, "digest": digestOf(fmt.Sprint(s.spec.Mappings))}
			if m.Description != "" {
				row["description"] = m.Description
			}
			rows = append(rows, row)
		}
		return s.shuffled(rows), nil
	}
}

// isAt also takes a PCI path without its function, which stands for all of them.
func (d Device) isAt(path string) bool {
	return d.Path == path || !d.USB && strings.HasPrefix(d.Path, path+".")
}
