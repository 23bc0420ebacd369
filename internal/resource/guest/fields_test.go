package guest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/ipam"
	"pvebox/internal/resource/kinds"
	"pvebox/internal/resource/node"
)

// sample is another value for a field than the one in [newPair].
type sample struct {
	// row is the value as NetBox gives it, and text as the plan does.
	row, text string
	// addresses are assigned to the interface.
	addresses string
	// linked is true if NetBox takes the value as other rows, and so in another form than it gives it.
	linked bool
	// refused is part of the hold on a field that is never pushed.
	refused string
}

func samples(kind model.Kind) map[string]sample {
	return map[string]sample{
		"name":          {row: `{"name":"db"}`, text: "db"},
		"vmid":          {row: `{"custom_fields":{"pvebox_vmid":101}}`, refused: "another VMID"},
		"kind":          {row: `{"custom_fields":{"pvebox_kind":"` + kindName(kind, true) + `"}}`, text: kindName(kind, true)},
		"status":        {row: `{"status":"active"}`, text: "active"},
		"device":        {row: `{"device":{"id":2}}`, text: "pve2", linked: true, refused: either(kind, "", "pct migrate 100 pve2")},
		"vcpus":         {row: `{"vcpus":6}`, text: "6"},
		"memory":        {row: `{"memory":3072}`, text: "3072"},
		"start_on_boot": {row: `{"start_on_boot":"on"}`, text: "on"},
		"comments":      {row: `{"comments":"a, b = c"}`, text: "a, b = c"},
		"pool":          {row: `{"custom_fields":{"pvebox_pool":"lab"}}`, text: "lab"},
		"bridge":        {row: `{"custom_fields":{"pvebox_bridge":"vmbr1"}}`, text: "vmbr1"},
		"mac":           {row: `{"primary_mac_address":{"id":2,"mac_address":"bc:24:11:00:00:02"}}`, text: "BC:24:11:00:00:02", linked: true},
		"mtu":           {row: `{"mtu":9000}`, text: "9000"},
		"enabled":       {row: `{"enabled":false}`, text: "false"},
		"vlan":          {row: `{"mode":"tagged","untagged_vlan":{"vid":30},"tagged_vlans":[{"vid":11},{"vid":10},{"vid":20}]}`, text: "30, trunk 10-11;20", linked: true},
		"ip":            {addresses: `[{"id":1,"status":"active","address":"192.0.2.5/24"}]`, text: "192.0.2.5/24"},
		"ip6":           {addresses: `[{"id":1,"status":"active","address":"2001:db8::5/64"}]`, text: "2001:db8::5/64"},
		"size":          {row: `{"size":16384}`, text: "16384"},
		"storage":       {row: `{"custom_fields":{"pvebox_storage":"ceph"}}`, text: "ceph"},
	}
}

// pair is a stopped guest and its tagged row.
type pair struct {
	*testing.T
	pve *proxmox.Guest
	vm  *netbox.VM
}

// newPair returns one whose sides agree, and remember that.
func newPair(t *testing.T, kind model.Kind) pair {
	p := pair{T: t, pve: &proxmox.Guest{VMID: 100, Kind: kind, Node: "pve1", Status: proxmox.Stopped}}
	p.pve.Config = either(kind,
		proxmox.Config{"name": "web", "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "scsi0": "local:vm-100-disk-0,size=8G"},
		proxmox.Config{"hostname": "web", "net0": "name=eth0,hwaddr=BC:24:11:00:00:01,bridge=vmbr0", "rootfs": "local:vm-100-disk-0,size=8G"})
	p.pve.Config["cores"], p.pve.Config["memory"] = "2", "1024"
	p.vm = &netbox.VM{Disks: []*netbox.Disk{{}}}
	p.vm.Ports, p.vm.State = []*netbox.Port{{}}, &model.State{Managed: true}
	decode(t, p.vm, fmt.Sprintf(`{"id":1,"name":"web","status":"offline","site":{"id":1},"device":{"id":1},"vcpus":2,"memory":1024,"start_on_boot":"off",
		"tags":[{"id":1,"slug":%q}],"custom_fields":{"pvebox_vmid":100,"pvebox_kind":%q}}`, model.TagManaged, kind))
	decode(t, p.vm.Ports[0], `{"id":1,"name":"net0","enabled":true,"primary_mac_address":{"id":1,"mac_address":"BC:24:11:00:00:01"},
		"custom_fields":{"pvebox_bridge":"vmbr0"}}`)
	decode(t, p.vm.Disks[0], fmt.Sprintf(`{"id":1,"name":%q,"size":8192,"custom_fields":{"pvebox_storage":"local"}}`, either(kind, "scsi0", "rootfs")))
	g := p.expectNoDifference()
	p.vm.State, p.vm.Ports[0].State, p.vm.Disks[0].State = g.Row.Next, g.nics[0].Next.AsPart(), g.disks[0].Next.AsPart()
	return p
}

func decode[T any](t *testing.T, into *T, text string) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatal(err)
	}
}

// merge plans the pair on a cluster of two nodes. No lookup finds anything.
func (p pair) merge() *guest {
	estate := &observe.Estate{
		Name: "lab", Called: "lab", Rows: observe.NewNetBoxFacts(nil, nil), Live: observe.NewProxmoxFacts(nil),
		Settings:  &model.Settings{Skip: []string{"cloud_init"}, Push: model.Push{OnDrift: model.Revert, Allow: kinds.Permits()}},
		Catalog:   &netbox.Catalog{Status: netbox.Status{Version: netbox.Version{Major: 4, Minor: 5}}},
		Proxmox:   &proxmox.Snapshot{},
		Inventory: &netbox.Inventory{},
	}
	for i, name := range []string{"pve1", "pve2"} {
		device := &netbox.Device{}
		device.ID, device.Name, device.Site.ID, device.State = i+1, name, 1, &model.State{Cluster: "lab", Key: name}
		estate.Inventory.Devices = append(estate.Inventory.Devices, device)
		estate.Proxmox.Nodes = append(estate.Proxmox.Nodes, &proxmox.Node{Name: name, Online: true})
	}
	estate.Live.Storages.Set("pve1", []proxmox.StorageStatus{{Name: "ceph", Active: true, Content: []string{"images", "rootdir"}}})
	pass := resource.NewPlan(estate, resource.PlanOptions{}, kinds.All)
	all := &Guests{pass: pass, cluster: cluster.Plan(pass), book: ipam.NewBook(pass)}
	all.nodes = node.Plan(pass, all.cluster, all.book)
	g := all.newGuest(p.pve, p.vm)
	g.Object, g.name = pass.NewObject(g.key(), p.vm.Name), nameOf(p.pve)
	g.start()
	g.merge()
	return g
}

func (p pair) expectNoDifference() *guest {
	p.Helper()
	g := p.merge()
	if changes := slices.Concat(g.Row.Fields, g.nics[0].Fields, g.disks[0].Fields); len(changes)+len(g.Desired)+len(g.Holds) > 0 {
		p.Fatalf("the sides differ: mirrors %v, wishes %v, holds %v", changes, g.Desired, g.Holds)
	}
	return g
}

// apply does to the guest what Proxmox would.
func (p pair) apply(e edit) {
	p.pve.Config, p.pve.Node, p.pve.Pool = maps.Clone(e.config), cmp.Or(e.node, p.pve.Node), e.pool
	for slot, mib := range e.resize {
		p.pve.Config[slot] = parseDrive(e.kind, e.config[slot]).With("size", fmt.Sprintf("%dM", mib)).String()
	}
	for slot, storage := range e.moves {
		p.pve.Config[slot] = strings.Replace(e.config[slot], "local:", storage+":", 1)
	}
	if e.template {
		p.pve.Config["template"] = "1"
	}
	if e.power == "start" {
		p.pve.Status = proxmox.Running
	}
}

// patch changes some of a row's fields, and keeps its other custom fields.
func patch[T any](t *testing.T, into *T, row *netbox.Custom, text string) {
	t.Helper()
	custom := *row
	decode(t, into, cmp.Or(text, "{}"))
	maps.Copy(custom, *row)
	*row = custom
}

// written is a row's write without what each pass sets, as JSON.
func written(t *testing.T, r *resource.Row) string {
	t.Helper()
	attrs := r.Op.Body.Attrs()
	delete(attrs, "tags")
	raw, err := json.Marshal(attrs)
	if len(r.Op.Body.Custom()) > 0 {
		raw, err = json.Marshal(map[string]netbox.Attrs{"custom_fields": r.Op.Body.Custom()})
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(raw)
}

func TestEveryFieldIsReadBackAsItWasWritten(t *testing.T) {
	for _, kind := range []model.Kind{model.KindQEMU, model.KindLXC} {
		for _, table := range []struct {
			columns []resource.Column
			edit    func(pair, sample)
			row     func(*guest) *resource.Row
		}{
			{resource.Describe(fields[kind]), func(p pair, s sample) { patch(p.T, p.vm, &p.vm.Custom, s.row) }, func(g *guest) *resource.Row { return g.Row }},
			{resource.Describe(nicFields[kind]), func(p pair, s sample) {
				patch(p.T, p.vm.Ports[0], &p.vm.Ports[0].Custom, s.row)
				decode(p.T, &p.vm.Ports[0].Addresses, cmp.Or(s.addresses, "null"))
			}, func(g *guest) *resource.Row { return g.nics[0].Row }},
			{resource.Describe(diskFields), func(p pair, s sample) { patch(p.T, p.vm.Disks[0], &p.vm.Disks[0].Custom, s.row) }, func(g *guest) *resource.Row { return g.disks[0].Row }},
		} {
			for _, column := range table.columns {
				t.Run(string(kind)+" "+column.Name, func(t *testing.T) {
					s, ok := samples(kind)[column.Name]
					if !ok {
						t.Fatal("the field needs a sample")
					}
					p := newPair(t, kind)
					table.edit(p, s)
					g := p.merge()
					if s.refused != "" {
						if len(g.Desired) > 0 || !strings.Contains(g.Message(), s.refused) {
							t.Fatalf("wishes %v and holds %v; want only a hold with %q", g.Desired, g.Holds, s.refused)
						}
						return
					}
					if len(g.Desired) != 1 || g.Desired[0].Name != table.row(g).Prefix+column.Name || g.Desired[0].New != s.text {
						t.Fatalf("wishes %v and holds %v; want one wish for %q", g.Desired, g.Holds, s.text)
					}
					p.apply(g.edit)
					p.expectNoDifference()
					if column.Owner == model.OwnedByIntent {
						return
					}

					// A row that is not tagged, and is as before, follows the guest.
					p.vm = newPair(t, kind).vm
					p.vm.Tags = nil
					r := table.row(p.merge())
					if len(r.Fields) != 1 || r.Fields[0].Name != column.Name || r.Fields[0].New != s.text {
						t.Errorf("mirrors %v, want %q", r.Fields, s.text)
					}
					if !s.linked && written(t, r) != s.row {
						t.Errorf("writes %s, want %s", written(t, r), s.row)
					}
				})
			}
		}
	}
}
