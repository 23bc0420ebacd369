package kinds

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

const (
	fieldCPU     = "pvebox_cpu"
	fieldThreads = "pvebox_threads"
	fieldMemory  = "pvebox_memory"
	fieldVersion = "pvebox_version"
)

var hardware = resource.Kind{
	Name: "hardware", Doc: "A node's CPU, memory and version", Facts: model.FactHardware,
	CustomFields: []netbox.OwnField{
		{Name: fieldVersion, Label: "Proxmox version", Description: "On a cluster, the lowest of its nodes'", Type: netbox.TextField, On: onHosts, Group: factsGroup},
		{Name: fieldCPU, Label: "CPU", Description: "Sockets and model", Type: netbox.TextField, On: onDevices, Group: factsGroup, Loose: true},
		{Name: fieldThreads, Label: "CPU threads", Type: netbox.IntegerField, On: onDevices, Group: factsGroup},
		{Name: fieldMemory, Label: "Memory (MiB)", Type: netbox.IntegerField, On: onDevices, Group: factsGroup},
	},
	OfNode: []resource.Field[*resource.Node]{
		resource.Fact("version", fieldVersion, "The version of `pve-manager`", resource.Text, ofMachine(func(m proxmox.Machine) string { return m.Version })),
		resource.Fact("cpu", fieldCPU, "Sockets and model", resource.Text, ofMachine(func(m proxmox.Machine) string {
			return strings.TrimSpace(fmt.Sprintf("%d × %s", m.Sockets, m.CPU))
		})),
		resource.Fact("threads", fieldThreads, "The number of CPU threads", resource.Positive, ofMachine(func(m proxmox.Machine) int64 { return m.Threads })),
		resource.Fact("node_memory", fieldMemory, "The memory that its kernel has, as MiB", resource.Positive, readNodeMemory),
	},
	OfCluster: []resource.Field[*resource.Object]{
		resource.Fact("version", fieldVersion, "The lowest version of any node", resource.Text, readClusterVersion),
	},
	Prefetch: func(e *observe.Estate) {
		for _, node := range e.Proxmox.Nodes {
			if node.Online {
				e.Facts.Machines.Find(node.Name)
			}
		}
	},
}

func machine(p *resource.Plan, node *proxmox.Node) (proxmox.Machine, bool) {
	if !node.Online {
		return proxmox.Machine{}, false
	}
	m, err := p.Facts.Machines.Get(node.Name)
	return m, p.WasRead(model.FactHardware, "the hardware of node "+node.Name, err)
}

func ofMachine[V string | int64](part func(proxmox.Machine) V) func(*resource.Node) (V, bool) {
	return func(n *resource.Node) (V, bool) {
		m, known := machine(n.Plan, n.Proxmox)
		return part(m), known
	}
}

// readNodeMemory ignores the few MiB that each kernel keeps more or less of.
func readNodeMemory(n *resource.Node) (int64, bool) {
	m, known := machine(n.Plan, n.Proxmox)
	mib := m.Memory >> 20
	if shown := resource.Positive.Parse(stored(n.Object, fieldMemory)); within(1, shown, mib) {
		mib = shown
	}
	return mib, known && mib > 0
}

// readClusterVersion does not ask the cluster, whose answer is that of whichever node the URL leads to.
func readClusterVersion(c *resource.Object) (string, bool) {
	var versions []string
	for _, node := range c.Plan.Proxmox.Nodes {
		if m, known := machine(c.Plan, node); known {
			versions = append(versions, m.Version)
			continue
		}
		for _, d := range c.Plan.Inventory.Devices {
			if last := d.Custom[fieldVersion]; d.State != nil && d.State.Key == node.Name && last != "" {
				versions = append(versions, last)
			}
		}
	}
	if versions == nil {
		return "", false
	}
	return slices.MinFunc(versions, func(a, b string) int { return slices.Compare(versionNumbers(a), versionNumbers(b)) }), true
}

func versionNumbers(version string) (numbers []int) {
	for digits := range strings.FieldsFuncSeq(version, func(r rune) bool { return r < '0' || r > '9' }) {
		n, _ := strconv.Atoi(digits) // It is all digits.
		numbers = append(numbers, n)
	}
	return numbers
}
