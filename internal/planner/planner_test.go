package planner

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// estate is one node and one VM, and an empty NetBox in which no lookup finds anything.
func estate() *observe.Estate {
	return &observe.Estate{
		Name: "lab", Called: "lab", Now: time.Unix(1e9, 0), Settings: new(model.DefaultSettings()),
		Rows: observe.NewNetBoxFacts(nil, nil), Live: observe.NewProxmoxFacts(nil),
		Catalog: &netbox.Catalog{Status: netbox.Status{Version: netbox.Version{Major: 4, Minor: 5}}}, Inventory: &netbox.Inventory{},
		Proxmox: &proxmox.Snapshot{
			Name: "lab", Quorate: true,
			Nodes: []*proxmox.Node{{Name: "pve1", Online: true, Interfaces: []proxmox.NodeInterface{
				{Name: "eno1", Type: "eth"},
				{Name: "vmbr0", Type: "bridge", Options: proxmox.Config{"type": "bridge", "bridge_ports": "eno1", "cidr": "10.0.0.1/24"}},
			}}},
			Guests: []*proxmox.Guest{{VMID: 100, Kind: model.KindQEMU, Node: "pve1", Status: proxmox.Stopped, Config: proxmox.Config{
				"name": "web", "memory": "1024", "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "scsi0": "local:vm-100-disk-0,size=8G",
			}}},
		},
	}
}

// lines has the plan's changes to NetBox, in their order.
func lines(t *testing.T, e *observe.Estate) (all []string) {
	t.Helper()
	p := Build(e, resource.PlanOptions{})
	if p.Err != nil {
		t.Fatal(p.Err)
	}
	for _, o := range p.Objects {
		if o.Push != nil {
			t.Errorf("%s has no tag, but is pushed", o.Key)
		}
		for _, op := range o.Ops {
			if change, shown := p.Change(op); shown {
				line := fmt.Sprint(o.Key, " ", change.Part)
				for _, f := range change.Fields {
					line += " " + f.Name + "=" + f.New
				}
				all = append(all, line)
			}
		}
	}
	return all
}

func TestEachKindIsPlannedFromTheFactsAlone(t *testing.T) {
	guest := func(e *observe.Estate) *proxmox.Guest { return e.Proxmox.Guests[0] }
	for _, c := range []struct {
		// The plan has the text once the fact is added, unless the word is skipped.
		text, skip string
		add        func(*observe.Estate)
	}{
		{"node/pve2", "", func(e *observe.Estate) { e.Proxmox.Nodes = append(e.Proxmox.Nodes, &proxmox.Node{Name: "pve2"}) }},
		{"interface bond0", "node_networks", func(e *observe.Estate) {
			node := e.Proxmox.Nodes[0]
			node.Interfaces = append(node.Interfaces, proxmox.NodeInterface{Name: "bond0", Type: "bond"})
		}},
		{"memory=4096", "memory", func(e *observe.Estate) { guest(e).Config["memory"] = "4096" }},
		{"interface net1", "interfaces", func(e *observe.Estate) { guest(e).Config["net1"] = "virtio=BC:24:11:00:00:02,bridge=vmbr0" }},
		{"disk scsi1", "disks", func(e *observe.Estate) { guest(e).Config["scsi1"] = "local:vm-100-disk-1,size=1G" }},
		{"192.0.2.5/24", "addresses", func(e *observe.Estate) {
			guest(e).Config["ide2"], guest(e).Config["ipconfig0"] = "local:vm-100-cloudinit,media=cdrom", "ip=192.0.2.5/24"
			e.Settings.Skip = append(e.Settings.Skip, "cloud_init")
		}},
		{"ciuser=admin", "cloud_init", func(e *observe.Estate) { guest(e).Config["ciuser"] = "admin" }},
		{"vlan=30", "vlans", func(e *observe.Estate) { guest(e).Config["net0"] += ",tag=30" }},
		{"198.51.100.0/24", "prefixes", func(e *observe.Estate) {
			e.Proxmox.VNets = []proxmox.VNet{{Name: "dmz", VLAN: 50, Subnets: []proxmox.Subnet{{Prefix: netip.MustParsePrefix("198.51.100.0/24")}}}}
		}},
		{"ha=true", "ha", func(e *observe.Estate) { guest(e).HA = true }},
	} {
		t.Run(c.text, func(t *testing.T) {
			expect := func(e *observe.Estate, want bool) {
				t.Helper()
				if plan := strings.Join(lines(t, e), "\n"); strings.Contains(plan, c.text) != want {
					t.Errorf("skipping %v, want %q to be in the plan: %t\n%s", e.Settings.Skip, c.text, want, plan)
				}
			}
			e := estate()
			expect(e, false)
			c.add(e)
			expect(e, true)
			if first, second := lines(t, e), lines(t, e); !slices.Equal(first, second) {
				t.Errorf("equal facts gave two plans:\n%q\n%q", first, second)
			}
			if c.skip != "" {
				e.Settings.Skip = append(e.Settings.Skip, c.skip)
				expect(e, false)
			}
		})
	}
}

func TestAGuestThatCannotBeReadGetsNoRow(t *testing.T) {
	e := estate()
	e.Proxmox.Guests[0].Config, e.Proxmox.Guests[0].Unread = nil, "pve1 does not answer"
	if plan := strings.Join(lines(t, e), "\n"); strings.Contains(plan, "qemu/100") {
		t.Error(plan)
	}
	if unread := fmt.Sprint(Build(e, resource.PlanOptions{}).Unread); !strings.Contains(unread, "pve1 does not answer") {
		t.Errorf("unread: %s", unread)
	}
}
