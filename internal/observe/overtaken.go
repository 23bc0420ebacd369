package observe

import (
	"slices"

	"pvebox/internal/netbox"
)

// Overtaken reports whether a lookup has found a row in the cluster that the inventory
// lacks, so that it was written between the two reads. A plan would take it for
// somebody else's: it would give a node a second device, or deny a guest its own address.
func (e *Estate) Overtaken() bool {
	return e.Cluster != nil && (e.lacksDevice() || e.lacksAddress())
}

func (e *Estate) lacksDevice() bool {
	for _, found := range e.Rows.Devices.known {
		for _, row := range found.value {
			if row.Cluster.ID == e.Cluster.ID && !slices.ContainsFunc(e.Inventory.Devices, func(d *netbox.Device) bool { return d.ID == row.ID }) {
				return true
			}
		}
	}
	return false
}

func (e *Estate) lacksAddress() bool {
	type portID struct {
		model string
		id    int
	}
	assigned := map[portID][]int{}
	for _, found := range e.Rows.Addresses.known {
		for _, row := range found.value {
			at := portID{row.PortType, row.PortID}
			assigned[at] = append(assigned[at], row.ID)
		}
	}
	lacks := func(m *netbox.Model, ports []*netbox.Port) bool {
		return slices.ContainsFunc(ports, func(port *netbox.Port) bool {
			return slices.ContainsFunc(assigned[portID{m.Type, port.ID}], func(id int) bool {
				return !slices.ContainsFunc(port.Addresses, func(a *netbox.Address) bool { return a.ID == id })
			})
		})
	}
	return slices.ContainsFunc(e.Inventory.VMs, func(vm *netbox.VM) bool { return lacks(netbox.VMPorts, vm.Ports) }) ||
		slices.ContainsFunc(e.Inventory.Devices, func(d *netbox.Device) bool { return lacks(netbox.DevicePorts, d.Ports) })
}
