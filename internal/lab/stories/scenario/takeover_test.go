package scenario

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// oldEstate is the Proxmox that every footprint below describes.
func oldEstate() scene.Options {
	web := reporting(vm(101, "web", options{
		"net0": "virtio=" + mac(1) + ",bridge=vmbr1,tag=30", "tags": "prod", "scsi1": "local-lvm:vm-101-disk-1,size=5G",
		"ide2": "none,media=cdrom", "efidisk0": "local-lvm:vm-101-disk-2,size=528K",
	}), "192.0.2.11/24")
	web.Pool = "shop"
	cache := container(102, "cache", options{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(2) + ",ip=192.0.2.12/24"})
	return scene.Options{Proxmox: pvesim.Spec{Nodes: []pvesim.Node{{Name: "pve1"}}, Guests: []pvesim.Guest{web, cache, stopped(vm(103, "db"))}}}
}

// takeOver runs the first pass, and checks that it was planned, doubles nothing, and loses nothing.
func takeOver(s *scene.Scene, mayChange ...string) {
	s.T.Helper()
	before := takeCensus(s)
	plan := s.Plan()
	done := s.Sync()
	expectHealthy(s, done)
	expect(s, "the number of changes", len(done.Changes), len(plan.Changes))
	before.expectKept(s, append(mayChange, "size", "memory")...)
	s.Quiet()

	cluster := "cluster_id=" + s.NetBox.One(scene.Clusters, "tag=pvebox").String()
	s.NetBox.ExpectCount(scene.VMs, cluster, 3)
	s.NetBox.ExpectCount(scene.VMs, "tag=pvebox", 3)
	s.NetBox.ExpectCount(scene.Devices, cluster, 1)
	s.NetBox.ExpectCount(scene.VLANs, "vid=30", 1)
	for vmid, size := range map[int]string{101: "37888", 102: "8192", 103: "32768"} {
		row := s.NetBox.One(scene.VMs, fmt.Sprint("cf_pvebox_vmid=", vmid))
		mirrored := 0
		for _, disk := range s.NetBox.List(scene.Disks, "virtual_machine_id="+row.String()) {
			var mib int
			if _, _ = fmt.Sscan(disk.Get("size"), &mib); disk.Get("name") != "efidisk0" {
				mirrored += mib
			}
		}
		expect(s, row.Get("name")+"'s disks", fmt.Sprint(mirrored), size)
		nics := slices.DeleteFunc(s.NetBox.List(scene.Interfaces, "virtual_machine_id="+row.String()), func(port scene.Row) bool {
			return slices.Contains([]string{"br0", "docker0"}, port.Get("name"))
		})
		expect(s, row.Get("name")+"'s MACs", fmt.Sprint(scene.Column(nics, "primary_mac_address.mac_address")), "["+mac(vmid-100)+"]")
		expect(s, row.Get("name")+"'s MAC rows", len(nics[0].Each("mac_addresses")), 1)
	}
	s.NetBox.One(scene.VMs, "cf_pvebox_vmid=101").Expect("memory", "2048", "primary_ip4.id", s.Address("192.0.2.11").String())

	// What another tool has written is no wish: tagging the rows pushes nothing.
	for _, row := range s.NetBox.List(scene.VMs, cluster) {
		s.NetBox.Tag(row, model.TagManaged)
	}
	expectHealthy(s, s.Sync())
	s.ExpectNoWrites(model.Proxmox)
}

func TestTakingOverEachToolsFootprint(t *testing.T) {
	for name, fill := range map[string]func(*scene.Scene) []string{
		"Proxbox": proxboxFootprint, "early Proxbox": earlyProxboxFootprint, "netbox-ssot": ssotFootprint,
		"Diode": diodeFootprint, "netbox-sync": vmwareFootprint,
	} {
		t.Run(name, func(t *testing.T) {
			o := oldEstate()
			o.NetBox = nbsim.Options{Plugin: name == "Proxbox"}
			s := fieldStory(t, o)
			takeOver(s, fill(s)...)
		})
	}
}

func proxboxFootprint(s *scene.Scene) []string {
	c := curate(s, "lab", "Cluster")
	node := c.device("pve1", "Proxmox Default Site - lab", `, "cluster": %s`, c.cluster)
	c.field("proxmox_vm_id", "integer", "")
	web := s.NetBox.Tag(c.vm("web (2)", `, "device": %s, "memory": 2048, "description": "Synced from Proxmox node pve1"`, node), "proxbox", "proxbox-discovered-qemu")
	s.NetBox.Post("plugins/proxbox/sync-state/virtual-machines", `{"virtual_machine": %s, "proxmox_vm_id": 101, "proxmox_vm_type": "qemu"}`, web)
	c.primary(web, c.port(web, "ens18", ""), "192.0.2.11/24")
	for name, size := range map[string]int{"scsi0": 32768, "scsi1": 5120, "efidisk0": 528, "ide2": 0} {
		c.disk(web, name, size)
	}
	c.port(c.vm("old-cache", `, "custom_fields": {"proxmox_vm_id": 102}`), "eth0", mac(2))
	s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "VLAN 30"}`)
	return []string{"name"}
}

func earlyProxboxFootprint(s *scene.Scene) []string {
	c := curate(s, "lab", "Proxmox")
	c.field("proxmox_id", "integer", "")
	web := c.vm("web", `, "memory": 2147, "disk": 34, "custom_fields": {"proxmox_id": 101}, "local_context_data": {"proxmox": {
		"name": "web", "url": "https://pve1:8006", "id": 101, "node": "pve1", "type": "qemu", "memory": "2 GB", "disk": "34 GB", "vcpu": 2}}`)
	c.port(web, "net0", mac(1))
	return nil
}

func ssotFootprint(s *scene.Scene) []string {
	c := curate(s, "lab", "Proxmox")
	c.field("source_id", "text", "")
	s.NetBox.Post(scene.Tags, `{"name": "proxmox", "slug": "type-proxmox"}`)
	s.NetBox.Post(scene.Tags, `{"name": "Source: lab", "slug": "source-lab"}`)
	mark := func(row scene.Row) scene.Row { return s.NetBox.Tag(row, "netbox-ssot", "type-proxmox", "source-lab") }
	node := mark(c.device("pve1.example.net", "DefaultSite", `, "cluster": %s`, c.cluster))
	s.NetBox.Post(scene.DevicePorts, `{"device": %s, "name": "eno1", "type": "other"}`, node)
	web := mark(c.vm("web", `, "device": %s, "platform": %s, "custom_fields": {"source_id": "101"}`, node, s.NetBox.Named("dcim/platforms", "Unknown")))
	c.port(web, "br0", mac(1))
	s.Assign(c.port(web, "docker0", "02:42:00:00:00:01"), "172.17.0.1/16")
	c.primary(web, c.port(web, "ens18", mac(1)), "192.0.2.11/24")
	c.disk(web, "local-lvm:vm-101-disk-0", 32000)
	c.disk(web, "local-lvm:vm-101-disk-1", 5000)
	mark(c.vm("cache", `, "disk": 8, "custom_fields": {"source_id": "102"}`))
	return nil
}

func diodeFootprint(s *scene.Scene) []string {
	c := curate(s, "lab", "Proxmox")
	c.field("proxmox_vmid", "text", "")
	c.vm("web", `, "custom_fields": {"proxmox_vmid": "101"}`)
	c.vm("db", `, "status": "staged", "custom_fields": {"proxmox_vmid": "103"}`)
	return nil
}

func vmwareFootprint(s *scene.Scene) []string {
	c := curate(s, "vsphere", "VMware ESXi")
	c.port(s.NetBox.Tag(c.vm("db", `, "memory": 2000`), "netbox-synced"), "vNIC 1 (lan)", mac(3))
	// This one was put into the new cluster by hand after the move.
	c = curate(s, "lab", "Proxmox")
	web := s.NetBox.Tag(c.vm("web", `, "memory": 2000`), "netbox-synced")
	c.primary(web, c.port(web, "vNIC 1 (lan)", mac(1)), "192.0.2.11/24")
	c.disk(web, "Hard disk 1", 32000)
	c.disk(web, "Hard disk 2", 5000)
	return nil
}

func TestEventRulesThatDriveGuestsStopTheTakeover(t *testing.T) {
	s := fieldStory(t, oldEstate())
	c := curate(s, "lab", "Proxmox")
	c.field("proxmox_vmid", "text", "")
	kinds := s.NetBox.Post("extras/custom-field-choice-sets", `{"name": "proxmox-vm-type", "extra_choices": [["vm", "VM"], ["lxc", "LXC"]]}`)
	s.NetBox.Post("extras/custom-fields", `{"name": "proxmox_vm_type", "type": "select", "choice_set": %s, "default": "vm", "object_types": ["virtualization.virtualmachine"]}`, kinds)
	web := s.NetBox.Tag(c.vm("web", `, "vcpus": 1, "custom_fields": {"proxmox_vmid": "101"}`), "proxmox-vm-discovered")
	c.primary(web, c.port(web, "eth0", mac(1)), "192.0.2.11/24")
	c.disk(web, "scsi0", 32000)
	const name = "proxmox-add-vm-disk-flask-application"
	rule := eventRule(s, name, s.NetBox.Post("extras/webhooks", `{"name": "automation", "payload_url": %q}`, s.NetBox.URL+"/static/none"))

	for _, dry := range []bool{true, false} {
		expectText(s, "the error", s.Once(engine.Request{DryRun: dry}).Error, name, "disable them")
		s.ExpectNoWrites(model.NetBox, model.Proxmox)
	}
	expectText(s, "the doctor's word", examine(s).text(), "failed event rules", name)
	s.NetBox.Patch(rule, `{"enabled": false}`)
	takeOver(s, "vcpus")
}

func eventRule(s *scene.Scene, name string, hook scene.Row) scene.Row {
	s.T.Helper()
	return s.NetBox.Post("extras/event-rules", `{"name": %q, "object_types": ["virtualization.virtualdisk"], "event_types": ["object_created"],
		"action_type": "webhook", "action_object_type": "extras.webhook", "action_object_id": %s}`, name, hook)
}

// neighbour returns one of the programs that deploy/lab/neighbours.sh installs.
func neighbour(t *testing.T, name string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Skip(err)
	}
	program := filepath.Join(cache, "pvebox-neighbours", "bin", name)
	if _, err := os.Stat(program); err != nil || !scene.IsReal() {
		t.Skipf("this needs a real NetBox, and %s from deploy/lab/neighbours.sh", name)
	}
	return program
}

func runNeighbour(s *scene.Scene, cmd *exec.Cmd, env ...string) []byte {
	s.T.Helper()
	var stderr strings.Builder
	cmd.Stderr, cmd.Dir = &stderr, s.Dir
	cmd.Env = append([]string{"HOME=" + s.Dir, "PATH=" + os.Getenv("PATH"), "LC_ALL=C.UTF-8"}, env...)
	out, err := cmd.Output()
	if err != nil {
		s.T.Fatalf("%s: %v\n%s%s", cmd, err, out, stderr.String())
	}
	return out
}

func TestTakingOverFromTheRealNetboxPVESync(t *testing.T) {
	program := neighbour(t, "nbpxsync")
	t.Parallel()
	o := oldEstate()
	for _, g := range o.Proxmox.Guests {
		if g.Kind != pvesim.LXC {
			g.Config["sockets"] = "1" // The web interface always sets it, and the program counts on that.
		}
	}
	s := scene.Start(t, o)
	c := curate(s, "lab", "Proxmox")
	c.device("pve1", "fra1", `, "cluster": %s`, c.cluster)
	for _, name := range []string{"autostart", "replicated", "ha"} {
		c.field(name, "boolean", "")
	}
	c.field("backup", "boolean", "virtualization.virtualdisk")
	c.field("dns_name", "text", "ipam.prefix")

	pve, err := url.Parse(s.PVE.URL())
	s.Must(err)
	id, secret, _ := strings.Cut(s.PVE.Token(), "=")
	user, token, _ := strings.Cut(id, "!")
	runNeighbour(s, exec.Command(program), "NB_API_URL="+s.NetBox.URL, "NB_API_TOKEN="+s.NetBox.V1Token, "NB_CLUSTER_ID="+c.cluster.String(),
		"PVE_API_HOST="+pve.Host, "PVE_API_USER="+user, "PVE_API_TOKEN="+token, "PVE_API_SECRET="+secret)
	s.Disk("web", "local-lvm:vm-101-disk-0").Expect("size", "32000")
	s.VM("web").Expect("serial", "101", "tags", "~Pool/shop")
	takeOver(s)
}

// typeByHand documents the estate as people do.
func typeByHand(s *scene.Scene) {
	c := curate(s, "Lab", "Hypervisors")
	site := ensured(s, "dcim/sites", "ams1")
	node := c.device("PVE1", "ams1", `, "serial": "SN-1", "rack": %s, "position": 4, "face": "front"`, s.NetBox.Post("dcim/racks", `{"name": "R1", "site": %s}`, site))
	eno1 := c.devicePort(node, "eno1")
	s.NetBox.Post("dcim/cables", `{"a_terminations": [{"object_type": "dcim.interface", "object_id": %s}], "b_terminations": [{"object_type": "dcim.interface", "object_id": %s}]}`,
		eno1, c.devicePort(c.device("switch1", "ams1", ""), "ge-0/0/1"))
	c.primary(node, eno1, "10.255.0.1/24")
	s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "Shop front", "site": %s}`, site)
	s.NetBox.Post(scene.Tags, `{"name": "Prod", "slug": "prod"}`)
	s.NetBox.Named("dcim/platforms", "debian")

	web := c.vm("Web", `, "memory": 1024, "tenant": %s, "comments": "Runbook", "serial": "103"`, s.NetBox.Named("tenancy/tenants", "Shop"))
	c.document(web)
	c.primary(web, c.port(web, "ens18", ""), "192.0.2.11/24")
	c.disk(web, "data", 5000)
	c.disk(web, "system", 32000)
	cache := c.vm("cache.example.net", "")
	c.primary(cache, c.port(cache, "eth0", ""), "192.0.2.12/32")
	c.vm("DB", `, "status": "offline"`)
}

func TestTakingOverRowsTypedByHand(t *testing.T) {
	scene.Core(t)
	s := fieldStory(t, oldEstate())
	typeByHand(s)
	expect(s, "what inventories would notice", s.Plan().Adoption, model.Adoption{Rows: 5})
	takeOver(s)
	s.VM("web").Expect("name", "Web", "tags", "Prod pvebox pvebox-managed", "site.name", "ams1", "device.name", "PVE1")
	s.Interface("web", "ens18").Expect("untagged_vlan.name", "Shop front")
	s.Disk("web", "system").Expect("size", "32768")
	s.VM("cache.example.net").Expect("platform.name", "debian")
	s.NetBox.ExpectCount("dcim/sites", "", 1)
	s.NetBox.ExpectCount(scene.DevicePorts, "name=eno1", 1)
}

func TestAnsibleListsTheSameHostsThroughout(t *testing.T) {
	program := neighbour(t, "ansible-inventory")
	t.Parallel()
	s := scene.Start(t, oldEstate())
	s.EndsUnsettled() // After an uninstall, a pass starts anew.
	typeByHand(s)
	source := filepath.Join(s.Dir, "netbox.yml")
	s.Must(os.WriteFile(source, fmt.Appendf(nil, "plugin: netbox.netbox.nb_inventory\napi_endpoint: %s\ntoken: %s\n", s.NetBox.URL, s.NetBox.V1Token), 0o600))
	hosts := func() string {
		var inventory struct {
			Meta struct {
				Hostvars map[string]struct {
					Address json.RawMessage `json:"ansible_host"`
				}
			} `json:"_meta"`
		}
		s.Must(json.Unmarshal(runNeighbour(s, exec.Command(program, "-i", source, "--list"), "ANSIBLE_INVENTORY_UNPARSED_FAILED=true"), &inventory))
		return strings.Join(strings.Fields(fmt.Sprintf("%s", inventory.Meta.Hostvars)), " ")
	}
	before := hosts()
	t.Log(before)
	expectText(s, "the inventory", before, "PVE1:", "10.255.0.1", "Web:", "192.0.2.11", "cache.example.net:", "192.0.2.12", "DB:")
	takeOver(s)
	expect(s, "the inventory after the takeover", hosts(), before)
	expect(s, "uninstall's exit code", command(s, "uninstall", "--yes").Code, 0)
	s.NetBox.ExpectCount(scene.Tags, "slug=pvebox", 0)
	expect(s, "the inventory after the uninstall", hosts(), before)
}
