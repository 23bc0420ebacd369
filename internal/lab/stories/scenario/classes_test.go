package scenario

import (
	"fmt"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestAChangeThatNeedsARestart(t *testing.T) {
	s := story(t, "", vm(101, "web", options{"sockets": "2", "cores": "1"}))
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"vcpus": 4}`)
	s.Sync()
	expectPushes(s, "config")
	expectOptions(s, 101, "sockets", "2", "cores", "2")
	s.VM("web").Expect("pvebox_sync", "pending-reboot", "vcpus", "4")
	s.Quiet()

	s.NetBox.Patch(s.VM("web"), `{"vcpus": 2}`)
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "synced")
	s.NetBox.Patch(s.VM("web"), `{"vcpus": 3}`)
	s.Sync()
	expectOptions(s, 101, "sockets", "1", "cores", "3")
	s.Must(s.PVE.Power(101, pvesim.Reboot))
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "synced")

	s.Configure(allowAll)
	s.Must(s.PVE.Set(101, options{"bios": "ovmf"}))
	s.Quiet()
	s.NetBox.Patch(s.VM("web"), `{"vcpus": 4, "memory": 4096}`)
	s.Sync()
	expectPushes(s, "config")
	s.VM("web").Expect("pvebox_sync", "pending-reboot", "pvebox_message", "~somebody's pending change to bios")
	s.Must(s.PVE.Set(101, options{"revert": "bios"}))
	s.Sync()
	expectPushes(s, "reboot")

	entries := len(s.Journal("web"))
	s.NetBox.Patch(s.Intend(s.VM("web"), `{"cpu": "host"}`), `{"vcpus": 8, "memory": 8192, "comments": "bigger"}`)
	s.Sync()
	expectPushes(s, "config", "reboot")
	s.VM("web").Expect("pvebox_sync", "synced", "status", "active")
	expect(s, "the restarts", s.PVE.Guest(101).Restarts, 3)
	expect(s, "the new journal entries", len(s.Journal("web"))-entries, 1)
}

func TestARestartWaitsForItsWindow(t *testing.T) {
	opens := time.Now().UTC().Add(3 * time.Hour)
	window := opens.Format("15:04") + "-" + opens.Add(time.Hour).Format("15:04") + " UTC"
	s := story(t, fmt.Sprintf("push: {allow: [configure, reboot], reboot_window: %q}", window), vm(101, "web"))
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"vcpus": 4}`)
	s.Sync()
	expectPushes(s, "config")
	s.VM("web").Expect("pvebox_sync", "pending-reboot", "pvebox_message", "~window")
	s.Advance(3*time.Hour + 10*time.Minute)
	s.Sync()
	expectPushes(s, "reboot")
}

func TestAContainerMovesToAnotherVLAN(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: pvesim.Spec{DHCP: true, Guests: []pvesim.Guest{
		container(101, "cache", options{"searchdomain": "example.net", "net0": "name=eth0,bridge=vmbr1,hwaddr=" + mac(1) + ",ip=dhcp,tag=10,type=veth"}),
	}}})
	s.Manage("cache")
	move := func(vid int) {
		s.NetBox.Patch(s.Interface("cache", "net0"), `{"untagged_vlan": %s}`, s.NetBox.Post(scene.VLANs, `{"vid": %d, "name": "v%[1]d"}`, vid))
	}
	move(20)
	s.Sync()
	expectOptions(s, 101, "net0", "name=eth0,bridge=vmbr1,hwaddr="+mac(1)+",ip=dhcp,tag=20,type=veth")
	s.VM("cache").Expect("pvebox_sync", "pending-reboot")

	s.Configure(allowAll)
	s.PVE.SetBootDelay(time.Minute)
	s.Once(engine.Request{})
	expectPushes(s, "reboot")
	s.VM("cache").Expect("pvebox_sync", "waiting", "pvebox_message", "~address")
	s.PVE.Advance(time.Minute)
	s.PVE.SetBootDelay(0)
	s.Sync()
	first := s.Address(pvesim.DefaultLease(pvesim.Lease{VMID: 101, Bridge: "vmbr1", VLAN: 20}).Addr().String()).Expect("dns_name", "cache.example.net")
	s.VM("cache").Expect("pvebox_sync", "synced", "primary_ip4.id", first.String())

	s.NetBox.Patch(first, `{"description": "keep me"}`)
	move(30)
	s.Sync()
	expectPushes(s, "config", "reboot")
	first.Again().Expect("dns_name", "", "assigned_object_id", "")
	s.NetBox.ExpectCount(scene.Addresses, "dns_name=cache.example.net", 1)

	s.NetBox.Patch(s.Interface("cache", "net0"), `{"mac_address": "02:00:00:00:00:07"}`)
	s.NetBox.Patch(s.VM("cache"), `{"vcpus": 4, "memory": 2048}`)
	s.Sync()
	expectPushes(s, "config")
	s.VM("cache").Expect("pvebox_sync", "synced")
}

func TestCloudInitValuesRegenerateTheDrive(t *testing.T) {
	s := story(t, "secrets: {ops: first}", vm(101, "web", options{"ide2": "local-lvm:vm-101-cloudinit,media=cdrom", "ipconfig0": "ip=192.0.2.5/24,gw=192.0.2.1"}))
	s.Manage("web")
	s.Intend(s.VM("web"), `{"cloud_init": {"user": "ops", "password": "secret:ops"}}`)
	s.NetBox.Patch(s.Address("192.0.2.5"), `{"address": "192.0.2.6/24"}`)
	expectText(s, "the plan", fmt.Sprint(s.Plan().Changes), "first one", "[hidden]")
	s.Sync()
	expectPushes(s, "config", "cloudinit")
	expectOptions(s, 101, "ciuser", "ops", "ipconfig0", "ip=192.0.2.6/24,gw=192.0.2.1")
	s.VM("web").Expect("pvebox_sync", "pending-reboot", "pvebox_ciuser", "ops")
	s.Must(s.PVE.Power(101, pvesim.Reboot))
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "synced", "primary_ip4.address", "192.0.2.6/24")

	s.WithGrants(pvesim.Grant{Role: "Administrator"})
	s.Sync()
	expectPushes(s)
	s.Configure("secrets: {ops: second}")
	s.Sync()
	expect(s, "the password", s.PVE.Guest(101).Password, "second")
}

func TestMigration(t *testing.T) {
	ha := vm(102, "ha", options{"scsi0": "shared:102/vm-102-disk-0.qcow2,size=8G"})
	ha.HA = true
	s := story(t, allowAll, vm(101, "web"), ha)
	s.Manage("web", "ha")
	pve2 := s.NetBox.One(scene.Devices, "name=pve2")
	s.NetBox.Patch(s.VM("web"), `{"device": %s}`, pve2)
	s.Sync()
	expect(s, "where web is", s.PVE.Guest(101).Node+" "+s.PVE.Guest(101).Status, "pve2 running")

	release := s.PVE.HoldTasks("qmigrate")
	s.NetBox.Patch(s.VM("ha"), `{"device": %s}`, pve2)
	s.NetBox.Patch(s.VM("web"), `{"comments": "not held up"}`)
	expect(s, "whether the pass is unsettled", s.Once(engine.Request{}).Unsettled, true)
	expectOptions(s, 101, "description", "not held up")
	s.Quiet()
	s.VM("ha").Expect("pvebox_sync", "waiting", "device.name", "pve2")
	release()
	s.Sync()
	expectPushes(s)
	s.VM("ha").Expect("pvebox_sync", "synced", "device.name", "pve2")
}

func TestNICsAndDisksComeAndGo(t *testing.T) {
	s := story(t, "", vm(101, "web"), container(102, "cache"))
	s.Manage("web", "cache")
	web := s.VM("web")
	net := s.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": "eth1", "mtu": 1400, "custom_fields": {"pvebox_bridge": "vmbr1"}}`, web)
	s.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": "wg0"}`, web)
	data := s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "data", "size": 1536}`, web)
	s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24", "custom_fields": {"pvebox_gateway": "192.0.2.1"}}`)
	s.Intend(web, `{"networks": {"net1": {"firewall": true}}, "disks": {"scsi1": {"discard": true}}}`)
	s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "mp0", "size": 2048}`, s.VM("cache"))
	s.Intend(s.VM("cache"), `{"networks": {"net0": {"prefix": "192.0.2.0/24"}}}`)
	s.Sync()
	expectOptions(s, 101, "net1", "~bridge=vmbr1,firewall=1,mtu=1400", "net2", "", "scsi1", "local-lvm:vm-101-disk-1,discard=on,size=1536M")
	expectOptions(s, 102, "net0", "~gw=192.0.2.1", "net0", "~ip=192.0.2.2/24", "mp0", "")
	net.Again().Expect("name", "eth1", "primary_mac_address.mac_address", "~BC:24:11")
	data.Again().Expect("name", "data", "pvebox_storage", "local-lvm")
	s.VM("web").Expect("pvebox_sync", "synced")
	s.VM("cache").Expect("pvebox_sync", "blocked", "pvebox_message", "~mounts.mp0.path")
	s.Quiet()

	s.Intend(s.VM("cache"), `{"mounts": {"mp0": {"path": "/data"}}}`)
	net0 := s.PVE.Guest(101).Config["net0"]
	s.Must(s.PVE.Unset(101, "net0"))
	s.Intend(web, `{"networks": {"net1": null}}`)
	s.Sync()
	expectOptions(s, 101, "net0", net0, "net1", "")
	expectOptions(s, 102, "mp0", "~mp=/data")
	net.Again().Expect("name", "eth1")
}

func TestNothingIsDestroyedByAccident(t *testing.T) {
	s := story(t, allowAll, vm(101, "shrunk"), vm(102, "rowless"), vm(103, "partless"), vm(104, "untagged"), vm(105, "reused"), vm(106, "reborn"),
		vm(107, "detached", options{"scsi1": "local-lvm:vm-107-disk-1,size=1G"}))
	s.Manage("shrunk", "rowless", "partless", "untagged", "reused", "reborn", "detached")
	s.NetBox.Patch(s.Disk("shrunk", "scsi0"), `{"size": 1024}`)
	s.NetBox.Delete(s.VM("rowless"))
	s.NetBox.Delete(s.Disk("partless", "scsi0"))
	s.NetBox.Delete(s.Interface("partless", "net0"))
	s.NetBox.Patch(s.NetBox.Tag(s.VM("untagged"), "-"+model.TagManaged, model.TagDestroy), `{"status": "decommissioning"}`)
	old := s.NetBox.Patch(s.NetBox.Tag(s.VM("reused"), model.TagDestroy), `{"status": "decommissioning"}`)
	s.NetBox.Patch(s.VM("reborn"), `{"memory": 512}`)
	for vmid, name := range map[int]string{105: "stranger", 106: "reborn"} {
		s.Must(s.PVE.Destroy(vmid))
		_, err := s.PVE.AddGuest(vm(vmid, name, options{"smbios1": fmt.Sprintf("uuid=11111111-0000-4000-8000-%012d", vmid)}))
		s.Must(err)
	}
	s.Must(s.PVE.Unset(107, "scsi1"))
	s.Sync()
	expectPushes(s)
	s.VM("shrunk").Expect("pvebox_sync", "blocked", "pvebox_message", "~never shrinks")
	s.VM("rowless").Expect("pvebox_sync", "mirrored")
	s.Disk("partless", "scsi0").Expect("size", "32768")
	s.Interface("partless", "net0").Expect("primary_mac_address.mac_address", mac(3))
	old.Again().Expect("name", "reused", "tags", "~pvebox-orphan", "status", "decommissioning")
	s.VM("stranger").Expect("pvebox_vmid", "105", "pvebox_sync", "mirrored")
	s.VM("reborn").Expect("pvebox_sync", "conflict")
	s.VM("detached").Expect("pvebox_sync", "drifted")
	s.Advance(48 * time.Hour)
	s.Quiet()

	s.Resolve("qemu/106", model.NetBox)
	expectOptions(s, 106, "memory", "512")
}

func TestAFailureIsRevertedAndBacksOff(t *testing.T) {
	s := story(t, "", vm(101, "web"), vm(102, "busy"), container(103, "cache"))
	s.Manage("web", "busy", "cache")
	s.Must(s.PVE.Lock(102, "backup"))
	s.NetBox.Patch(s.VM("busy"), `{"comments": "later"}`)
	// A running VM cannot be plugged into a bridge that is not there, and Proxmox leaves that pending.
	s.NetBox.Patch(s.Interface("web", "net0"), `{"custom_fields": {"pvebox_bridge": "vmbr77"}}`)
	s.Intend(s.VM("cache"), `{"mounts": {"mp0": {"host_path": "/tank/media", "path": "/media"}}}`)
	expect(s, "the result", s.Sync().Result(), model.ResultPartial)
	s.VM("busy").Expect("pvebox_sync", "waiting", "pvebox_message", "~backup")
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~vmbr77")
	s.VM("cache").Expect("pvebox_sync", "failed", "pvebox_message", "~root@pam")
	expect(s, "what is left pending", len(s.PVE.Guest(101).PendingKeys()), 0)
	s.Sync()
	s.Quiet()
	s.Advance(90 * time.Second)
	s.Sync()
	expect(s, "whether it was tried again", len(s.Wire.Writes(model.Proxmox)) > 0, true)
	expect(s, "the journal's entries", len(s.Journal("web")), 2)

	s.Must(s.PVE.Lock(102, ""))
	s.NetBox.Patch(s.Interface("web", "net0"), `{"custom_fields": {"pvebox_bridge": "vmbr1"}}`)
	s.Intend(s.VM("cache"), `{"mounts": {"mp0": {"host_path": "/tank/../etc/ssh", "path": "/media"}}}`)
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "synced")
	s.VM("busy").Expect("pvebox_sync", "synced")
	s.VM("cache").Expect("pvebox_sync", "blocked", "pvebox_message", "~system folder")
}

func TestPowerIsNotFooledByALaggingListing(t *testing.T) {
	deaf := vm(102, "deaf")
	deaf.Agent.IgnoresShutdown = true
	s := story(t, "", vm(101, "web"), deaf)
	s.Manage("web", "deaf")
	s.PVE.SetListingLag(time.Hour)
	s.NetBox.Patch(s.VM("web"), `{"status": "offline"}`)
	s.Sync()
	expectPushes(s, "shutdown")
	s.Quiet()
	s.VM("web").Expect("status", "offline", "pvebox_sync", "synced")

	s.NetBox.Patch(s.VM("deaf"), `{"status": "offline"}`)
	s.Once(engine.Request{})
	s.PVE.Advance(2 * time.Minute)
	s.Sync()
	s.VM("deaf").Expect("status", "offline", "pvebox_sync", "failed", "pvebox_message", "~force_stop")
	s.Intend(s.VM("deaf"), `{"force_stop": true}`)
	s.Once(engine.Request{})
	s.PVE.Advance(2 * time.Minute)
	s.Sync()
	expect(s, "the guest", s.PVE.Guest(102).Status, "stopped")
}
