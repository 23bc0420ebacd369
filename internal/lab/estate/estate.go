// Package estate generates Proxmox clusters for the simulator, of any size, from a seed.
//
//	spec, err := estate.New(estate.Options{Guests: 200, Nodes: 3, Seed: 1})
//	sim := pvesim.StartTest(t, spec)
//
// Equal options give equal estates. Estates with different [Options.Range]
// share no cluster, node or guest name, and no NIC's MAC, VLAN or address, so
// they can share one NetBox. Tags and pools have the same names in all.
package estate

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"pvebox/internal/lab/pvesim"
)

// Shape is the kind of estate.
type Shape int

const (
	// Mixed is an estate as people have them: VMs, containers and templates, some
	// stopped, with tags, pools, cloud-init, agents, IPv6 and SDN. Its first guest
	// is the VM template "debian-12", if it has ten or more. It also has what operators
	// look for: guests with no, failed or overdue backups, HA, old snapshots, failing
	// replication, a GPU, a storage that is nearly full and a node that is behind on updates.
	Mixed Shape = iota
	// Bench is uniform: running VMs with an agent, each with two NICs, two disks
	// and two IPv4 addresses in /24s. All were backed up last night, and every tenth has a snapshot.
	Bench
)

// The limits that keep ranges apart.
const (
	MaxRange  = 99
	MaxNodes  = 200
	MaxGuests = hostsPerSubnet * subnetsPerNIC
)

const (
	hostsPerSubnet = 240
	subnetsPerNIC  = 100
	vlansPerRange  = 20
	firstVMID      = 100
)

// Options describes an estate.
type Options struct {
	Shape  Shape
	Guests int // their VMIDs count up from 100
	Nodes  int // default 3
	Seed   uint64
	Major  int // of Proxmox: 8 or 9 (the default)
	// Now is when the history of backups and snapshots ends. The default is the present.
	Now time.Time
	// Range, from 0 to MaxRange, picks the names and numbers. Range r has the
	// addresses 10.(100+r).0.0/16 and 20 VLANs from 2000+20r. Above 0, every
	// name of a cluster, node or guest ends in "-r" and the number.
	Range int
}

// New returns the estate as a spec, which the caller may change before starting it.
func New(o Options) (pvesim.Spec, error) {
	o.Nodes, o.Major, o.Now = cmp.Or(o.Nodes, 3), cmp.Or(o.Major, 9), cmp.Or(o.Now, time.Now())
	switch {
	case o.Range < 0 || o.Range > MaxRange:
		return pvesim.Spec{}, fmt.Errorf("an estate's range is 0 to %d, not %d", MaxRange, o.Range)
	case o.Nodes < 1 || o.Nodes > MaxNodes:
		return pvesim.Spec{}, fmt.Errorf("an estate has 1 to %d nodes, not %d", MaxNodes, o.Nodes)
	case o.Guests < 0 || o.Guests > MaxGuests:
		return pvesim.Spec{}, fmt.Errorf("an estate has 0 to %d guests, not %d", MaxGuests, o.Guests)
	}
	spec := pvesim.Spec{Major: o.Major, Cluster: o.name("lab"), Seed: o.Seed, Lease: o.lease}
	for i := range o.Nodes {
		spec.Nodes = append(spec.Nodes, o.node(i))
	}
	for i := range o.Guests {
		spec.Guests = append(spec.Guests, o.guest(i))
	}
	if err := o.addBackups(&spec); err != nil {
		return pvesim.Spec{}, err
	}
	if o.Shape == Mixed {
		o.addOperations(&spec)
		spec.Zones = o.zones()
		spec.Pools = []pvesim.Pool{{ID: "production", Comment: "Serves customers"}, {ID: "staging"}}
		spec.Files = []pvesim.File{
			{VolID: "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst", Size: 120 << 20},
			{VolID: "shared:iso/debian-12-netinst.iso", Size: 630 << 20},
		}
	}
	return spec, nil
}

func (o Options) name(base string) string {
	if o.Range == 0 {
		return base
	}
	return fmt.Sprintf("%s-r%d", base, o.Range)
}

func (o Options) nodeName(i int) string { return o.name(fmt.Sprint("pve", i+1)) }

// vlan returns the range's nth VLAN.
func (o Options) vlan(n int) int { return 2000 + o.Range*vlansPerRange + n }

// The third octets of a range. Those below subnetDHCP are the guests' static ones.
const (
	subnetDHCP       = 2 * subnetsPerNIC
	subnetsForDHCP   = 48
	subnetOverlay    = 250
	subnetDMZ        = 251
	subnetStorage    = 254
	subnetManagement = 255
)

// The VLANs of a range, by their place in it.
const (
	guestVLANs  = 4
	vlanDMZ     = 18
	vlanStorage = 19
)

func (o Options) address(subnet, host int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(100 + o.Range), byte(subnet), byte(host)}), 24)
}

func (o Options) gateway(subnet int) string { return o.address(subnet, 1).Addr().String() }

// lease serves guests that are built later, from subnets that no generated guest uses.
func (o Options) lease(l pvesim.Lease) netip.Prefix {
	return o.address(subnetDHCP+(l.VMID/hostsPerSubnet+7*l.VLAN+24*l.NIC)%subnetsForDHCP, 10+l.VMID%hostsPerSubnet)
}

func (o Options) node(i int) pvesim.Node {
	management := o.address(subnetManagement, 11+i).String()
	return pvesim.Node{
		Name: o.nodeName(i), Address: management, CPUs: 64, Sockets: 2, CPUModel: "AMD EPYC 7313 16-Core Processor",
		MemoryMiB: int64(max(512, 16*o.Guests/o.Nodes)) << 10,
		Interfaces: []pvesim.Interface{
			{Name: "eno1", Type: "eth"}, {Name: "eno2", Type: "eth"}, {Name: "eno3", Type: "eth"}, {Name: "eno4", Type: "eth"},
			{Name: "bond0", Type: "bond", Options: pvesim.Options{
				"autostart": "1", "slaves": "eno1 eno2", "bond_mode": "802.3ad", "bond_xmit_hash_policy": "layer3+4",
			}},
			{Name: "vmbr0", Type: "bridge", Options: pvesim.Options{
				"autostart": "1", "bridge_ports": "bond0", "bridge_vlan_aware": "1", "bridge_vids": "2-4094",
				"cidr": management, "gateway": o.gateway(subnetManagement),
			}},
			{Name: "vmbr1", Type: "bridge", Options: pvesim.Options{"autostart": "1", "bridge_ports": "eno3", "comments": "Back end"}},
			{Name: "vmbr0." + strconv.Itoa(o.vlan(vlanStorage)), Type: "vlan", Options: pvesim.Options{
				"autostart": "1", "cidr": o.address(subnetStorage, 11+i).String(), "comments": "Storage",
			}},
		},
	}
}

func (o Options) dmz() string { return fmt.Sprint("dmz", o.Range) }

func (o Options) zones() []pvesim.Zone {
	subnets := func(subnet int) []pvesim.Subnet {
		return []pvesim.Subnet{{CIDR: o.address(subnet, 0).String(), Gateway: o.gateway(subnet)}}
	}
	return []pvesim.Zone{
		{ID: "campus", Type: "vlan", Bridge: "vmbr0", VNets: []pvesim.VNet{{ID: o.dmz(), Tag: o.vlan(vlanDMZ), Subnets: subnets(subnetDMZ)}}},
		{ID: "overlay", Type: "vxlan", VNets: []pvesim.VNet{{ID: fmt.Sprint("mesh", o.Range), Tag: 100000 + o.Range, Subnets: subnets(subnetOverlay)}}},
	}
}
