package planner

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/kinds"
)

// managed is an estate whose rows are all tagged, and agree with Proxmox.
type managed struct {
	*observe.Estate
	device *netbox.Device
	vm     *netbox.VM
	guest  *proxmox.Guest
}

func row(id int, name string) netbox.Row {
	return netbox.Row{Ref: netbox.Ref{ID: id, Name: name}, Custom: netbox.Custom{}}
}

func part(id int, name string) netbox.Part {
	return netbox.Part{Ref: netbox.Ref{ID: id, Name: name}, Custom: netbox.Custom{}}
}

func tag(slug string) netbox.Named { return netbox.Named{Ref: netbox.Ref{Name: slug}, Slug: slug} }

func host(id int, name string) netbox.Host {
	return netbox.Host{Row: row(id, name), Tags: netbox.TagList{tag(model.TagManaged)}, Cluster: netbox.Link{ID: 1}, Context: netbox.Context{}}
}

func newManaged(t *testing.T) *managed {
	t.Helper()
	m := &managed{Estate: estate(), device: &netbox.Device{Host: host(2, "pve1")}, vm: &netbox.VM{Host: host(3, "web")}}
	m.guest = m.Proxmox.Guests[0]
	m.guest.Status, m.guest.Detail = proxmox.Running, &proxmox.Detail{PID: 1}
	m.Proxmox.Privileges = proxmox.Privileges{"/": {"Datastore.Audit": true, "Pool.Audit": true, "VM.Config.Options": true}}
	m.Proxmox.Nodes = append(m.Proxmox.Nodes, &proxmox.Node{Name: "pve2", Online: true})
	m.Settings.Push.Allow = kinds.Permits()

	m.Cluster = &netbox.Cluster{Row: row(1, "lab"), Tags: netbox.TagList{tag(model.TagManaged)}}
	m.device.Ports = []*netbox.Port{
		{Part: part(4, "eno1"), Type: "other", Bridge: netbox.Link{ID: 5, Name: "vmbr0"}}, {Part: part(5, "vmbr0"), Type: "bridge"},
	}
	m.vm.Status, m.vm.Device, m.vm.VCPUs, m.vm.Memory, m.vm.StartOnBoot = "active", netbox.Link{ID: 2}, 1, 1024, "off"
	m.vm.Custom = netbox.Custom{netbox.FieldVMID: "100", netbox.FieldKind: "qemu"}
	m.vm.Ports = []*netbox.Port{{Part: part(6, "net0"), Enabled: true, PrimaryMAC: netbox.MACLink{ID: 1, MAC: "BC:24:11:00:00:01"}}}
	m.vm.Ports[0].Custom[netbox.FieldBridge] = "vmbr0"
	m.vm.Disks = []*netbox.Disk{{Part: part(7, "scsi0"), Size: 8192}}
	m.vm.Disks[0].Custom[netbox.FieldStorage] = "local"
	m.Inventory = &netbox.Inventory{VMs: []*netbox.VM{m.vm}, Devices: []*netbox.Device{m.device, {Host: host(8, "pve2")}}}

	m.Live.Fresh.Set(m.guest, m.guest)
	m.Live.Free.Set(101, true)
	m.Live.Pools.Set(observe.None{}, nil)
	m.Live.StorageConfigs.Set(observe.None{}, nil)
	m.Live.BackupJobs.Set(observe.None{}, nil)
	m.Live.DNS.Set("pve1", proxmox.Config{"search": "old.example"})
	m.Live.Volumes.Set(observe.StorageContent{Node: "pve1", Storage: "local", Content: "iso"}, []proxmox.Volume{{ID: "local:iso/os.iso"}})
	m.Live.Storages.Set("pve1", []proxmox.StorageStatus{{Name: "local", Active: true, Content: []string{"images", "iso"}}})
	for _, vmid := range []int{0, 100, 101} {
		m.Live.Tasks.Set(proxmox.Ref{Node: "pve1", VMID: vmid}, nil)
	}
	m.remember(t)
	return m
}

// remember gives each row the state that a pass would leave on it.
func (m *managed) remember(t *testing.T) {
	t.Helper()
	rows, parts := []*netbox.Row{&m.Cluster.Row, &m.vm.Row}, []*netbox.Part{&m.vm.Ports[0].Part, &m.vm.Disks[0].Part}
	for _, d := range m.Inventory.Devices {
		rows = append(rows, &d.Row)
		for _, port := range d.Ports {
			parts = append(parts, &port.Part)
		}
	}
	byRef := lo.KeyBy(rows, func(r *netbox.Row) *netbox.Ref { return &r.Ref })
	partsByRef := lo.KeyBy(parts, func(p *netbox.Part) *netbox.Ref { return &p.Ref })
	for _, o := range Build(m.Estate, resource.PlanOptions{}).Objects {
		if o.Push != nil || !o.Status().Healthy() {
			t.Fatalf("%s does not agree with its row: %s", o.Key, o.Message())
		}
		for _, op := range o.Ops {
			if r := byRef[op.Row]; r != nil {
				r.State = op.Body.State
			}
			if p := partsByRef[op.Row]; p != nil {
				p.State = op.Body.State.AsPart()
			}
		}
	}
}

// pushes has each object's next request, and what the objects' rows say.
func (m *managed) pushes(t *testing.T) (requests, messages string) {
	t.Helper()
	p := Build(m.Estate, resource.PlanOptions{})
	if p.Err != nil {
		t.Fatal(p.Err)
	}
	for _, o := range p.Objects {
		if messages += o.Message(); o.Push == nil {
			continue
		}
		w := o.Push.Write
		requests += w.Method + " " + w.Path
		for _, key := range slices.Sorted(maps.Keys(w.Params)) {
			requests += fmt.Sprintf(" %s=%s", key, w.Params[key])
		}
	}
	return requests, messages
}

func intend(h *netbox.Host, text string) { h.Context["proxmox"] = json.RawMessage(text) }

// staging adds a staged row with a context.
func staging(context string) func(*managed) {
	return func(m *managed) {
		vm := &netbox.VM{Host: host(9, "db"), Device: netbox.Link{ID: 2}, StartOnBoot: "off"}
		vm.Status, vm.Custom[netbox.FieldVMID], m.Inventory.VMs = "staged", "101", append(m.Inventory.VMs, vm)
		intend(&vm.Host, context)
	}
}

// asking sets an action on the row of a guest that has the snapshot "old".
func asking(word, name string) func(*managed) {
	return func(m *managed) {
		m.vm.Custom[netbox.FieldAction], m.vm.Custom[netbox.FieldActionName] = word, name
		m.Rows.Askings.Set(netbox.AskedAction{VM: m.vm.ID, Word: word, Name: name}, netbox.Asking{Record: 1, At: m.Now})
		m.Live.Snapshots.Set(m.guest.Ref(), []string{"old"})
	}
}

const vmPath = "/nodes/pve1/qemu/100"

var wishes = []struct {
	name string
	word model.Permit
	edit func(*managed)
	// request is how the object's next one begins.
	request string
}{
	{"memory", "configure", func(m *managed) { m.vm.Memory = 2048 }, "POST " + vmPath + "/config memory=2048"},
	{"a key of the context", "configure", func(m *managed) { intend(&m.vm.Host, `{"protection": true}`) }, "POST " + vmPath + "/config protection=1"},
	{"a NIC's bridge", "configure", func(m *managed) { m.vm.Ports[0].Custom[netbox.FieldBridge] = "vmbr1" },
		"POST " + vmPath + "/config net0=virtio=BC:24:11:00:00:01,bridge=vmbr1"},
	{"a VLAN", "configure", func(m *managed) {
		m.vm.Ports[0].Mode, m.vm.Ports[0].Untagged = "access", netbox.VLANLink{ID: 1, VID: 30}
	}, "POST " + vmPath + "/config net0=virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=30"},
	{"an address", "configure", func(m *managed) {
		m.vm.Ports[0].Addresses = []*netbox.Address{{Part: part(9, ""), Address: netip.MustParsePrefix("192.0.2.5/24"), Status: "active"}}
	}, "POST " + vmPath + "/config ipconfig0=ip=192.0.2.5/24"},
	{"a cloud-init user", "configure", func(m *managed) { intend(&m.vm.Host, `{"cloud_init": {"user": "admin"}}`) }, "POST " + vmPath + "/config ciuser=admin"},
	{"a larger disk", "configure", func(m *managed) { m.vm.Disks[0].Size = 10240 }, "PUT " + vmPath + "/resize disk=scsi0 size=10240M"},
	{"a new disk", "configure", func(m *managed) { m.vm.Disks = append(m.vm.Disks, &netbox.Disk{Part: part(9, "scsi1"), Size: 2048}) },
		"POST " + vmPath + "/config scsi1=local:2"},
	{"power", "power", func(m *managed) { m.vm.Status = "offline" }, "POST " + vmPath + "/status/shutdown"},
	{"another node", "migrate", func(m *managed) { m.vm.Device.ID = 8 }, "POST " + vmPath + "/migrate online=1 target=pve2"},
	{"a pending change", "reboot", func(m *managed) {
		m.vm.State.Restart, m.guest.Detail.Pending = &model.Restart{Options: []string{"memory"}, PID: 1, Node: "pve1"}, []proxmox.Pending{{Key: "memory"}}
	}, "POST " + vmPath + "/status/reboot"},
	{"a staged row", "create", staging(`{"source": {"iso": "os.iso"}}`), "POST /nodes/pve1/qemu boot=order=scsi0;ide2;net0 cores=2"},
	{"a copy of a guest", "clone-guest", staging(`{"source": {"clone": 100}}`), "POST " + vmPath + "/clone"},
	{"user data", "user-data", staging(`{"source": {"iso": "os.iso"}, "cloud_init": {"user_data": "#!/bin/sh"}}`), "POST /nodes/pve1/qemu boot="},
	{"a pause", "pause", func(m *managed) { m.vm.Status = "paused" }, "POST " + vmPath + "/status/suspend"},
	{"another storage", "move-disk", func(m *managed) {
		m.Live.Storages.Set("pve1", []proxmox.StorageStatus{{Name: "fast", Active: true, Content: []string{"images"}}})
		m.vm.Disks[0].Custom[netbox.FieldStorage] = "fast"
	}, "POST " + vmPath + "/move_disk delete=1 disk=scsi0 storage=fast"},
	{"a condemned guest", "destroy", func(m *managed) {
		m.vm.Status, m.vm.Tags, m.guest.Status = "decommissioning", append(m.vm.Tags, tag(model.TagDestroy)), proxmox.Stopped
	}, "POST " + vmPath + "/config tags=pvebox-destroy-20010909-014640"},
	{"a restart", "power", asking("restart", ""), "POST " + vmPath + "/status/reboot"},
	{"a snapshot", "snapshot", asking("snapshot", "new"), "POST " + vmPath + "/snapshot description="},
	{"a snapshot less", "snapshot", asking("delete-snapshot", "old"), "DELETE " + vmPath + "/snapshot/old"},
	{"a rollback", "rollback", asking("rollback", "old"), "POST " + vmPath + "/snapshot/old/rollback start=1"},
	{"a backup", "backup", asking("backup", ""), "POST /nodes/pve1/vzdump compress=zstd mode=snapshot remove=0 vmid=100"},
	{"HA", "ha", func(m *managed) { m.vm.Custom["pvebox_ha"] = "true" }, "POST /cluster/ha/resources sid=vm:100 state=started"},
	{"an HA rule", "ha", func(m *managed) {
		m.Live.HA.Set(m.Proxmox, &proxmox.HAConfig{HasGroups: true})
		m.Cluster.Custom[netbox.FieldResources] = `{"ha_rules": [{"rule": "front", "nodes": "pve1", "strict": true}]}`
	}, "POST /cluster/ha/groups group=front nodes=pve1 restricted=1"},
	{"replication", "replication", func(m *managed) {
		m.Live.Replicas.Set(observe.None{}, nil)
		intend(&m.vm.Host, `{"replication": "pve2"}`)
	}, "POST /cluster/replication id=100-0 target=pve2 type=local"},
	{"a backup job", "backup", func(m *managed) {
		m.Live.BackupJobs.Set(observe.None{}, []proxmox.BackupJob{proxmox.NewBackupJob(proxmox.Config{"id": "nightly", "all": "1", "schedule": "02:00"})})
		m.Cluster.Custom[netbox.FieldResources] = `{"backup_jobs": [{"id": "nightly", "notes-template": "x"}]}`
	}, "PUT /cluster/backup/nightly notes-template=x storage=local"},
	{"a security group", "firewall", func(m *managed) {
		m.Live.SecurityGroups.Set(observe.None{}, nil)
		m.Cluster.Custom[netbox.FieldResources] = `{"security_groups": [{"group": "web"}]}`
	}, "POST /cluster/firewall/groups group=web"},
	{"a bridge's MTU", "node-network", func(m *managed) { m.device.Ports[1].MTU = 1400 },
		"PUT /nodes/pve1/network/vmbr0 cidr=10.0.0.1/24 mtu=1400 type=bridge"},
	{"a resolver", "node", func(m *managed) { intend(&m.device.Host, `{"dns": {"search": "new.example"}}`) }, "PUT /nodes/pve1/dns search=new.example"},
	{"an image", "node", func(m *managed) {
		intend(&m.device.Host, `{"images": [{"storage": "local", "content": "iso", "filename": "new.iso", "url": "https://example.net/new.iso"}]}`)
	}, "POST /nodes/pve1/storage/local/download-url content=iso filename=new.iso"},
	{"a storage", "storage", func(m *managed) {
		m.Cluster.Custom[netbox.FieldResources] = `{"storage": [{"storage": "data", "type": "dir", "path": "/mnt/data"}]}`
	}, "POST /storage path=/mnt/data storage=data type=dir"},
	{"a zone", "sdn", func(m *managed) {
		m.Proxmox.Privileges["/sdn"] = map[string]bool{"SDN.Allocate": true}
		m.Live.Zones.Set(observe.None{}, nil)
		m.Live.SDNEdits.Set(observe.None{}, proxmox.SDNEdits{})
		for _, node := range m.Proxmox.Nodes {
			m.Live.Network.Set(node.Name, observe.NodeNetwork{Interfaces: node.Interfaces})
			m.Live.Tasks.Set(proxmox.Ref{Node: node.Name}, nil)
		}
		m.Cluster.Custom[netbox.FieldResources] = `{"zones": [{"zone": "nat", "type": "simple"}]}`
	}, "POST /cluster/sdn/zones type=simple zone=nat"},
	{"a pool", "access", func(m *managed) { m.Cluster.Custom[netbox.FieldResources] = `{"pools": [{"poolid": "shop"}]}` }, "POST /pools poolid=shop"},
}

func TestAWishBecomesItsRequestOnlyWithItsWord(t *testing.T) {
	for _, c := range wishes {
		t.Run(c.name, func(t *testing.T) {
			m := newManaged(t)
			if requests, _ := m.pushes(t); requests != "" {
				t.Fatalf("before the edit: %s", requests)
			}
			c.edit(m)
			if requests, messages := m.pushes(t); !strings.HasPrefix(requests, c.request) {
				t.Errorf("got %q, want %q; the rows say: %s", requests, c.request, messages)
			}

			m.Proxmox.Quorate = false
			if requests, messages := m.pushes(t); requests != "" || !strings.Contains(messages, "no quorum") {
				t.Errorf("without quorum: got %q; the rows say: %s", requests, messages)
			}

			m.Proxmox.Quorate, m.Settings.Push.Allow = true, lo.Without(kinds.Permits(), c.word)
			if requests, messages := m.pushes(t); requests != "" || !strings.Contains(messages, fmt.Sprintf("add %q to push.allow", c.word)) {
				t.Errorf("without the word: got %q; the rows say: %s", requests, messages)
			}
		})
	}
}

func TestEachWordOfPushAllowHasAWish(t *testing.T) {
	untried := kinds.Permits()
	for _, c := range wishes {
		untried = lo.Without(untried, c.word)
	}
	if len(untried) > 0 {
		t.Errorf("add a wish for %v", untried)
	}
}

func TestAPlanForPushesAloneCountsOtherGuestsAndMergesNone(t *testing.T) {
	m := newManaged(t)
	other := *m.guest
	other.VMID, other.Name, other.Config = 102, "other", proxmox.Config{"name": "other"}
	m.Proxmox.Guests, m.vm.Comments = append(m.Proxmox.Guests, &other), "edited"

	whole, quick := Build(m.Estate, resource.PlanOptions{}), Build(m.Estate, resource.PlanOptions{PushOnly: true})
	if quick.Scope != whole.Scope || len(quick.Objects) != len(whole.Objects)-1 {
		t.Errorf("it has %d objects of %d, and the guards measure against %+v, not %+v", len(quick.Objects), len(whole.Objects), quick.Scope, whole.Scope)
	}
	pushed := func(p *resource.Plan) []string {
		return lo.FilterMap(p.Objects, func(o *resource.Object, _ int) (string, bool) { return lo.FromPtr(o.Push).Hash, o.Push != nil })
	}
	if got, want := pushed(quick), pushed(whole); len(want) != 1 || !slices.Equal(got, want) {
		t.Errorf("it pushes %v, and the whole plan %v", got, want)
	}
}
