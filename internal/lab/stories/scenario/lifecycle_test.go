package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const opsKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops+lab@example.net"

// built returns the VMID of a row whose build has ended.
func built(s *scene.Scene, name, status string) int {
	s.T.Helper()
	var vmid int
	_, _ = fmt.Sscan(s.VM(name).Expect("status", status, "pvebox_sync", "synced").Get("pvebox_vmid"), &vmid)
	if description := s.PVE.Guest(vmid).Config["description"]; strings.Contains(description, "pvebox") {
		s.T.Errorf("%s still has its nonce: %s", name, description)
	}
	return vmid
}

func TestAGuestIsEnteredPlannedAndThenBuilt(t *testing.T) {
	s := story(t, "secrets: {ops: hunter2}", template("local-lvm"), vm(100, "other"))
	s.Sync()
	row := s.NetBox.Patch(s.Stage("web_1", `{}`), `{"status": "planned"}`)
	s.Sync()
	row.Again().Expect("pvebox_sync", "waiting", "pvebox_message", "~source.clone")
	s.Intend(row, `{"source": {"clone": "debian-12"}, "cloud_init": {"user": "ops", "ssh_keys": ["`+opsKey+`"], "password": "secret:ops"}}`)
	s.Sync()
	row.Again().Expect("pvebox_message", "~name: ")

	s.NetBox.Patch(s.NetBox.Tag(row, "prod"), `{"name": "web1", "vcpus": 4, "memory": 8192, "comments": "Shop", "device": %s}`, s.NetBox.One(scene.Devices, "name=pve2"))
	port := s.NetBox.Post(scene.Interfaces, `{"virtual_machine": %s, "name": "eth0", "mode": "access", "untagged_vlan": %s, "custom_fields": {"pvebox_bridge": "vmbr1"}}`,
		row, s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "web"}`))
	s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24", "custom_fields": {"pvebox_gateway": "192.0.2.1"}}`)
	address := s.Assign(port, "192.0.2.5/24")
	s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "os", "size": 20480}`, row)
	s.NetBox.Post(scene.Disks, `{"virtual_machine": %s, "name": "data", "size": 102400}`, row)
	s.Sync()
	expectPushes(s)
	row.Again().Expect("pvebox_message", "~complete", "pvebox_vmid", "")

	s.NetBox.Patch(row, `{"status": "staged"}`)
	expectText(s, "the plan", fmt.Sprint(s.Plan().Changes), "create", "clone debian-12")
	s.Sync()
	expectPushes(s, "clone", "migrate", "config", "resize", "start")
	expect(s, "the VMID", built(s, "web1", "active"), 101)
	expectOptions(s, 101, "name", "web1", "cores", "4", "memory", "8192", "description", "Shop", "tags", "prod", "net0", "~bridge=vmbr1,tag=30",
		"ipconfig0", "ip=192.0.2.5/24,gw=192.0.2.1", "ciuser", "ops", "scsi0", "~size=20G", "scsi1", "~size=100G")
	g := s.PVE.Guest(101)
	expect(s, "the guest", fmt.Sprint(g.Node, " ", g.Status, " ", g.Password, " ", g.Starts), "pve2 running hunter2 1")
	row.Again().Expect("primary_ip4.id", address.String(), "pvebox_kind", "qemu", "pvebox_sshkeys", opsKey, "disk", "122880")
	s.NetBox.ExpectCount(scene.Interfaces, "virtual_machine_id="+row.String(), 1)
	s.NetBox.ExpectCount(scene.VMs, "", 3)
}

func TestEveryKindOfSource(t *testing.T) {
	t.Parallel()
	ctTemplate := stopped(container(901, "ct-base", options{"template": "1", "rootfs": "local-lvm:base-901-disk-0,size=8G"}))
	s := scene.Start(t, scene.Options{Config: "secrets: {ops: hunter22}", Proxmox: pvesim.Spec{
		DHCP: true, Pools: []pvesim.Pool{{ID: "shop"}}, Guests: []pvesim.Guest{template("shared"), ctTemplate},
		Files: []pvesim.File{{VolID: "local:iso/debian-12.iso"}, {VolID: "shared:import/kept.qcow2"}},
	}})
	s.Sync()
	s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24", "custom_fields": {"pvebox_gateway": "192.0.2.1"}}`)
	s.NetBox.Post("extras/config-contexts", `{"name": "site", "data": {"proxmox": {"storage": "local-lvm"}}}`)
	pve := func(n string) string { return `"device": ` + s.NetBox.One(scene.Devices, "name=pve"+n).String() }
	appliance, _, _ := strings.Cut(pvesim.Appliances()[0], "_")

	s.Stage("linked", `{"source": {"clone": 900, "full": false}, "networks": {"net0": {"prefix": "192.0.2.0/24"}}}`, pve("2"), `"disk": 10240`)
	s.Stage("installer", `{"source": {"iso": "debian-12.iso"}, "start": false, "bios": "ovmf", "disks": {"efidisk0": {"efitype": "4m"}}}`, `"custom_fields": {"pvebox_pool": "shop"}`)
	s.Stage("fetched", `{"source": {"image": {"url": "https://example.net/noble.img", "checksum": "`+strings.Repeat("ab", 32)+`"}}, "cloud_init": {"user": "ops"}}`, `"disk": 20480`)
	s.Stage("golden", `{"source": {"image": "kept.qcow2"}}`, `"custom_fields": {"pvebox_kind": "qemu-template", "pvebox_vmid": 950}`)
	for _, name := range []string{"ct1", "ct2"} {
		s.Stage(name, `{"source": {"template": "`+appliance+`"}, "features": "nesting=1", "cloud_init": {"ssh_keys": "`+opsKey+`", "password": "secret:ops"}}`, pve("1"))
	}
	s.Stage("ct-clone", `{"source": {"clone": "ct-base"}}`, pve("1"), `"memory": 2048`)
	expectHealthy(s, s.Sync())

	linked := built(s, "linked", "active")
	expectOptions(s, linked, "scsi0", "~base-900", "scsi0", "~size=10G", "ipconfig0", "ip=192.0.2.2/24,gw=192.0.2.1", "tags", "", "memory", "2048")
	expect(s, "the linked clone's node", s.PVE.Guest(linked).Node, "pve2")
	installer := built(s, "installer", "offline")
	expectOptions(s, installer, "ide2", "~local:iso/debian-12.iso", "scsi0", "~size=8G", "cores", "2", "memory", "4096", "efidisk0", "~efitype=4m", "net0", "~vmbr0")
	expect(s, "the installer's pool", s.PVE.Guest(installer).Pool, "shop")
	expectOptions(s, built(s, "fetched", "active"), "scsi0", "~size=20G", "ide2", "~cloudinit", "ipconfig0", "ip=dhcp")
	expectOptions(s, built(s, "golden", "offline"), "template", "1", "name", "golden")
	ct := built(s, "ct1", "active")
	expectOptions(s, ct, "hostname", "ct1", "swap", "0", "unprivileged", "1", "rootfs", "~size=8G", "net0", "~ip=dhcp", "features", "nesting=1")
	expect(s, "the container's credentials", s.PVE.Guest(ct).Password+" "+strings.TrimSpace(s.PVE.Guest(ct).RootKeys), "hunter22 "+opsKey)
	built(s, "ct2", "active")
	expectOptions(s, built(s, "ct-clone", "active"), "memory", "2048")
	images := slices.DeleteFunc(s.PVE.Volumes(), func(v pvesim.Volume) bool { return v.Content != "import" })
	expect(s, "the images left", len(images), 1)
	expect(s, "the guests", len(s.PVE.Guests()), 9)
	s.Quiet()

	s.Intend(s.VM("ct1"), `{"source": {"template": "another"}}`)
	s.NetBox.Patch(s.VM("golden"), `{"custom_fields": {"pvebox_kind": "qemu"}}`)
	s.Sync()
	expectPushes(s)
	s.VM("ct1").Expect("pvebox_sync", "blocked", "pvebox_message", "~was built from")
	s.VM("golden").Expect("pvebox_sync", "blocked", "pvebox_message", "~never becomes a guest again")
}

func TestABuildNeverTakesAStranger(t *testing.T) {
	s := story(t, "", template("shared"), vm(101, "theirs"))
	s.Sync()
	s.Stage("greedy", `{"source": {"clone": "debian-12"}}`, `"custom_fields": {"pvebox_vmid": 101}`)
	s.Stage("thief", `{"source": {"clone": 101}}`)
	s.Stage("raced", `{"source": {"clone": "debian-12"}}`)
	s.Wire.Intercept(func(e scene.Exchange) {
		if strings.HasSuffix(e.Path, "/clone") && !s.PVE.Guest(100).Exists {
			if _, err := s.PVE.AddGuest(vm(100, "quick", options{"net0": ""})); err != nil {
				t.Error(err)
			}
		}
		e.Pass()
	})
	s.Sync()
	s.VM("greedy").Expect("pvebox_sync", "blocked", "pvebox_message", "~another guest has the VMID")
	s.VM("thief").Expect("pvebox_sync", "blocked", "pvebox_message", "~not a template")
	expect(s, "the VMID", built(s, "raced", "active"), 102)
	expectOptions(s, 100, "name", "quick")
	s.VM("quick").Expect("pvebox_sync", "mirrored")
}

func TestASlowOrFailedBuild(t *testing.T) {
	s := story(t, "", template("shared"))
	s.Sync()
	s.Stage("web", `{"source": {"clone": "debian-12"}}`, `"memory": 4096`)
	s.PVE.FailNextTask("qmclone", "clone failed: no space left on device")
	s.Sync()
	s.VM("web").Expect("status", "staged", "pvebox_sync", "failed", "pvebox_message", "~no space left")

	release := s.PVE.HoldTasks("qmclone")
	s.Once(engine.Request{})
	s.VM("web").Expect("pvebox_sync", "waiting")
	s.Quiet()
	release()
	s.PVE.Inject(pvesim.Fault{Method: "POST", Path: "/config", Status: 500, Message: "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout"})
	s.Sync()
	expectOptions(s, built(s, "web", "active"), "memory", "4096")
	s.NetBox.ExpectCount(scene.VMs, "", 2)
}

func TestDecommissioningToTheEnd(t *testing.T) {
	s := story(t, "", template("shared"))
	s.Sync()
	s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24"}`)
	row := s.Stage("web", `{"source": {"clone": "debian-12"}, "protection": true, "networks": {"net0": {"prefix": "192.0.2.0/24"}}}`)
	s.Sync()
	vmid := built(s, "web", "active")
	s.NetBox.Patch(row, `{"status": "decommissioning"}`)
	s.Sync()
	expectPushes(s, "shutdown")
	s.NetBox.Tag(row, model.TagDestroy)
	s.Sync()
	row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", `~"destroy"`)
	s.Configure(allowAll)
	s.Sync()
	row.Again().Expect("pvebox_sync", "blocked", "pvebox_message", "~protection")
	s.Intend(row, `{"source": {"clone": "debian-12"}, "protection": false, "networks": {"net0": {"prefix": "192.0.2.0/24"}}}`)

	s.Advance(23 * time.Hour)
	s.NetBox.Tag(row, "-"+model.TagDestroy)
	s.Sync()
	s.NetBox.Tag(row, model.TagDestroy)
	s.Sync()
	s.Advance(23 * time.Hour)
	s.Quiet()
	row.Again().Expect("pvebox_sync", "waiting")
	s.Advance(2 * time.Hour)
	s.Sync()
	expectPushes(s, fmt.Sprint(vmid))
	expect(s, "whether the guest exists", s.PVE.Guest(vmid).Exists, false)
	row.Again().Expect("status", "decommissioning", "pvebox_sync", "synced", "tags", "~pvebox-orphan")
	s.NetBox.ExpectCount(scene.Addresses, "parent=192.0.2.0/24", 0)
	s.Quiet()

	s.NetBox.Patch(s.NetBox.Tag(row, "-"+model.TagDestroy), `{"status": "staged"}`)
	s.Sync()
	expect(s, "the VMID of the guest built anew", built(s, "web", "active"), vmid)
	row.Again().Expect("tags", "pvebox pvebox-managed")
}
