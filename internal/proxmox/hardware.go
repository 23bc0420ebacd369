package proxmox

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

// Machine is what a node says of itself.
type Machine struct {
	CPU              string
	Sockets, Threads int64
	// Memory is in bytes.
	Memory int64
	// Version is such as "9.0.11".
	Version string
}

// Machine reads a node's status.
func (f Facts) Machine(ctx context.Context, node string) (Machine, error) {
	path := Path("nodes", node, "status")
	status, err := readFact[Config](ctx, f, path, nil)
	if err != nil {
		return Machine{}, err
	}
	cpu, version := status.object("cpuinfo"), strings.Split(status["pveversion"], "/")
	if len(version) < 2 || cpu == nil {
		return Machine{}, &ReplyError{http.MethodGet, path, "it names no version or CPU"}
	}
	return Machine{
		CPU: oneLine(cpu["model"], 100), Sockets: cpu.Int("sockets"), Threads: cpu.Int("cpus"),
		Memory: status.object("memory").Int("total"), Version: oneLine(version[1], 40),
	}, nil
}

// Bus is "pci" or "usb".
type Bus string

// The buses.
const (
	PCI Bus = "pci"
	USB Bus = "usb"
)

// NodeBus is one bus of one node.
type NodeBus struct {
	Node string
	Bus  Bus
}

// Device is a PCI or USB device of a node.
type Device struct {
	// Path is such as "0000:01:00.0" or "1-2.3", and ID such as "10de:2236".
	Path, ID string
	// Name is empty if the node does not know the device.
	Name string
}

// Is reports whether a guest's config means the device: by its ID, or by a path that
// may lack the PCI domain and function.
func (d Device) Is(host string) bool {
	host = strings.ReplaceAll(strings.ToLower(host), "0x", "")
	isPCI := strings.Contains(d.Path, ":")
	slot, _, _ := strings.Cut(d.Path, ".")
	return host == d.Path || !isPCI && host == d.ID || isPCI && slices.Contains([]string{d.Path, slot}, "0000:"+host) || isPCI && host == slot
}

// Devices lists those on a bus, by path. USB takes Sys.Modify.
func (f Facts) Devices(ctx context.Context, at NodeBus) (devices []Device, err error) {
	var params Params
	if at.Bus == PCI {
		// By default it leaves out whole classes, which can be passed through all the same.
		params = Params{"pci-class-blacklist": ""}
	}
	entries, err := f.list(ctx, Path("nodes", at.Node, "hardware", string(at.Bus)), params)
	for _, e := range entries {
		d := Device{Path: e["id"], ID: e["vendor"] + ":" + e["device"], Name: e["vendor_name"] + " " + e["device_name"]}
		if at.Bus == USB {
			d = Device{Path: e["busnum"] + "-" + e["usbpath"], ID: e["vendid"] + ":" + e["prodid"], Name: e["manufacturer"] + " " + e["product"]}
		}
		d.ID, d.Name = strings.ReplaceAll(d.ID, "0x", ""), oneLine(d.Name, 120)
		devices = append(devices, d)
	}
	slices.SortFunc(devices, func(a, b Device) int { return strings.Compare(a.Path, b.Path) })
	return devices, err
}

// Mapped is where one node has the device of a mapping.
type Mapped struct{ Mapping, Node, Host string }

// Mappings lists those of a bus. It leaves out, in silence, what the credential may not see.
func (f Facts) Mappings(ctx context.Context, bus Bus) (all []Mapped, err error) {
	entries, err := f.list(ctx, Path("cluster", "mapping", string(bus)), nil)
	for _, e := range entries {
		for line := range strings.Lines(e["map"]) {
			place := ParseProps(strings.TrimSpace(line), "")
			host := place.Get("path")
			if host == "" {
				host = place.Get("id")
			}
			all = append(all, Mapped{Mapping: e["id"], Node: place.Get("node"), Host: host})
		}
	}
	return all, err
}
